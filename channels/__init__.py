"""Chat platforms, and everything that a new channel imports."""

from ..hooks.channel import (
    ChannelFailed,
    ChatMoved,
    Chunk,
    Finding,
    Inbox,
    MessageGone,
    NotSent,
    Pacing,
    Rate,
    Refused,
    Span,
    Unreachable,
)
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
    "MessageGone",
    "NotSent",
    "Pacing",
    "Rate",
    "Refused",
    "Span",
    "Unreachable",
]
