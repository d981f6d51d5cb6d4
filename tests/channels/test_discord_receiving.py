import asyncio
import logging
import random
import threading
import time

import pytest
from discord_bot import MemoryInbox, adapter, opened, receiving, running

from replylane.channels.discord import event_queue, gateway
from replylane.hooks.channel import ChannelFailed, Chunk, Refused
from replylane.hooks.messages import Button, Conversation, Quote
from replylane.host.testing.discord import SimulatedDiscord
from replylane.host.testing.platform import Upload
from replylane.host.testing.server import until

HISTORY = "GET /channels/#/messages"


@pytest.fixture
async def discord(monkeypatch):
    monkeypatch.setattr(gateway, "IDENTIFY_GAP", 0)
    async with SimulatedDiscord() as discord:
        yield discord


@pytest.fixture
def inbox():
    return MemoryInbox()


async def known(discord, inbox, *places):
    """Let an earlier run hear one message in each place, so that it has a cursor."""
    async with running(discord, inbox):
        for place in places:
            discord.say(place.get("user", 5), "before", chat=place.get("chat"), thread=place.get("thread"))
        await until(lambda: len(inbox.messages) == len(places))


async def test_a_direct_message(discord, inbox):
    async with running(discord, inbox):
        number = discord.say(5, "hello", name="Ann")
        message = await inbox.got("hello")
    assert message.conversation == Conversation("discord", "main", "5")
    assert (message.sender.id, message.sender.name, message.chat_type) == ("5", "Ann", "direct")
    assert (message.message_id, message.cursor) == (str(number), number)
    assert message.timestamp == pytest.approx(time.time(), abs=600)


async def test_a_burst_arrives_in_order_and_in_batches(discord, inbox):
    group = discord.group()
    async with running(discord, inbox):
        for n in range(2500):
            discord.say(5 + n % 7, str(n), chat=group if n % 3 else None)
        await until(lambda: len(inbox.messages) == 2500)
    assert inbox.texts == [str(n) for n in range(2500)]
    assert 1 < max(inbox.batches) <= event_queue.BATCH


async def test_what_counts_as_a_mention(discord, inbox):
    group, me = discord.group(), discord.bot_id
    async with running(discord, inbox) as channel:
        own = await channel.send(channel.conversation(group), Chunk("an answer"), "k")
        other = discord.say(6, "plain", chat=group, name="Bo")
        discord.say(5, "/help", chat=group, mention=True)
        discord.say(5, f"ask <@!{me}> and <@77>", chat=group)
        discord.say(5, f"<@&{discord.bot_role(group)}> role", chat=group)
        discord.say(5, "<@&123> @everyone", chat=group)
        discord.say(5, "to a person", chat=group, reply_to=other)
        discord.say(5, "to the bot", chat=group, reply_to=int(own), fields={"mentions": []})
        await inbox.got("to the bot")
    assert [(m.text, m.was_mentioned) for m in inbox.messages] == [
        ("plain", False),
        ("/help", True),
        ("ask @replylane and @user77", True),
        ("role", True),
        ("<@&123> @everyone", False),
        ("to a person", False),
        ("to the bot", True),
    ]
    assert inbox.messages[-2].quote == Quote(str(other), "plain", "Bo")
    assert inbox.messages[-1].quote == Quote(own, "an answer", "replylane", from_self=True)


async def test_notices_are_dropped_and_bots_are_marked(discord, inbox):
    group = discord.group()
    async with running(discord, inbox):
        discord.say(5, "pinned a message", chat=group, fields={"type": 6})
        discord.say(6, "bot", chat=group, is_bot=True)
        discord.say(7, "hook", chat=group, fields={"webhook_id": "7"})
        discord.say(5, "person", chat=group)
        await inbox.got("person")
    assert [(m.text, m.sender.is_bot) for m in inbox.messages] == [
        ("bot", True),
        ("hook", True),
        ("person", False),
    ]


@pytest.mark.parametrize("archived", [False, True])
async def test_a_thread_keeps_its_parent(discord, inbox, archived):
    async with running(discord, inbox) as channel:
        group = discord.group()
        thread = discord.thread(group, archived=archived)
        discord.say(5, "one", chat=group, thread=thread)
        discord.say(5, "two", chat=group, thread=thread)
        message = await inbox.got("two")
        await channel.send(message.conversation, Chunk("here"), "k")
    assert inbox.texts == ["one", "two"]
    assert (message.conversation, message.chat_type) == (channel.conversation(group, thread), "channel")
    assert discord.messages(group)[0].thread == thread
    assert discord.requests["GET /channels/#"] == archived


