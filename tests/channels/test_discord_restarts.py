"""What people write on Discord while no host listens."""

import asyncio
import shutil

import pytest
from discord_bot import MemoryInbox, opened

from replylane.channels.discord import event_queue, gateway
from replylane.host.admin import backups
from replylane.host.testing import OWNER, USER, Bot, until
from replylane.host.testing.discord import SimulatedDiscord

HISTORY = "GET /channels/#/messages"


@pytest.fixture
def bot_platforms(monkeypatch):
    monkeypatch.setattr(gateway, "IDENTIFY_GAP", 0)
    return ("discord",)


async def lose_session(bot):
    """What a crash or a long break leaves."""
    await bot.idle()
    await bot.stop()
    bot.discord.disconnect(resumable=False)


async def test_a_restart_resumes_the_session_and_misses_nothing(bot):
    group = bot.discord.group()
    thread = bot.discord.thread(group)
    await bot.start(channel={"group_policy": "open"})
    await bot.ask("before", chat=group, mention=True)
    await bot.stop()
    bot.chat.say(6, "a first message")
    bot.chat.say(7, f"<@&{bot.discord.bot_role(group)}> by role", chat=group, thread=thread)

    await bot.start()

    await bot.chat.wait_for(6, "a first message")
    assert (await bot.chat.wait_for(group, "by role")).thread == thread
    assert (len(bot.discord.gateway.identifies), bot.discord.requests[HISTORY]) == (1, 0)
    assert len(bot.model.requests) == 3


async def test_a_restart_in_the_middle_of_a_catch_up_goes_on_with_it(bot):
    await bot.start(session={"queue_mode": "followup"})
    await bot.ask("before")
    await lose_session(bot)
    bot.chat.say(USER, "missed")
    bot.discord.channel_state(USER).stalled = True
    await bot.start()
    bot.chat.say(USER, "held")
    bot.chat.say(6, "elsewhere")
    await bot.chat.wait_for(6, "elsewhere")
    await bot.stop()
    bot.discord.channel_state(USER).stalled = False

    await bot.start()

    await bot.chat.wait_for(USER, "held")
    assert bot.chat.shown(USER) == ["You said: before", "You said: missed", "You said: held"]
    assert bot.discord.gateway.resumes == 1


async def test_a_session_with_other_intents_is_not_resumed(bot):
    await bot.start()
    await bot.restart(channel={"message_content": False})
    assert (len(bot.discord.gateway.identifies), bot.discord.gateway.resumes) == (2, 0)


async def test_catch_up_finds_admitted_peoples_first_messages_and_new_threads(bot):
    group, other = bot.discord.group(), bot.discord.group()
    bot.chat.say(OWNER, "from before the first start")
    await bot.start(channel={"dm_policy": "pairing", "allow_from": ["6"], "groups": {str(group): {}}})
    await bot.ask("as a stranger", 7)
    await bot.operator.pairing.approve("7", by="test")
    await lose_session(bot)
    for user in (OWNER, 6, 7, 8):
        bot.chat.say(user, f"first from {user}")
    thread = bot.discord.thread(group)
    bot.chat.say(6, "in a new thread", chat=group, thread=thread, mention=True)
    bot.chat.say(6, "not allowed", chat=other, thread=bot.discord.thread(other), mention=True)

    await bot.start()

    for user in (OWNER, 6, 7):
        await bot.chat.wait_for(user, f"first from {user}")
    assert (await bot.chat.wait_for(group, "in a new thread")).thread == thread
    assert (len(bot.model.requests), bot.discord.requests[HISTORY]) == (4, 4)


async def test_a_live_message_does_not_overtake_a_missed_first_one(bot):
    people = [str(user) for user in range(100, 130)]  # the last is looked up after some seconds
    await bot.start(
        channel={"dm_policy": "allowlist", "allow_from": people}, session={"queue_mode": "followup"}
    )
    await lose_session(bot)
    bot.chat.say(129, "missed")
    await bot.start()
    bot.chat.say(129, "live")
    await bot.chat.wait_for(129, "live")
    assert bot.chat.shown(129) == ["You said: missed", "You said: live"]


