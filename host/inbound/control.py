"""A running turn's link to its queue."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Callable

from ..agent.ports import Steering
from ..agent.request import Failure
from ..config import ConfigSource
from ..models.health import Setbacks
from ..store.inbox import InboxTable, StepLog
from .active import ActiveMessage
from .crashes import CrashWatch
from .joining import joiners, queue_mode


class _Joiner:
    """Implements `Steering`."""

    def __init__(self, active: ActiveMessage, lead_id: int) -> None:
        self.request = active.request()
        self._active = active
        self._lead_id = lead_id

    def take(self) -> bool:
        waiting = self._active.queue.turns.waiting
        if self._active not in waiting or self._active.message is not self.request.message:
            return False
        waiting.remove(self._active)
        return True

    def finish(self) -> None:
        self._active.drop("queue", f"steered into {self._lead_id}")


class QueueControl:
    """Implements `TurnControl`."""

    def __init__(
        self,
        active: ActiveMessage,
        inbox: InboxTable,
        crashes: CrashWatch,
        config: ConfigSource,
        is_incomplete: Callable[[ActiveMessage], bool] = lambda active: False,
    ) -> None:
        self.steps = StepLog(inbox, active.item)
        self._active = active
        self._crashes = crashes
        self._config = config
        self._is_incomplete = is_incomplete

    @property
    def abort_signal(self) -> asyncio.Event:
        return self._active.abort_signal

    @property
    def stopped(self) -> Failure | None:
        return self._active.stopped

    @property
    def setbacks(self) -> Setbacks:
        return self._active.setbacks

    def excuse(self, seconds: float) -> None:
        self._active.clock.excuse(seconds)

    async def next_steering(self) -> Steering | None:
        lead = self._active
        found = joiners(lead) if queue_mode(lead, self._config()) == "steer" else []
        if not found or found[0].message.attachments:
            return None
        refusal = await found[0].recheck_access()
        if refusal or found[0].item.is_owner != lead.item.is_owner:
            return None
        return _Joiner(found[0], lead.item.id)

    @contextlib.asynccontextmanager
    async def waiting_for_model(self) -> AsyncGenerator[None]:
        active = self._active
        async with self._crashes.waiting_for_model(active.item):
            active.is_asking_model = True
            try:
                if self._is_incomplete(active):
                    active.supersede()
                    await _until_superseded(active)
                yield
                await _until_superseded(
                    active
                )  # an answer that came at that very moment must not be acted on
            finally:
                active.is_asking_model = False

    def waiting_for_owner(self) -> contextlib.AbstractAsyncContextManager[None]:
        return self._crashes.waiting_for_owner(self._active.item)


async def _until_superseded(active: ActiveMessage) -> None:
    while active.is_superseded:
        await asyncio.sleep(0)
