"""The one way from a plugin's thread to the host's event loop."""

import asyncio
from collections.abc import Callable, Coroutine, Generator
from typing import Any, TypeVar

T = TypeVar("T")
CALL_SECONDS = 60


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


class LoopBridge:
    """Runs work on one loop, in the caller's context, whichever thread asks."""

    __slots__ = ("_loop",)

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop

    @property
    def is_here(self) -> bool:
        return running_loop() is self._loop

    def call(self, function: Callable[..., T], *args: Any) -> T:
        """Call a quick synchronous function, and give its result."""
        if self.is_here:
            return function(*args)

        async def work() -> T:
            return function(*args)

        future = asyncio.run_coroutine_threadsafe(work(), self._loop)
        try:
            return future.result(CALL_SECONDS)
        finally:
            future.cancel()

    def start(self, work: Coroutine[Any, Any, Any]) -> Any:
        """Under any running loop, the work starts and an awaitable is returned. On a plain thread, it blocks."""
        if self.is_here:
            return _Started(self._loop.create_task(work))
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        return _Started(asyncio.wrap_future(future)) if running_loop() else future.result()


class _Started(Coroutine[Any, Any, Any]):
    """A future in the shape of a coroutine, since `create_task` and task groups take nothing else."""

    def __init__(self, future: asyncio.Future[Any]) -> None:
        self._future = future
        self._steps = future.__await__()

    def __await__(self) -> Generator[Any, Any, Any]:
        return self._future.__await__()

    def send(self, value: Any, /) -> Any:
        return self._steps.send(value)

    def throw(self, *error: Any) -> Any:
        self._future.cancel()
        return self._steps.throw(*error)

    def close(self) -> None:
        self._future.cancel()
