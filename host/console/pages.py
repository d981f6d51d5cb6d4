"""What each page of the console shows. A page's template has its name."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from ...hooks.catalog import HOOKS
from ..admin.status import read_hosts
from ..features.schedules.manager import JobManager
from ..features.skills import report
from ..store.traces import StoredTrace, TraceStep
from ..store.usage import DailyUsage, Spent, day_of, dollars
from .formats import diff_runs, tone
from .request import Context, NotFound, PageRequest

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
    priced_tokens: int = 0
    cost: float = 0
    estimates: int = 0

    @property
    def tokens(self) -> int:
        return self.input + self.output

    @property
    def spent(self) -> Spent:
        return Spent(self.tokens, self.priced_tokens, self.cost, self.estimates > 0)


def _story(trace: StoredTrace) -> Story:
    steps = trace.steps
    telling = [step for step in steps if step.step == "reply"] or [s for s in steps if s.outcome != "ok"]
    turned_away = [s for s in steps if s.step in GATES and s.outcome.startswith(("ignored", "refused"))]
    ending = (turned_away or telling or steps)[-1]  # a delivered pairing code is no answer
    faults = [step for step in steps if tone(step.outcome) == "bad" and tone(ending.outcome) != "bad"]
    start = min(trace.at, *(step.at - (step.ms or 0) / 1000 for step in steps))
    return Story(trace, ending, faults[0] if faults else None, start, (steps[-1].at - start) * 1000)


def _totals(rows: list[DailyUsage], name_of: Callable[[DailyUsage], str]) -> dict[str, Total]:
    groups = defaultdict[str, list[tuple[Any, ...]]](list)
    for row in rows:
        groups[name_of(row)].append(
            (row.calls, row.input, row.output, row.cache_read, row.priced_tokens, row.cost, row.estimates)
        )
    return {name: Total(name, *map(sum, zip(*group, strict=True))) for name, group in groups.items()}


def _by_day(rows: list[DailyUsage], days: int) -> list[Total]:
    """Oldest first, with the days on which nothing was used."""
    used, now = _totals(rows, lambda row: row.day), time.time()
    names = [day_of(now - back * 86400) for back in reversed(range(days))]
    return [used.get(name) or Total(name, 0, 0, 0, 0) for name in names]


def _checks(request: PageRequest) -> set[str]:
    """The stages and guards in force. A held reply that owes another can go only if the operator waives it."""
    stages = {stage.name for route in request.host.routes for stage in route.stages()}
    return stages.union(request.host.pipeline.guards())


async def overview(request: PageRequest) -> Context:
    store, own = request.host.store, request.host.monitor.status()
    hosts, alerts, rows, latest = await asyncio.gather(
        read_hosts(store), store.alerts.current(), store.usage.daily(14), store.traces.find(4)
    )
    return {
        "alerts": sorted(alerts.values(), key=lambda alert: -alert.since),
        "hosts": [own, *(host for host in hosts if host.id != own.id)],
        "days": _by_day(rows, 14),
        "stories": [_story(each) for each in latest],
    }


async def pairing(request: PageRequest) -> Context:
    pairing, access, wanted = (
        request.operator.pairing,
        request.host.config.access,
        request.text("find").casefold(),
    )
    pending, members, audit = await asyncio.gather(
        pairing.pending(), pairing.members(), request.host.store.pairing.audit_log(ROWS)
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


async def traces(request: PageRequest) -> Context:
    found = await request.host.store.traces.find(
        ROWS + 1,
        id=request.number("id", 0) or None,
        before=request.number("before", 0) or None,
        chat=request.text("chat"),
        sender=request.text("sender"),
    )
    return {
        "stories": [_story(each) for each in found[:ROWS]],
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
    return {"story": _story(found[0]), "waiting": own, "checks": _checks(request)}


async def held(request: PageRequest) -> Context:
    shown = min(request.number("show", ROWS), MAX_ROWS)
    waiting = await request.operator.outbox(shown)
    return {"waiting": waiting, "checks": _checks(request), "shown": shown, "most": MAX_ROWS}


async def sessions(request: PageRequest) -> Context:
    table = request.host.store.sessions
    if wanted := request.text("find"):
        return {"sessions": (await table.find(wanted))[:ROWS], "older": None}
    found = await table.latest(ROWS + 1, request.number("before", 0) / 1e6)
    return {
        "sessions": found[:ROWS],
        "older": int(found[ROWS - 1].updated * 1e6) - 1 if found[ROWS:] else None,
    }


async def session(request: PageRequest) -> Context:
    table = request.host.store.sessions
    if not (found := await table.find(request.text("id"))):
        raise NotFound("No session has this id. It may have been deleted.")
    end = min(request.number("before", found[0].message_count), found[0].message_count)
    start = max(0, end - ROWS)
    entries = await table.entries(found[0].id, start, end - start)
    return {"session": found[0], "entries": entries, "start": start, "end": end, "rows": ROWS}


async def usage(request: PageRequest) -> Context:
    days = min(max(request.number("days", 30), 1), PERIODS[-1])
    rows = await request.host.store.usage.daily(days)
    return {
        "periods": PERIODS,
        "days": _by_day(rows, days),
        "models": sorted(_totals(rows, lambda row: row.model).values(), key=lambda total: -total.tokens),
        "limit": request.host.config.settings.limits.daily_tokens,
        "cost_limit": request.host.config.settings.limits.daily_cost,
        "dollars": dollars,
        "spent": sum((row.spent for row in rows), Spent()),
    }


async def plugins(request: PageRequest) -> Context:
    host, timings = request.host, defaultdict[str, list[float]](list)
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


async def schedules(request: PageRequest) -> Context:
    shown = min(request.number("show", ROWS), MAX_ROWS)
    jobs = await JobManager(request.host.store, request.host.config).jobs(shown + 1)
    return {
        "jobs": jobs[:shown],
        "has_more": len(jobs) > shown,
        "shown": shown,
        "most": MAX_ROWS,
        "is_off": not request.host.config.settings.cron.enabled,
    }


async def skills(request: PageRequest) -> Context:
    workshop = request.host.skills.workshop
    pending, latest = await workshop.proposals("pending", MAX_ROWS), await workshop.proposals(None, ROWS)
    return {
        "skills": await request.host.skills.library.list(),
        "problems": request.host.skills.library.folders.problems,
        "pending": pending,
        "decided": [each for each in latest if each.status != "pending"],
    }


async def proposal(request: PageRequest) -> Context:
    """The address names the revision, so that a live update cannot swap in another behind Apply."""
    review = await request.host.skills.workshop.review(request.text("id"))
    diff = await asyncio.to_thread(report.diff, review.contents)
    return {
        "proposal": review.proposal,
        "is_as_opened": request.number("revision", 1) == review.proposal.revision,
        "evaluations": review.evaluations,
        "diff": diff_runs(diff),
    }


PAGES: dict[str, Callable[[PageRequest], Awaitable[Context]]] = {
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
