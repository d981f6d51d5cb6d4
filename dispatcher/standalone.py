"""A dispatcher with a lane of its own, which hands each payload to your `deliver` function once."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple, TypedDict, Unpack, cast

from ..hooks.budget import as_failure
from ..hooks.channel import NotSent, Refused
from ..hooks.dispatch import ReplyInfo
from ..hooks.messages import Conversation, ReplyPayload
from ..hooks.runner import HookRunner
from .lane import DELIVER_SECONDS, Delivery, Lane
from .options import Options
from .pipeline import SendPipeline, Withheld
from .reply_dispatcher import ReplyDispatcher
from .secrets import Secrets
from .typing_indicator import TypingIndicator, call

log = logging.getLogger("replylane.lane")

Deliver = Callable[[ReplyPayload, ReplyInfo], object]
Callback = Callable[[], object]

_NOWHERE = Conversation("standalone", "default", "")


class DeliveryResult(TypedDict, total=False):
    """What `deliver` may return. Anything else means that the payload was delivered."""

    visible_reply_sent: bool
    """If false, the outcome is `delivered_not_visible`."""
    ambiguous: bool
    """It may or may not have been posted, so the outcome is `failed_after_send`."""
    message_id: str
    finalization: Awaitable[object]
    """Gives the real result later. The lane goes on meanwhile."""


class _DirectLane(Lane[Delivery]):
    def __init__(self, pipeline: SendPipeline, deliver: Deliver) -> None:
        super().__init__(pipeline)
        self._deliver = deliver
        self._finalizing: set[asyncio.Task[None]] = set()

    def submit(self, delivery: Delivery) -> None:
        self._queue.append(delivery)
        self._wake()

    async def _carry(self, item: Delivery) -> None:
        try:
            payload = await self._clear(item, item.stages)
        except Withheld as withheld:
            self._pipeline.report(item.message, None, error=str(withheld))
            return item.settle("failed_before_send", withheld)
        if payload is None:
            return item.settle("cancelled")
        await self._conclude(item, payload, call(self._deliver, payload, item.info))

    async def _conclude(self, delivery: Delivery, payload: ReplyPayload, sending: Awaitable[object]) -> None:
        try:
            async with asyncio.timeout(DELIVER_SECONDS):
                returned = await sending
        except (Exception, asyncio.CancelledError) as raised:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            error = as_failure(raised)
            log.warning("deliver failed: %r", error)
            self._pipeline.report(delivery.message, payload, error=repr(error))
            is_unsent = isinstance(error, NotSent | Refused)
            return delivery.settle("failed_before_send" if is_unsent else "failed_after_send", error)
        result = cast(DeliveryResult, returned if isinstance(returned, dict) else {})
        if finalization := result.get("finalization"):
            self._finalizing.add(task := asyncio.create_task(self._conclude(delivery, payload, finalization)))
            task.add_done_callback(self._finalizing.discard)
        elif result.get("ambiguous"):
            self._pipeline.report(delivery.message, payload, error="the send may or may not have worked")
            delivery.settle("failed_after_send")
        else:
            message_id = result.get("message_id")
            self._pipeline.report(delivery.message, payload, message_ids=(message_id,) if message_id else ())
            delivery.settle(
                "delivered" if result.get("visible_reply_sent", True) else "delivered_not_visible"
            )


def create_reply_dispatcher(
    deliver: Deliver,
    *,
    hooks: HookRunner | None = None,
    conversation: Conversation = _NOWHERE,
    **options: Unpack[Options],
) -> ReplyDispatcher:
    """`deliver` raises `NotSent` when it knows that nothing was posted. With `hooks`, the send hooks run too."""
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"unknown option {min(unknown)!r}; there are {', '.join(Options.__annotations__)}")
    pipeline = SendPipeline(hooks or HookRunner(), Secrets())
    return ReplyDispatcher(_DirectLane(pipeline, deliver), pipeline, conversation, options)


class TypingCallbacks(TypedDict, total=False):
    start: Callback
    """Shows the sign. Called every 3 seconds."""
    stop: Callback


class DispatcherWithTyping(NamedTuple):
    dispatcher: ReplyDispatcher
    reply_options: Mapping[str, Callable[[], Awaitable[None]]]
    """Await `reply_options["on_reply_start"]()` when work on the reply begins."""
    mark_dispatch_idle: Callable[[], None]
    mark_run_complete: Callable[[], None]


def create_reply_dispatcher_with_typing(
    deliver: Deliver,
    *,
    typing_callbacks: TypingCallbacks | None = None,
    on_reply_start: Callback | None = None,
    on_cleanup: Callback | None = None,
    on_settled: Callback | None = None,
    **options: Any,
) -> DispatcherWithTyping:
    """Typing stops once the run is complete and the lane is idle. The other options are passed on."""
    callbacks = typing_callbacks or {}
    indicator = TypingIndicator(lambda: call(callbacks.get("start")))
    awaited = {"run", "dispatch"}
    on_idle = options.pop("on_idle", None)

    async def clean_up() -> None:
        await call(callbacks.get("stop"))
        await call(on_cleanup)

    def reached(what: str) -> None:
        if awaited == {what}:
            indicator.stop()
            dispatcher.run_callback(clean_up)
        awaited.discard(what)

    async def start() -> None:
        indicator.start()
        await call(on_reply_start)

    async def idle() -> None:
        reached("dispatch")
        await call(on_idle)
        await call(on_settled)

    def complete() -> None:
        reached("run")
        dispatcher.mark_complete()

    dispatcher = create_reply_dispatcher(deliver, on_idle=idle, **options)
    return DispatcherWithTyping(dispatcher, {"on_reply_start": start}, lambda: reached("dispatch"), complete)
