"""What happened to each message."""

import asyncio

from ...admin.stories import stories
from ..request import MAX_ROWS, ROWS, Context, NotFound, PageRequest
from .held import checks


async def traces(request: PageRequest) -> Context:
    people, before = request.operator.people, request.number("before", 0) or None
    if text := request.text("find"):
        found = await people.search_traces(text, ROWS + 1, before)
    else:
        id, chat, sender = request.number("id", 0) or None, request.text("chat"), request.text("sender")
        found = await people.traces(ROWS + 1, id=id, before=before, chat=chat, sender=sender)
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
    own = [each for each in waiting if each.trace_id == id][:ROWS]
    [story] = await stories(request.host.store, found)
    return {"story": story, "waiting": own, "checks": checks(request)}


PAGES = [traces, trace]
