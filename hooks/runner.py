"""Runs a hook's handlers in order, each under its budget, and merges what they return."""

import asyncio
import copy
import inspect
import logging
import math
import traceback
from collections.abc import Awaitable, Callable, Iterable
from time import perf_counter
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from . import catalog, events, tracing, watchdog
from .budget import Budgeted, Budgets, Expired, as_failure, current_plugin
from .expiring import ExpiringDispatcher
from .hook import Context, Event, Hook, Result
from .isolation import isolate
from .merge import MalformedResult
from .registration import Registration

log = logging.getLogger(__name__)

MAX_PENDING_OBSERVERS = 5_000
"""Unawaited calls of one handler. Past this it misses events; other handlers do not."""
THREAD_START_SECONDS = 0.05
"""Nothing shows that a function has begun on its thread, but its end."""

Where = Callable[[Registration], bool]


class HookFailed(Exception):
    """A handler that fails closed has failed, so the operation must not go on. It is already logged."""

    def __init__(self, hook: str, plugin_id: str, cause: Literal["error", "timeout"]) -> None:
        super().__init__(f"plugin {plugin_id} {'timed out' if cause == 'timeout' else 'failed'} in {hook}")
        self.hook = hook
        self.plugin_id = plugin_id
        self.cause: Literal["error", "timeout"] = cause


class BoundClaim(NamedTuple):
    status: Literal["handled", "declined", "error", "no_handler"]
    result: events.InboundClaimResult | None = None


class _Invocation(events.HookInvocation):
    __slots__ = ("_deadline", "has_expired")

    def __init__(self, timeout_ms: float | None) -> None:
        super().__init__()
        self.has_expired = False
        self._deadline = math.inf if timeout_ms is None else perf_counter() + timeout_ms / 1000

    def is_late(self) -> bool:
        """A handler that blocks the loop keeps its timer from firing, so the clock is asked too."""
        self.has_expired |= self.active and perf_counter() > self._deadline
        return self.has_expired


class _Handler:
    """A registration at work in one runner."""

    def __init__(self, registration: Registration, budgets: Budgets, dispatched: set[str]) -> None:
        self.registration = registration
        self.dispatched = dispatched
        self.pending = 0
        self.overflowing = False
        self.guarded = Budgeted(
            registration.handler,
            registration.label,
            registration.timeout_ms,
            registration.cancel_on_timeout,
            owner=budgets,
            plugin_id=registration.plugin_id,
        )

    async def call(self, event: Any, ctx: Any, limit_seconds: float | None = None) -> Any:
        """The checked result, or the exception that stands for the failure."""
        invocation, started = _Invocation(self.guarded.timeout_ms), perf_counter()
        try:
            calling = self.guarded.call(*self._arguments(event, ctx, invocation))
            raw = await (calling if limit_seconds is None else _within(limit_seconds, calling))
            if invocation.has_expired:  # its sends were refused, so its claim must not count
                raise Expired(f"timed out after {self.guarded.timeout_ms:.0f}ms")
            result = None if raw is None else self.registration.hook.read(raw)
        except Exception as error:
            invocation.has_expired |= isinstance(error, Expired)
            return self._failed(error, event, started)
        except asyncio.CancelledError:
            self._record("interrupted", started)
            raise
        finally:
            invocation.active = False
        return self._succeeded(result, event, started)

    def call_inline(self, event: Any, ctx: Any) -> Any:
        registration = self.registration
        invocation, started = _Invocation(None), perf_counter()
        token = current_plugin.set(registration.plugin_id)
        try:
            arguments = self._arguments(event, ctx, invocation)
            raw = watchdog.step(self.guarded.label, registration.handler, *arguments)
            if inspect.iscoroutine(raw):
                raw.close()
            result = registration.hook.read(raw)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            return self._failed(as_failure(error), event, started)
        finally:
            invocation.active = False
            current_plugin.reset(token)
        return self._succeeded(result, event, started)

    def _arguments(self, event: Any, ctx: Any, invocation: _Invocation) -> tuple[Any, ...]:
        self.dispatched.add(self.registration.hook.name)
        if isinstance(ctx, events.ReplyDispatchContext):
            ctx = replace(ctx, dispatcher=ExpiringDispatcher(ctx.dispatcher, invocation.is_late))
        if self.registration.takes_context:
            return isolate(event), replace(isolate(ctx), hook_invocation=invocation)
        return (isolate(event),)

    def _succeeded(self, result: Any, event: Any, started: float) -> Any:
        self.registration.health.worked()
        hook, outcome = self.registration.hook, "ok"
        if result is not None and hook.kind == "evaluate":
            outcome = "blocked" if result.decision == "block" else "ok"
        elif result is not None:
            outcome = hook.merge.ending(result) or ("changed" if hook.merge.changes(result, event) else "ok")
        self._record(outcome, started)
        return result

    def _failed(self, error: Exception, event: Any, started: float) -> Exception:
        self.registration.health.failed(error)
        if isinstance(error, Expired):
            outcome, detail = "timed out", str(error)
        else:
            outcome = f"failed ({type(error).__name__})"
            if isinstance(error, MalformedResult):
                detail = f"returned a malformed result: {error}"
            else:
                detail = "failed\n" + "".join(traceback.format_exception(error)).rstrip()
        if isinstance(event, events.ChannelPairingRequestedEvent) and event.code:
            detail = detail.replace(event.code, "[pairing code]")
        self._record(outcome, started)
        log.error("%s %s", self.registration.label, detail)
        return error

    def _record(self, outcome: str, started: float) -> None:
        registration, ms = self.registration, (perf_counter() - started) * 1000
        registration.health.count(ms)
        tracing.note(registration.hook.name, registration.plugin_id, outcome, ms)

    def refuse_if_closed(self, error: Exception, event: Any) -> None:
        registration = self.registration
        means_to_stop = isinstance(error, MalformedResult) and error.means_to_stop
        if registration.fail_closed or means_to_stop or getattr(event, "is_preview", False):
            cause = "timeout" if isinstance(error, Expired) else "error"
            raise HookFailed(registration.hook.name, registration.plugin_id, cause) from error


