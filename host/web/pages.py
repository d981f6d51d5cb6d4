"""What each page of the console shows. A page's template has its name."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from ...hooks.catalog import HOOKS
from ..monitor import read_hosts
from ..schedules.timetable import Timetable
from ..skills import report
from ..store.traces import StoredTrace, TraceStep
from ..store.usage import DailyUsage, day_of
from .formats import diff_runs, tone
from .visit import Context, NotFound, Visit

ROWS = 50
MAX_ROWS = 1000
PERIODS = (7, 30, 90, 365)
STAGE_SAMPLE = 200
GATES = ("access", "limits")


class Story(NamedTuple):
    """A trace, with what a reader looks for first."""

    trace: StoredTrace
    ending: TraceStep
    fault: TraceStep | None
    """What went wrong on the way, if the ending does not say."""
    start: float
    ms: float


class Total(NamedTuple):
    name: str
    calls: int
    input: int
    output: int
    cache_read: int

    @property
    def tokens(self) -> int:
        return self.input + self.output


def _story(trace: StoredTrace) -> Story:
    steps = trace.steps
    telling = [step for step in steps if step.step == "reply"] or [s for s in steps if s.outcome != "ok"]
    turned_away = [s for s in steps if s.step in GATES and s.outcome.startswith(("ignored", "refused"))]
    ending = (turned_away or telling or steps)[-1]  # a delivered pairing code is no answer
    faults = [step for step in steps if tone(step.outcome) == "bad" and tone(ending.outcome) != "bad"]
    start = min(trace.at, *(step.at - (step.ms or 0) / 1000 for step in steps))
    return Story(trace, ending, faults[0] if faults else None, start, (steps[-1].at - start) * 1000)


def _totals(rows: list[DailyUsage], name_of: Callable[[DailyUsage], str]) -> dict[str, Total]:
    groups = defaultdict[str, list[tuple[int, ...]]](list)
    for row in rows:
        groups[name_of(row)].append((row.calls, row.input, row.output, row.cache_read))
    return {name: Total(name, *map(sum, zip(*group, strict=True))) for name, group in groups.items()}


def _by_day(rows: list[DailyUsage], days: int) -> list[Total]:
    """Oldest first, with the days on which nothing was used."""
    used, now = _totals(rows, lambda row: row.day), time.time()
    names = [day_of(now - back * 86400) for back in reversed(range(days))]
    return [used.get(name) or Total(name, 0, 0, 0, 0) for name in names]


def _checks(visit: Visit) -> set[str]:
    """The stages and guards in force. A held reply that owes another can go only if the operator waives it."""
    stages = {stage.name for account in visit.host.accounts for stage in account.stages()}
    return stages.union(visit.host.pipeline.guards())


async def overview(visit: Visit) -> Context:
    store, own = visit.host.store, visit.host.monitor.status()
    hosts, rows, latest = await asyncio.gather(read_hosts(store), store.usage.daily(14), store.traces.find(4))
    return {
        "hosts": [own, *(host for host in hosts if host.id != own.id)],
        "days": _by_day(rows, 14),
        "stories": [_story(each) for each in latest],
    }


async def pairing(visit: Visit) -> Context:
    pairing, access, wanted = visit.operator.pairing, visit.host.config.access, visit.text("find").casefold()
    pending, members, audit = await asyncio.gather(
        pairing.pending(), pairing.members(), visit.host.store.pairing.audit_log(ROWS)
    )
    return {
        "pending": pending,
        "members": [m for m in reversed(members) if wanted in f"{m.person.key} {m.name or ''}".casefold()],
        "rows": ROWS,
        "configured": [
            (":".join((*account, id)), standing)
            for account, rules in access.items()
            for standing, ids in (("owner", rules.owners), ("approved", rules.allow_from))
            for id in ids
            if wanted in ":".join((*account, id)).casefold()
        ],
        "invitable": [":".join(account) for account, rules in access.items() if rules.dm_policy == "pairing"],
        "audit": audit,
    }


async def traces(visit: Visit) -> Context:
    found = await visit.host.store.traces.find(
        ROWS + 1,
        id=visit.number("id", 0) or None,
        before=visit.number("before", 0) or None,
        chat=visit.text("chat"),
        sender=visit.text("sender"),
    )
    return {
        "stories": [_story(each) for each in found[:ROWS]],
        "older": found[ROWS - 1].id if found[ROWS:] else None,
        "is_off": not visit.host.config.settings.retention.traces,
    }


async def trace(visit: Visit) -> Context:
    id = visit.number("id")
    found, waiting = await asyncio.gather(
        visit.host.store.traces.find(1, id=id), visit.operator.outbox(MAX_ROWS)
    )
    if not found:
        raise NotFound("No trace has this id. It may be older than retention allows.")
    own = [each for each in waiting if each.trace_id == id]
    return {"story": _story(found[0]), "waiting": own, "checks": _checks(visit)}


async def held(visit: Visit) -> Context:
    shown = min(visit.number("show", ROWS), MAX_ROWS)
    waiting = await visit.operator.outbox(shown)
    return {"waiting": waiting, "checks": _checks(visit), "shown": shown, "most": MAX_ROWS}


async def sessions(visit: Visit) -> Context:
    table = visit.host.store.sessions
    if wanted := visit.text("find"):
        return {"sessions": (await table.find(wanted))[:ROWS], "older": None}
    found = await table.latest(ROWS + 1, visit.number("before", 0) / 1e6)
    return {
        "sessions": found[:ROWS],
        "older": int(found[ROWS - 1].updated * 1e6) - 1 if found[ROWS:] else None,
    }


async def session(visit: Visit) -> Context:
    table = visit.host.store.sessions
    if not (found := await table.find(visit.text("id"))):
        raise NotFound("No session has this id. It may have been deleted.")
    end = min(visit.number("before", found[0].message_count), found[0].message_count)
    start = max(0, end - ROWS)
    entries = await table.entries(found[0].id, start, end - start)
    return {"session": found[0], "entries": entries, "start": start, "end": end, "rows": ROWS}


async def usage(visit: Visit) -> Context:
    days = min(max(visit.number("days", 30), 1), PERIODS[-1])
    rows = await visit.host.store.usage.daily(days)
    return {
        "periods": PERIODS,
        "days": _by_day(rows, days),
        "models": sorted(_totals(rows, lambda row: row.model).values(), key=lambda total: -total.tokens),
        "limit": visit.host.config.settings.limits.daily_tokens,
    }


async def plugins(visit: Visit) -> Context:
    host, timings = visit.host, defaultdict[str, list[float]](list)
    # Stages keep no counts of their own, which would cost each reply something.
    for recent in await host.store.traces.find(STAGE_SAMPLE) if host.plugins.stages else ():
        for step in recent.steps:
            if step.step == "before_deliver":
                timings[step.who].append(step.ms or 0)
    return {
        "registry": host.plugins,
        "hooks": [(hook, handlers) for hook in HOOKS.values() if (handlers := host.hooks.handlers(hook))],
        "stages": [(stage, timings[stage.name]) for stage in host.plugins.stages],
        "sample": STAGE_SAMPLE,
    }


async def schedules(visit: Visit) -> Context:
    shown = min(visit.number("show", ROWS), MAX_ROWS)
    jobs = await Timetable(visit.host.store, visit.host.config).jobs(shown + 1)
    return {
        "jobs": jobs[:shown],
        "has_more": len(jobs) > shown,
        "shown": shown,
        "most": MAX_ROWS,
        "is_off": not visit.host.config.settings.cron.enabled,
    }


async def skills(visit: Visit) -> Context:
    workshop = visit.host.skills.workshop
    pending, latest = await workshop.proposals("pending", MAX_ROWS), await workshop.proposals(None, ROWS)
    return {
        "skills": await visit.host.skills.list(),
        "problems": visit.host.skills.folders.problems,
        "pending": pending,
        "decided": [each for each in latest if each.status != "pending"],
    }


async def proposal(visit: Visit) -> Context:
    """The address names the revision, so that a live update cannot swap in another behind Apply."""
    review = await visit.host.skills.workshop.review(visit.text("id"))
    diff = await asyncio.to_thread(report.diff, review.contents)
    return {
        "proposal": review.proposal,
        "is_as_opened": visit.number("revision", 1) == review.proposal.revision,
        "evaluations": review.evaluations,
        "diff": diff_runs(diff),
    }


PAGES: dict[str, Callable[[Visit], Awaitable[Context]]] = {
    "" if page is overview else page.__name__: page
    for page in (
        overview,
        pairing,
        traces,
        trace,
        held,
        sessions,
        session,
        usage,
        plugins,
        schedules,
        skills,
        proposal,
    )
}
