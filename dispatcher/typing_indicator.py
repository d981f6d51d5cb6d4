"""Keeps a platform's "typing" sign showing."""

import asyncio
import contextlib
import inspect
from collections.abc import Awaitable, Callable

from ..hooks.channel import NotSent
from ..hooks.messages import Conversation
from .route import Route

HIDE_SECONDS = 5
_hiding = set[asyncio.Task[None]]()


class TypingIndicator:
    LONGEST_SECONDS = 60
    FAILURES_IN_A_ROW = 2

    def __init__(
        self, show: Callable[[], object], every: float = 3, hide: Callable[[], Awaitable[None]] | None = None
    ) -> None:
        self._show = show
        self._every = every
        self._hide = hide
        self._has_shown = False
        self._running: asyncio.TimerHandle | asyncio.Task[None] | None = None
        self._is_stopped = False

    def start(self, after: float = 0) -> None:
        """Starting again gives it another minute. A reply that comes within `after` seconds costs no request."""
        if self._running:
            self._running.cancel()
        if not self._is_stopped:
            self._running = asyncio.get_running_loop().call_later(after, self._begin)

    def stop(self) -> None:
        self._is_stopped = True
        if self._running:
            self._running.cancel()
            self._running = None
        if self._has_shown and self._hide:
            self._has_shown = False
            task = asyncio.ensure_future(self._hide())
            _hiding.add(task)
            task.add_done_callback(_hiding.discard)

    def _begin(self) -> None:
        self._has_shown = True
        self._running = asyncio.create_task(self._keep_showing())

    async def _keep_showing(self) -> None:
        failures = 0
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self.LONGEST_SECONDS):
                while failures < self.FAILURES_IN_A_ROW:
                    try:
                        await call(self._show)
                        failures = 0
                    except Exception:
                        failures += 1
                    await asyncio.sleep(self._every)


async def show_typing(route: Route, to: Conversation) -> None:
    """One request for the sign, if the platform's limits leave room for it."""
    if not route.pacer.try_typing(route.pacer.chat_of(to)):
        return
    await route.ready()
    try:
        await route.channel.typing(to)
    except NotSent as error:
        if error.retry_after:
            route.pacer.pause(route.pacer.chat_of(to), route.channel.is_group(to), error.retry_after)
        raise


async def hide_typing(route: Route, to: Conversation) -> None:
    with contextlib.suppress(Exception):  # the sign also goes by itself
        async with asyncio.timeout(HIDE_SECONDS):
            await route.ready()
            await route.channel.stop_typing(to)


async def call(function: Callable[..., object] | None, *args: object) -> object:
    """Call a plain or an async function, if there is one."""
    result = function(*args) if function else None
    return await result if inspect.isawaitable(result) else result
