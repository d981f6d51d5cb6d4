"""`message_sent` for what never reaches the platform."""

import asyncio

from lending import api_of, chat_of
from recording import Recorder

from replylane.dispatcher import stored_lane
from replylane.host import Host
from replylane.host.inbound import conversations
from replylane.host.testing import USER


def stalled(entered, release):
    def plugin(api):
        @api.before_deliver
        async def wait(payload, info):
            entered.set()
            await release.wait()
            return payload

    return plugin


async def test_a_reply_that_finds_the_lane_full_is_reported_and_held(bot, monkeypatch):
    monkeypatch.setattr(stored_lane, "MAX_QUEUED", 1)
    seen = Recorder("message_sent")
    entered, release = asyncio.Event(), asyncio.Event()
    api = await api_of(bot, seen.plugin, {"stall": stalled(entered, release)})
    chat, _ = await chat_of(bot, api, USER)
    await api.send(chat, "first")
    await entered.wait()
    second = await api.post(chat, "second")
    failed = await seen.wait("message_sent", success=False)
    assert failed.content == "" and "already waiting" in failed.error
    assert (await second.outcome()).status == "held"
    release.set()
    assert (await seen.wait("message_sent", success=True)).content == "first"
    assert bot.chat.shown(USER) == ["first"]


async def test_a_removed_accounts_reply_is_reported_and_its_reaction_is_not(bot, monkeypatch):
    monkeypatch.setattr(conversations, "RETRY_FOR_SECONDS", 0)
    seen = Recorder("message_sent")
    api = await api_of(bot, seen.plugin)
    chat, _ = await chat_of(bot, api, USER)
    await bot.stop()
    lent = []
    beside = Host(bot.config(), plugins={"probe": lent.append})
    async with beside.detached():
        await lent[-1].react(chat, "1", "👍")
        await lent[-1].send(chat, "too late")
    await bot.start(seen.plugin, channel={"enabled": False})
    failed = await seen.wait("message_sent", success=False)
    assert (failed.to, failed.content, failed.error) == (chat.chat_id, "", conversations.NO_ACCOUNT)
    await bot.stop()
    assert seen.events["message_sent"] == [failed]


async def test_a_refused_edit_is_reported_like_one_that_works(bot):
    seen = Recorder("message_sent")
    api = await api_of(bot, seen.plugin)
    chat, _ = await chat_of(bot, api, USER)
    message = await api.post(chat, "one")
    await (await message.edit("two")).outcome()
    bot.chat.fail(USER, "refused")
    assert (await (await message.edit("three")).outcome()).status == "failed"
    await (await message.delete()).outcome()
    await bot.stop()
    reported = [(event.content, event.success) for event in seen.events["message_sent"]]
    assert reported == [("one", True), ("two", True), ("three", False)]
