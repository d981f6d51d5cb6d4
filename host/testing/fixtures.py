"""The pytest fixtures. Override `bot_platforms` or `bot_store_url` to change what `bot` runs on."""

from collections.abc import AsyncIterator
from pathlib import Path

import pytest
import pytest_asyncio

from .harness import Bot
from .platform import SimulatedPlatform


@pytest.fixture
def bot_platforms() -> tuple[str | SimulatedPlatform, ...]:
    return ("telegram",)


@pytest.fixture
def bot_store_url() -> str | None:
    return None


@pytest_asyncio.fixture
async def bot(
    tmp_path: Path, bot_platforms: tuple[str | SimulatedPlatform, ...], bot_store_url: str | None
) -> AsyncIterator[Bot]:
    """Not yet started: call `await bot.start(your_plugin)`."""
    async with Bot(tmp_path, *bot_platforms, store_url=bot_store_url) as running:
        yield running