async def test_catch_up_asks_for_no_channel_that_was_refused_or_never_admitted(bot, caplog):
    group, other = bot.discord.group(), bot.discord.group()
    await bot.start(channel={"dm_policy": "allowlist", "allow_from": ["5"], "groups": {str(group): {}}})
    for details in ({"user": 8}, {"chat": other}, {"chat": group}, {}):
        await bot.ask("hello", **details)
    await lose_session(bot)
    bot.chat.say(6, "pinned a message", chat=group, fields={"type": 6})
    bot.discord.channel_state(group).forbidden = True

    for requests in (2, 3):
        bot.chat.say(USER, f"missed {requests}")
        await bot.start()
        await bot.chat.wait_for(USER, f"missed {requests}")
        await until(lambda: "now forgotten" in caplog.text)
        await lose_session(bot)
        assert bot.discord.requests[HISTORY] == requests


async def test_the_bookmark_follows_the_traffic_without_a_stop(monkeypatch):
    monkeypatch.setattr(event_queue, "BOOKMARK_SECONDS", 0.01)
    inbox = MemoryInbox()
    async with SimulatedDiscord() as discord, opened(discord) as channel:
        receiving = asyncio.create_task(channel.receive(inbox, 0))
        await until(lambda: inbox.healthy)
        number = discord.say(5, "hello")
        await until(lambda: str(number).encode() in inbox.checkpoints.values())
        receiving.cancel()
        await asyncio.wait([receiving])


async def answer_after_a_backup(bot, back_up):
    await bot.start()
    await bot.ask("before")
    await bot.stop()
    await back_up()
    await bot.start()
    await bot.ask("refund")
    await bot.ask("refund", OWNER)
    await bot.stop()


async def prompts_after_a_start(bot):
    await bot.start()
    await bot.ask("after")
    await bot.ask("after", OWNER)
    return [request.prompt for request in bot.model.requests]


@pytest.mark.sqlite_only
@pytest.mark.parametrize("way", ["over a lost store", "over a damaged store", "by hand"])
async def test_a_restored_backup_replays_nothing(bot, way):
    copy, file = bot.folder / "copy.db", bot.folder / "state/replylane.db"
    await answer_after_a_backup(bot, lambda: backups.back_up(bot.config(), copy))
    file.unlink()
    if way == "over a damaged store":
        file.write_bytes(b"\xff" * 8192)
    if way == "by hand":
        shutil.copy(copy, file)
    else:
        backups.restore(bot.config(), copy)
    assert await prompts_after_a_start(bot) == ["before", "refund", "refund", "after", "after"]


@pytest.mark.sqlite_only
@pytest.mark.parametrize("is_resumable", [True, False])
async def test_a_restore_over_a_readable_store_misses_nothing_either(bot, is_resumable):
    copy = bot.folder / "copy.db"
    await answer_after_a_backup(bot, lambda: backups.back_up(bot.config(), copy))
    bot.discord.disconnect(resumable=is_resumable)
    bot.chat.say(USER, "meanwhile")
    backups.restore(bot.config(), copy)
    await bot.start()
    await bot.chat.wait_for(USER, "meanwhile")
    assert [request.prompt for request in bot.model.requests] == ["before", "refund", "refund", "meanwhile"]


@pytest.mark.usefixtures("bot_platforms")
async def test_a_restored_dump_replays_nothing(tmp_path, postgres):
    url = postgres.new_store()
    schema = url.rpartition("=")[2]
    async with Bot(tmp_path, "discord", store_url=url) as bot:
        dump = ("pg_dump", "--format=custom", f"--file={schema}.dump", f"--schema={schema}", postgres.url)
        await answer_after_a_backup(bot, lambda: asyncio.to_thread(postgres._run, *dump))
        postgres._run("pg_restore", "--clean", f"--dbname={postgres.url}", f"{schema}.dump")
        assert await prompts_after_a_start(bot) == ["before", "refund", "refund", "after", "after"]
