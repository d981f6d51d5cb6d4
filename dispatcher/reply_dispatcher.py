"""The replies to one message: normalizes them, hands them to a lane, and keeps count."""

import asyncio
import inspect
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Coroutine
from typing import Any

from msgspec.structs import replace

from ..hooks.bridge import LoopBridge
from ..hooks.channel import NotSent
from ..hooks.dispatch import STAGE_BUDGET_MS, Outcome, PayloadLike, Previews, Receipt, Stage, StageSpec
from ..hooks.messages import Conversation, ReplyKind, ReplyPayload
from ..hooks.tracing import note
from .lane import Delivery, Lane, Stream
from .normalize import clean, decorate
from .options import Options, SettledInfo, SkipInfo, seconds_of
from .outbox import Origin, OutboundMessage
from .payloads import Notice, as_payload
from .pipeline import BudgetedStage, SendPipeline, Withheld

log = logging.getLogger("replylane.lane")


KINDS: tuple[ReplyKind, ...] = ("tool", "block", "final")


class ReplyDispatcher:
    """Implements `replylane.hooks.Dispatcher`. Make it on an event loop; any thread may then send through it."""

    def __init__(
        self,
        lane: Lane[Any],
        pipeline: SendPipeline,
        to: Conversation,
        options: Options,
        origin: Origin = Origin(),  # noqa: B008
        reply_to_id: str | None = None,
    ) -> None:
        self.origin = origin
        self._bridge = LoopBridge(asyncio.get_running_loop())
        self._lane = lane
        self._pipeline = pipeline
        self._to = to
        self._options = options
        self._reply_to_id = reply_to_id
        self._stages: list[BudgetedStage] = []
        self._stream: Stream | None = None
        self._queued = dict.fromkeys(KINDS, 0)
        self._outcomes: dict[ReplyKind, dict[Outcome, int]] = {}
        self._pending = 0
        self._is_complete = False
        self._idle: asyncio.Event | None = None
        self._unsent: NotSent | None = None
        self.last_error: Exception | None = None
        """Why the latest payload that did not arrive did not."""
        self._callbacks: set[asyncio.Future[object]] = set()
        if stage := options.get("before_deliver"):
            self.append_before_deliver(stage, **options.get("before_deliver_options") or {})

    def send_tool_result(self, payload: PayloadLike) -> bool:
        return self._bridge.call(self._send, "tool", as_payload(payload, self.origin.language))

    def send_block_reply(self, payload: PayloadLike) -> bool:
        return self._bridge.call(self._send, "block", as_payload(payload, self.origin.language))

    def send_final_reply(self, payload: PayloadLike) -> bool:
        return self._bridge.call(
            self._send, "final", as_payload(payload, self.origin.language), isinstance(payload, Notice)
        )

    def stream(self, delta: str) -> None:
        self._bridge.call(self._extend_stream, delta)

    @property
    def has_streamed(self) -> bool:
        return self._stream is not None

    def restart_stream(self) -> None:
        """Forget the text streamed so far, as when a model call is tried again."""
        if self._stream:
            self._stream.parts.clear()

    def append_before_deliver(
        self, stage: Stage, *, timeout_ms: float = STAGE_BUDGET_MS, previews: Previews | None = None
    ) -> None:
        name = f"dispatch:{getattr(stage, '__name__', type(stage).__name__)}"
        self._stages.append(
            self._pipeline.appended(StageSpec(name, stage, timeout_ms, previews), self._to.channel)
        )
        self._bridge.call(self._lane.stages_changed)

    def get_queued_counts(self) -> dict[ReplyKind, int]:
        return dict(self._queued)

    def get_cancelled_counts(self) -> dict[ReplyKind, int]:
        return self._count("cancelled")

    def get_failed_counts(self) -> dict[ReplyKind, int]:
        return self._count("failed_before_send", "failed_after_send")

    def mark_complete(self) -> None:
        self._bridge.call(self._complete)

    def wait_for_idle(self) -> Coroutine[Any, Any, Receipt]:
        waiting = self._receipt_when_idle()
        return waiting if self._bridge.is_here else self._bridge.start(waiting)

    async def _receipt_when_idle(self) -> Receipt:
        while self._pending:
            self._idle = self._idle or asyncio.Event()
            await self._idle.wait()
        is_visible = any(self._count("delivered").values())
        is_pending = any(self._count("failed_after_send", "deferred").values())
        propagate = self._options.get("propagate_retryable_no_send_failure")
        if propagate and self._unsent and not (is_visible or is_pending):
            raise self._unsent
        counts = defaultdict[ReplyKind, dict[Outcome, int]](Counter)
        counts.update((kind, Counter(outcomes)) for kind, outcomes in self._outcomes.items())
        return Receipt(counts, is_visible, is_pending)

    def _count(self, *outcomes: Outcome) -> dict[ReplyKind, int]:
        return {kind: sum(self._outcomes.get(kind, {}).get(o, 0) for o in outcomes) for kind in KINDS}

    def _send(self, kind: ReplyKind, given: ReplyPayload, is_notice: bool = False) -> bool:
        cleaned, skip, had_heartbeat = clean(given)
        if had_heartbeat:
            self.run_callback(self._options.get("on_heartbeat_strip"))
        payload = None if skip else self._decorate(cleaned)
        if payload is None:
            reason = skip or "channel_transform"
            note("reply", kind, f"skipped: {reason}")
            self.run_callback(self._options.get("on_skip"), given, SkipInfo(kind, reason))
        else:
            follows_a_block = kind == "block" and self._queued[kind]
            delay = seconds_of(self._options.get("human_delay")) if follows_a_block else 0
            self._queued[kind] += 1
            self._pending += 1
            self._reply_to_id = None
            message = OutboundMessage(self._to, payload, kind, self.origin, is_notice=is_notice)
            self._lane.submit(Delivery(message, self._stages, delay, self._settled))
        if kind != "tool":
            self._end_stream()
        return payload is not None

    def _decorate(self, payload: ReplyPayload) -> ReplyPayload | None:
        if self._reply_to_id and not payload.reply_to_id:
            payload = replace(payload, reply_to_id=self._reply_to_id)
        return decorate(payload, self._options)

    def _extend_stream(self, delta: str) -> None:
        if self._stream is None:
            if self._is_complete:
                return
            self._stream = Stream(self._to, self.origin, self._stages, self._decorate)
        self._stream.origin = self.origin
        self._stream.parts.append(delta)
        self._lane.stream_grew(self._stream)

    def _end_stream(self) -> None:
        if stream := self._stream:
            self._stream = None
            self._lane.stream_ended(stream)

    def _complete(self) -> None:
        if not self._is_complete:
            self._is_complete = True
            self._end_stream()
            if not self._pending:
                self.run_callback(self._options.get("on_idle"))

    def _settled(self, delivery: Delivery, outcome: Outcome, error: Exception | None) -> None:
        options, kind = self._options, delivery.message.kind
        counts = self._outcomes.setdefault(kind, {})
        counts[outcome] = counts.get(outcome, 0) + 1
        if outcome == "cancelled" or isinstance(error, Withheld):
            self.run_callback(
                options.get("on_before_deliver_cancelled"), delivery.message.payload, delivery.info
            )
        if error:
            self.last_error = error
            cause = error.cause if isinstance(error, Withheld) else error
            self.run_callback(options.get("on_error"), cause, delivery.info)
            if isinstance(error, NotSent) and self._unsent is None:
                self._unsent = error
        if on_settled := options.get("on_delivery_settled"):
            self.run_callback(on_settled, SettledInfo(kind, outcome))
        self._pending -= 1
        if not self._pending:
            if self._is_complete:
                self.run_callback(options.get("on_idle"))
            if idle := self._idle:
                self._idle = None
                idle.set()

    def run_callback(self, callback: Callable[..., object] | None, *args: object) -> None:
        """Call it now, let an async one finish by itself, and only log a failure."""
        if callback is None:
            return
        try:
            result = callback(*args)
        except Exception:
            log.exception("a dispatcher callback failed")
            return
        if inspect.isawaitable(result):
            self._callbacks.add(future := asyncio.ensure_future(result))
            future.add_done_callback(self._callback_ended)

    def _callback_ended(self, future: asyncio.Future[object]) -> None:
        self._callbacks.discard(future)
        if not future.cancelled() and (error := future.exception()):
            log.error("a dispatcher callback failed", exc_info=error)
