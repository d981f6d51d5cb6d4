"""The config of a model and of a transcription service."""

from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, model_validator

from ...hooks.models import Usage
from ...hooks.proxies import is_local
from ...hooks.settings import Settings

OPENAI_URL = "https://api.openai.com/v1"
PROTOCOLS = ("openai", "openai-responses", "anthropic")


def _check_url(url: str) -> str:
    parts = urlsplit(url := url.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must be an http:// or https:// URL, such as http://localhost:8080/v1")
    if parts.username is not None:
        raise ValueError("must not hold a user name or password: set api_key instead")
    return url


def _check_key(key: SecretStr) -> SecretStr:
    text = key.get_secret_value().strip()
    if not (text.isascii() and text.isprintable()):
        raise ValueError("holds a character that no key has: copy it again")
    return SecretStr(text)


BaseUrl = Annotated[str, AfterValidator(_check_url)]
ApiKey = Annotated[SecretStr, AfterValidator(_check_key)]


PerMillion = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class PriceSettings(Settings):
    input: PerMillion
    """US dollars for a million tokens of prompt."""
    output: PerMillion
    """The same for the answer, reasoning included."""
    cache_read: PerMillion | None = None
    """The same for prompt read from a cache. By default, as `input`."""
    cache_write: PerMillion | None = None
    """The same for prompt written to a cache. By default, as `input`."""

    def of(self, usage: Usage) -> float:
        parts = (
            (max(0, usage.input - usage.cache_read - usage.cache_write), self.input),
            (usage.output, self.output),
            (usage.cache_read, self.cache_read),
            (usage.cache_write, self.cache_write),
        )
        return sum(tokens * (self.input if price is None else price) for tokens, price in parts) / 1e6


class ModelSettings(Settings):
    provider: str = "openai"
    """`openai` (chat completions), `openai-responses`, `anthropic`, `pydantic-ai`, `echo` (no real model), or a
    plugin's provider. At OpenAI's own address, the default is `openai-responses`."""
    name: str = ""
    """The model's name, as its provider spells it."""
    base_url: BaseUrl | None = None
    """Where the API is, such as `http://localhost:11434/v1`. By default, the provider's own service."""
    api_key: ApiKey | None = None
    """The provider's key. A local server may need none."""
    context_window: int | None = Field(default=None, gt=0)
    """How many tokens the model takes, prompt and answer together. By default the host finds out."""
    max_output_tokens: int | None = Field(default=None, gt=0)
    """The most tokens in one answer, reasoning included. By default an OpenAI-compatible server decides,
    and Anthropic is asked for a quarter of the window, at most 32,000, plus the thinking budget."""
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    """The name under which an OpenAI-compatible server takes that limit.
    By default `max_completion_tokens` for OpenAI itself, and `max_tokens` elsewhere."""
    temperature: float | None = Field(default=None, ge=0, le=2)
    """Not sent unless set, because many models refuse it."""
    vision: bool = True
    """Whether to send images. If this is off or the server refuses them, the model gets a note instead."""
    thinking: Literal["adaptive"] | Annotated[int, Field(ge=1024)] | None = None
    """Anthropic's extended thinking: `adaptive`, or a budget of 1024 tokens or more, by model."""
    extra_body: dict[str, Any] = Field(default_factory=dict[str, Any])
    """More fields for each request, such as `reasoning_effort`. They replace fields of the same name."""
    provider_options: dict[str, str] = Field(default_factory=dict[str, str])
    """With `pydantic-ai`: the service's own options, such as `region_name` or `project`."""
    idle_timeout_ms: int | None = Field(default=None, gt=0)
    """How long the server may stay silent, before or within an answer.
    By default 2 minutes, and 8 for a server on this machine or its network."""
    retries: int = Field(default=2, ge=0)
    """How often to try again after a rate limit, an outage or a broken stream."""
    price: PriceSettings | None = None
    """What the model costs. By default, what the provider reports, or else its list price."""
    fallbacks: tuple[str, ...] = ()
    """The names of other configured models, to try in order when this one fails."""

    @model_validator(mode="after")
    def _choose_protocol(self) -> Self:
        if "provider" not in self.model_fields_set and self.is_at_openai:
            object.__setattr__(self, "provider", "openai-responses")  # settings are frozen
        return self

    @property
    def is_at_openai(self) -> bool:
        host = urlsplit(self.base_url or OPENAI_URL).hostname or ""
        return self.provider.startswith("openai") and f".{host}".endswith(".api.openai.com")

    @property
    def idle_seconds(self) -> float:
        """A local server may first have to load the model, and then read the prompt on a CPU."""
        if self.idle_timeout_ms:
            return self.idle_timeout_ms / 1000
        return 480 if self.base_url and is_local(self.base_url) else 120


class TranscriptionSettings(Settings):
    name: str | None = None
    """The speech model's name. By default `gpt-transcribe` at OpenAI, and `whisper-1` at other servers."""
    base_url: BaseUrl = OPENAI_URL
    """An OpenAI-compatible API that has `/audio/transcriptions`."""
    api_key: ApiKey | None = None
    """The service's key. A local server may need none."""
    language: str | None = None
    """The spoken language as an ISO 639-1 code, such as `de`. By default the service detects it."""
    timeout_ms: int = Field(default=60_000, gt=0)
    """How long one transcription may take."""


class EmbeddingSettings(Settings):
    name: str = Field(min_length=1)
    """The embedding model's name, such as `text-embedding-3-small`."""
    base_url: BaseUrl = OPENAI_URL
    """An OpenAI-compatible API that has `/embeddings`. It is sent the docs and each query."""
    api_key: ApiKey | None = None
    """The service's key. A local server may need none."""
    query_prefix: str = ""
    """Put before a query, for models that ask for it, such as `search_query: `."""
    passage_prefix: str = ""
    """The same for the docs, such as `search_document: `."""
    price: PerMillion | None = None
    """US dollars for a million tokens. By default, the service's list price."""
