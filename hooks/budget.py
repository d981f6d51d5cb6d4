"""The one way to call plugin code under a time budget."""

import asyncio
import inspect
import math
import threading
import types
from collections.abc import Awaitable, Callable, Coroutine, Generator
from contextvars import ContextVar, copy_context
from time import perf_counter
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from . import threads, watchdog
from .bridge import LoopBridge, running_loop

T = TypeVar("T")

MAX_UNFINISHED = 32
"""Calls of one function that may run on after their callers have stopped waiting. Then the oldest is cancelled."""
MAX_STUCK = 256
"""Calls that outlive that, as a thread does. With so many, the function is tried only every `PROBE_SECONDS`."""
PROBE_SECONDS = 10
MAX_THREADS = 64
"""Threads for one plain function. Further calls wait their turn, within their budgets."""

current_plugin: ContextVar[str | None] = ContextVar("current_plugin", default=None)
"""The plugin whose code is running. Tasks that it starts inherit the value."""
_host_loop: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("host_loop", default=None)


class Expired(TimeoutError):
    """The budget ran out. A `TimeoutError` that the function raises itself is not one."""


class Exited(Exception):
    """Stands in for a function's own `SystemExit` or `CancelledError`, which must not end its caller."""


def as_failure(error: BaseException) -> Exception:
    if isinstance(error, Exception):
        return error
    failure = Exited(f"raised {type(error).__name__}")
    failure.__cause__ = error
    return failure


def is_budget(ms: Any) -> bool:
    return type(ms) in (int, float) and 0 < ms < math.inf


