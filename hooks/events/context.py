"""Events and results that shape what the model is shown of a session's history."""

from collections.abc import Sequence
from typing import Annotated, Literal, Protocol

from msgspec import Meta

from ..messages import Conversation, Record, Sender
from ..models import ChatMessage, Usage

Placement = Literal["prepend_system_context", "append_system_context", "prepend_context", "append_context"]
Count = Annotated[int, Meta(ge=0)]


class Contribution(Record, frozen=True):
    """Text for this turn alone, placed around the system prompt or around the user's message."""

    text: str
    placement: Placement = "prepend_context"
    priority: int = 0
    """Within one placement, higher comes first."""


class Envelope(Record, frozen=True):
    """Where the turn's prompt came from."""

    conversation: Conversation | None = None
    sender: Sender | None = None
    message_id: str | None = None
    timestamp: float | None = None
    is_group: bool = False


class StorageAfterAppendEvent(Record, frozen=True):
    entry: ChatMessage
    cursor: int
    """The entry's position in its session. Later entries have higher ones."""


class ContextStorage(Protocol):
    """The session's stored transcript, compacted entries included."""

    async def read(self, after: int = 0, limit: int = 100) -> Sequence[tuple[int, ChatMessage]]:
        """Entries past the cursor `after`, oldest first, each with its cursor."""
        ...


class ContextCollectEvent(Record, frozen=True):
    prompt: str
    clean_user_message: str
    """What the user wrote, without anything that the host added."""
    messages: tuple[ChatMessage, ...]
    envelope: Envelope
    storage: ContextStorage | None = None


class ContextCollectResult(Contribution, frozen=True):
    contributions: tuple[Contribution, ...] = ()
    """Set by the host: every handler's contribution, by priority."""


class ContextResult(Record, frozen=True):
    messages: tuple[ChatMessage, ...] | None = None
    """Replaces the history that the model is shown. The store keeps the original."""
    contribution: Contribution | None = None
    contributions: tuple[Contribution, ...] = ()
    """Set by the host: every handler's contribution, by priority."""


class Projection(Record, frozen=True):
    keep_last: Count
    """Show only this many of the latest messages. A tool call stays with its result."""


class ContextProjectEvent(Record, frozen=True):
    messages: tuple[ChatMessage, ...]
    contributions: tuple[Contribution, ...]
    envelope: Envelope
    storage: ContextStorage | None = None


class ContextProjectResult(ContextResult, frozen=True):
    projection: Projection | None = None


class ContextPruneEvent(Record, frozen=True):
    messages: tuple[ChatMessage, ...]
    token_window: int | None = None
    usage: Usage | None = None
    """`input` is the estimated size of the request."""
    storage: ContextStorage | None = None


class ContextPruneResult(ContextResult, frozen=True):
    dropped: Count = 0
    """How many messages the handler left out, for the trace."""
    compaction_handled: bool = False
    """The host need not compact."""


class CompactionPlan(Record, frozen=True):
    keep_last: Count | None = None
    """How many of the latest messages stay out of the summary."""
    instructions: str | None = None
    """Added to the request for a summary."""
    summary: str | None = None
    """Used as the summary, with no model call."""


class CompactionPlanEvent(Record, frozen=True):
    messages: tuple[ChatMessage, ...]
    token_window: int | None = None
    usage: Usage | None = None
    storage_cursor: int | None = None


class CompactionPlanResult(ContextResult, frozen=True):
    plan: CompactionPlan | None = None


class BeforeCompactionEvent(Record, frozen=True):
    message_count: int
    compacting_count: int | None = None
    token_count: int | None = None
    messages: tuple[ChatMessage, ...] = ()


class AfterCompactionEvent(Record, frozen=True):
    message_count: int
    compacted_count: int
    token_count: int | None = None


class BeforeContextSendEvent(Record, frozen=True):
    messages: tuple[ChatMessage, ...]
    model_id: str
    provider: str
    context_window_tokens: int


class BeforeContextSendResult(Record, frozen=True):
    messages: tuple[ChatMessage, ...] | None = None
