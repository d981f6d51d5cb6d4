"""Chat platforms, and everything that a new channel imports."""

from ..hooks.channel import (
    ChannelFailed,
    ChatMoved,
    Chunk,
    Finding,
    Inbox,
    MediaFile,
    MessageGone,
    NotSent,
    Pacing,
    Rate,
    Refused,
    Span,
    Unreachable,
    WebhookRequest,
    WebhookResponse,
)
from .base import BaseChannel
from .fencing import fence
from .formatting import Formatting

__all__ = [
    "BaseChannel",
    "ChannelFailed",
    "ChatMoved",
    "Chunk",
    "Finding",
    "Formatting",
    "Inbox",
    "MediaFile",
    "MessageGone",
    "NotSent",
    "Pacing",
    "Rate",
    "Refused",
    "Span",
    "Unreachable",
    "WebhookRequest",
    "WebhookResponse",
    "fence",
]
