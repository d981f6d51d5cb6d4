"""Scheduled jobs."""

from ...admin.jobs import listed_jobs, outlook
from ...features.schedules.manager import JobManager
from ...features.schedules.table import JobTable, SessionChoice
from ...runtime.errors import OperatorError, about
from ..request import MAX_ROWS, ROWS, Context, Flash, NotFound, PageRequest

SESSIONS: dict[str, SessionChoice] = {"main": "main", "fresh": "fresh"}


def _jobs(request: PageRequest) -> JobManager:
    return JobManager(request.host.store, request.host.config)


def _times(request: PageRequest) -> tuple[str | None, str | None, str | None]:
    """The form's one field, as `at`, `every` or `cron`."""
    kind, when = request.text("kind"), request.text("when")
    if not when:
        with about("when"):
            raise OperatorError("say when it is to run")
    return (
        when if kind == "at" else None,
        when if kind == "every" else None,
        when if kind == "cron" else None,
    )


async def schedules(request: PageRequest) -> Context:
    shown = min(request.number("show", ROWS), MAX_ROWS)
    jobs = await listed_jobs(request.operator, shown + 1)
    return {
        "jobs": jobs[:shown],
        "has_more": len(jobs) > shown,
        "shown": shown,
        "most": MAX_ROWS,
        "is_off": not request.host.config.settings.cron.enabled,
    }


async def job(request: PageRequest) -> Context:
    if not (found := await JobTable(request.host.store.db).get(request.text("id"))):
        raise NotFound("No job has this id. It may have run, or been removed.")
    return {"job": found}


async def add_job(request: PageRequest) -> Flash:
    at, every, cron = _times(request)
    added = await _jobs(request).add(
        request.text("prompt"),
        at=at,
        every=every,
        cron=cron,
        timezone=request.text("timezone"),
        name=request.text("name"),
        session=SESSIONS.get(request.text("session")),
        creator=request.text("creator"),
        group=request.text("group"),
        thread=request.text("thread"),
    )
    return Flash(f"Added. {outlook(added)}")


async def edit_job(request: PageRequest) -> Flash:
    at, every, cron = _times(request)
    edited = await _jobs(request).edit(
        request.text("id"),
        prompt=request.text("prompt"),
        at=at,
        every=every,
        cron=cron,
        timezone=request.text("timezone"),
        name=request.text("name"),
        session=SESSIONS.get(request.text("session")),
    )
    return Flash(f"Saved. {outlook(edited)}", goto="schedules")


async def run_job(request: PageRequest) -> Flash:
    running = await _jobs(request).run(request.text("id"))
    return Flash("It runs now as a trial, and again at its time." if running.is_trial else "It runs now.")


async def pause_job(request: PageRequest) -> Flash:
    return Flash(outlook(await _jobs(request).pause(request.text("id"))))


async def resume_job(request: PageRequest) -> Flash:
    return Flash(outlook(await _jobs(request).resume(request.text("id"))))


async def remove_job(request: PageRequest) -> Flash:
    await _jobs(request).remove(request.text("id"))
    return Flash("The job is removed.")


PAGES = [schedules, job]
ACTIONS = [add_job, edit_job, run_job, pause_job, resume_job, remove_job]
