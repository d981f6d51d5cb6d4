"""Calls the embeddings endpoint within the daily caps, and books what that costs."""

from collections.abc import Awaitable, Callable, Sequence

import aiohttp
from msgspec.structs import replace

from ....hooks.models import ModelError
from ...agent.request import TurnFailed
from ...agent.spending import Allowance
from ...config import Config
from ...models.embeddings import embed
from ...store import Store
from ...store.usage import Spent
from .vectors import Vector

INDEXER = "docs"
"""Who pays for embedding the docs themselves."""

Embed = Callable[[Sequence[str], float, str], Awaitable[Sequence[Vector]]]
"""Takes texts, a time limit in seconds, and who pays. Raises `ModelError`."""


def embedder(config: Config, agent_id: str, store: Store, http: aiohttp.ClientSession) -> Embed:
    settings, allowance = config.settings.embeddings, Allowance(store, config.settings.limits)

    async def call(texts: Sequence[str], seconds: float, payer: str) -> Sequence[Vector]:
        assert settings
        try:
            caps = await allowance.check(None, Spent())  # a sender's own cap is for their turn to check
        except TurnFailed as capped:
            raise ModelError("unavailable", str(capped)) from None
        vectors, usage = await embed(settings, http, texts, seconds)
        if payer == INDEXER:  # its millions of cheap tokens would use up a cap that is meant for answers
            usage = replace(usage, input=0)
        allowance.warn(settings.name, usage, caps)
        store.usage.add(payer, settings.name, usage, agent_id)
        return vectors

    return call
