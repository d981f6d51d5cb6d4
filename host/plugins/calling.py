"""Lets a plugin call the host's async methods from wherever its code runs."""

import asyncio
import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from ...hooks.bridge import LoopBridge
from ...hooks.budget import Budgeted, Budgets

P = ParamSpec("P")
T = TypeVar("T")


class Caller:
    """Make it on the host's loop. The host owns each call, and cancels it at shutdown."""

    def __init__(self, budgets: Budgets) -> None:
        self._bridge = LoopBridge(asyncio.get_running_loop())
        self._budgets = budgets

    def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Under a running loop, the call starts whether or not it is awaited. Elsewhere it blocks."""

        async def run() -> Any:
            guarded = Budgeted(function, f"api.{function.__name__}", None, owner=self._budgets)
            return await guarded.call(*args, **kwargs)

        return self._bridge.start(run())

    def lend(self, protocol: Callable[..., T], find: Callable[[], T]) -> T:
        """The methods that `protocol` declares and no others. `find` gives their owner, at each call."""

        def method(name: str) -> Callable[..., Any]:
            async def call(*args: Any, **kwargs: Any) -> Any:
                return await getattr(find(), name)(*args, **kwargs)

            call.__name__ = name
            return functools.partial(self.call, call)

        names = (name for name in vars(protocol) if not name.startswith("_"))
        return cast(T, SimpleNamespace(**{name: method(name) for name in names}))


def from_any_thread(method: Callable[Concatenate[Any, P], T]) -> Callable[Concatenate[Any, P], T]:
    """For an async method of an object that has a `_caller`."""

    @functools.wraps(method)
    def call(self: Any, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._caller.call(method, self, *args, **kwargs)

    return call
