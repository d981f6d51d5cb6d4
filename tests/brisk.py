"""Import `brisk` into a test module to shorten the lane's waits there."""

import pytest

from replylane.dispatcher import preview
from replylane.dispatcher import sender as sender
from replylane.host.inbound import intake
from replylane.host.testing import until

GROUPS = {"group_policy": "open"}


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setattr(sender, "FIRST_BACKOFF_SECONDS", 0.005)
    monkeypatch.setattr(preview, "FIRST_BACKOFF_SECONDS", 0.005)
    monkeypatch.setattr(preview, "FIRST_AFTER_SECONDS", 0)
    monkeypatch.setattr(preview, "EVERY_SECONDS", 0.005)
    monkeypatch.setattr(intake, "ALBUM_QUIET_SECONDS", 0.05)


async def drained(bot):
    """Unlike `bot.idle`, this waits for retries too."""
    await bot.idle()
    await until(lambda: not bot.host.conversations.active)
    await bot.idle()


async def held(bot):
    return [entry for entry in await bot.operator.outbox(100) if entry.state == "held"]
