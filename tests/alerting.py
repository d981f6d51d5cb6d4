"""Import `prompt_alerts` into a test module to shorten the alerts' waits there."""

import asyncio

import pytest

from replylane.hooks import health
from replylane.host.admin import monitor
from replylane.host.admin.alerts import announcer, checks, news
from replylane.host.plugins import background
from replylane.host.testing import OWNER

CLEAR = "All clear. This is over: "


@pytest.fixture(autouse=True)
def prompt_alerts(monkeypatch):
    monkeypatch.setattr(monitor, "BEAT_SECONDS", 0.02)
    monkeypatch.setattr(news, "SETTLE_SECONDS", 0.05)
    monkeypatch.setattr(news, "QUIET_SECONDS", (0.05, *news.QUIET_SECONDS[1:]))
    monkeypatch.setattr(checks, "CHANNEL_SECONDS", 0.05)
    monkeypatch.setattr(announcer, "FIRST_RETRY_SECONDS", 0.02)
    monkeypatch.setattr(health, "RECOVERY_SECONDS", 0)
    monkeypatch.setattr(background, "STEADY_SECONDS", 0.1)


async def settled(bot, platform=None, owner=OWNER):
    """The owner's chat, once several more looks have had their chance to add to it."""
    for _ in range(10):
        await asyncio.sleep(monitor.BEAT_SECONDS)
        await bot.host.store.alerts.situation()
    await bot.idle()
    return (platform or bot.chat).shown(owner)
