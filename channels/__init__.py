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
from ..hooks.proxies import ProxySettings
from .base import BaseChannel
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
    "ProxySettings",
    "Rate",
    "Refused",
    "Span",
    "Unreachable",
    "WebhookRequest",
    "WebhookResponse",
]
