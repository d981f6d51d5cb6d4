"""The Telegram channel."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .adapter import TelegramChannel

__all__ = ["TelegramChannel"]


def __getattr__(name: str) -> object:
    # Commands that only read the config import `.settings`, and must not pay for the chat client.
    if name != "TelegramChannel":
        raise AttributeError(name)
    from .adapter import TelegramChannel

    return TelegramChannel
