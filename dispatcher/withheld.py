"""A conversation's replies that a failing guard withheld. They are tried again beside the lane, which goes on."""

import asyncio
import contextvars
import random
import time
from collections.abc import Awaitable, Callable

from .lane import Delivery
from .outbox import OutboxItem

SHORTEST_WAIT_SECONDS = 2
LONGEST_WAIT_SECONDS = 300

Attempt = Callable[[Delivery, OutboxItem], Awaitable[bool]]
"""False if the reply is still withheld."""


class WithheldReplies:
    def __init__(self, attempt: Attempt, on_empty: Callable[[], None]) -> None:
        self.items: dict[int, tuple[Delivery, OutboxItem]] = {}
        self._attempt = attempt
        self._on_empty = on_empty
        self._timer: asyncio.TimerHandle | None = None
        self._due = 0.0
        """When the timer fires. On uvloop, one that is due at once cannot say."""
        self._round: asyncio.Task[None] | None = None
        self._is_nudged = False

    def add(self, delivery: Delivery, row: OutboxItem) -> None:
        self.items[row.id] = delivery, row
        self._plan(self._seconds_to_wait())

    def take(self, id: int) -> Delivery:
        """Give up a reply, even in the middle of an attempt."""
        delivery, _ = self.items.pop(id)
        self.close()
        self._plan(self._seconds_to_wait())
        return delivery

    def take_all(self, is_wanted: Callable[[OutboxItem], bool]) -> list[OutboxItem]:
        rows = [row for _, row in self.items.values() if is_wanted(row)]
        for row in rows:
            self.take(row.id)
        return rows

    def hurry(self) -> None:
        """The guards may have changed, so an attempt that hangs in an old one is not waited for."""
        self.close()
        self._plan(0)

    def nudge(self) -> None:
        """The guards work again. A round that is under way is left to finish, and another follows it."""
        self._is_nudged = True
        self._plan(0)

    def close(self) -> None:
        for pending in filter(None, (self._timer, self._round)):
            pending.cancel()
        self._timer = self._round = None

    def _plan(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        when = loop.time() + seconds
        if self.items and self._round is None and not (self._timer and self._due <= when):
            self.close()
            self._due = when
            self._timer = loop.call_at(when, self._begin, context=contextvars.Context())

    def _begin(self) -> None:
        self._timer = None
        self._round = asyncio.create_task(self._try_each())

    async def _try_each(self) -> None:
        self._is_nudged = False
        for id in sorted(self.items):
            if await self._attempt(*self.items[id]):
                del self.items[id]
        self._round = None
        self._plan(0 if self._is_nudged else self._seconds_to_wait())
        if not self.items:
            self._on_empty()

    def _seconds_to_wait(self) -> float:
        """A third of the time since the latest was withheld, which the store knows after a restart too."""
        since = max((row.since for _, row in self.items.values()), default=0)
        seconds = min(max((time.time() - since) / 3, SHORTEST_WAIT_SECONDS), LONGEST_WAIT_SECONDS)
        return seconds * random.uniform(0.7, 1)
