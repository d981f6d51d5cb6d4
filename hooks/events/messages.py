"""Events and results of messages on their way in and out."""

from typing import Any, Literal

from msgspec import field

from ..messages import Attachment, InboundMessage, Record, ReplyKind, ReplyPayload
from ..models import Usage


class InboundEvent(Record, frozen=True, kw_only=True):
    content: str
    message_id: str | None = None
    sender_id: str | None = None
    session_key: str | None = None
    timestamp: float | None = None
    reply_to_id: str | None = None
    reply_to_body: str | None = None
    reply_to_sender: str | None = None
    is_edit: bool = False
    """It is new text for the message with this id, which still waits for its turn."""


class MessageReceivedEvent(InboundEvent, frozen=True, kw_only=True):
    from_: str = field(name="from")
    thread_id: str | None = None
    media: tuple[Attachment, ...] = ()
    metadata: dict[str, Any] | None = None


class InboundClaimEvent(InboundEvent, frozen=True, kw_only=True):
    channel: str
    is_group: bool
    body_for_agent: str | None = None
    conversation_id: str | None = None
    was_mentioned: bool | None = None
    command_authorized: bool | None = None
    """False for a command that its sender may not use. One that they may use goes past the binding."""
    sender_is_owner: bool | None = None
    media: tuple[Attachment, ...] = ()


class InboundClaimResult(Record, frozen=True):
    handled: bool
    reply: ReplyPayload | None = None


class BeforeDispatchEvent(InboundEvent, frozen=True, kw_only=True):
    body: str | None = None
    channel: str | None = None
    is_group: bool | None = None
    media: tuple[Attachment, ...] = ()
    reply_to_self: bool = False
    """It replies to one of the bot's messages."""
    is_command: bool = False
    """It is a command that the host or a plugin has. Any other `/word` is text for the model."""


class BeforeDispatchResult(Record, frozen=True):
    handled: bool
    text: str | None = None
    """Sent as the final reply."""


class ReplyDispatchEvent(Record, frozen=True):
    ctx: InboundMessage
    """The message to answer."""
    send_policy: Literal["allow", "deny"] = "allow"
    session_key: str | None = None
    run_id: str | None = None
    is_command: bool = False
    """As in `before_dispatch`."""


class ReplyDispatchResult(Record, frozen=True):
    handled: bool
    queued_final: bool | None = None
    counts: dict[ReplyKind, int] | None = None


class ReplyPayloadSendingEvent(Record, frozen=True):
    payload: ReplyPayload
    kind: ReplyKind
    channel: str | None = None
    session_key: str | None = None
    run_id: str | None = None
    usage_state: Usage | None = None
    """The tokens that the turn has used so far."""
    is_preview: bool = False
    is_label: bool = False
    """The text is a button's label or a file's name, which the model wrote."""


class ReplyPayloadSendingResult(Record, frozen=True):
    payload: ReplyPayload | None = None
    """Replaces the whole payload."""
    cancel: bool = False
    reason: str | None = None


class MessageSendingEvent(Record, frozen=True):
    to: str
    content: str
    reply_to_id: str | None = None
    thread_id: str | None = None
    metadata: dict[str, Any] | None = None
    is_preview: bool = False
    is_label: bool = False
    """The text is a button's label or a file's name, which the model wrote."""


class MessageSendingResult(Record, frozen=True):
    content: str | None = None
    cancel: bool = False
    cancel_reason: str | None = None
    metadata: dict[str, Any] | None = None


class MessageSentEvent(Record, frozen=True):
    to: str
    content: str
    """Empty if it never passed the stages and send hooks, since nothing has redacted it."""
    success: bool
    error: str | None = None
    message_id: str | None = None
    """The last chunk's."""
    message_ids: tuple[str, ...] = ()
    """Of every chunk that was sent, in order, after a failure too."""


class ChannelPairingRequestedEvent(Record, frozen=True):
    channel: str
    sender_id: str
    code: str
    """A live credential: show it to owners only."""
    account_id: str | None = None
    metadata: dict[str, Any] | None = None
    """What the stranger says about themselves, such as a name. Untrusted."""
