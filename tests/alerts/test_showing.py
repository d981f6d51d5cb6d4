"""The owner's chat, `status`, the console and the metrics agree."""

import asyncio
import json

import aiohttp
from alerting import CLEAR, prompt_alerts  # noqa: F401
from brisk import brisk  # noqa: F401

from replylane.host import Host
from replylane.host.app import reload
from replylane.host.console.access import load_token
from replylane.host.testing import OWNER, USER, Answer, Fault, HostProcess, until


async def read(bot, path):
    headers = {"Authorization": f"Bearer {load_token(bot.host.config)}"}
    async with aiohttp.ClientSession() as http, http.get(bot.host.server.url + path, headers=headers) as got:
        return await got.text()


async def test_a_refused_key_and_an_account_that_cannot_send_show_everywhere(bot):
    await bot.start()
    bot.chat.fault_for = lambda chat: Fault("unavailable")
    await bot.ask("hello")
    bot.model.respond = lambda request: Answer(status=401)
    bot.say("hello", USER + 1)
    async with asyncio.timeout(20):
        while len(alerts := await bot.host.store.alerts.current()) < 2:
            await asyncio.sleep(0.02)

    shell = HostProcess(bot.folder, bot.tree())
    status, listed = await asyncio.gather(shell.command("status"), shell.command("status", "--json"))
    page, metrics = await read(bot, ""), await read(bot, "metrics")
    assert json.loads(listed.out)["alerts"].keys() == alerts.keys()
    for shown in (status.out, page):
        assert "receives messages but cannot send" in shown and "Check its api_key" in shown
    assert "cannot_send" in status.out and "Model default: refuses its key" in status.out
    assert ">cannot send<" in page and ">down<" in page
    assert 'replylane_account_health{account="telegram:default",health="cannot_send"} 1' in metrics
    assert 'replylane_model_health{health="auth",model="default"} 1' in metrics
    assert "replylane_alerts_open 2" in metrics
    assert all(f'cause="{cause}"' in metrics for cause in alerts)

    bot.chat.fault_for = lambda chat: None
    bot.model.respond = lambda request: "Back."
    await until(lambda: sum(CLEAR in text for text in bot.chat.shown(OWNER)) == 2)
    assert "replylane_alerts_open 0" in await read(bot, "metrics")
    assert 'id="alerts"' not in await read(bot, "")


async def test_a_refused_reload_is_told_without_what_the_file_holds(bot, monkeypatch):
    monkeypatch.setattr(reload, "start_logging", lambda host: None)
    file = bot.folder / "replylane.json"
    file.write_text(json.dumps(bot.tree()))
    sources = reload.Sources(file)
    async with Host(sources.load()) as host:
        reloader = reload.Reloader(host, sources)
        watching = asyncio.create_task(reloader.run())
        try:
            file.write_text(json.dumps(bot.tree() | {"pasted-secret": 1}))
            reloader.request()
            assert "pasted" not in (await bot.chat.wait_for(OWNER, "A reload was refused")).text
            assert "pasted" in host.monitor.status().reload_error
            file.write_text(json.dumps(bot.tree()))
            reloader.request()
            await bot.chat.wait_for(OWNER, CLEAR + "A reload was refused")
        finally:
            watching.cancel()
