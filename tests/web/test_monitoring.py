import asyncio
import contextlib
import json
import re
import signal
import sqlite3
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from replylane.host import Host
from replylane.host.admin import status as statuses
from replylane.host.testing import HostProcess, until


async def samples(web):
    families = text_string_to_metric_families((await web.get("metrics")).html)
    found = [((s.name, *s.labels.values()), s.value) for family in families for s in family.samples]
    assert len(dict(found)) == len(found), "a series comes twice"
    return dict(found)


async def listed(store):
    async with asyncio.timeout(20):
        while not (hosts := await statuses.read_hosts(store)):
            await asyncio.sleep(0.01)
    return hosts


async def test_metrics_count_messages_steps_hooks_and_what_is_held(bot, web):
    def twice(api):
        api.on("message_sending", lambda event: None)
        api.on("message_sending", lambda event: None)

    await bot.start(twice)
    await bot.ask("one")
    found = await samples(web)
    assert found["replylane_messages_received_total", "telegram:default"] == 1
    assert found["replylane_hook_calls_total", "message_sending", "twice"] == 2
    assert found["replylane_steps_total", "admitted", "access"] == 1
    assert found["replylane_step_seconds_total", "answered", "model"] > 0
    assert (found["replylane_ready",], found["replylane_held",]) == (1, 0)
    [usage] = await bot.host.store.usage.daily(1)
    assert found["replylane_tokens_today", "output", usage.model] == usage.output > 0

    bot.chat.fail(5, "refused")
    await bot.ask("two")
    assert (await samples(web))["replylane_held",] == 1


