"""The keys under `[channels.telegram]`."""

import hmac
import re
from urllib.parse import urlsplit

from pydantic import SecretStr, field_validator

from ...hooks.proxies import ProxySettings

CLOUD_ROOT = "https://api.telegram.org"


class TelegramSettings(ProxySettings):
    token: SecretStr
    """The bot's token, from @BotFather."""
    api_root: str = CLOUD_ROOT
    """Where the Bot API is served."""
    webhook_url: str | None = None
    """The public HTTPS address of the host's HTTP server, with any path prefix. Unset, the host polls."""
    webhook_secret: SecretStr = SecretStr("")
    """Proves that a webhook call comes from Telegram. By default it is derived from the token."""
    drafts: bool = False
    """Stream into direct chats as a draft with a stop button. Android's app cannot send while one stands."""

    def model_post_init(self, context: object) -> None:
        # Every host with the token derives the same secret. As a field's value, it is masked like any other.
        if not self.webhook_secret:
            derived = hmac.digest(self.token.get_secret_value().encode(), b"replylane webhook", "sha256")
            object.__setattr__(self, "webhook_secret", SecretStr(derived.hex()))

    @field_validator("token")
    @classmethod
    def _without_pasted_whitespace(cls, token: SecretStr) -> SecretStr:
        return SecretStr(token.get_secret_value().strip())

    @field_validator("api_root", "webhook_url")
    @classmethod
    def _is_a_base_url(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.fragment:
            raise ValueError("must be an address such as https://example.org, without ? or #")
        return url.rstrip("/")

    @field_validator("webhook_secret")
    @classmethod
    def _fits_the_header(cls, secret: SecretStr) -> SecretStr:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,256}", secret.get_secret_value()):
            raise ValueError("must be 1 to 256 letters, digits, _ or -")
        return secret
