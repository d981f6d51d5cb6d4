"""The owners' alerts of a disabled job and a failing heartbeat."""

from .table import Job

PREFIX = "job:"
HEARTBEAT = "heartbeat"
HEARTBEAT_FAILS = "The heartbeat does not run to its end. The log says why."


def cause_of(job_id: str) -> str:
    return PREFIX + job_id


def text_of(job: Job) -> str:
    """It leaves out the job's name, which is somebody's text."""
    return (
        f"The scheduled job {job.id} of {job.creator.key} is turned off. "
        f"`replylane cron list` says why, and `replylane cron run {job.id}` turns it on again."
    )