@pytest.mark.sqlite_only
async def test_health_readiness_metrics_and_pages_answer_while_the_store_is_locked(bot, web):
    await bot.start()
    db = bot.host.store.db
    await db.fetch("PRAGMA busy_timeout = 10")
    with contextlib.closing(sqlite3.connect(db.path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        bot.say("hello")
        await until(lambda: db.trouble)
        assert (await web.get("healthz", {})).status == 200
        assert (await web.get("readyz", {}))[:2] == (503, "the store is away\n")
        found = await samples(web)
        assert found["replylane_store_up",] == 0 and ("replylane_held",) not in found
        page = await web.get()
        assert page.status == 503 and "locked" in page.text
    await bot.chat.wait_for(5, "You said: hello")
    assert (await web.get("readyz", {}))[:2] == (200, "ready\n")


async def test_a_host_is_not_ready_with_no_channel_up_or_while_it_stops(bot, web):
    await bot.start()
    [account] = bot.host.accounts
    await account.supervisor.stop()
    account.inbox.report(healthy=False, detail="the network is down")
    assert (await web.get("readyz", {}))[:2] == (503, "no channel is up\n")
    assert "trouble the network is down" in (await web.get()).text
    account.route.health.set("standby")
    assert (await web.get("readyz", {})).status == 200
    bot.host.stop()
    assert (await web.get("readyz", {}))[:2] == (503, "the host is stopping\n")


async def test_the_overview_lists_other_hosts_until_their_status_expires(bot, web):
    await bot.start()
    [own] = await listed(bot.host.store)
    standby = replace(own.accounts[0], health="standby", detail="", shards=[])
    other = replace(own, id="second-host", accounts=[standby], reload_error="line 3 is wrong")
    await bot.host.store.state.set(statuses.SCOPE, other.id, other, 60)
    text = (await web.get()).text
    assert "2 hosts running" in text and "standby" in text and "reload failed on second-host" in text

    await bot.host.store.state.set(statuses.SCOPE, other.id, other, -1)
    assert "second-host" not in (await web.get()).text


async def test_a_host_stays_listed_through_a_reload(bot):
    await bot.start()
    [before] = await listed(bot.host.store)
    await bot.host.reload(bot.config())
    [after] = await statuses.read_hosts(bot.host.store)
    assert (after.id, after.started) == (before.id, before.started)


async def test_status_describes_a_running_host_and_says_when_there_is_none(bot, web, tmp_path):
    async def status():
        return json.loads((await host.command("status", "--json")).out)

    async with HostProcess(tmp_path, bot.tree({"dm_policy": "pairing"})) as host, asyncio.timeout(90):
        bot.chat.say(5, "let me in")
        await bot.chat.wait_for(5, "code")
        while [h["accounts"][0]["health"] for h in (await status())["hosts"]] != ["ok"]:
            pass
        found, shown, link = await asyncio.gather(
            status(), host.command("status"), host.command("status", "--link")
        )
        [running] = found["hosts"]
        assert running["pid"] == host.process.pid and found["queues"]["pairing_requests"] == 1
        assert "telegram:default  ok" in shown.out and "console.token" in shown.out
        token = (tmp_path / "state/console.token").read_text().strip()
        assert token not in shown.out + link.out + host.log + json.dumps(found)
        url, _, ticket = link.out.strip().partition("#")
        form = {"data": {"token": ticket}, "headers": {"Origin": url[:-1]}, "allow_redirects": False}
        async with web.http.post(f"{url}sign-in", **form) as reply:
            assert (url, reply.status) == (running["console"], 303)

        assert await host.kill(signal.SIGTERM) == 0
        shown, link = await asyncio.gather(host.command("status"), host.command("status", "--link"))
        assert shown.code == 0 and "No host is running" in shown.out and "Pairing requests  1" in shown.out
        assert link.code == 1 and "No host is running" in link.err


@pytest.mark.sqlite_only
async def test_a_killed_host_is_not_listed_beside_its_successor(bot):
    await bot.start()
    await bot.host.store.state.set(
        statuses.SCOPE, "killed", replace(bot.host.monitor.status(), id="killed"), 60
    )
    await bot.restart()
    assert [host.id for host in await listed(bot.host.store)] == [bot.host.id]


LOADED = """
import asyncio, sys
from replylane.host import Host, parse_config
from replylane.host.console.access import load_token

async def main():
    async with Host(parse_config({"channels": {"terminal": {"enabled": False}}, "http": {"port": 0}})) as host:
        for path in ("healthz", "readyz", "metrics", ""):
            headers = {"Authorization": "Bearer " + load_token(host.config)}
            await host.http.get(host.server.url + path, headers=headers)
            print(*(name for name in ("prometheus_client", "jinja2") if name in sys.modules))

asyncio.run(main())
"""


def test_the_console_and_the_metrics_are_imported_on_first_use(tmp_path):
    printed = subprocess.run([sys.executable, "-c", LOADED], cwd=tmp_path, capture_output=True, text=True)
    assert printed.stdout.splitlines() == ["", "", "prometheus_client", "prometheus_client jinja2"], (
        printed.stderr
    )


async def test_the_manuals_metrics_are_served_and_its_config_works(bot, web):
    manual = (Path(__file__).parents[2] / "docs/console.md").read_text()
    await bot.start(**tomllib.loads(re.search(r"```toml\n(.*?)```", manual, re.S)[1]))
    metrics = (await web.get("metrics")).html
    served = re.findall(r"# TYPE (replylane_\w+)", metrics)
    assert served == re.findall(r"# HELP (replylane_\w+) \w", metrics)
    assert set() < set(re.findall(r"^\| `(replylane_\w+)`", manual, re.M)) <= set(served)
    assert (await web.get("", {"Host": "bot.example.org"})).status == 401


@pytest.mark.sqlite_only  # it names its own store
async def test_two_hosts_on_postgresql_list_each_other_and_one_is_in_standby(bot, web, postgres):
    await bot.start(store={"url": postgres.new_store()})
    await until(lambda: all(account.health == "ok" for account in bot.host.accounts))
    async with Host(bot.config()) as second, asyncio.timeout(20):
        while "standby another host receives" not in (text := (await web.get()).text):
            await asyncio.sleep(0.05)
        assert "2 hosts running" in text and second.id in text
    assert [host.id for host in await statuses.read_hosts(bot.host.store)] == [bot.host.id]
