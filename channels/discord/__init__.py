"""Discord: one bot account, over its REST API and gateway."""

from .adapter import DiscordChannel
from .settings import DiscordSettings

__all__ = ["DiscordChannel", "DiscordSettings"]
