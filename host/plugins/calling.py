"""Lets a plugin call the host's async methods from wherever its code runs."""

import asyncio
import functools
from collections.abc import Callable, Coroutine, Generator
from typing import Any, Concatenate, ParamSpec, TypeVar

from ...hooks.budget import Budgeted, Budgets, running_loop

P = ParamSpec("P")
T = TypeVar("T")


class Caller:
    """Make it on the host's loop. The host owns each call, and cancels it at shutdown."""

    def __init__(self, budgets: Budgets) -> None:
        self._loop = asyncio.get_running_loop()
        self._budgets = budgets

    def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Under a running loop, the call starts whether or not it is awaited. Elsewhere it blocks."""

        async def run() -> Any:
            guarded = Budgeted(function, f"api.{function.__name__}", None, owner=self._budgets)
            return await guarded.call(*args, **kwargs)

        running = running_loop()
        if running is self._loop:
            return _Started(self._loop.create_task(run()))
        future = asyncio.run_coroutine_threadsafe(run(), self._loop)
        return _Started(asyncio.wrap_future(future)) if running else future.result()


def from_any_thread(method: Callable[Concatenate[Any, P], T]) -> Callable[Concatenate[Any, P], T]:
    """For an async method of an object that has a `_caller`."""

    @functools.wraps(method)
    def call(self: Any, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._caller.call(method, self, *args, **kwargs)

    return call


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
