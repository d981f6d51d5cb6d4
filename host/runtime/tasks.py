"""Owners for background tasks, and limits that exist only while they are in use."""

import asyncio
import contextlib
import contextvars
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

import tenacity

log = logging.getLogger("replylane.host")

RESTART_SECONDS = 2
LONGEST_RESTART_SECONDS = 30


def is_cancelled() -> bool:
    """Whether this task was told to stop. A `CancelledError` can also come from awaiting another one that was."""
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0


async def keep_running(run: Callable[[], Awaitable[object]], name: str) -> None:
    """Until it returns. After a failure it starts again, a little later each time."""

    def report(state: tenacity.RetryCallState) -> None:
        log.error("%s failed, and starts again", name, exc_info=state.outcome and state.outcome.exception())

    wait = tenacity.wait_exponential(RESTART_SECONDS, max=LONGEST_RESTART_SECONDS)
    async for attempt in tenacity.AsyncRetrying(wait=wait, before_sleep=report):
        with attempt:
            await run()


class Tasks:
    """Unlike a task group, it logs a task's failure and lets the others go on."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def spawn(self, work: Coroutine[Any, Any, Any], name: str) -> asyncio.Task[Any]:
        """The task starts with no context, so it belongs to no message and no plugin."""
        task = asyncio.get_running_loop().create_task(work, name=name, context=contextvars.Context())
        self._running.add(task)
        task.add_done_callback(self._ended)
        return task

    def interrupt(self) -> None:
        for task in self._running:
            task.cancel()

    async def cancel(self, seconds: float = 5) -> None:
        self.interrupt()
        if self._running:
            for task in (await asyncio.wait(self._running, timeout=seconds))[1]:
                log.warning("%s did not stop within %g s", task.get_name(), seconds)

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("%s failed", task.get_name(), exc_info=error)


class LoopThrottle:
    """Lets a few tasks through in each round of the event loop, so that a burst does not hold up all else."""

    def __init__(self, each_round: int) -> None:
        self._places = asyncio.Semaphore(each_round)

    async def enter(self) -> None:
        await self._places.acquire()
        asyncio.get_running_loop().call_soon(self._places.release)


class KeyedSlots:
    """A semaphore for each key, first come first served."""

    def __init__(self) -> None:
        self._in_use: dict[str, _Slots] = {}

    def hold(self, key: str, size: int = 1) -> contextlib.AbstractAsyncContextManager[None]:
        return self._in_use.get(key) or _Slots(self._in_use, key, size)


class _Slots:
    def __init__(self, in_use: dict[str, "_Slots"], key: str, size: int) -> None:
        self._in_use = in_use
        self._key = key
        self._semaphore = asyncio.Semaphore(size)
        self._users = 0

    async def __aenter__(self) -> None:
        self._in_use[self._key] = self
        self._users += 1
        try:
            await self._semaphore.acquire()
        except BaseException:
            self._leave()
            raise

    async def __aexit__(self, *_: object) -> None:
        self._semaphore.release()
        self._leave()

    def _leave(self) -> None:
        self._users -= 1
        if not self._users:
            del self._in_use[self._key]
