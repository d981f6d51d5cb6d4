"""What keeps a channel receiving, and no faster than it should."""

import asyncio
import time

import pytest

from replylane.channels.telegram import receiving
from replylane.host.inbound.accounts import supervisor
from replylane.host.testing import USER, Answer, HostProcess, until

pytestmark = pytest.mark.sqlite_only


@pytest.mark.parametrize("is_answered", [True, False])
async def test_ignored_edits_do_not_use_up_the_senders_allowance(bot, each_platform, is_answered):
    await bot.start(limits={"sender_per_minute": 20, "backlog": 20}, session={"queue_mode": "followup"})
    message = bot.say("hello")
    if is_answered:
        await bot.idle()
    for number in range(60):
        bot.chat.edit(message, f"hello {number}")
    await bot.ask("a real question")
    assert bot.chat.shown(USER)[1:] == ["You said: a real question"]


async def test_an_edit_that_counts_still_does_after_many_that_did_not(bot):
    release = asyncio.Event()
    bot.model.reply(Answer("done", hold=release))
    await bot.start(limits={"sender_per_minute": 20})
    running = bot.say("first")
    await bot.model.request(1)
    waiting = bot.say("second")
    for number in range(60):
        bot.chat.edit(running, f"first {number}")
    bot.chat.edit(waiting, "changed")
    await bot.received()
    await until(lambda: any(queue.turns.waiting[0].message.text == "changed" for queue in active(bot)))
    release.set()
    await bot.chat.wait_for(USER, "You said: changed")


def active(bot):
    return [queue for queue in bot.host.conversations.active.values() if queue.turns.waiting]


@pytest.mark.parametrize("batch", [[], [{"update_id": 7}]], ids=["nothing", "the same again"])
async def test_a_poll_that_returns_at_once_does_not_spin(bot, monkeypatch, batch):
    monkeypatch.setattr(receiving, "SHORTEST_IDLE_POLL", 0.1)
    times = []

    async def at_once(request):
        times.append(time.monotonic())
        return batch

    monkeypatch.setattr(bot.telegram.updates, "get_updates", at_once)
    await bot.start()
    await until(lambda: len(times) >= 8)
    assert times[7] - times[0] > 0.5


async def test_a_channel_that_met_a_401_tries_again(bot, each_platform, monkeypatch):
    monkeypatch.setattr(supervisor, "FIRST_RETRY_SECONDS", 0.05)
    await bot.start()
    [account] = bot.host.accounts
    checker = bot.discord.gateway if each_platform == "discord" else bot.telegram
    token = checker.token
    checker.token = "refused for a moment"
    if each_platform == "discord":
        bot.discord.disconnect(resumable=False)
    else:
        bot.telegram.updates.wake()
    await until(lambda: account.health == "failed")
    checker.token = token
    await until(lambda: account.health == "ok")
    assert await bot.ask("hi") == ["You said: hi"]
    assert not bot.host.stopping.is_set()


async def test_a_token_that_is_wrong_from_the_start_ends_the_run_with_its_fix(bot, each_platform):
    tree = bot.tree(channel={"token": "123456:a.wrong.token-of-some-length"})
    done = await HostProcess(bot.folder, tree).command("run")
    assert done.code == 78
    assert {"telegram": "@BotFather", "discord": "Reset the token"}[each_platform] in done.err
