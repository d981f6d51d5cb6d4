"""A dispatcher that is lent to a handler, and is of no use to it once its time has run out."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from typing import Any

from .bridge import LoopBridge
from .budget import current_plugin
from .dispatch import STAGE_BUDGET_MS, Dispatcher, PayloadLike, Previews, Receipt, Stage
from .messages import ReplyKind
from .tracing import note

log = logging.getLogger(__name__)


class ExpiringDispatcher:
    """Implements `Dispatcher`. The host has gone on without a late handler, so the chat has another answer."""

    def __init__(self, dispatcher: Dispatcher, is_late: Callable[[], bool]) -> None:
        self._bridge = LoopBridge(asyncio.get_running_loop())
        self._dispatcher = dispatcher
        self._is_late = is_late
        self._has_refused = False

    def send_tool_result(self, payload: PayloadLike) -> bool:
        return self._in_time(lambda: self._dispatcher.send_tool_result(payload))

    def send_block_reply(self, payload: PayloadLike) -> bool:
        return self._in_time(lambda: self._dispatcher.send_block_reply(payload))

    def send_final_reply(self, payload: PayloadLike) -> bool:
        return self._in_time(lambda: self._dispatcher.send_final_reply(payload))

    def stream(self, delta: str) -> None:
        self._in_time(lambda: self._dispatcher.stream(delta))

    def append_before_deliver(
        self, stage: Stage, *, timeout_ms: float = STAGE_BUDGET_MS, previews: Previews | None = None
    ) -> None:
        self._in_time(
            lambda: self._dispatcher.append_before_deliver(stage, timeout_ms=timeout_ms, previews=previews)
        )

    def mark_complete(self) -> None:
        self._in_time(self._dispatcher.mark_complete)

    def get_queued_counts(self) -> dict[ReplyKind, int]:
        return self._dispatcher.get_queued_counts()

    def get_cancelled_counts(self) -> dict[ReplyKind, int]:
        return self._dispatcher.get_cancelled_counts()

    def get_failed_counts(self) -> dict[ReplyKind, int]:
        return self._dispatcher.get_failed_counts()

    def wait_for_idle(self) -> Coroutine[Any, Any, Receipt]:
        return self._dispatcher.wait_for_idle()

    def _in_time(self, act: Callable[[], bool | None]) -> bool:
        """The check and the act are one step of the loop, so that the time cannot run out between them."""

        def check_and_act() -> bool:
            if not self._is_late():
                return bool(act())
            if not self._has_refused:
                plugin_id = current_plugin.get() or ""
                log.warning(
                    "plugin %s: reply_dispatch ran out of time, so its dispatcher is closed", plugin_id
                )
                note("reply_dispatch", plugin_id, "ignored: it used its dispatcher too late")
            self._has_refused = True
            return False

        return self._bridge.call(check_and_act)
