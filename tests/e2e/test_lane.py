import asyncio
import contextlib
import time

import pytest
from brisk import GROUPS, brisk, drained, held  # noqa: F401

from replylane.channels.discord import DiscordChannel
from replylane.dispatcher import sender as sender
from replylane.dispatcher.stored_lane import IN_DOUBT, UNDELIVERED
from replylane.hooks.channel import REPEAT_MARK
from replylane.hooks.messages import Conversation
from replylane.host.inbound import active as exchange
from replylane.host.runtime.errors import OperatorError
from replylane.host.testing import Answer, Fault, call, until

on_discord = pytest.mark.parametrize("each_platform", ["discord"], indirect=True)


def four_chunks(bot):
    size = 3000 if bot.chat.channel == "telegram" else 1500
    return "\n\n".join(letter * size for letter in "abcd")


def direct(bot, chat=5):
    return Conversation(bot.chat.channel, "default", str(chat))


async def test_text_tool_sends_and_the_answer_keep_their_order_through_retries(bot, each_platform):
    await bot.start(channel={"streaming": False})
    bot.chat.fail(5, "unavailable", Fault("rate_limit", 0.05), None, "unavailable")
    bot.model.reply(Answer("one", tool_calls=[call("message", text="two")]), "three")
    bot.say("go")
    bot.say("/help")
    await drained(bot)
    assert [text[:5] for text in bot.chat.shown(5)] == ["one", "two", "three", "Write"]


async def test_posts_to_an_idle_chat_keep_their_order(bot):
    await bot.start()
    for chat in range(10, 20):
        for number in range(6):
            stored = bot.host.conversations.post(direct(bot, chat), str(number))
            await (stored if chat % 2 else asyncio.sleep(0.0005 * (chat - 10)))
    await drained(bot)
    assert {"".join(bot.chat.shown(chat)) for chat in range(10, 20)} == {"012345"}


async def test_a_stuck_chat_delays_no_other(bot, each_platform):
    await bot.start()
    bot.chat.fail(5, "hang")
    bot.say("stuck")
    await bot.model.request()
    bot.say("free", 6)
    await bot.chat.wait_for(6, "You said: free")
    assert not bot.chat.shown(5)


async def test_an_outage_is_outlasted_across_a_restart_with_no_second_turn(bot, each_platform):
    await bot.start()
    bot.chat.fault_for = lambda chat: Fault("rate_limit", 0.5)
    assert await bot.ask("one") + await bot.ask("two") == []
    await bot.stop()
    bot.chat.fault_for = lambda chat: None
    await bot.start()
    await bot.chat.wait_for(5, "two")
    assert [text.removesuffix(REPEAT_MARK) for text in bot.chat.shown(5)] == [
        "You said: one",
        "You said: two",
    ]
    assert len(bot.model.requests) == 2


async def test_after_a_day_of_failures_a_reply_is_held_and_a_retry_delivers_it(bot, monkeypatch):
    monkeypatch.setattr(sender, "RETRY_FOR_SECONDS", 0)
    await bot.start()
    bot.chat.fail(5, "unavailable")
    assert await bot.ask("hello") == [UNDELIVERED]
    [entry] = await held(bot)
    await bot.operator.retry(entry.id)
    await bot.chat.wait_for(5, "You said: hello")


async def test_an_uncertain_chunk_repeats_no_other_and_the_rest_still_go(bot, each_platform):
    await bot.start(channel={"streaming": False})
    bot.chat.fail(5, None, "cut_after")
    bot.model.reply(four_chunks(bot))
    bot.say("go")
    await drained(bot)
    shown = [text[0] + "*" * text.endswith(REPEAT_MARK) for text in bot.chat.shown(5)]
    assert shown == (["a", "b", "b*", "c", "d"] if each_platform == "telegram" else ["a", "b", "c", "d"])


