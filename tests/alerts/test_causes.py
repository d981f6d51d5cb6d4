"""Each thing that needs an owner raises its alert, and its repair the all-clear."""

import asyncio
import contextlib
import sys
from pathlib import Path

import pytest
from alerting import CLEAR, prompt_alerts, settled  # noqa: F401
from brisk import brisk  # noqa: F401

from replylane.hooks.channel import Refused
from replylane.host import Host
from replylane.host.features.schedules import job_run
from replylane.host.features.schedules.manager import JobManager
from replylane.host.plugins import background
from replylane.host.runtime import tasks
from replylane.host.testing import OWNER, USER, Answer, Bot, Fault, until

PRIVATE = "what the user wrote"


class Switch:
    """Plugin code that fails while it is broken."""

    def __init__(self):
        self.is_broken = True

    def check(self):
        if self.is_broken:
            raise RuntimeError(PRIVATE)

    def handler(self, api):
        api.on("before_dispatch", lambda event: self.check())

    def guard(self, api):
        api.on("message_sending", lambda event: self.check(), fail_closed=True)

    def malformed(self, api):
        api.on("before_dispatch", lambda event: {"handeld": True} if self.is_broken else None)

    def stage(self, api):
        api.before_deliver(lambda payload, info: self.check() or payload)

    def command(self, api):
        api.command("go", "Go")(lambda call: self.check())

    def service(self, api):
        @api.service
        async def poll():
            self.check()
            await asyncio.Event().wait()


@pytest.mark.parametrize("part", ["handler", "guard", "malformed", "stage", "command", "service"])
async def test_a_failing_plugin(bot, part, monkeypatch):
    monkeypatch.setattr(tasks, "RESTART_SECONDS", 0.01)
    switch = Switch()
    await bot.start({"shaky": getattr(switch, part)})
    bot.say("/go")
    await bot.chat.wait_for(OWNER, "The plugin shaky fails")
    assert PRIVATE not in str(await settled(bot))
    switch.is_broken = False
    bot.say("/go")
    await bot.chat.wait_for(OWNER, CLEAR + "The plugin shaky")
    assert sum("shaky" in text for text in await settled(bot)) == 2


async def test_a_restart_is_no_proof_that_a_plugin_works(bot):
    await bot.start({"shaky": Switch().handler})
    await bot.ask("hello")
    await bot.chat.wait_for(OWNER, "shaky")
    await bot.idle()
    await bot.restart()
    assert len(await settled(bot)) == 1
    await bot.restart(plugins={"entries": {"shaky": {"enabled": False}}})
    await bot.chat.wait_for(OWNER, CLEAR)


async def test_an_installed_plugin_that_does_not_load(bot, monkeypatch):
    config = bot.config()  # before the kit can see the plugin, and turn it off
    (site := bot.folder / "site/broken-1.dist-info").mkdir(parents=True)
    (site / "METADATA").write_text("Metadata-Version: 2.1\nName: broken\nVersion: 1\n")
    (site / "entry_points.txt").write_text("[replylane.plugins]\nbroken = no_such_module\n")
    monkeypatch.syspath_prepend(site.parent)
    async with Host(config) as host:
        await bot.chat.wait_for(OWNER, "The plugin broken did not load")
        await host.reload(bot.config())
        await bot.chat.wait_for(OWNER, CLEAR + "The plugin broken")


async def test_a_plugin_that_fails_on_alerts_alone_raises_none(bot):
    def fails_for_the_owner(event):
        assert event.to != str(OWNER)

    def register(api):
        api.on("message_sending", fails_for_the_owner)
        api.on("message_sent", fails_for_the_owner)

    await bot.start(register)
    await bot.host.store.alerts.open("x", "It is down.")
    await bot.chat.wait_for(OWNER, "It is down.")
    assert await settled(bot) == ["It is down."]
    assert list(await bot.host.store.alerts.current()) == ["x"]


async def test_a_host_where_it_works_does_not_clear_what_fails_on_another(tmp_path, postgres):
    async with Bot(tmp_path, store_url=postgres.new_store()) as bot, contextlib.AsyncExitStack() as running:
        await bot.start()
        other = await running.enter_async_context(Host(bot.config()))
        other.monitor.reload_error = "a typo"
        await bot.chat.wait_for(OWNER, "A reload was refused")
        first = await bot.host.store.alerts.current()
        await settled(bot)
        assert await bot.host.store.alerts.current() == first
        await running.aclose()
        await bot.chat.wait_for(OWNER, CLEAR + "A reload was refused")


@pytest.mark.parametrize("bot_platforms", [("telegram", "discord")])
@pytest.mark.parametrize("fault", ["unavailable", "cut_before", "refused"])
async def test_an_account_that_receives_but_cannot_send(bot, fault):
    await bot.start()
    bot.telegram.fault_for = lambda chat: Fault(fault)
    for user in (5, 6, 7):
        bot.say("hello", user)
    await bot.discord.wait_for(OWNER, "telegram:default receives messages but cannot send")
    assert [each.health for each in bot.host.monitor.status().accounts] == ["cannot_send", "ok"]
    assert bot.host.monitor.obstacles() == []  # a webhook must still be let in
    bot.telegram.fault_for = lambda chat: None
    bot.say("hello", 8)
    await bot.telegram.wait_for(8, "hello")
    await until(lambda: bot.host.monitor.status().accounts[0].health == "ok")
    await until(lambda: not bot.host.monitor.status().failing)


