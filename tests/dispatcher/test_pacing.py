import asyncio
import time

import pytest

from replylane.channels.discord.adapter import DiscordChannel
from replylane.channels.telegram.adapter import TelegramChannel
from replylane.dispatcher.pacing import Pacer
from replylane.hooks.channel import Pacing, Rate


async def test_replies_get_the_room_that_previews_must_leave():
    pacer = Pacer(Pacing(bot=Rate(10, 60)))
    assert sum(pacer.try_preview(str(chat), False) is not None for chat in range(10)) == 6
    for chat in "abcd":
        async with asyncio.timeout(5):
            await pacer.wait_turn(chat, False)


@pytest.mark.parametrize("channel", [TelegramChannel, DiscordChannel])
async def test_a_final_never_waits_behind_its_own_previews(channel):
    count = channel.pacing.chat.count
    pacer = Pacer(Pacing(chat=Rate(count, 600)))
    assert 0 < sum(pacer.try_preview("a", False) is not None for _ in range(count)) < count
    async with asyncio.timeout(5):
        await pacer.wait_turn("a", False)


async def test_a_waiting_reply_goes_before_any_preview():
    pacer = Pacer(Pacing(bot=Rate(1, 0.02)))
    await pacer.wait_turn("a", False)
    reply = asyncio.create_task(pacer.wait_turn("b", False))
    while not reply.done():
        assert pacer.try_preview("c", False) is None
        await asyncio.sleep(0)


@pytest.mark.parametrize(("limit", "next_chat"), [("bot", "b"), ("chat", "a")])
async def test_a_slow_request_counts_from_its_response(limit, next_chat):
    pacer = Pacer(Pacing(**{limit: Rate(1, 0.05)}))
    turn = await pacer.wait_turn("a", False)
    await asyncio.sleep(0.05)
    responded = time.monotonic()
    pacer.landed("a", turn)
    assert await pacer.wait_turn(next_chat, False) >= responded + 0.05


async def test_typing_has_a_limit_of_its_own_and_obeys_a_429():
    pacer = Pacer(Pacing(bot=Rate(10, 60)))
    pacer.pause("a", False, 60)
    assert [pacer.try_typing(chat) for chat in "abcd"] == [False, True, True, False]


async def test_idle_chats_are_forgotten():
    pacer = Pacer(Pacing(chat=Rate(1, 1e-9)))
    for chat in range(1000):
        await pacer.wait_turn(str(chat), False)
    assert len(pacer._chats) < 5
