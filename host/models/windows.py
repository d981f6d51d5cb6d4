"""Finds a model's context window: from its server where that can say, else from the price list."""

import asyncio
import re
import time
from typing import Any, cast

import aiohttp
import msgspec
from yarl import URL

from ..config.models import ModelSettings
from ..runtime.http import read_up_to
from .facts import HOUR, Facts
from .failures import MALFORMED
from .http import HttpProvider
from .price_list import listed_window

ASKING_SECONDS = 5
# vLLM and SGLang; OpenRouter and Together; Groq; Mistral; Anthropic
_FIELDS = ("max_model_len", "context_length", "context_window", "max_context_length", "max_input_tokens")
_NUM_CTX = re.compile(r"^num_ctx\s+(\d{1,9})", re.MULTILINE)
_NOT_LOADED = 0
"""Ollama and LM Studio choose a model's window when they load the model."""


class WindowFinder:
    """`client` is that of a built-in protocol, if the model has one."""

    def __init__(
        self, settings: ModelSettings, facts: Facts, http: aiohttp.ClientSession, client: HttpProvider | None
    ) -> None:
        self._settings = settings
        self._facts = facts
        self._http = http
        self._client = None if settings.is_at_openai else client  # which does not say
        self._lock = asyncio.Lock()
        self._due = float("inf") if settings.context_window else float("-inf")
        self._misses = 0

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    async def find(self) -> None:
        """It asks at the model's first use, and then hourly: the server may have been set up anew."""
        if not self.is_due:
            return
        async with self._lock:
            if self.is_due:
                self._due = await self._look() + time.monotonic()

    async def _look(self) -> float:
        """Gives the seconds until the next look."""
        try:
            async with asyncio.timeout(ASKING_SECONDS):
                window = await self._ask(self._client) if self._client else None
        except (aiohttp.ClientError, TimeoutError):
            window = _NOT_LOADED
        if window:
            self._facts.found_window = (window, "from the server")
        elif self._facts.window_source == "assumed":
            listed = await asyncio.to_thread(listed_window, self._settings)
            self._facts.found_window = (listed, "from the price list") if listed else self._facts.found_window
        self._misses = self._misses + 1 if window == _NOT_LOADED else 0
        if self._misses:
            return 0 if self._misses < 4 else min(HOUR, 10 * self._misses)
        return HOUR

    async def _ask(self, client: HttpProvider) -> int | None:
        name = self._settings.name
        api = client.url.parent.parent if client.url.name == "completions" else client.url.parent
        root = api.parent if api.name == "v1" else api

        async def get(url: URL, body: object = None) -> Any:
            method = "POST" if body else "GET"
            async with self._http.request(
                method, url, json=body, headers=client.headers, allow_redirects=False
            ) as response:
                data = await read_up_to(response, 16 * 2**20)
            try:
                return msgspec.json.decode(data) if response.status == 200 else None
            except MALFORMED:
                return None

        listing = await get(api / "models")
        if window := _count(_entry(_at(listing, "data") or listing, "id", name), *_FIELDS):
            return window
        props = await get((root / "props").with_query(model=name))  # llama.cpp
        if window := _count(_at(props, "default_generation_settings"), "n_ctx"):
            return window
        studio = _entry(_at(await get(root / "api/v1/models"), "models"), "key", name)  # LM Studio
        if studio:
            loaded = _entry(_at(studio, "loaded_instances"), "id", name)
            return _count(_at(loaded, "config"), "context_length") or _NOT_LOADED
        running = await get(root / "api/ps")  # Ollama
        if window := _count(_entry(_at(running, "models"), "name", name), "context_length"):
            return window
        shown = await get(root / "api/show", {"model": name})
        if chosen := _NUM_CTX.search(str(_at(shown, "parameters"))):
            return int(chosen[1])
        return _NOT_LOADED if isinstance(running, dict) and "models" in running else None


def _at(value: Any, key: str) -> Any:
    return cast(dict[str, Any], value).get(key) if isinstance(value, dict) else None


def _entry(entries: Any, key: str, name: str) -> Any:
    listed = cast(list[Any], entries) if isinstance(entries, list) else []
    return next((entry for entry in listed if _at(entry, key) in (name, f"{name}:latest")), None)


def _count(entry: Any, *keys: str) -> int | None:
    values = (_at(entry, key) for key in keys)
    return next((value for value in values if isinstance(value, int) and value >= 256), None)
