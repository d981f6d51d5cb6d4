"""The keys under `[channels.discord]` that belong to Discord alone."""

import re

from pydantic import Field, SecretStr, field_validator

from ...hooks.proxies import ProxySettings


class DiscordSettings(ProxySettings):
    token: SecretStr
    """The bot's token, from the Bot page of the Developer Portal."""
    message_content: bool | None = None
    """Whether to ask for the Message Content intent. Unset: ask if it is switched on in the portal."""
    shards: int = Field(default=1, ge=1)
    """How many gateway connections share the bot's servers. Discord needs one for each 2,500."""
    api_root: str = Field(default="https://discord.com/api/v10", pattern=r"^https?://[^/]")
    """The REST API's address, for a relay or a simulator."""
    gateway_url: str | None = Field(default=None, pattern=r"^wss?://[^/]")
    """The gateway's address. Unset: the one that the REST API names."""

    @field_validator("token")
    @classmethod
    def _fits_a_header(cls, token: SecretStr) -> SecretStr:
        if not re.fullmatch(r"[!-~]+", token.get_secret_value()):
            raise ValueError('give the token alone, with no spaces, line breaks or "Bot" before it')
        return token
