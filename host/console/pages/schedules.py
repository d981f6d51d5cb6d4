"""Scheduled jobs."""

from ...features.schedules import timing
from ...features.schedules.manager import JobManager
from ..request import MAX_ROWS, ROWS, Context, Flash, PageRequest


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


async def add_job(request: PageRequest) -> Flash:
    kind, when = request.text("kind"), request.text("when")
    job = await JobManager(request.host.store, request.host.config).add(
        request.text("prompt"),
        at=when if kind == "at" else None,
        every=when if kind == "every" else None,
        cron=when if kind == "cron" else None,
        timezone=request.text("timezone"),
        name=request.text("name"),
        session="main" if (session := request.text("session")) == "main" else "fresh" if session else None,
        creator=request.text("creator"),
        group=request.text("group"),
        thread=request.text("thread"),
    )
    return Flash(f"Added. It first runs on {timing.shown(job.due or 0, job.timezone)}.")


async def run_job(request: PageRequest) -> Flash:
    await JobManager(request.host.store, request.host.config).run(request.text("id"))
    return Flash("It runs now.")


async def remove_job(request: PageRequest) -> Flash:
    await JobManager(request.host.store, request.host.config).remove(request.text("id"))
    return Flash("The job is removed.")


PAGES = [schedules]
ACTIONS = [add_job, run_job, remove_job]
