"""The lane that every reply leaves through. `create_reply_dispatcher` works alone, with no host or store."""

from ..hooks.channel import NotSent
from ..hooks.dispatch import Receipt, ReplyInfo
from ..hooks.messages import ReplyPayload
from .options import HumanDelay, Options, SettledInfo, SkipInfo
from .reply_dispatcher import ReplyDispatcher
from .standalone import (
    DeliveryResult,
    DispatcherWithTyping,
    create_reply_dispatcher,
    create_reply_dispatcher_with_typing,
)

__all__ = [
    "DeliveryResult",
    "DispatcherWithTyping",
    "HumanDelay",
    "NotSent",
    "Options",
    "Receipt",
    "ReplyDispatcher",
    "ReplyInfo",
    "ReplyPayload",
    "SettledInfo",
    "SkipInfo",
    "create_reply_dispatcher",
    "create_reply_dispatcher_with_typing",
]
