import asyncio

import aiohttp
import pytest
from brisk import brisk, held  # noqa: F401

from replylane.channels.telegram import receiving
from replylane.host import Host
from replylane.host.inbound.crashes import SET_ASIDE
from replylane.host.inbound.limits import TOO_FAST, TOO_MANY
from replylane.host.store import StoreError
from replylane.host.testing import USER, Answer, Bot, HostProcess, call, free_port, until

FOLLOWUP = {"queue_mode": "followup"}


def with_plugin(bot, source):
    (bot.folder / "mine.py").write_text(source)
    return HostProcess(bot.folder, bot.tree(plugins={"paths": ["mine.py"]}))


async def test_a_killed_turn_is_answered_once_and_its_tool_is_not_run_again(bot, each_platform):
    source = '''
def register(api):
    @api.tool
    def pay() -> str:
        """Pay."""
        with open("payments", "a") as file:
            file.write("x")
        return "paid"
'''
    bot.model.reply(Answer(tool_calls=[call("pay")]), Answer(delay=60), "All paid.")
    async with with_plugin(bot, source) as host:
        await until(lambda: bot.chat.connected)
        bot.chat.say(5, "pay")
        await bot.model.request(2)
        await host.kill()
    await bot.start(plugins=None)
    await bot.chat.wait_for(5, "All paid.")
    await bot.idle()
    assert bot.chat.shown(5) == ["All paid."]
    assert bot.model.requests[-1].tool_results == ["paid"]
    assert (bot.folder / "payments").read_text() == "x"


@pytest.mark.sqlite_only  # on PostgreSQL, each crash would wait out a lease
async def test_a_message_that_kills_the_host_three_times_is_set_aside(bot):
    source = """
import os

def register(api):
    api.on("before_agent_reply", lambda event: os._exit(9))
"""
    host = with_plugin(bot, source)
    bot.chat.say(5, "poison")
    for _ in range(3):
        await host.start()
        assert await host.process.wait() == 9
    await bot.start(plugins=None)
    await bot.chat.wait_for(5, SET_ASIDE)
    assert await bot.ask("next") == ["You said: next"]

    [entry] = await held(bot)
    await bot.operator.retry(entry.id)
    await bot.chat.wait_for(5, "You said: poison")


@pytest.mark.sqlite_only
async def test_a_reply_that_kills_the_host_in_a_send_hook_is_held(bot):
    source = """
import os

def register(api):
    api.on("message_sending", lambda event: os._exit(9) if "poison" in event.content else None)
"""
    host = with_plugin(bot, source)
    bot.chat.say(5, "poison")
    for _ in range(4):
        await host.start()
        assert await host.process.wait() == 9
    await bot.start({"harmless": lambda api: api.on("message_sending", lambda event: None)}, plugins=None)
    await bot.chat.wait_for(5, "could not be delivered")

    assert [entry.text for entry in await held(bot)] == ["You said: poison"]


async def test_an_update_that_comes_again_makes_no_second_turn_even_after_a_restart(bot):
    await bot.start()
    said = [bot.say("hello"), bot.say("/new")]
    await bot.idle()
    for _ in range(2):
        before = bot.host.accounts.get("telegram", "default").received
        for message in said:
            bot.telegram.redeliver(message)
        await until(lambda: bot.host.accounts.get("telegram", "default").received == before + 2)  # noqa: B023
        await bot.restart()
    await bot.idle()
    assert bot.chat.shown(5) == ["You said: hello", "Started a new conversation."]


async def test_what_is_said_during_downtime_is_answered_in_order(bot, each_platform):
    await bot.start(channel=FOLLOWUP)
    await bot.ask("0")
    await bot.stop()
    for number in "123":
        bot.chat.say(5, number)
    await bot.start()
    await bot.chat.wait_for(5, "3")
    assert bot.chat.shown(5) == [f"You said: {number}" for number in "0123"]


async def test_lower_update_ids_hide_nothing(bot):
    await bot.start()
    await bot.ask("before")
    await bot.telegram.restart_update_ids()
    assert await bot.ask("after") == ["You said: after"]


async def test_a_poll_that_never_returns_is_replaced(bot, monkeypatch):
    monkeypatch.setattr(receiving, "POLL_DEADLINE", 0.3)
    monkeypatch.setattr(receiving, "POLL_SECONDS", 0.05)
    await bot.start()
    [account] = bot.host.accounts
    bot.telegram.hang_polls()
    await until(lambda: account.health == "trouble")
    last_poll = account.route.health.last_heard
    assert await bot.ask("there?") == ["You said: there?"]
    assert account.route.health.last_heard > last_poll