class HookRunner:
    """One host's handlers. Check `has` before building an event."""

    def __init__(self, registrations: Iterable[Registration] = ()) -> None:
        self.budgets = Budgets()
        """Pass it as `owner` to any other `Budgeted` of this host, and `close` covers that too."""
        self.dispatched: set[str] = set()
        """The names of the hooks that have reached a handler."""
        self._handlers: dict[Hook[Any, Any, Any], list[_Handler]] = {}
        self._observers: set[asyncio.Task[Any]] = set()
        self._closed = False
        self.replace(registrations)

    def replace(self, registrations: Iterable[Registration]) -> None:
        """Swap in all handlers at once. A run that has begun ends with the old ones."""
        handlers: dict[Hook[Any, Any, Any], list[_Handler]] = {}
        for registration in sorted(registrations, key=lambda registration: -registration.priority):
            hook = registration.hook
            handlers.setdefault(hook, []).append(_Handler(registration, self.budgets, self.dispatched))
        self._handlers = handlers

    def snapshot(self) -> "HookRunner":
        """A runner that keeps the present handlers through a `replace`. This one still owns their calls."""
        return copy.copy(self)

    def has(self, hook: Hook[Any, Any, Any]) -> bool:
        return hook in self._handlers

    def handlers(self, hook: Hook[Any, Any, Any]) -> list[Registration]:
        """In running order."""
        return [handler.registration for handler in self._handlers.get(hook, ())]

    def _eligible(self, hook: Hook[Any, Any, Any], event: Any, ctx: Any) -> list[_Handler]:
        return [each for each in self._handlers.get(hook, ()) if each.registration.applies(event, ctx)]

    async def run(
        self,
        hook: Hook[Event, Context, Result],
        event: Event,
        ctx: Context,
        *,
        where: Where | None = None,
        on_refusal: Callable[[HookFailed], object] | None = None,
        limit_seconds: float | None = None,
    ) -> Result | None:
        """Run a modify, gate or claim hook. Raises `HookFailed`; on a preview, for any failure.

        With `on_refusal`, that gets the error instead, and the later handlers still run.
        A handler that takes more than `limit_seconds` is cancelled, and counts as timed out.
        """
        merge, merged = hook.merge, None
        for handler in self._handlers.get(hook, ()):
            registration = handler.registration
            if not registration.applies(event, ctx) or (where is not None and not where(registration)):
                continue
            result = await handler.call(merge.view(event, merged), ctx, limit_seconds)
            if isinstance(result, Exception):
                try:
                    handler.refuse_if_closed(result, event)
                except HookFailed as failure:
                    if on_refusal is None:
                        raise
                    on_refusal(failure)
            elif result is not None:
                merged = merge.add(merged, result, event, registration.plugin_id)
                if merge.ending(result):
                    break
        return merged

    def run_sync(self, hook: Hook[Event, Context, Result], event: Event, ctx: Context) -> Result | None:
        """Run a sync hook inline. Raises `HookFailed`."""
        merge, merged = hook.merge, None
        for handler in self._handlers.get(hook, ()):
            result = handler.call_inline(merge.view(event, merged), ctx)
            if isinstance(result, Exception):
                handler.refuse_if_closed(result, event)
            elif result is not None:
                merged = merge.add(merged, result, event, handler.registration.plugin_id)
                if merge.ending(result):
                    break
        return merged

    async def run_authorized(
        self, event: events.BeforePromptBuildEvent, ctx: events.TurnContext, tools: Iterable[str]
    ) -> events.AgentTurnPrepareResult | None:
        """The second phase of `before_prompt_build`, once the turn's `tools` are settled."""
        authority = events.ToolAuthority(tools)
        try:
            result = await self.run(
                catalog.BEFORE_PROMPT_BUILD, event, replace(ctx, tool_authority=authority)
            )
        finally:
            authority.active = False
        return result and events.AgentTurnPrepareResult(
            result.prepend_context, result.append_context, result.has_outside_text
        )

    async def claim_bound(
        self,
        plugin_id: str,
        event: events.InboundClaimEvent,
        ctx: events.MessageContext,
        limit_seconds: float | None = None,
    ) -> BoundClaim:
        """Offer a message to the plugin that its conversation is bound to, and to no other."""
        status: Literal["declined", "error", "no_handler"] = "no_handler"
        for handler in self._handlers.get(catalog.INBOUND_CLAIM, ()):
            if handler.registration.plugin_id != plugin_id:
                continue
            result = await handler.call(event, ctx, limit_seconds)
            if isinstance(result, Exception):
                status = "error"
            elif result is not None and result.handled:
                return BoundClaim("handled", catalog.INBOUND_CLAIM.merge.add(None, result, event, plugin_id))
            elif status != "error":
                status = "declined"
        return BoundClaim(status)

    def emit(self, hook: Hook[Event, Context, None], event: Event, ctx: Context) -> list[asyncio.Task[None]]:
        """Start a hook's observers, and do not wait for them. After `close`, it does nothing."""
        tasks: list[asyncio.Task[None]] = []
        for handler in () if self._closed else self._eligible(hook, event, ctx):
            if handler.pending < MAX_PENDING_OBSERVERS:
                handler.pending += 1
                task = asyncio.create_task(self._observe(handler, event, ctx))
                tasks.append(task)
                self._observers.add(task)
                task.add_done_callback(self._observers.discard)
                continue
            registration = handler.registration
            registration.health.failures += 1
            tracing.note(hook.name, registration.plugin_id, "skipped (too far behind)")
            if not handler.overflowing:
                log.error("%s is %d calls behind, so it misses events", registration.label, handler.pending)
            handler.overflowing = True
        return tasks

    async def emit_ahead(
        self, hook: Hook[Event, Context, None], event: Event, ctx: Context, seconds: float = 0
    ) -> None:
        """As `emit`, but return once the observers have begun, and had up to `seconds` to end."""
        if any(not each.guarded.is_async for each in self._handlers.get(hook, ())):
            seconds = max(seconds, THREAD_START_SECONDS)
        if tasks := self.emit(hook, event, ctx):
            await asyncio.wait(tasks, timeout=seconds)

    async def _observe(self, handler: _Handler, event: Any, ctx: Any) -> None:
        try:
            await handler.call(event, ctx)
        finally:
            handler.pending -= 1
            handler.overflowing &= handler.pending > 0

    async def observe(self, hook: Hook[Event, Context, None], event: Event, ctx: Context) -> None:
        """Run a hook's observers side by side, and wait for each to end or expire."""
        await asyncio.gather(*(handler.call(event, ctx) for handler in self._eligible(hook, event, ctx)))

    async def evaluate(
        self, hook: Hook[Event, Context, events.SkillProposalEvaluateResult], event: Event, ctx: Context
    ) -> list[events.Evaluation]:
        """Run evaluators side by side, giving one outcome for each, in the order in which they start."""
        handlers = self._eligible(hook, event, ctx)
        results = await asyncio.gather(*(handler.call(event, ctx) for handler in handlers))
        return [
            _evaluation(each.registration, result) for each, result in zip(handlers, results, strict=True)
        ]

    async def drain(self, timeout: float) -> bool:
        """Wait up to `timeout` seconds for emitted observers, later ones too. True if they all ended."""
        deadline = perf_counter() + timeout
        while self._observers and (left := deadline - perf_counter()) > 0:
            await asyncio.wait(self._observers, timeout=left)
        return not self._observers

    async def close(self) -> None:
        """Cancel whatever still runs."""
        self._closed = True
        for task in self._observers:
            task.cancel()
        await self.budgets.close()
        await self.drain(1)


async def _within(seconds: float, calling: Awaitable[Any]) -> Any:
    limit = asyncio.timeout(seconds)
    try:
        async with limit:
            return await calling
    except TimeoutError:
        if limit.expired():
            raise Expired(f"timed out after {seconds * 1000:.0f}ms") from None
        raise


def _evaluation(registration: Registration, result: Any) -> events.Evaluation:
    failed = isinstance(result, Exception)
    return events.Evaluation(
        registration.registration_id,
        registration.plugin_id,
        "error" if failed else "skipped" if result is None else "completed",
        registration.plugin_version,
        result=None if failed else result,
        error=(str(result) or type(result).__name__) if failed else None,
        fail_closed=registration.fail_closed,
    )
