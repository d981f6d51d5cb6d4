"""What happened to each message."""

import asyncio

from ...admin.stories import stories
from ..request import MAX_ROWS, ROWS, Context, NotFound, PageRequest
from .held import checks


async def traces(request: PageRequest) -> Context:
    found = await request.host.store.traces.find(
        ROWS + 1,
        id=request.number("id", 0) or None,
        before=request.number("before", 0) or None,
        chat=request.text("chat"),
        sender=request.text("sender"),
    )
    return {
        "stories": await stories(request.host.store, found[:ROWS]),
        "older": found[ROWS - 1].id if found[ROWS:] else None,
        "is_off": not request.host.config.settings.retention.traces,
    }


async def trace(request: PageRequest) -> Context:
    id = request.number("id")
    found, waiting = await asyncio.gather(
        request.host.store.traces.find(1, id=id), request.operator.outbox(MAX_ROWS)
    )
    if not found:
        raise NotFound("No trace has this id. It may be older than retention allows.")
    own = [each for each in waiting if each.trace_id == id]
    [story] = await stories(request.host.store, found)
    return {"story": story, "waiting": own, "checks": checks(request)}


PAGES = [traces, trace]