async def test_a_reload_with_a_new_token_leaves_one_poller_and_hides_nothing(bot, caplog):
    await bot.start()
    await bot.ask("before")
    await until(lambda: bot.telegram.connected)
    bot.telegram.token += "new"
    await bot.host.reload(bot.config())
    assert await bot.ask("after") == ["You said: after"]
    assert "409" not in caplog.text


@pytest.mark.sqlite_only
async def test_a_second_poller_shows_as_trouble_between_its_conflicts_too(bot, monkeypatch):
    monkeypatch.setattr("replylane.channels.telegram.receiving.RIVAL_PAUSE_SECONDS", 0)
    await bot.start()
    [account] = bot.host.accounts
    for health in ("ok", "trouble"):
        await until(lambda: bot.telegram.connected)
        await bot.telegram.updates.get_updates({})
        assert await bot.ask("there?") == ["You said: there?"]
        assert account.health == health
    assert "another program polls" in account.detail
    monkeypatch.setattr("replylane.channels.telegram.receiving.RIVAL_SECONDS", 0)
    await bot.ask("and now?")
    assert account.health == "ok"


async def test_a_webhook_in_the_way_is_reported_and_the_backlog_is_kept(bot):
    bot.telegram.updates.webhook_url = "https://rival.invalid/hook"  # the simulator calls only loopback
    bot.chat.say(5, "waiting")
    await bot.start()
    [account] = bot.host.accounts
    assert account.health == "trouble" and "409" in account.detail
    bot.telegram.updates.webhook_url = ""
    await bot.chat.wait_for(5, "You said: waiting")


@pytest.mark.parametrize("each_platform", ["discord"], indirect=True)
@pytest.mark.parametrize("resumable", [True, False])
async def test_a_discord_break_gives_one_turn_each_behind_the_access_checks(bot, each_platform, resumable):
    group = bot.chat.group()
    await bot.start(channel=FOLLOWUP | {"groups": {str(group): {"allow_from": ["5"]}}})
    await bot.ask("first", chat=group, mention=True)
    bot.discord.disconnect(resumable=resumable)
    for user, text in ((6, "intruding"), (5, "missed")):
        bot.chat.say(user, text, chat=group, mention=True)
    await bot.chat.wait_for(group, "missed")
    await bot.idle()
    assert [request.prompt.split()[-1] for request in bot.model.requests] == ["first", "missed"]


@pytest.mark.parametrize("broken", ["telegram", "discord"])
async def test_a_bad_token_stops_one_channel_while_the_other_runs_on(tmp_path, broken):
    working = "discord" if broken == "telegram" else "telegram"
    async with Bot(tmp_path, working, broken) as bot:
        await bot.start(channels={broken: {"token": "123456:a.wrong.token-of-some-length"}})
        account = bot.host.accounts.get(broken, "default")
        assert account.health == "failed" and "token" in account.detail and "wrong" not in account.detail
        assert await bot.ask("hello") == ["You said: hello"]
        assert not bot.host.stopping.is_set()


async def test_a_webhook_is_served_by_the_host_and_needs_the_secret(bot):
    port = free_port()
    await bot.start(channel={"webhook_url": f"http://127.0.0.1:{port}"}, http={"port": port})
    assert await bot.ask("by webhook") == ["You said: by webhook"]
    async with aiohttp.request("POST", bot.telegram.updates.webhook_url, json={"update_id": 1}) as response:
        assert response.status == 403
    assert bot.telegram.calls["getUpdates"] == 0


@pytest.mark.sqlite_only
async def test_a_second_host_on_one_sqlite_state_is_refused(bot):
    await bot.start()
    with pytest.raises(StoreError, match="another replylane host"):
        async with Host(bot.config()):
            pass
    assert await bot.ask("still here") == ["You said: still here"]


@pytest.mark.sqlite_only
async def test_a_full_disk_stops_acknowledging_and_nothing_is_lost(bot, each_platform):
    await bot.start(channel=FOLLOWUP)
    db = bot.host.store.db

    def limit_pages(count):  # on the store's own thread, since its queue is stuck while it is full
        return db._on_thread(lambda: db._connection.execute(f"PRAGMA max_page_count = {count}").fetchall())

    await limit_pages(1)
    for number in range(20):
        bot.say(f"{'x' * 1800} {number}")
    await until(lambda: db.trouble)
    await asyncio.sleep(0.1)
    assert not bot.chat.shown(5)
    assert each_platform == "discord" or len(bot.telegram.updates.pending) == 20

    await limit_pages(10**6)
    await bot.chat.wait_for(5, " 19")
    assert [text.split()[-1] for text in bot.chat.shown(5)] == [str(number) for number in range(20)]


