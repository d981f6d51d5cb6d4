"""The first page: alerts, hosts and the latest messages."""

import asyncio

from ...admin.status import read_hosts
from ...admin.stories import stories
from ...admin.usage import latest_days
from ..request import Context, PageRequest


async def overview(request: PageRequest) -> Context:
    store, own = request.host.store, request.host.monitor.status()
    hosts, alerts, days, latest = await asyncio.gather(
        read_hosts(store),
        store.alerts.current(),
        latest_days(store, request.host.config.settings.timezone, 14),
        store.traces.find(4),
    )
    return {
        "alerts": sorted(alerts.values(), key=lambda alert: -alert.since),
        "hosts": [own, *(host for host in hosts if host.id != own.id)],
        "days": days,
        "stories": await stories(store, latest),
    }


PAGES = [overview]
