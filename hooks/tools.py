"""What a tool is, and what it knows about the call."""

import asyncio
import threading
from typing import Any, Literal, Protocol

from msgspec import field

from .messages import Conversation, InboundMessage, Record
from .models import ToolSchema
from .pairing import Person

Audience = Literal["everyone", "private", "owners"]
"""`private`: any sender, but only where their private data may be shown."""
Effect = Literal["read", "undoable", "act"]
"""With outside text in view, `act` asks first. An `undoable` tool offers Undo, and stores the mark with its work."""


class ToolError(Exception):
    """A failure whose text goes to the model, so that it can act on it."""


class Requester(Record, frozen=True):
    channel: str
    account_id: str
    sender_id: str
    sender_is_owner: bool = False
    role_ids: tuple[str, ...] = ()


class ToolContext(Record, frozen=True):
    """Given to a tool function's parameter of this type, which the model does not see."""

    tool_name: str
    tool_call_id: str
    agent_id: str
    session_key: str
    session_id: str
    run_id: str
    requester: Requester
    conversation: Conversation
    is_private: bool
    """Whether the requester's private data and owner rights apply here: in a direct chat, by default."""
    identity: str
    """Names the requester across linked accounts: a key for private data."""
    abort_signal: asyncio.Event
    """Set when the call is cancelled."""
    is_staff: bool = False
    """Whether the requester is an owner, or counts as staff in this group."""
    outside_text: threading.Event = field(default_factory=threading.Event)
    """Behind `has_outside_text` and `mark_outside_text`."""
    message: InboundMessage | None = None
    """The one that the turn answers."""

    @property
    def has_outside_text(self) -> bool:
        """Whether the model has read words that may be anyone's, which may have asked for this call."""
        return self.outside_text.is_set()

    def mark_outside_text(self) -> None:
        """For a trusted tool: this call's result holds outside text after all."""
        self.outside_text.set()

    @property
    def person(self) -> Person:
        return Person(self.conversation.channel, self.conversation.account_id, self.requester.sender_id)


class Tool(Protocol):
    @property
    def schema(self) -> ToolSchema: ...

    @property
    def audience(self) -> Audience:
        """Whose turns may use it, unless config widens that."""
        ...

    @property
    def trusted(self) -> bool:
        """Whether its results hold no outside text."""
        ...

    def effect_of(self, params: dict[str, Any], ctx: ToolContext) -> Effect: ...

    async def call(self, params: dict[str, Any], ctx: ToolContext) -> str:
        """Raises `ToolError`."""
        ...
