"""The keys of `[tools.web_search]`."""

from importlib.util import find_spec
from typing import Literal, Self

from pydantic import Field, HttpUrl, SecretStr, model_validator

from ....hooks.settings import Settings


class SearchSettings(Settings):
    provider: Literal["searxng", "brave", "tavily", "ddgs"]
    """`ddgs` needs no key, and needs the `search` extra."""
    base_url: HttpUrl | None = None
    """Your SearXNG instance. For `brave` and `tavily`, by default their own."""
    api_key: SecretStr | None = None
    """For `brave` and `tavily`."""
    max_results: int = Field(default=5, ge=1, le=20)
    """How many results the model is given."""
    timeout_ms: int = Field(default=20_000, gt=0, le=300_000)
    """How long one search may take, retries included."""

    @property
    def key(self) -> str:
        return self.api_key.get_secret_value().strip() if self.api_key else ""

    @model_validator(mode="after")
    def _fits_provider(self) -> Self:
        if self.provider == "searxng" and not self.base_url:
            raise ValueError("searxng needs base_url, the address of your instance")
        if self.provider in ("brave", "tavily") and not self.key:
            line = f'api_key = "${{{self.provider.upper()}_API_KEY}}"'
            raise ValueError(f"{self.provider} needs api_key. To take it from the environment, add {line}")
        if not (self.key.isascii() and self.key.isprintable()):
            raise ValueError("api_key holds a character that no key has: copy it again")
        if self.base_url and self.base_url.username:
            raise ValueError("base_url must not hold a user name or password: set api_key instead")
        if self.provider == "ddgs" and (self.base_url or self.key):
            raise ValueError("ddgs takes no base_url and no api_key")
        if self.provider == "ddgs" and not find_spec("ddgs"):
            raise ValueError("ddgs needs the `search` extra. In the checkout, run: pip install '.[search]'")
        return self
