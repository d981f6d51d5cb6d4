import asyncio

import pytest

from replylane.host.inbound import waiting_mark
from replylane.host.testing import USER, Answer, until


@pytest.mark.sqlite_only
async def test_the_mark_goes_however_the_wait_ends(bot, each_platform, monkeypatch):
    monkeypatch.setattr(waiting_mark, "AFTER_SECONDS", 0)
    await bot.start(channel={"waiting_reaction": "👀", "queue_mode": "followup"})
    marks, go = bot.chat.reactions, asyncio.Event()

    bot.model.reply(Answer("Never", hold=asyncio.Event()), Answer("First", hold=go), "NO_REPLY")
    running, behind = bot.say("One"), bot.say("Two")
    await until(lambda: marks[running] == marks[behind] == {"👀"} and bot.model.requests)
    await bot.restart()
    go.set()
    await until(lambda: len(bot.model.requests) == 3)
    await bot.idle()
    assert bot.chat.shown(USER) == ["First"] and not (marks[running] or marks[behind])

    bot.model.reply(Answer("Never", hold=asyncio.Event()))
    stopped = bot.say("Three")
    await until(lambda: marks[stopped])
    await bot.ask("/stop")
    assert not marks[stopped]
