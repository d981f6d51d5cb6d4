"""The first page: alerts, hosts and the latest messages."""

import asyncio

from ...admin.status import read_hosts
from ..request import Context, PageRequest
from .traces import story_of
from .usage import by_day


async def overview(request: PageRequest) -> Context:
    store, own = request.host.store, request.host.monitor.status()
    hosts, alerts, rows, latest = await asyncio.gather(
        read_hosts(store), store.alerts.current(), store.usage.daily(14), store.traces.find(4)
    )
    return {
        "alerts": sorted(alerts.values(), key=lambda alert: -alert.since),
        "hosts": [own, *(host for host in hosts if host.id != own.id)],
        "days": by_day(rows, 14),
        "stories": [story_of(each) for each in latest],
    }


PAGES = [overview]
