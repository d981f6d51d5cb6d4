"""The lane that every reply leaves through. `create_reply_dispatcher` works alone, with no host or store."""

from importlib import import_module
from typing import TYPE_CHECKING

from ..hooks.channel import NotSent
from ..hooks.dispatch import Receipt, ReplyInfo
from ..hooks.messages import ReplyPayload
from .options import HumanDelay, Options, SettledInfo, SkipInfo

if TYPE_CHECKING:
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


def __getattr__(name: str) -> object:
    # The store imports `outbox`, and a command that only reads the store must not pay for the whole lane.
    if name not in __all__:
        raise AttributeError(name)
    return getattr(import_module(".standalone", __name__), name)
