"""The Telegram channel."""

from .adapter import TelegramChannel
from .settings import TelegramSettings

__all__ = ["TelegramChannel", "TelegramSettings"]
