"""A turn's time limit, which leaves out what the turn could not help: waits for the store, and failed calls."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator

from ..store.database import Database

LEAST_EXTENSION_SECONDS = 0.05


class TurnClock:
    _timer: asyncio.TimerHandle

    def __init__(self, db: Database) -> None:
        self._db = db
        self.excused = 0.0

    def excuse(self, seconds: float) -> None:
        self.excused += seconds

    @contextlib.asynccontextmanager
    async def limit(self, seconds: float) -> AsyncGenerator[asyncio.Timeout]:
        loop = asyncio.get_running_loop()
        end = loop.time() + seconds - self._lost()
        async with asyncio.timeout(None) as deadline:
            self._timer = loop.call_later(seconds, self._check, end, deadline)
            try:
                yield deadline
            finally:
                self._timer.cancel()

    def _check(self, end: float, deadline: asyncio.Timeout) -> None:
        loop = asyncio.get_running_loop()
        left = end + self._lost() - loop.time()
        if left > 0 or self._db.trouble:
            self._timer = loop.call_later(max(left, LEAST_EXTENSION_SECONDS), self._check, end, deadline)
        elif not deadline.expired():
            deadline.reschedule(0)

    def _lost(self) -> float:
        return self.excused + self._db.stalled_seconds
