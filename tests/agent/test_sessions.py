import asyncio
import json
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from agent_kit import (
    GROUPS,
    Heard,
    Tools,
    calls,
    gone_from_disk,
    key_of,
    on,
    on_disk,
    open_group,
    seen,
    stored,
)

from replylane.channels.discord import gateway
from replylane.host.agent.sessions import lifecycle
from replylane.host.agent.sessions.expiry import stale_reason
from replylane.host.config.schema import ResetSettings
from replylane.host.store.sessions import Session
from replylane.host.testing import HostProcess, until

LIFECYCLE = ("session_start", "session_end", "before_reset")


@pytest.mark.parametrize("bot_platforms", [("telegram", "discord")])
@pytest.mark.parametrize(
    ("settings", "keys"),
    [
        ({}, ["telegram:default:direct:5", "telegram:default:direct:6", "discord:default:direct:5"]),
        ({"dm_scope": "per-channel-peer"}, ["telegram:direct:5", "telegram:direct:6", "discord:direct:5"]),
        ({"dm_scope": "per-peer"}, ["direct:telegram:5", "direct:telegram:6", "direct:discord:5"]),
        ({"dm_scope": "main"}, ["main"] * 3),
        (
            {"identity_links": {"ada": ["telegram:6", "discord:5"]}},
            ["telegram:default:direct:5", "direct:ada", "direct:ada"],
        ),
    ],
)
async def test_the_scope_decides_which_direct_chats_share_a_history(bot, monkeypatch, settings, keys):
    monkeypatch.setattr(gateway, "IDENTIFY_GAP", 0)
    await bot.start(session=settings)
    for text, platform, user in (("0", bot.telegram, 5), ("1", bot.telegram, 6), ("2", bot.discord, 5)):
        bot.chat = platform
        assert await bot.ask(text, user) == [f"You said: {text}"]
    for key in keys:
        assert (await stored(bot, f"agent:main:{key}"))[::2] == [str(n) for n in range(3) if keys[n] == key]


async def test_a_group_shares_one_session_and_each_thread_has_its_own(bot, each_platform):
    await bot.start(channel=GROUPS)
    group = open_group(bot)
    await bot.ask("private", 5)
    await bot.ask("one", 5, name="Ada", **group)
    await bot.ask("aside", 5, thread=bot.chat.thread(group["chat"]), name="Ada", **group)
    assert seen(bot) == ["Ada: aside"]
    await bot.ask("two", 6, name="Bo", **group)
    assert seen(bot)[::2] == ["Ada: one", "Bo: two"]


@pytest.mark.parametrize("reason", ["new", "reset"])
async def test_a_reset_command_ends_one_session_and_starts_the_next(bot, reason):
    await bot.start({"heard": (heard := Heard(*LIFECYCLE))})
    await bot.ask("before")
    await bot.ask(f"/{reason}")
    await bot.ask("after")
    assert heard.names == ["session_start", "before_reset", "session_end", "session_start"]
    first, reset, end, second = heard.events()
    assert (end.session_id, end.reason, end.message_count) == (first.session_id, reason, 2)
    assert end.next_session_id == second.session_id != first.session_id == second.resumed_from
    assert (reset.reason, reset.messages[0].content) == (reason, "before") and seen(bot) == ["after"]


@pytest.mark.parametrize(
    ("config", "reason"),
    [
        ({}, None),
        ({"session": {"reset": {"mode": "idle", "idle_minutes": 60}}}, "idle"),
        ({"session": {"reset": {"mode": "idle", "idle_minutes": 2000}}}, None),
        ({"session": {"reset": {"mode": "daily"}}}, "daily"),
        ({"session": {"reset": {"mode": "daily"}, "reset_by_type": {"direct": {}}}}, None),
        ({"session": {"reset_by_type": {"direct": {}}}, "channel": {"reset": {"mode": "daily"}}}, "daily"),
    ],
)
async def test_a_message_a_day_later_finds_the_session_stale_by_the_nearest_rule(bot, config, reason):
    await bot.start({"heard": (heard := Heard("session_end", "before_reset"))}, **config)
    await bot.ask("before")
    session = await bot.host.store.sessions.current(key_of())
    session.started = session.last_input = time.time() - 25 * 3600
    await bot.host.store.sessions.save(session)
    await bot.ask("after")
    assert [event.reason for event in heard.events()] == [reason] * bool(reason)
    assert ("before" in seen(bot)) == (reason is None)


def test_the_daily_hour_is_local_across_a_clock_change_and_the_earlier_expiry_names_the_reason():
    def at(day, hour, minute=0):
        return datetime(2026, 3, day, hour, minute, tzinfo=ZoneInfo("Europe/Berlin")).timestamp()

    def reason(now, **rules):
        session = Session("id", "key", "main", at(28, 22), at(28, 22), at(28, 22))
        return stale_reason(session, ResetSettings(mode="daily", **rules), "Europe/Berlin", now)

    assert [reason(at(29, 3, 59)), reason(at(29, 4))] == [None, "daily"]
    assert [reason(at(30, 0), idle_minutes=minutes) for minutes in (60, 600)] == ["idle", "daily"]


