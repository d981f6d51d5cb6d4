"""Text to vectors through an OpenAI-compatible endpoint."""

from collections.abc import Sequence
from typing import Annotated

import aiohttp
import msgspec

from ...hooks.models import ModelError
from ..config.models import EmbeddingSettings
from ..runtime.http import describe, read_up_to
from .failures import MALFORMED, for_the_log
from .http import check_status, endpoint

MAX_BYTES = 32 * 2**20


class _Embedding(msgspec.Struct):
    embedding: Annotated[list[float], msgspec.Meta(min_length=1)]
    index: int = 0  # Gemini leaves it out


class _Embeddings(msgspec.Struct):
    data: list[_Embedding]


async def embed(
    settings: EmbeddingSettings, http: aiohttp.ClientSession, texts: Sequence[str], seconds: float
) -> list[list[float]]:
    """Make one call, with no retries. Raises `ModelError`."""
    key = settings.api_key.get_secret_value() if settings.api_key else ""
    try:
        async with http.post(
            endpoint(settings.base_url, "embeddings"),
            json={"model": settings.name, "input": texts},
            headers={"Authorization": f"Bearer {key}"} if key else None,
            timeout=aiohttp.ClientTimeout(total=seconds),
            allow_redirects=False,
        ) as response:
            await check_status(response)
            found = msgspec.json.decode(await read_up_to(response, MAX_BYTES), type=_Embeddings).data
        if len(found) == len(texts):
            return [each.embedding for each in sorted(found, key=lambda each: each.index)]
        failure = ModelError("broken_stream", f"{len(found)} embeddings came for {len(texts)} texts")
    except ModelError as error:
        failure = error
    except (aiohttp.ClientError, TimeoutError) as error:
        failure = ModelError("unavailable", describe(error))
    except MALFORMED as error:
        failure = ModelError("broken_stream", f"unreadable embeddings: {error}")
    raise for_the_log(failure, key)
