"""The serial queue. It has a task only while it has work."""

import asyncio
import contextvars
import logging
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from ..hooks.budget import Expired
from ..hooks.dispatch import Outcome, ReplyInfo
from ..hooks.messages import Conversation, ReplyPayload
from ..hooks.runner import HookFailed
from ..hooks.tracing import Trace, current_trace
from .outbox import Origin, OutboundMessage
from .pipeline import BudgetedStage, SendPipeline, Withheld

log = logging.getLogger("replylane.lane")

DELIVER_SECONDS = 60


@dataclass(slots=True, eq=False)
class Delivery:
    """A queued payload. `stages` is its dispatcher's own list, so it sees stages that are appended later."""

    message: OutboundMessage
    stages: list[BudgetedStage] = field(default_factory=list[BudgetedStage])
    delay: float = 0
    on_settled: Callable[["Delivery", Outcome, Exception | None], None] | None = None
    trace: Trace | None = field(default_factory=current_trace.get)
    cleared: ReplyPayload | None = None
    """What the stages and send hooks made of it, once it has passed them."""

    @property
    def info(self) -> ReplyInfo:
        return ReplyInfo(self.message.kind, conversation=self.message.to)

    def settle(self, outcome: Outcome, error: Exception | None = None) -> None:
        """Only the first outcome is reported."""
        report, self.on_settled = self.on_settled, None
        if report:
            report(self, outcome, error)


@dataclass(slots=True, eq=False)
class Stream:
    """The unfinished text of a dispatcher's next reply."""

    to: Conversation
    origin: Origin
    stages: list[BudgetedStage]
    decorate: Callable[[ReplyPayload], ReplyPayload | None]
    parts: list[str] = field(default_factory=list[str])
    has_ended: bool = False
    """Its previews were stopped by a filter or by the platform."""


Item = TypeVar("Item")


class Lane(ABC, Generic[Item]):
    def __init__(self, pipeline: SendPipeline) -> None:
        self._pipeline = pipeline
        self._queue: deque[Item] = deque()
        self.worker: asyncio.Task[None] | None = None

    @abstractmethod
    def submit(self, delivery: Delivery) -> object: ...

    @abstractmethod
    async def _carry(self, item: Item) -> None:
        """Take the head of the queue to its outcome."""

    def stages_changed(self) -> None:
        pass

    def stream_grew(self, stream: Stream) -> None:
        pass

    def stream_ended(self, stream: Stream) -> None:
        pass

    async def _tidy(self) -> None:
        """Called whenever the queue has run empty."""

    def _rest(self) -> None:
        pass

    def _wake(self, context: contextvars.Context | None = None) -> None:
        if self.worker is None:
            self.worker = asyncio.get_running_loop().create_task(self._work(), context=context)

    async def _work(self) -> None:
        try:
            while True:
                while self._queue:
                    await self._carry(self._queue[0])
                    self._queue.popleft()
                await self._tidy()
                if not self._queue:
                    break
        finally:
            self.worker = None
        self._rest()

    async def _clear(
        self, delivery: Delivery, stages: list[BudgetedStage], new_names: dict[str, str] | None = None
    ) -> ReplyPayload | None:
        """The payload as it may be sent, or `None` if it was cancelled. Raises `Withheld`."""
        if delivery.delay:
            await asyncio.sleep(delivery.delay)
        try:
            delivery.cleared = await self._pipeline.clear(delivery.message, stages, new_names=new_names)
        except Withheld as withheld:
            key = delivery.message.to.key
            log.warning("a reply to %s is withheld: %s", key, withheld, exc_info=_traceback_of(withheld))
            raise
        return delivery.cleared


def _traceback_of(withheld: Withheld) -> Exception | None:
    """A hook's failure is logged by the runner, and an expiry has no traceback worth showing."""
    return None if isinstance(withheld.cause, HookFailed | Expired) else withheld.cause
