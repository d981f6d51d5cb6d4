"""The bot's reaction on a message that waits for its answer."""

import asyncio
import time
from collections.abc import Callable
from typing import Literal

from ...dispatcher.lane import Delivery
from ...dispatcher.outbox import Handle, Origin, OutboundMessage
from ...dispatcher.stored_lane import StoredLane
from ...hooks.messages import ReplyPayload
from ..store.inbox import InboxItem
from ..store.values import Ids, time_of

AFTER_SECONDS = 1
"""Reactions share the chat's send limit, so a quick answer goes without."""


class WaitingMark:
    """Both changes take the lane, so they keep their order, and the removal shares the answer's commit."""

    def __init__(self, item: InboxItem, emoji: str, ids: Ids, lane: Callable[[], StoredLane]) -> None:
        self._item = item
        self._emoji = emoji
        self._ids = ids
        self._lane = lane
        wait = time_of(item.id) + AFTER_SECONDS - time.time()
        self._may_show = wait < 0  # from before a restart
        self._timer = asyncio.get_running_loop().call_later(wait, self._show)

    def remove(self) -> None:
        self._timer.cancel()
        if self._may_show:
            self._change("unreact")

    def _show(self) -> None:
        self._may_show = True
        self._change("react")

    def _change(self, action: Literal["react", "unreact"]) -> None:
        message, origin = self._item.message, Origin(self._item.id)
        handle = Handle(self._ids.next(), action, None, message.message_id, self._emoji)
        self._lane().submit(
            Delivery(OutboundMessage(message.conversation, ReplyPayload(), origin=origin, handle=handle))
        )
