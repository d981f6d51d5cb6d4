"""Failures of polling and sending that users of other Telegram bots have reported."""

import asyncio
import itertools

import pytest
from telegram_harness import MemoryInbox, opened, receiving

from replylane.channels.telegram import receiving as receiving_module
from replylane.channels.telegram.errors import Uncertain
from replylane.hooks.channel import Chunk, NotSent
from replylane.host.testing.platform import Fault
from replylane.host.testing.server import until
from replylane.host.testing.telegram import SimulatedTelegram


@pytest.fixture
async def telegram():
    async with SimulatedTelegram() as telegram:
        yield telegram


@pytest.fixture
async def channel(telegram):
    async with opened(telegram) as channel:
        yield channel


async def hears(telegram, channel, text):
    inbox = MemoryInbox()
    async with receiving(channel, inbox):
        telegram.say(5, text)
        await until(lambda: not telegram.updates.pending)
    return [message.text for message in inbox.messages] == [text]


async def test_sends_that_work_do_not_hide_a_hung_poll(telegram, channel, monkeypatch):
    monkeypatch.setattr(receiving_module, "POLL_DEADLINE", 0.2)
    telegram.hang_polls()
    inbox = MemoryInbox()
    async with receiving(channel, inbox) as polling:
        while not polling.done():
            await channel.typing(channel.conversation(5))
    assert inbox.reports == [(False, "no answer from Telegram (TimeoutError)")]


async def test_a_new_token_with_lower_update_ids_is_heard(telegram, channel):
    assert await hears(telegram, channel, "before")
    telegram.token = "7000000001:rotated"
    telegram.updates.ids = itertools.count(1)
    async with opened(telegram) as restarted:
        assert await hears(telegram, restarted, "after")


async def test_a_restart_does_not_conflict_with_its_own_last_poll(telegram, channel):
    for number in range(5):
        assert await hears(telegram, channel, f"n{number}")


async def test_polling_works_once_a_webhook_is_removed(telegram, channel):
    telegram.updates.set_webhook({"url": "https://other.example/hook"})
    with pytest.raises(NotSent, match="webhook"):
        await channel.receive(MemoryInbox(), 0)
    telegram.updates.set_webhook({})
    assert await hears(telegram, channel, "polled")


async def test_a_restart_does_not_replay_what_was_stored(telegram, channel):
    assert await hears(telegram, channel, "before")
    async with opened(telegram) as restarted:
        assert await hears(telegram, restarted, "after")


async def test_a_send_whose_answer_is_lost_is_not_repeated(telegram, channel):
    telegram.fail(5, "cut_after")
    with pytest.raises(Uncertain):
        await channel.send(channel.conversation(5), Chunk("once"), "key")
    assert telegram.shown(5) == ["once"]


async def test_a_long_flood_wait_is_handed_to_the_host(telegram, channel):
    telegram.fail(5, Fault("rate_limit", retry_after=1000))
    with pytest.raises(NotSent) as raised:
        await channel.send(channel.conversation(5), Chunk("a"), "key")
    assert (raised.value.retry_after, telegram.calls["sendMessage"]) == (1000, 1)


async def test_hung_sends_that_take_every_connection_do_not_stop_polling(telegram, channel):
    chats = range(100, 356)
    for chat in chats:
        telegram.fail(chat, "hang")
    sends = [asyncio.create_task(channel.send(channel.conversation(c), Chunk("a"), "key")) for c in chats]
    try:
        await until(lambda: telegram.calls["sendMessage"] == len(chats))
        assert await hears(telegram, channel, "still there?")
    finally:
        for send in sends:
            send.cancel()
        await asyncio.wait(sends)


async def test_a_menu_that_is_too_long_in_all_keeps_every_command(telegram, channel):
    await channel.set_commands({"new": "Start over"} | {f"skill{n}": "x" * 256 for n in range(99)})
    assert (len(telegram.commands), telegram.commands["new"]) == (100, "Start over")


async def test_a_sticker_from_an_older_api_server_stops_nothing(telegram, channel):
    inbox = MemoryInbox()
    older = {"file_id": "s", "file_unique_id": "s", "width": 1, "height": 1, "is_animated": False}
    telegram.say(5, "", fields={"sticker": older})
    telegram.say(5, "next")
    async with receiving(channel, inbox):
        sticker, text = await inbox.got(2)
    assert (sticker.text, text.text) == ("[Sticker]", "next")
