"""Finds a message that kills the host, without blaming those that only happened to be running.

Work on a message is marked before it begins, so a mark that is still there at a restart means a crash. With few
conversations at work, that is a strike against each. In a crowd it proves nothing: after two such crashes the
messages take their turns one by one, and a crash is a strike unless the message was only waiting for its model.
"""

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from typing import TYPE_CHECKING

from ..store.database import Written
from ..store.inbox import Job

if TYPE_CHECKING:
    from ..host import Host

MAX_STRIKES = 3
SUSPECT_AFTER = 2
MAX_STARTS = 20
FEW = 3
ALONE_SECONDS = 30
CRASHED = f"it was running at each of {MAX_STRIKES} crashes"


def is_deadly(job: Job) -> bool:
    return job.strikes >= MAX_STRIKES or job.starts >= MAX_STARTS


class CrashWatch:
    def __init__(self, host: "Host") -> None:
        self._host = host
        self._one_by_one = asyncio.Lock()
        self._sole: tuple[Job, asyncio.TimerHandle] | None = None

    def mark(self, job: Job) -> Written:
        """Await it before running anything that could crash the host."""
        job.marked_from = job.starts, job.strikes
        is_strike = job.starts >= SUSPECT_AFTER or not self._is_crowded()
        job.starts, job.strikes = job.starts + 1, job.strikes + is_strike
        return self._host.store.inbox.save_phase(job)

    def unmark(self, job: Job) -> None:
        """An orderly shutdown is no crash."""
        if job.marked_from and job.phase != "held":
            job.starts, job.strikes = job.marked_from
            self._host.store.inbox.save_phase(job)

    @contextlib.asynccontextmanager
    async def waiting_for_model(self, job: Job) -> AsyncGenerator[None]:
        """Answers are slow, so a crash from elsewhere mostly falls here. It is no strike, and others may go on."""
        if job.starts <= SUSPECT_AFTER or not self._is_crowded():
            yield
            return
        job.strikes -= 1
        try:
            await self._host.store.inbox.save_phase(job)
            if job.starts < MAX_STARTS // 2:  # after that, the answer itself may be what kills
                self._let_others_on(job)
            yield
        finally:
            job.strikes += 1
        await self._become_sole(job)
        await self._host.store.inbox.save_phase(job)

    def pass_intake(self, job: Job) -> None:
        """Its turn starts with a clean record. If nothing was marked, the turn's own mark saves that."""
        job.phase, job.starts, job.strikes = "turn", 0, 0
        if job.marked_from:
            job.marked_from = None
            self._host.store.inbox.save_phase(job)

    @contextlib.asynccontextmanager
    async def trial(self, job: Job) -> AsyncGenerator[None]:
        """Held around work on the job. A suspect keeps other suspects waiting, though not for a whole long turn."""
        if job.starts >= SUSPECT_AFTER:
            await self._become_sole(job)
        try:
            yield
        finally:
            self._let_others_on(job)

    def _is_crowded(self) -> bool:
        return len(self._host.conversations.active) > FEW

    async def _become_sole(self, job: Job) -> None:
        if not (self._sole and self._sole[0] is job):
            await self._one_by_one.acquire()
            self._sole = job, asyncio.get_running_loop().call_later(ALONE_SECONDS, self._let_others_on, job)

    def _let_others_on(self, job: Job) -> None:
        if self._sole and self._sole[0] is job:
            self._sole[1].cancel()
            self._sole = None
            self._one_by_one.release()