async def test_a_send_that_times_out_is_uncertain_and_keeps_its_styles(bot, monkeypatch):
    monkeypatch.setattr(sender, "DELIVER_SECONDS", 0.5)
    await bot.start(channel={"streaming": False})
    bot.chat.fail(5, "hang")
    bot.say("**bold**")
    message = await bot.chat.wait_for(5, "You said: bold" + REPEAT_MARK)
    assert message.raw["entities"] == [{"type": "bold", "offset": 10, "length": 4}]
    await drained(bot)
    assert "uncertain: TimeoutError" in str(await bot.trace())


async def test_a_chunk_in_doubt_twice_is_held_alone(bot):
    await bot.start(channel={"streaming": False})
    bot.chat.fail(5, None, "cut_before", "cut_before")
    bot.model.reply(four_chunks(bot))
    bot.say("go")
    await drained(bot)
    assert [text[:4] for text in bot.chat.shown(5)] == ["aaaa", "cccc", "dddd", IN_DOUBT[:4]]
    [entry] = await held(bot)
    await bot.operator.retry(entry.id)
    await bot.chat.wait_for(5, "b" + REPEAT_MARK)
    await drained(bot)
    assert len(bot.chat.shown(5)) == 5


@on_discord
@pytest.mark.parametrize("fault", ["cut_before", "cut_after"])
async def test_once_its_nonce_is_old_history_decides_even_among_equal_chunks(
    bot, each_platform, monkeypatch, fault
):
    monkeypatch.setattr(DiscordChannel, "idempotent_for", 0.001)
    monkeypatch.setattr(sender, "FIRST_BACKOFF_SECONDS", 60)
    bot.discord.nonce_lifetime = 0
    await bot.start(channel={"streaming": False})
    bot.chat.fail(5, None, None, fault)
    bot.model.reply("\n\n".join(["a" * 1500] * 3))
    await bot.ask("go")
    await bot.restart()
    bot.say("next")
    await bot.chat.wait_for(5, "next")
    assert bot.chat.shown(5) == ["a" * 1500] * 3 + ["You said: next"]


async def test_a_blocked_bot_fails_once_and_tries_neither_a_notice_nor_again(bot, each_platform):
    await bot.start(channel={"streaming": False})
    bot.chat.fail(5, "refused")
    assert await bot.ask("one") == []
    await bot.restart()
    assert await bot.ask("two") == ["You said: two"]
    assert bot.chat.ever_shown(5) == ["You said: two"]
    assert [entry.text for entry in await held(bot)] == ["You said: one"]


async def test_nothing_goes_to_a_chat_during_a_429_even_after_a_restart(bot, each_platform, monkeypatch):
    monkeypatch.setattr(exchange, "TYPING_AFTER_SECONDS", 0.05)
    await bot.start(channel={"streaming": False})
    bot.chat.fail(5, Fault("rate_limit", 150))
    await bot.ask("one")
    await bot.restart(channel={"streaming": True})
    await until(lambda: next(iter(bot.host.accounts)).route.pacer.is_paused("5"))
    typing = bot.chat.typing[5]
    bot.model.reply(Answer(deltas=["Slow. "] * 4, gap=0.05))
    await bot.ask("two")
    assert (bot.chat.ever_shown(5), bot.chat.typing[5]) == ([], typing)


async def test_after_a_429_the_whole_answer_arrives_once(bot, each_platform):
    await bot.start(channel={"streaming": False})
    bot.chat.fail(5, None, Fault("rate_limit", 0.3))
    bot.model.reply(four_chunks(bot))
    times = []
    bot.chat.on_text = lambda chat, text: times.append(time.monotonic())
    bot.say("go")
    await drained(bot)
    assert [text[0] for text in bot.chat.ever_shown(5)] == list("abcd")
    assert times[1] - times[0] >= 0.29


