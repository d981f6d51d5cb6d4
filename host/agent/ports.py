"""What a turn needs from the floors above it."""

import asyncio
import contextlib
from collections.abc import Awaitable
from typing import Protocol

from ...dispatcher.outbox import Handle, Origin
from ...dispatcher.reply_dispatcher import ReplyDispatcher
from ...hooks.dispatch import PayloadLike
from ...hooks.messages import Attachment, Conversation, InboundMessage, Quote, ReplyKind
from ...hooks.pairing import Person
from ..config.models import ModelSettings
from ..models.health import Setbacks
from ..store.inbox import StepLog
from .request import Failure, TurnRequest


class TurnChat(Protocol):
    """The chat that the turn answers."""

    model: ModelSettings | None
    """The turn sets it, for the response prefix."""

    @property
    def dispatcher(self) -> ReplyDispatcher: ...

    @property
    def shows_previews(self) -> bool: ...

    @property
    def origin(self) -> Origin:
        """Of whatever the turn sends, to any chat."""
        ...

    def enter_session(self, session_id: str | None, sequence: int | None = None) -> None:
        """From now on, the hooks of its message and its replies are told this."""

    def note_outside_text(self) -> None:
        """From now on, what the turn sends may hold an address that a stranger asked for."""

    def show_typing(self) -> None: ...

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes: ...

    async def recent_talk(self) -> list[InboundMessage]:
        """What its group said just before, not to the bot. Oldest first."""
        ...

    async def opening_post(self) -> Quote | None: ...


class Steering(Protocol):
    """A newer message that may join the running turn."""

    @property
    def request(self) -> TurnRequest: ...

    def take(self) -> bool:
        """Take it out of its queue. False if it was stopped or edited meanwhile."""
        ...

    def finish(self) -> None:
        """Call within the commit that records it as a step."""


class TurnControl(Protocol):
    @property
    def abort_signal(self) -> asyncio.Event: ...

    @property
    def stopped(self) -> Failure | None: ...

    @property
    def steps(self) -> StepLog: ...

    @property
    def setbacks(self) -> Setbacks: ...

    def excuse(self, seconds: float) -> None:
        """Do not count them against the turn's time limit."""

    async def next_steering(self) -> Steering | None: ...

    def waiting_for_model(self) -> contextlib.AbstractAsyncContextManager[None]: ...

    def waiting_for_owner(self) -> contextlib.AbstractAsyncContextManager[None]: ...


class Poster(Protocol):
    def post(
        self,
        to: Conversation,
        payload: PayloadLike,
        *,
        kind: ReplyKind = "final",
        tag: str | None = None,
        verbatim: tuple[str, ...] = (),
        origin: Origin = ...,
        handle: Handle | None = None,
        language: str | None = None,
    ) -> Awaitable[object] | None:
        """Put a payload in any conversation's lane. `None` if it was empty."""

    def remove_buttons(self, to: Conversation, tag: str) -> Awaitable[object]: ...


class Directory(Protocol):
    def account_keys(self) -> list[str]: ...

    async def direct_chat(self, person: Person) -> Conversation: ...
