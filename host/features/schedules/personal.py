"""A person's jobs, for the operator."""

from ...store import Store
from ...store.personal import PersonalData, Subject
from .alerts import cause_of
from .manager import SIGNAL
from .table import Job, JobTable


async def jobs_of(store: Store, subject: Subject) -> list[Job]:
    return [job for each in subject.contacts for job in await JobTable(store.db).of(each.person)]


async def _forget(store: Store, subject: Subject) -> int:
    jobs = await jobs_of(store, subject)
    for job in jobs:
        JobTable(store.db).delete(job.id)
        store.alerts.close(cause_of(job.id))
        await store.db.signal(SIGNAL, f"removed {job.id}")
    return len(jobs)


JOBS = PersonalData("jobs", jobs_of, _forget)
