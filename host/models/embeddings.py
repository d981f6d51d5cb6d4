"""Text to vectors through an OpenAI-compatible endpoint."""

from collections.abc import Sequence
from typing import Annotated

import aiohttp
import msgspec

from ...hooks.models import ModelError, Usage
from ..config.models import EmbeddingSettings, ModelSettings
from ..runtime.http import read_up_to
from ..runtime.text import tokens_in
from .http import check_status, endpoint, sorting_failures
from .price_list import listed_cost

MAX_BYTES = 32 * 2**20


class _Embedding(msgspec.Struct):
    embedding: Annotated[list[float], msgspec.Meta(min_length=1)]
    index: int = 0  # Gemini leaves it out


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None


class _Embeddings(msgspec.Struct):
    data: list[_Embedding]
    usage: _Usage | None = None


async def embed(
    settings: EmbeddingSettings, http: aiohttp.ClientSession, texts: Sequence[str], seconds: float
) -> tuple[list[list[float]], Usage]:
    """Make one call, with no retries. Raises `ModelError`."""
    key = settings.api_key.get_secret_value() if settings.api_key else ""
    with sorting_failures(key, "embeddings"):
        async with http.post(
            endpoint(settings.base_url, "embeddings"),
            json={"model": settings.name, "input": texts},
            headers={"Authorization": f"Bearer {key}"} if key else None,
            timeout=aiohttp.ClientTimeout(total=seconds),
            allow_redirects=False,
        ) as response:
            await check_status(response)
            found = msgspec.json.decode(await read_up_to(response, MAX_BYTES), type=_Embeddings)
        if len(found.data) != len(texts):
            raise ModelError("broken_stream", f"{len(found.data)} embeddings came for {len(texts)} texts")
        vectors = [each.embedding for each in sorted(found.data, key=lambda each: each.index)]
        return vectors, _usage(settings, texts, found.usage and found.usage.prompt_tokens)


def _usage(settings: EmbeddingSettings, texts: Sequence[str], reported: int | None) -> Usage:
    usage = Usage(reported or sum(map(tokens_in, texts)), is_estimate=not reported)
    if settings.price is None:
        cost = listed_cost(ModelSettings(name=settings.name, base_url=settings.base_url), usage)
    else:
        cost = settings.price * usage.input / 1e6
    return msgspec.structs.replace(usage, cost=cost)
