"""The config of speech and of drawing."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from ...hooks.settings import Settings
from .fields import Budget, Count
from .models import OPENAI_URL, ApiKey, BaseUrl, ModelSettings

Price = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class SpeechSettings(Settings):
    base_url: BaseUrl = OPENAI_URL
    """An OpenAI-compatible API that has `/audio/speech`, or a `gpt-audio` model."""
    name: str = "tts-1"
    """The speech model's name. Many local servers take this one. At OpenAI, the default is `gpt-audio-1.5`."""
    voice: str = "alloy"
    """One of the model's voices."""
    api_key: ApiKey | None = None
    """The service's key. A local server may need none."""
    format: Literal["opus", "mp3", "wav", "flac"] = "opus"
    """What to ask for. Voice notes are Opus, and the `voice` extra converts the others."""
    max_characters: Count = 4096
    """A longer reply is not spoken."""
    price: Price | None = None
    """US dollars for a million characters. By default, OpenAI's list price for a `gpt-audio` model there."""
    extra_body: dict[str, Any] = Field(default_factory=dict[str, Any])
    """More fields for each request, such as `speed`."""
    timeout_ms: Budget = 60_000
    """How long one voice note may take. The chat's later replies wait for it."""

    @model_validator(mode="after")
    def _choose_model(self) -> Self:
        """OpenAI's models for `/audio/speech` all shut down on 2027-01-06."""
        if "name" not in self.model_fields_set and ModelSettings(base_url=self.base_url).is_at_openai:
            object.__setattr__(self, "name", "gpt-audio-1.5")  # settings are frozen
        return self


class ImageSettings(Settings):
    name: Annotated[str, Field(min_length=1)]
    """The image model's name, such as `gpt-image-2.6-flare`."""
    base_url: BaseUrl = OPENAI_URL
    """An OpenAI-compatible API that has `/images/generations`."""
    api_key: ApiKey | None = None
    """The service's key. A local server may need none."""
    price: Price | None = None
    """US dollars for one picture. By default, what the service reports, or else OpenAI's list price."""
    extra_body: dict[str, Any] = Field(default_factory=dict[str, Any])
    """More fields for each request, such as `size` or `quality`."""
    timeout_ms: Budget = 180_000
    """How long one picture may take."""
