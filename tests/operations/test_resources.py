import asyncio
import gc
import itertools
import threading
import time

import fuzzing
import psutil
import pytest

from replylane.host.config import ConfigError
from replylane.host.config.schema import RetentionSettings
from replylane.host.plugins import loading
from replylane.host.store import retention
from replylane.host.testing import until

DAY = 86400
TABLES = "pairing_requests tickets inbox traces outbox sessions transcript usage audit people"


def level():
    """Objects, tasks and files. The loop keeps a hundred cancelled timers or so, each with its context."""
    gc.collect()
    objects = gc.get_objects()
    timers = sum(type(each) is asyncio.TimerHandle and each.cancelled() for each in objects)
    return len(objects) - 2 * timers, len(asyncio.all_tasks()), psutil.Process().num_fds()


@pytest.mark.timeout(900)
async def test_short_sessions_leave_nothing_behind(bot, monkeypatch):
    """10,000 of them with `FUZZ_SECONDS` set, and 600 otherwise."""
    size = 2000 if fuzzing.SECONDS else 120
    # Pooled connections would count too, and how many there are depends on timing.
    monkeypatch.setattr("replylane.channels.telegram.api.KEEP_ALIVE_SECONDS", 0.05)
    await bot.start(model={"provider": "echo"}, channel={"streaming": False})
    users, levels, at_rest = itertools.count(100), [], psutil.Process().num_fds()
    for _ in range(5):
        for _ in range(size // 40):
            for _ in range(40):
                bot.say("hi", next(users))
            await bot.idle()
        assert len(bot.chat.history) == size
        await until(lambda: not bot.host.conversations.active)
        await until(lambda: psutil.Process().num_fds() < at_rest + 10)
        await bot.trace()
        for kept in (bot.chat.chats, bot.chat.history, bot.chat.typing, bot.chat._said):
            kept.clear()
        levels.append(level())
    early = [max(series) for series in zip(*levels[:2], strict=True)]

    def growth():
        return [now - then for now, then in zip(level(), early, strict=True)]

    # Closing connections hold some objects for a moment. One thing kept for each session would add thrice this.
    try:
        await until(lambda: max(growth()) < size)
    except AssertionError:
        pytest.fail(f"objects, tasks and files grew by {growth()}")


async def test_a_slow_plugin_is_named_and_one_that_hangs_meets_a_deadline(bot, monkeypatch, caplog):
    monkeypatch.setattr(loading, "SLOW_SECONDS", 0.01)
    await bot.start({"slow": lambda api: time.sleep(0.02)})
    assert "plugin slow took" in caplog.text
    await bot.stop()
    monkeypatch.setattr(loading, "LOAD_SECONDS", 1)
    release = threading.Event()
    with pytest.raises(ConfigError, match="plugin stuck did not load within"):
        await bot.start({"stuck": lambda api: release.wait()})
    release.set()


async def test_retention_takes_each_kind_of_row_in_its_time(bot, monkeypatch):
    monkeypatch.setattr(retention, "BATCH", 2)
    await bot.start(channel={"dm_policy": "pairing", "owners": []})
    db = bot.host.store.db
    await bot.host.pairing.approve("5", by="test")
    await bot.host.pairing.claim_code(by="test")
    await bot.ask("hi", 6)
    for text in "abc":
        await bot.ask(text)
    bot.chat.fail(5, "refused")
    await bot.ask("held")
    await bot.trace()

    async def left(days, **settings):
        await retention.prune(db, RetentionSettings(**settings), time.time() + days * DAY)
        return [table for table in TABLES.split() if await db.fetch(f"SELECT 1 FROM {table} LIMIT 1")]

    assert len(everything := await left(0, traces=2)) == 10
    assert len(await bot.host.store.traces.find(10)) == 2
    for days, gone in [(1, 2), (6, 2), (8, 4), (29, 4), (31, 5), (364, 5), (366, 7), (402, 9)]:
        assert await left(days) == everything[gone:]