async def test_one_chat_that_refuses_is_not_the_accounts_fault(bot):
    await bot.start()
    bot.chat.fault_for = lambda chat: Fault("refused")
    for _ in range(4):
        await bot.ask("hello")
    await until(lambda: bot.host.monitor.status().accounts[0].health == "ok")


@pytest.mark.parametrize("bot_platforms", [("discord", "telegram")])
async def test_an_account_whose_token_is_refused_is_told_on_the_other(bot):
    token = bot.telegram.settings["token"]
    await bot.start(channels={"telegram": {"token": token + "x"}})
    told = await bot.discord.wait_for(OWNER, "telegram:default cannot receive")
    assert token not in told.text
    await bot.host.reload(bot.config(channels={"telegram": {"token": token}}))
    await bot.discord.wait_for(OWNER, CLEAR + "The account telegram:default")


async def test_an_owner_with_whom_no_chat_opens_is_named_to_the_others(bot, monkeypatch):
    await bot.start(channel={"owners": ["404", "1"]})
    channel = bot.host.accounts.get("telegram", "default").channel
    direct_chat = channel.direct_chat

    async def refusing(id):
        if id == "404":
            raise Refused("Unknown User")
        return await direct_chat(id)

    monkeypatch.setattr(channel, "direct_chat", refusing)
    await bot.host.store.alerts.open("x", "It is down.")
    await bot.chat.wait_for(OWNER, "cannot reach the owner telegram:default:404")
    assert len(await settled(bot)) == 2
    monkeypatch.setattr(channel, "direct_chat", direct_chat)
    await bot.chat.wait_for(404, "It is down.")
    await bot.chat.wait_for(OWNER, CLEAR + "Alerts cannot reach")


@pytest.mark.parametrize("key", ["daily_tokens", "daily_tokens_per_sender"])
async def test_a_cap_that_is_reached_until_it_is_raised(bot, key):
    await bot.start(limits={key: 1})
    for user in (5, 5, 5, 6, 6):
        await bot.ask("hello", user)
    await bot.chat.wait_for(OWNER, f"has reached limits.{key} (1)")
    await bot.idle()
    await bot.restart()
    assert sum("has reached" in text for text in await settled(bot)) == 1
    await bot.host.reload(bot.config(limits={key: 10**9}))
    await until(lambda: any(CLEAR in text and "has reached" in text for text in bot.chat.shown(OWNER)))


async def test_a_disabled_job_until_it_runs_again(bot, monkeypatch):
    monkeypatch.setattr(job_run, "MAX_FAILURES", 1)
    await bot.start(tools={"everyone": ["cron"]})
    jobs = JobManager(bot.host.store, bot.host.config)
    job = await jobs.add(PRIVATE, every="1h", creator=str(USER))
    bot.model.reply(Answer(status=400))
    await jobs.run(job.id)
    assert PRIVATE not in (await bot.chat.wait_for(OWNER, f"job {job.id} of")).text
    await jobs.run(job.id)
    await bot.chat.wait_for(OWNER, CLEAR + f"The scheduled job {job.id}")


async def test_a_restart_loop_repeats_no_alert(bot, monkeypatch):
    monkeypatch.setattr(background, "STEADY_SECONDS", 30)
    await bot.start({"shaky": Switch().service})
    await bot.chat.wait_for(OWNER, "shaky")
    await bot.idle()
    for _ in range(8):
        await bot.restart()
        await asyncio.sleep(0.15)  # long enough for an alert or an all-clear
    assert len(await settled(bot)) == 1


async def test_an_mcp_server_that_does_not_start(bot, monkeypatch):
    script = bot.folder / "server.py"
    await bot.start(tools={"mcp": {"shell": {"command": sys.executable, "args": [str(script)]}}})
    await bot.chat.wait_for(OWNER, "MCP server shell")
    script.write_text((Path(__file__).parents[1] / "tools/mcp_example.py").read_text())
    monkeypatch.setattr("replylane.host.tools.mcp_server.RETRY_SECONDS", 0)
    await bot.ask("hello")
    await bot.chat.wait_for(OWNER, CLEAR + "The MCP server shell")


async def test_a_heartbeat_that_fails(bot):
    bot.model.respond = lambda request: Answer(status=400)
    await bot.start(heartbeat={"every_minutes": 0.003})
    await bot.chat.wait_for(OWNER, "The heartbeat")
    bot.model.respond = lambda request: "HEARTBEAT_OK"
    await bot.chat.wait_for(OWNER, CLEAR + "The heartbeat")
    assert len(bot.chat.shown(OWNER)) == 2
