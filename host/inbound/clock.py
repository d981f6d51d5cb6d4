"""A turn's time limit, which leaves out what the turn could not help: waits for the store, and failed calls."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator

from ..store.database import Database

LEAST_EXTENSION_SECONDS = 0.05


class TurnClock:
    def __init__(self, db: Database) -> None:
        self._db = db
        self.excused = 0.0

    def excuse(self, seconds: float) -> None:
        self.excused += seconds

    @contextlib.asynccontextmanager
    async def limit(self, seconds: float) -> AsyncGenerator[asyncio.Timeout]:
        loop = asyncio.get_running_loop()
        end = loop.time() + seconds - self._lost()

        def check() -> None:
            nonlocal timer
            left = end + self._lost() - loop.time()
            if left > 0 or self._db.trouble:
                timer = loop.call_later(max(left, LEAST_EXTENSION_SECONDS), check)
            elif not deadline.expired():
                deadline.reschedule(0)

        async with asyncio.timeout(None) as deadline:
            timer = loop.call_later(seconds, check)
            try:
                yield deadline
            finally:
                timer.cancel()

    def _lost(self) -> float:
        return self.excused + self._db.stalled_seconds
