"""The owners' alerts of a disabled job and a failing heartbeat."""

from ....hooks.language import Text, _
from .table import Job

PREFIX = "job:"
HEARTBEAT = "heartbeat"
HEARTBEAT_FAILS = _("The heartbeat does not run to its end. The log says why.")


def cause_of(job_id: str) -> str:
    return PREFIX + job_id


def text_of(job: Job) -> Text:
    """It leaves out the job's name, which is somebody's text."""
    return _(
        "The scheduled job {id} of {creator} is turned off. "
        "`replylane cron list` says why, and `replylane cron run {id}` turns it on again.",
        id=job.id,
        creator=job.creator.key,
    )