async def test_paced_streams_in_many_chats_meet_no_429(bot, each_platform):
    bot.chat.enforce_rate_limits = True
    await bot.start(channel={"pacing": True})
    bot.model.respond = lambda request: Answer(deltas=["Word. "] * 10 + ["End."], gap=0.05)
    users = range(100, 170)
    for user in users:
        bot.say("go", user)
    await drained(bot)
    assert {tuple(bot.chat.shown(user)) for user in users} == {("Word. " * 10 + "End.",)}
    assert bot.chat.rate_limited == 0


async def test_what_a_tool_has_sent_is_not_sent_again(bot, each_platform):
    await bot.start()
    bot.model.reply(Answer(tool_calls=[call("message", text="Here it is.")]), "Here it is.")
    assert await bot.ask("go") == ["Here it is."]


async def test_a_reply_goes_without_a_quote_that_was_deleted(bot):
    await bot.start(channel=GROUPS)
    group = bot.chat.group()
    bot.telegram.delete(bot.say("gone", chat=group, mention=True))
    await bot.idle()
    assert [message.reply_to for message in bot.chat.messages(group)] == [None]


@pytest.mark.parametrize("ending", ["silence", "error", "stop"])
async def test_typing_stops_however_the_turn_ends(bot, each_platform, monkeypatch, ending):
    monkeypatch.setattr(exchange, "TYPING_AFTER_SECONDS", 0)
    await bot.start()
    next(iter(bot.host.accounts)).channel.typing_lasts = 0.02
    go = asyncio.Event()
    bot.model.reply(Answer("NO_REPLY", hold=go, hold_after=0, status=400 if ending == "error" else 200))
    bot.say("go")
    await until(lambda: bot.chat.typing[5] > 1)
    bot.say("/stop") if ending == "stop" else go.set()
    await bot.idle()
    typing = bot.chat.typing[5]
    await asyncio.sleep(0.1)
    assert bot.chat.typing[5] <= typing + 1  # one may have been on its way


async def test_stop_acts_ahead_of_the_queue(bot, each_platform):
    await bot.start(channel={"queue_mode": "followup"})
    bot.model.reply(Answer(delay=60))
    bot.say("long")
    await bot.model.request()
    bot.say("waiting")
    assert await bot.ask("/stop") == ["Stopped."]
    assert len(bot.model.requests) == 1


def guard(api):
    @api.before_deliver
    async def hide(payload, info):
        return payload.text.replace("secret", "[hidden]")


def stuck_guard(api):
    @api.before_deliver
    async def hide(payload, info):
        await asyncio.sleep(60)


async def test_a_raw_reply_whose_stage_is_gone_is_held_until_it_is_back(bot):
    await bot.start({"guard": stuck_guard})
    bot.say("secret")
    await until(lambda: any(call.waiting for call in bot.host.hooks.budgets.running()))
    await bot.stop()
    await bot.start({"guard": lambda api: None})
    await bot.chat.wait_for(5, UNDELIVERED)
    [entry] = await held(bot)
    assert "hide" in entry.reason

    await bot.stop()
    await bot.start({"guard": guard})
    await bot.operator.retry(entry.id)
    await bot.chat.wait_for(5, "You said")
    assert bot.chat.ever_shown(5) == [UNDELIVERED, "You said: [hidden]"]


async def test_a_failed_stage_withholds_one_reply_and_a_retry_runs_it_again(bot, each_platform):
    failing = {"You said: one"}

    def flaky(api):
        @api.before_deliver
        async def check(payload, info):
            if payload.text in failing:
                raise RuntimeError("down")
            return payload.text + " (checked)"

    await bot.start(flaky)
    assert await bot.ask("one") == [UNDELIVERED + " (checked)"]
    assert await bot.ask("two") == ["You said: two (checked)"]
    [entry] = await held(bot)
    failing.clear()
    with contextlib.suppress(OperatorError):  # the host's own retry may be first
        await bot.operator.retry(entry.id)
    await bot.chat.wait_for(5, "You said: one (checked)")