def is_async(function: Callable[..., object]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def on_loop(function: Callable[..., T], *args: Any) -> T:
    """Call a quick synchronous function on the host's loop, from that loop or from a handler's thread."""
    if loop := _host_loop.get():
        return LoopBridge(loop).call(function, *args)
    if running_loop() is None and threading.current_thread() is not threading.main_thread():
        raise RuntimeError(
            "replylane was called from a thread that it does not know: "
            "start the thread with asyncio.to_thread, or use loop.call_soon_threadsafe"
        )
    return function(*args)


class _Load:
    """What one function ties up, however many `Budgeted` wrap it."""

    def __init__(self) -> None:
        self.unfinished: dict[_Call, None] = {}
        """Oldest first."""
        self.stuck: set[_Call] = set()
        self.threads = asyncio.Semaphore(MAX_THREADS)
        self._next_probe = 0.0

    def admit(self) -> None:
        """Make room for a new call, or raise `Expired`."""
        if len(self.stuck) >= MAX_STUCK:
            if perf_counter() < self._next_probe:
                raise Expired(f"not called, as {len(self.stuck)} earlier calls are stuck")
            self._next_probe = perf_counter() + PROBE_SECONDS
        self.make_room()

    def make_room(self) -> None:
        if len(self.unfinished) >= MAX_UNFINISHED:
            oldest = next(iter(self.unfinished))
            del self.unfinished[oldest]
            self.stuck.add(oldest)
            oldest.task.cancel()
            oldest.free_slot()


class Budgets:
    """Owns the calls of one host."""

    def __init__(self) -> None:
        self.calls: set[_Call] = set()
        self.loads = WeakValueDictionary[tuple[str, int], _Load]()

    def running(self) -> "list[_Call]":
        """The calls whose budget is running down now. To `wake` one uses its budget up."""
        return [call for call in self.calls if call.waiting and call.guarded.timeout_ms is not None]

    def expire(self) -> int:
        """Use up every budget that is running now, and say how many there were. For tests."""
        for call in (waiting := self.running()):
            call.wake()
        return len(waiting)

    async def close(self, timeout: float = 1) -> None:
        """Cancel every call. A caller that still waits is cancelled too, so it never skips a guard."""
        await asyncio.sleep(0)  # a call is listed only after its first step
        tasks = {call.task for call in self.calls}
        for call in self.calls:
            call.closed = True
            call.task.cancel()
            call.wake()
        if tasks:
            await asyncio.wait(tasks, timeout=timeout)


_UNOWNED = Budgets()


class Budgeted:
    """A plugin's function with its budget. `label` names it in the log."""

    def __init__(
        self,
        function: Callable[..., Any],
        label: str,
        timeout_ms: float | None,
        cancel_on_timeout: bool = False,
        *,
        owner: Budgets | None = None,
        plugin_id: str | None = None,
    ) -> None:
        self.function = function
        self.label = label
        self.timeout_ms = timeout_ms
        self.cancel_on_timeout = cancel_on_timeout
        self.owner = owner or _UNOWNED
        self.plugin_id = plugin_id
        self.is_async = is_async(function)
        key = (label, id(getattr(function, "__func__", function)))
        self.load = self.owner.loads.get(key) or self.owner.loads.setdefault(key, _Load())

    async def call(self, *args: Any, **kwargs: Any) -> Any:
        """Give what the function returns or raises, or raise `Expired` and leave it running."""
        if self.load.unfinished or self.load.stuck:
            self.load.admit()
        call = _Call(self, args, kwargs)
        try:
            # Most calls end in their first step, which runs just ahead of our next: they need no timer.
            await _next_step()
            if not call.task.done():
                await call.wait()
        except asyncio.CancelledError:
            call.abandon(cancel=True)
            raise
        if not call.task.done() or (self.timeout_ms is not None and call.busy * 1000 > self.timeout_ms):
            call.abandon(cancel=self.cancel_on_timeout or call.queued)
            raise Expired(f"timed out after {self.timeout_ms:.0f}ms")
        if call.error is not None:
            raise call.error
        return call.value


@types.coroutine
def _next_step() -> Generator[None, None, None]:
    yield


async def _awaited(awaitable: Awaitable[T]) -> T:
    return await awaitable


class _Call:
    """One call, in a task of its own, so that its timeouts and task groups never touch the caller."""

    value: Any = None
    error: Exception | None = None
    busy = 0.0
    """Seconds for which it has held the loop."""
    queued = on_thread = has_slot = closed = False
    _woken: asyncio.Future[None] | None = None

    def __init__(self, guarded: Budgeted, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.guarded = guarded
        self.task = asyncio.get_running_loop().create_task(self._run(args, kwargs))

    @property
    def waiting(self) -> bool:
        return self._woken is not None and not self._woken.done()

    def wake(self) -> None:
        if self._woken is not None and not self._woken.done():
            self._woken.set_result(None)

    async def wait(self) -> None:
        loop, timeout_ms = self.task.get_loop(), self.guarded.timeout_ms
        self._woken = loop.create_future()
        self._list()
        timer = None if timeout_ms is None else loop.call_later(timeout_ms / 1000 - self.busy, self.wake)
        try:
            await self._woken
        finally:
            if timer is not None:
                timer.cancel()
        if self.closed:
            raise asyncio.CancelledError

    def abandon(self, *, cancel: bool) -> None:
        if self.task.done() and not self.on_thread:
            return
        if self._woken is None:
            self._list()
        self.guarded.load.make_room()
        self.guarded.load.unfinished[self] = None
        if cancel:
            self.task.cancel()

    def free_slot(self) -> None:
        if self.has_slot:
            self.has_slot = False
            self.guarded.load.threads.release()

    def _list(self) -> None:
        self.guarded.owner.calls.add(self)
        self.task.add_done_callback(self._settle)

    def _settle(self, _: object = None) -> None:
        if not self.task.done():
            return
        self.wake()
        self.guarded.owner.calls.discard(self)
        if not self.on_thread:  # a thread outlives its cancelled task
            self.guarded.load.unfinished.pop(self, None)
            self.guarded.load.stuck.discard(self)

    async def _run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        guarded = self.guarded
        _host_loop.set(self.task.get_loop())
        if guarded.plugin_id is not None:
            current_plugin.set(guarded.plugin_id)
        try:
            if guarded.is_async:
                self.value = await self._timed(guarded.function(*args, **kwargs))
            else:
                await self._run_on_thread(args, kwargs)
                if inspect.isawaitable(self.value):
                    self.value = await self._timed(_awaited(self.value))
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            self.error = as_failure(error)

    async def _run_on_thread(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        loop, context, slots = self.task.get_loop(), copy_context(), self.guarded.load.threads
        returned: asyncio.Future[None] = loop.create_future()

        def work() -> None:
            try:
                self.value = context.run(self.guarded.function, *args, **kwargs)
            except BaseException as error:
                self.error = as_failure(error)

        def finish() -> None:
            self.on_thread = False
            self.free_slot()
            if not returned.cancelled() and not loop.is_closed():
                returned.set_result(None)
            elif inspect.iscoroutine(self.value):
                self.value.close()
            self._settle()

        def report() -> None:
            try:
                loop.call_soon_threadsafe(finish)
            except RuntimeError:  # the loop has closed
                finish()

        self.queued = True
        await slots.acquire()
        self.queued = False
        self.has_slot = True
        try:
            threads.start(work, report)
        except RuntimeError:  # the system has no thread left
            self.free_slot()
            raise
        self.on_thread = True
        await returned

    @types.coroutine
    def _timed(self, coroutine: Coroutine[Any, Any, T]) -> Generator[Any, Any, T]:
        """Await a coroutine, timing each of its steps."""
        advance: Callable[[Any], Any] = coroutine.send
        given: Any = None
        while True:
            started = perf_counter()
            try:
                awaited = watchdog.step(self.guarded.label, advance, given)
            except StopIteration as stop:
                return stop.value
            finally:
                self.busy += perf_counter() - started
            try:
                advance, given = coroutine.send, (yield awaited)
            except BaseException as error:
                advance, given = coroutine.throw, error