async def test_edits_count_and_link_previews_do_not(discord, inbox):
    async with running(discord, inbox):
        number = discord.say(5, "one")
        stored = discord.channel_state(5).messages[number]
        discord.dispatch("MESSAGE_UPDATE", stored | {"embeds": [{}]})
        discord.edit(number, "two")
        discord.dispatch("MESSAGE_UPDATE", stored | {"embeds": [{}]})
        discord.edit(number, "three")
        await inbox.got("three")
    assert [(m.text, m.is_edit, m.cursor) for m in inbox.messages] == [
        ("one", False, number),
        ("two", True, None),
        ("three", True, None),
    ]


async def test_a_malformed_event_harms_no_other(discord, inbox, caplog):
    async with running(discord, inbox):
        for name in event_queue.EVENTS:
            for data in (None, [], {"id": 3, "type": 2, "edited_timestamp": "x", "author": 1}):
                discord.dispatch(name, data)
        discord.dispatch("MESSAGE_CREATE", {"id": "x", "channel_id": "5", "author": {"id": "5"}})
        discord.say(5, "fine")
        await inbox.got("fine")
    assert inbox.texts == ["fine"]
    assert "malformed" in caplog.text
    assert len(discord.gateway.identifies) == 1


async def test_downloads(discord, inbox):
    uploads = (Upload("a.png", "image/png", b"x" * 100), Upload("b.txt", "text/plain; charset=utf-8", b"hi"))
    async with running(discord, inbox) as channel:
        number = discord.say(5, "look", uploads=uploads, fields={"sticker_items": [{"name": "wave"}]})
        image, text = (await inbox.got("look\n[Sticker: wave]")).attachments
        assert (image.kind, text.kind, text.mime_type) == ("image", "document", "text/plain")
        with pytest.raises(Refused, match="larger"):
            await channel.download(image, 99)
        assert discord.downloads == 0
        uploads[1].data = b"more than it claimed"
        with pytest.raises(Refused, match="larger"):
            await channel.download(text, 10)
        discord.expire_links()
        assert await channel.download(image, 100) == b"x" * 100
        await channel.delete(channel.conversation(5), str(number))
        with pytest.raises(Refused, match="no longer"):
            await channel.download(image, 100)


async def test_buttons_work_after_a_restart(discord, inbox):
    buttons = ((Button("Yes", "go"), Button("Sure", "go"), Button("Docs", url="https://example.org")),)
    async with opened(discord) as channel:
        sent = await channel.send(channel.conversation(5), Chunk("ok?", buttons=buttons), "k")
    async with running(discord, inbox):
        discord.press(5, "Yes")
        discord.press(5, "Sure")
        await until(lambda: len(discord.acknowledged) == len(inbox.messages) == 2)
    assert [(m.button, m.message_id, m.sender.id, m.cursor) for m in inbox.messages] == [
        ("go", sent, "5", None)
    ] * 2


async def test_slash_commands(discord, inbox):
    group = discord.group()
    thread = discord.thread(group)
    discord.roles[5] = [42]
    commands = {"model": "Pick a model " * 20, "new": "", "Not valid": "left out"}
    async with running(discord, inbox) as channel:
        await channel.set_commands(commands)
        await channel.set_commands(commands)
        number = discord.slash(5, "model", "fast one", chat=group, thread=thread)
        message = await inbox.got("/model fast one")
        await until(lambda: discord.acknowledged)
    assert list(discord.commands) == ["model", "new"]
    assert discord.requests["PUT /applications/#/commands"] == 1
    assert message.conversation == channel.conversation(group, thread)
    assert (message.was_mentioned, message.sender.role_ids) == (True, ("42",))
    assert discord.acknowledged[number]["data"]["flags"] == 64


async def test_a_command_is_acknowledged_while_the_global_limit_is_used_up(discord, inbox):
    async with running(discord, inbox) as channel:
        await channel.set_commands({"new": ""})
        channel._rest._limit("global", 60)
        number = discord.slash(5, "new")
        await until(lambda: discord.acknowledged)
    assert list(discord.acknowledged) == [number]


async def test_a_full_disk_loses_nothing(discord, inbox):
    async with running(discord, inbox):
        inbox.full = True
        for n in range(1500):
            discord.say(5, str(n))
        await until(lambda: "no space" in inbox.detail and not inbox.healthy)
        inbox.full = False
        await until(lambda: len(inbox.messages) == 1500 and inbox.healthy)
    assert inbox.texts == [str(n) for n in range(1500)]


@pytest.mark.parametrize("code", [None, 4000])
async def test_a_resumed_session_needs_no_history(discord, inbox, code):
    async with running(discord, inbox):
        discord.say(5, "one")
        await inbox.got("one")
        discord.disconnect(code=code)
        discord.say(6, "from a stranger")
        await inbox.got("from a stranger")
    assert (discord.gateway.resumes, len(discord.gateway.identifies), discord.requests[HISTORY]) == (1, 1, 0)