@pytest.mark.parametrize("succeeds", [True, False])
async def test_a_child_session_succeeds_its_parent_or_runs_beside_it(bot, succeeds):
    def fork(api):
        @api.command("fork")
        async def run(command):
            return await api.create_session(
                "child", parent_session_key=command.session_key, succeeds_parent=succeeds
            )

    await bot.start(fork, {"heard": (heard := Heard(*LIFECYCLE))})
    await bot.ask("before")
    [child] = await bot.ask("/fork")
    assert heard.names[1:] == ["before_reset", *["session_end"] * succeeds, "session_start"]
    assert heard.events("session_start")[1].session_id == child
    assert (await bot.host.store.sessions.current("child")).parent_key == key_of()
    await bot.ask("after")
    assert ("before" in seen(bot)) != succeeds


@pytest.mark.parametrize("reason", ["shutdown", "restart"])
async def test_all_session_end_handlers_share_one_drain_and_the_sessions_go_on(bot, monkeypatch, reason):
    told = []

    async def hang(event):
        told.append((event.session_key, event.reason))
        await asyncio.Event().wait()

    assert lifecycle.SHUTDOWN_DRAIN_SECONDS == 2
    monkeypatch.setattr(lifecycle, "SHUTDOWN_DRAIN_SECONDS", 0.2)
    await bot.start(on("session_end", hang))
    for user in (5, 6, 7):
        await bot.ask("before", user)
    bot.host.stop(restart=reason == "restart")
    await bot.restart()
    assert told == [(key_of(user), reason) for user in (5, 6, 7)]
    await bot.ask("after")
    assert "before" in seen(bot)
    await bot.stop()


async def test_an_archived_session_ends_for_no_named_reason(bot):
    await bot.start({"heard": (heard := Heard("session_end"))})
    await bot.ask("hi")
    await bot.host.sessions.archive(key_of())
    await bot.stop()
    assert [event.reason for event in heard.events()] == ["unknown"]


async def test_deleting_a_session_stops_its_turn_and_stores_nothing_of_it(bot):
    heard, tools = Heard("session_end", "storage.afterAppend"), Tools()
    await bot.start({"heard": heard, "tools": tools})
    bot.model.reply(calls("wait"))
    bot.say("doomed")
    await until(lambda: tools.ran)
    await bot.operator.delete_sessions(key_of())
    await bot.idle()
    assert [event.reason for event in heard.events()] == ["deleted"]
    await bot.ask("fresh")
    assert seen(bot) == ["fresh"]


async def test_late_word_of_a_deletion_leaves_the_next_session_alone(bot, monkeypatch):
    heard, tools = Heard("session_end"), Tools()
    await bot.start({"heard": heard, "tools": tools})
    await bot.ask("doomed")
    db, signals = bot.host.store.db, asyncio.Queue()
    with monkeypatch.context() as patch:
        patch.setattr(db, "signal", lambda *signal: signals.put(signal))
        await bot.operator.delete_sessions(key_of())
    bot.model.reply(calls("wait"), "Still here.")
    bot.say("fresh")
    await until(lambda: tools.ran)
    await db.signal(*signals.get_nowait())
    await until(heard.events)
    tools.go.set()
    await bot.idle()
    assert bot.chat.messages(5)[-1].text == "Still here."


async def test_a_turn_that_has_only_just_read_a_deleted_session_does_not_use_it(bot, monkeypatch):
    heard, has_read = Heard("session_end"), asyncio.Event()
    await bot.start({"heard": heard})
    await bot.ask("doomed")
    open_session = bot.host.sessions.open

    async def open_slowly(*args, **options):
        opened = await open_session(*args, **options)
        has_read.set()
        await until(heard.events)
        return opened

    monkeypatch.setattr(bot.host.sessions, "open", open_slowly)
    bot.say("too late")
    await until(has_read.is_set)
    await bot.operator.delete_sessions(key_of())
    await bot.idle()
    assert len(bot.model.requests) == 1
    assert "its session was deleted" in [step.outcome for step in await bot.trace()]


@pytest.mark.sqlite_only
async def test_the_commands_list_show_export_and_really_delete_beside_a_running_host(bot):
    await bot.start({"tools": Tools()})
    command = HostProcess(bot.folder, bot.tree()).command
    await bot.ask("first-secret")
    await bot.ask("/compact")
    await bot.ask("/new")
    bot.model.reply(calls("echo", text="second-secret"), "[bold]done \x1b[2J")
    await bot.ask("use it")
    await bot.ask("bystander", 6)

    listed, shown, exported, missing = await asyncio.gather(
        command("sessions", "list", "--json"),
        command("sessions", "show", key_of()),
        command("sessions", "export", key_of()),
        command("sessions", "delete", "nothing"),
    )
    rows = [(row["key"], row["is_current"], row["message_count"]) for row in json.loads(listed.out)]
    assert rows == [(key_of(6), True, 2), (key_of(), True, 4), (key_of(), False, 2)]
    assert "second-secret" in shown.out and "[bold]done" in shown.out and "\x1b" not in shown.out
    lines = [json.loads(line) for line in exported.out.splitlines()]
    assert [line["role"] for line in lines] == ["user", "assistant", "user", "assistant", "tool", "assistant"]
    assert missing.code == 1 and "no session" in missing.err

    assert (await command("sessions", "delete", key_of())).out == "Deleted 2 sessions.\n"
    assert await gone_from_disk(bot, "-secret") and await on_disk(bot, "bystander")
