"""The keys under `[channels.matrix]`."""

from typing import Self

from pydantic import Field, SecretStr, model_validator

from ...hooks import ProxySettings


class MatrixSettings(ProxySettings):
    homeserver: str = Field(pattern=r"^https?://[^\s/@]+(/\S*)?$")
    """The address of its client API, such as `https://matrix.example.org`."""
    user: str = Field(pattern=r"^@[^\s:]+:\S+$")
    """The bot's account, such as `@bot:example.org`."""
    password: SecretStr | None = None
    """Each host logs in once with it, as a device of its own."""
    token: SecretStr | None = None
    """An access token in place of the password, from a login that no other program uses."""
    encryption: bool = True
    """Without it, the bot neither reads nor writes in encrypted rooms."""
    messages_per_minute: float = Field(12, gt=0)
    """What the homeserver allows after a burst of ten, edits included. The default is Synapse's."""

    @model_validator(mode="after")
    def _has_one_credential(self) -> Self:
        if bool(self.password) == bool(self.token):
            raise ValueError("give either password or token")
        return self