async def test_each_connection_that_works_renews_the_attempts_to_resume(discord, inbox, monkeypatch):
    monkeypatch.setattr(gateway, "_RESUME_ATTEMPTS", 2)
    async with running(discord, inbox):
        for n in range(3):
            discord.disconnect(code=4000)
            await until(lambda n=n: discord.gateway.resumes > n and inbox.healthy)
            discord.say(5, f"n{n}")
            await inbox.got(f"n{n}")
    assert (discord.gateway.resumes, len(discord.gateway.identifies)) == (3, 1)


@pytest.mark.parametrize("ending", [{"resumable": False}, {"code": 4003}, {"code": 4009}], ids=str)
async def test_a_lost_session_catches_up(discord, inbox, ending):
    async with running(discord, inbox):
        discord.say(5, "one")
        await inbox.got("one")
        discord.disconnect(**ending)
        discord.say(5, "missed")
        await inbox.got("missed")
    assert (discord.gateway.resumes, len(discord.gateway.identifies)) == (0, 2)


async def test_a_first_start_replays_nothing(discord, inbox):
    discord.say(5, "old")
    async with running(discord, inbox):
        discord.say(5, "new")
        await inbox.got("new")
    assert inbox.texts == ["new"]


async def test_history_reads_as_live_messages_do(discord, inbox):
    group = discord.group()
    thread = discord.thread(group, archived=True)
    discord.roles[5] = [42]
    await known(discord, inbox, {"chat": group, "thread": thread})
    discord.say(5, f"<@&{discord.bot_role(group)}> missed", chat=group, thread=thread)
    discord.channel_state(thread).archived = True
    async with running(discord, inbox):
        live, missed = inbox.messages[0], await inbox.got("missed")
    assert (missed.conversation, missed.sender, missed.chat_type) == (
        live.conversation,
        live.sender,
        "channel",
    )
    assert (missed.was_mentioned, missed.sender.role_ids) == (True, ("42",))


async def test_catch_up_goes_first_and_holds_up_only_its_own_chat(discord, inbox, caplog):
    await known(discord, inbox, {"user": 5}, {"user": 6}, {"user": 7})
    missed = [f"missed {n}" for n in range(250)]
    for text in missed:
        discord.say(5, text)
    discord.channel_state(5).stalled = discord.channel_state(6).forbidden = True
    async with running(discord, inbox):
        discord.say(5, "live")
        discord.say(6, "forbidden")
        discord.say(7, "elsewhere")
        await inbox.got("forbidden")
        await inbox.got("elsewhere")
    assert "live" not in inbox.texts
    assert "Cannot catch up on Discord channel 6" in caplog.text
    # That run ended in the middle of its catch-up.
    async with running(discord, inbox):
        discord.say(5, "later")
        await until(lambda: discord.requests[HISTORY] >= 6)
        discord.channel_state(5).stalled = False
        await inbox.got("later")
    assert [m.text for m in inbox.messages if m.sender.id == "5"] == ["before", *missed, "live", "later"]


async def test_catch_up_is_bounded_and_says_so(discord, inbox, caplog):
    discord.clock = lambda: time.time() - 25 * 3600
    await known(discord, inbox, {"user": 5}, {"user": 6})
    for _ in range(1200):
        discord.say(5, "stale")
    discord.clock = time.time
    discord.say(5, "recent")
    for n in range(1200):
        discord.say(6, str(n))
    async with running(discord, inbox):
        await inbox.got("recent")
        await inbox.got("999")
        await until(lambda: "past the first 1000 in Discord channel 6" in caplog.text)
    assert "over 24 h old in Discord channel 5" in caplog.text
    assert len(inbox.messages) == 2 + 1 + 1000


async def test_each_shard_takes_its_own_guilds(discord, inbox):
    even, odd = discord.group(), discord.group()
    await known(discord, inbox, {"chat": even}, {"chat": odd}, {"user": 5})
    for chat in (even, odd, 5):
        discord.say(5, f"missed {chat}", chat=chat)
    async with opened(discord, shards=2) as channel:
        task = asyncio.create_task(channel.receive(inbox, 1))
        await inbox.got(f"missed {odd}")
        for chat in (even, 5, odd):
            discord.say(5, f"live {chat}", chat=chat)
        await inbox.got(f"live {odd}")
        task.cancel()
        await asyncio.wait([task])
        assert inbox.texts[3:] == [f"missed {odd}", f"live {odd}"]
        async with receiving(discord, channel, inbox):
            await until(lambda: len(inbox.messages) == 9)


async def test_accounts_in_one_process_stay_apart(discord, inbox):
    other_inbox = MemoryInbox()
    async with (
        SimulatedDiscord() as other,
        running(discord, inbox) as one,
        running(other, other_inbox) as two,
    ):
        discord.say(5, "for one")
        other.say(5, "for two")
        await one.send((await inbox.got("for one")).conversation, Chunk("from one"), "k")
        await two.send((await other_inbox.got("for two")).conversation, Chunk("from two"), "k")
    assert (discord.shown(5), other.shown(5)) == (["from one"], ["from two"])


