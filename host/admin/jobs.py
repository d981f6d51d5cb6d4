"""Scheduled jobs, as an operator is to read them."""

from ..features.schedules.manager import JobManager
from ..features.schedules.table import Job
from ..features.schedules.timing import shown
from .operator import Operator
from .stories import stories


def outlook(job: Job) -> str:
    """What follows from a change."""
    if job.next_run:
        return f"It next runs on {shown(job.next_run, job.timezone)}."
    if job.state == "running":
        return f"The run that is under way goes on as it began{', and then it is paused' * job.is_paused}."
    return f"It is {job.state}."


async def listed_jobs(operator: Operator, limit: int) -> list[Job]:
    """The soonest first. A run records only the first try to send its answer, and its trace has the rest."""
    store = operator.store
    jobs = await JobManager(store, operator.config).jobs(limit)
    unsent = {
        job.last_run_id: job
        for job in jobs
        if job.last_run_id and job.last_status in ("delayed", "not delivered")
    }
    traces = [trace for id in unsent for trace in await store.traces.find(1, id=id)]
    for trace, outcome in await stories(store, traces):
        job = unsent[trace.id]
        if outcome.word == "delivered":
            job.last_status, job.last_error = "ok", None
        elif outcome.word == "held":
            job.last_status, job.last_error = "not delivered", outcome.cause
        elif outcome.word == "dropped":
            job.last_status, job.last_error = "not delivered", str(outcome)
    return jobs