async def test_a_flooding_sender_is_told_once_and_others_are_answered(bot, each_platform):
    await bot.start(channel=FOLLOWUP, limits={"sender_per_minute": 3})
    for number in range(10):
        bot.say(str(number))
    assert await bot.ask("me too", 6) == ["You said: me too"]
    assert sorted(bot.chat.shown(5)) == [TOO_FAST, "You said: 0", "You said: 1", "You said: 2"]


async def test_a_full_backlog_refuses_the_newest_and_says_so_once(bot, each_platform):
    await bot.start(channel=FOLLOWUP, limits={"backlog": 2})
    bot.model.reply(Answer("first", hold=(go := asyncio.Event()), hold_after=0))
    bot.say("0")
    await bot.model.request()
    for number in "12345":
        bot.say(number)
    await bot.received()
    await bot.chat.wait_for(5, TOO_MANY)
    go.set()
    await bot.idle()
    assert bot.chat.shown(5) == [TOO_MANY, "first", "You said: 1", "You said: 2"]


async def test_shutdown_lets_a_running_turn_finish_between_gateway_start_and_stop(bot, each_platform):
    seen = []

    def watcher(api):
        for name in ("gateway_start", "message_sent", "gateway_stop"):
            api.on(name, lambda event, ctx, name=name: seen.append((name, event)))

    await bot.start(watcher, limits={"shutdown_seconds": 20})
    port = bot.host.server.port
    bot.model.reply(Answer("finished", delay=0.2))
    bot.say("hello")
    await bot.model.request()
    await bot.stop()
    assert bot.chat.shown(5) == ["finished"]
    assert [name for name, _ in seen] == ["gateway_start", "message_sent", "gateway_stop"]
    assert (seen[0][1].port, seen[2][1].reason) == (port, "shutdown")


async def test_a_turn_too_slow_for_shutdown_resumes_however_often_that_happens(bot):
    await bot.start()
    bot.model.reply(*[Answer(delay=60)] * 4)
    bot.say("slow")
    for number in range(1, 5):
        await bot.model.request(number)
        await bot.restart()
    await bot.chat.wait_for(5, "You said: slow")
    assert bot.chat.shown(5) == ["You said: slow"]


@pytest.mark.sqlite_only
@pytest.mark.parametrize("rounds", range(4))
async def test_a_service_that_is_woken_as_it_is_stopped_still_stops(bot, rounds):
    await bot.start()
    await bot.ask("hi")
    [service] = [task for task in asyncio.all_tasks() if task.get_name() == "groups"]
    bot.host._signals.dispatch("groups", "telegram:default")
    for _ in range(rounds):
        await asyncio.sleep(0)
    service.cancel()
    await until(service.done)


async def test_an_embedded_host_leaves_no_task_behind_even_in_mid_stream(bot, each_platform):
    group = bot.chat.group()
    bot.model.reply(Answer(deltas=["Half done. ", "Done."], hold=asyncio.Event()))
    async with Host(bot.config({"group_policy": "open"})):
        await until(lambda: bot.chat.connected)
        bot.chat.say(5, "hello", chat=group, mention=True)
        await bot.chat.wait_for(group, "Half done.")
    await asyncio.sleep(0)
    files = [task.get_coro().cr_code.co_filename for task in asyncio.all_tasks()]
    assert [file for file in files if "site-packages" not in file and "test" not in file] == []


@pytest.mark.parametrize("topic", ["groups", "reconnected"])
async def test_what_a_signal_begins_during_a_stop_ends_with_the_host(bot, monkeypatch, topic):
    reads = []

    async def slow_read(groups):
        reads.append(asyncio.current_task())
        await asyncio.Event().wait()

    def plugin(api):
        @api.on("gateway_stop")
        async def signal_late(event):
            monkeypatch.setattr("replylane.host.inbound.accounts.groups.Groups.load", slow_read)
            host.store.db.signal(topic, "telegram:default")
            await until(lambda: reads)

    await bot.start(plugin)
    host = bot.host
    await bot.stop()
    assert reads and all(read.done() for read in reads)


@pytest.mark.sqlite_only
async def test_a_command_that_restarts_the_host_is_not_run_again(bot):
    (bot.folder / "restart.py").write_text(
        "import os\n"
        "def register(api):\n"
        "    @api.command('restart', 'Restart')\n"
        "    async def restart(call):\n"
        "        os._exit(9)\n"
    )
    bot.chat.say(USER, "/restart")
    async with HostProcess(bot.folder, bot.tree(plugins={"paths": ["restart.py"]})) as host:
        await until(lambda: not host.is_running)
        await host.start()
        await bot.chat.wait_for(USER, "I did not run it again")
        bot.chat.say(USER, "hi")
        await bot.chat.wait_for(USER, "You said: hi")