async def test_a_first_run_works_without_the_intent(discord, inbox, caplog):
    discord.gateway.message_content_enabled = False
    group = discord.group()
    async with running(discord, inbox):
        discord.say(5, "unseen", chat=group)
        discord.say(5, "seen", chat=group, mention=True)
        await inbox.got("seen")
    assert inbox.texts == ["", "seen"]
    assert "Switch on Message Content Intent" in caplog.text


async def test_a_missing_intent_names_the_fix(discord, inbox):
    discord.gateway.message_content_enabled = False
    async with opened(discord, message_content=True) as channel:
        with pytest.raises(ChannelFailed, match="Switch on Message Content Intent"):
            await channel.receive(inbox, 0)


async def test_a_bad_token_names_the_fix(discord, inbox):
    with pytest.raises(ChannelFailed, match="Reset the token"):
        await adapter(discord, token="wrong").open(inbox)
    with pytest.raises(ChannelFailed, match="Reset the token"):
        async with running(discord, inbox):
            discord.gateway.token = "replaced"
            discord.disconnect()
            await until(lambda: not any(t.get_coro().__name__ == "receive" for t in asyncio.all_tasks()))


async def test_a_crash_loop_cannot_use_up_the_sessions(discord, inbox):
    discord.gateway.sessions_left = 400
    async with opened(discord) as channel:
        task = asyncio.create_task(channel.receive(inbox, 0))
        await until(lambda: "only 400 of today's Discord sessions are left; waiting 222 s" in inbox.detail)
        task.cancel()
        await asyncio.wait([task])
    assert not discord.gateway.identifies


async def test_nothing_outlives_receiving(discord, inbox):
    discord.gateway.heartbeat_interval = 0.01
    async with running(discord, inbox):
        await until(lambda: any("keep-alive" in thread.name for thread in threading.enumerate()))
    await until(lambda: not any("keep-alive" in thread.name for thread in threading.enumerate()))
    assert not [task for task in asyncio.all_tasks() if "Intake" in task.get_coro().__qualname__]


@pytest.mark.parametrize("bot_platforms", [("discord",)])
async def test_heartbeats_go_on_while_a_plain_handler_blocks(bot):
    entered, released = threading.Event(), threading.Event()

    def block(event):
        entered.set()
        released.wait(60)

    simulated = bot.discord.gateway
    simulated.heartbeat_interval = 0.01
    await bot.start({"blocker": lambda api: api.on("before_dispatch", block)})
    bot.say("hello")
    try:
        await until(entered.is_set)
        before = simulated.heartbeats
        await until(lambda: simulated.heartbeats > before + 3)
        assert bot.chat.shown(5) == []
    finally:
        released.set()
    await bot.idle()
    assert (len(bot.chat.shown(5)), len(simulated.identifies), simulated.resumes) == (1, 1, 0)


async def test_debug_logs_hold_no_secret_or_text(discord, inbox, caplog):
    caplog.set_level(logging.DEBUG)
    async with running(discord, inbox) as channel:
        await channel.set_commands({"start": "Begin"})
        discord.say(5, "private words")
        await channel.send(channel.conversation(5), Chunk("code PAIR1234"), "k")
        discord.slash(5, "start", "private argument")
        await until(lambda: discord.acknowledged)
    assert "has connected to Gateway" in caplog.text
    for secret in (discord.gateway.token, "private", "PAIR1234", "secret-"):
        assert secret not in caplog.text


@pytest.mark.parametrize("seed", range(3))
async def test_restarts_at_any_moment_lose_and_reorder_nothing(discord, inbox, seed):
    chance, group = random.Random(seed), discord.group()
    places = [{"chat": 5}, {"chat": 6}, {"chat": group}, {"chat": group, "thread": discord.thread(group)}]
    await known(discord, inbox, *places)
    said = 0
    async with opened(discord) as channel:
        for _ in range(25):
            task = asyncio.create_task(channel.receive(inbox, 0))
            for _ in range(chance.randrange(15)):
                discord.say(5, str(said), **chance.choice(places))
                said += 1
                inbox.full = chance.random() < 0.1
                await asyncio.sleep(chance.random() / 300)
            task.cancel()
            await asyncio.wait([task])
            assert task.cancelled()
        inbox.full = False
        async with receiving(discord, channel, inbox):
            await until(lambda: len(inbox.messages) == len(places) + said)
    for conversation in {message.conversation for message in inbox.messages}:
        cursors = [message.cursor for message in inbox.messages if message.conversation == conversation]
        assert cursors == sorted(cursors)
