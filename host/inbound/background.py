"""Turns that nobody typed. A feature enqueues them, and handles each around its turn."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from ...hooks.events import Trigger
from ...hooks.messages import ChatType, Conversation, InboundMessage, Sender
from ..agent.request import TurnResult
from ..store.inbox import BackgroundTurn, InboxItem
from .active import ActiveMessage


def background_item(
    id: int,
    queue: str,
    background: BackgroundTurn,
    text: str,
    *,
    run: str,
    to: Conversation,
    sender: Sender,
    chat_type: ChatType = "direct",
) -> InboxItem:
    """`run` names this one run, which the inbox then takes only once."""
    message = InboundMessage(
        to, sender, "", f"{background.kind}:{background.id}:{run}", text, time.time(), chat_type
    )
    return InboxItem(id, queue, message, background=background, phase="turn")


class BackgroundHandler(ABC):
    """After a restart, `begin` is called again. The other three are called once, in order."""

    def __init__(self, active: ActiveMessage) -> None:
        assert active.item.background
        self.active = active
        self.background = active.item.background

    @abstractmethod
    async def begin(self) -> bool:
        """False drops it unheard. After `active.stop`, it ends as usual but has no turn."""

    @abstractmethod
    async def decide(self, result: TurnResult) -> TurnResult:
        """The turn is over. Gives what the chat is sent, and whether the history keeps the turn."""

    def write(self) -> None:
        """What it writes shares a commit with the transcript, the reply and the end of the message."""

    async def report(self) -> None:
        """That commit is on disk."""


class TurnKind(NamedTuple):
    handler: Callable[[ActiveMessage], BackgroundHandler]
    trigger: Trigger = "user"
    """What hooks are told started it."""
    max_concurrent: int | None = None
    """How many of this kind run at once, in place of the limit for each sender."""
