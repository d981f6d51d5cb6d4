"""What happened to each message."""

import asyncio
from typing import NamedTuple

from ...store.traces import StoredTrace, TraceStep
from ..formats import tone
from ..request import MAX_ROWS, ROWS, Context, NotFound, PageRequest
from .held import checks

GATES = ("access", "limits")


class Story(NamedTuple):
    """A trace, with what a reader looks for first."""

    trace: StoredTrace
    ending: TraceStep
    fault: TraceStep | None
    """What went wrong on the way, if the ending does not say."""
    start: float
    ms: float


def story_of(trace: StoredTrace) -> Story:
    steps = trace.steps
    telling = [step for step in steps if step.step == "reply"] or [s for s in steps if s.outcome != "ok"]
    turned_away = [s for s in steps if s.step in GATES and s.outcome.startswith(("ignored", "refused"))]
    ending = (turned_away or telling or steps)[-1]  # a delivered pairing code is no answer
    faults = [step for step in steps if tone(step.outcome) == "bad" and tone(ending.outcome) != "bad"]
    start = min(trace.at, *(step.at - (step.ms or 0) / 1000 for step in steps))
    return Story(trace, ending, faults[0] if faults else None, start, (steps[-1].at - start) * 1000)


async def traces(request: PageRequest) -> Context:
    found = await request.host.store.traces.find(
        ROWS + 1,
        id=request.number("id", 0) or None,
        before=request.number("before", 0) or None,
        chat=request.text("chat"),
        sender=request.text("sender"),
    )
    return {
        "stories": [story_of(each) for each in found[:ROWS]],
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
    return {"story": story_of(found[0]), "waiting": own, "checks": checks(request)}


PAGES = [traces, trace]
