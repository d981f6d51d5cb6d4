"""Hosts and commands in processes of their own."""

import asyncio
import json
import re
import shlex
import time
import tomllib
from pathlib import Path

import pytest
from recording import Recorder

from replylane.host.features.schedules.manager import JobManager
from replylane.host.store import Store, database_for
from replylane.host.testing import OWNER, HostProcess, until

DOCS = Path(__file__).parents[2] / "docs"

KILLER = """
import asyncio, os, pathlib, signal
from replylane.host.inbound.conversations import Conversations

MARK = pathlib.Path(__file__).with_suffix(".killed")

def kill(*args):
    MARK.touch()
    os.kill(os.getpid(), signal.SIGKILL)

async def stall(event):
    await asyncio.sleep(60)

def register(api):
    if not MARK.exists():
        {arm}
"""
MOMENTS = {
    "before the run is stored": "Conversations.enqueue = kill",
    "as its turn begins": "api.on('before_agent_reply', kill)",
    "after its end is stored": "api.on('message_sending', stall, fail_closed=False); api.on('task_outcome', kill)",
}


@pytest.mark.parametrize("moment", MOMENTS)
async def test_a_kill_around_a_due_job_gives_one_run(bot, moment):
    (bot.folder / "killer.py").write_text(KILLER.format(arm=MOMENTS[moment]))
    config = bot.config(plugins={"paths": ["killer.py"]})
    async with Store(database_for(config)) as store:
        timetable = JobManager(store, config)
        await timetable.run((await timetable.add("hello", every="1h")).id)
        async with HostProcess(bot.folder, bot.tree()) as host:
            await until(lambda: not host.is_running)
            assert (bot.folder / "killer.killed").exists(), host.log
        await bot.start()
        await bot.chat.wait_for(OWNER, "hello")
        await bot.ask("anything else?", OWNER)
        [job] = await timetable.jobs()

    assert len(bot.model.requests) == len(bot.chat.shown(OWNER)) == 2
    assert (job.last_status, job.next_run > time.time() + 3000) == ("ok", True)


async def test_a_running_host_hears_of_the_commands_changes(bot):
    seen = Recorder("cron_changed")
    await bot.start(seen.plugin)
    command = HostProcess(bot.folder, bot.tree()).command

    added = await command("cron", "add", "stretch", "--cron", "0 9 * * *", "--name", "a\x1b[2Jb", "--json")
    id = json.loads(added.out)["id"]
    assert (await seen.wait("cron_changed", action="added")).job.prompt == "stretch"
    assert (await command("cron", "run", id)).code == 0
    await seen.wait("cron_changed", action="finished", job_id=id, delivery_status="delivered")
    listed = (await command("cron", "list")).out
    assert re.search(rf"{id} +a\ufffd\[2Jb +cron 0 9 \* \* \* +\w+day .* 09:00 UTC .* ok", listed)
    edited = await command("cron", "edit", id, "--at", "31 January 2035 at 9am")
    assert edited.out == "It next runs on Wednesday 2035-01-31 09:00 UTC.\n"
    assert (await command("cron", "remove", id)).code == 0
    await seen.wait("cron_changed", action="removed", job_id=id)

    again, wrong = await asyncio.gather(
        command("cron", "remove", id), command("cron", "add", "x", "--cron", "0 9 * * 8")
    )
    assert (again.code, again.err) == (1, f"replylane: there is no job '{id}'\n")
    assert (wrong.code, wrong.err.endswith("bad day-of-week\n")) == (1, True)
    assert await bot.host.schedules.jobs() == []


@pytest.mark.sqlite_only
async def test_the_examples_in_the_docs_work(bot):
    pages = (DOCS / "schedules.md").read_text() + (DOCS / "subagents.md").read_text()
    for table in re.findall(r"```toml\n(.*?)```", pages, re.S):
        bot.config(**tomllib.loads(table))
    command = HostProcess(bot.folder, bot.tree(channel={"group_policy": "open"})).command
    examples = re.findall(r"^replylane (cron add .*)", pages, re.M)
    for example in examples:
        assert (finished := await command(*shlex.split(example))).code == 0, finished.err
    assert len(json.loads((await command("cron", "list", "--json")).out)) == len(examples) > 0


@pytest.mark.sqlite_only
async def test_features_that_are_off_import_nothing(bot, fresh_processes):
    (bot.folder / "modules.py").write_text(
        "import json, pathlib, sys\n"
        "def register(api):\n"
        "    target = pathlib.Path(__file__).with_suffix('.json')\n"
        "    api.on('gateway_stop', lambda event: target.write_text(json.dumps(list(sys.modules))) and None)\n"
    )
    async with HostProcess(bot.folder, bot.tree(plugins={"paths": ["modules.py"]})) as host:
        bot.chat.say(OWNER, "hello")
        await bot.chat.wait_for(OWNER, "You said: hello")
        await host.kill(15)

    loaded = set(json.loads((bot.folder / "modules.json").read_text()))
    assert "replylane.channels.telegram" in loaded
    assert not loaded & {"telegram.ext", "discord", "cronsim", "yaml", "mcp", "acp"}
    assert not loaded & {"jinja2", "psycopg", "prometheus_client", "opentelemetry"}
