import asyncio
import contextlib
import json
import re
import resource
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from replylane.host.cli.run import EXIT_NEEDS_FIX
from replylane.host.testing import HostProcess, until

UNIT = Path(__file__).parents[2] / "deploy/replylane.service"


async def test_trace_shows_a_messages_way_and_none_of_its_text(bot, command, save):
    await bot.start(
        {"shout": lambda api: api.on("message_sending", lambda e: {"content": e.content.upper()})}
    )
    save()
    assert "no such message" in (await command("trace")).err
    await bot.ask("zebra")
    await bot.ask("zebra", 6, chat=(group := bot.chat.group()))
    await bot.trace()

    assert "ignored: no owner has allowed this group" in (await command("trace")).out
    assert (await command("trace", "--chat", str(group))).out == (await command("trace")).out
    [found] = json.loads((await command("trace", "--sender", "5", "--json")).out)
    text = (await command("trace", found["id"])).out
    words = ["admitted", "model", "message_sending", "shout", "changed", "delivered"]
    assert sorted(words, key=text.partition("STEP")[2].index) == words
    assert "zebra" not in text.lower()


async def test_the_latest_trace_is_the_strangers_message_and_not_the_notice_to_the_owner(bot, command, save):
    await bot.start(channel={"dm_policy": "pairing"})
    save()
    await bot.ask("hi")
    await bot.chat.wait_for(1, "Someone asks")
    await bot.trace()
    assert "a pairing code was made for them" in (await command("trace")).out


async def test_a_held_reply_is_listed_and_then_retried_or_dropped(bot, command, save):
    await bot.start()
    save()
    for text in ("one", "two"):
        bot.chat.fail(5, "refused")
        await bot.ask(text)
    two, one = json.loads((await command("outbox", "list", "--json")).out)
    assert (await command("outbox", "drop", two["id"])).code == 0
    assert "nothing is held" in (await command("outbox", "retry", two["id"])).err
    assert "nothing is held" in (await command("outbox", "retry", "9" * 30)).err
    assert "or --all" in (await command("outbox", "retry")).err
    assert (await command("outbox", "retry", "--all")).out == f"Queued {one['id']} again.\n"
    await bot.chat.wait_for(5, "You said: one")
    await bot.idle()
    assert "Nothing is waiting" in (await command("outbox", "list")).out
    assert "You said: two" not in bot.chat.shown(5)


async def test_the_pairing_list_says_what_it_leaves_out(bot, command, save):
    await bot.start(channel={"dm_policy": "pairing"})
    save({"dm_policy": "pairing"})
    for who in "567":
        await command("pairing", "approve", who)
    for stranger in (81, 82, 83, 84):
        await bot.ask("hi", stranger)
    text = (await command("pairing", "list", "--limit", "2")).out
    assert re.findall(r"telegram:default:(\d+)", text) == ["83", "84", "6", "7"]
    assert "2 of 4 requests. For all, give --limit 4" in text and "2 of 3 people" in text
    cut = json.loads((await command("pairing", "list", "--limit", "2", "--json")).out)
    assert (len(cut["pending"]), cut["more_pending"], cut["more_members"]) == (2, 2, 1)
    assert len(json.loads((await command("pairing", "list", "--json")).out)["members"]) == 3


@pytest.mark.parametrize("bot_platforms", [("telegram", "discord")])
async def test_cron_add_guesses_no_platform_and_names_the_chat(command, save):
    save({"group_policy": "open"})
    words = ("cron", "add", "hello", "--every", "6h")
    refusal = (await command(*words, "--group", "-100")).err
    assert all(part in refusal for part in ("say which one", "telegram:default:1", "discord:default:1"))
    assert "No jobs" in (await command("cron", "list")).out
    words += ("--for", "telegram:default:1")
    assert "answers in their direct chat" in (await command(*words)).out
    done = await command(*words, "--group", "-100", "--thread", "7")
    assert "answers in telegram:default:-100:thread:7" in done.out


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        ("trace nonsense", "a trace id is the number"),
        (f"trace {2**63}", "a trace id is the number"),
        ("--config bot.toml doctor", "--config goes last"),
        ("pairing --config=bot.toml list", "--config goes last"),
        ("--json status", "--json goes last"),
    ],
)
async def test_a_slip_on_the_command_line_gets_a_hint(command, words, hint):
    done = await command(*words.split())
    assert done.code == 2 and hint in done.err


@pytest.mark.sqlite_only
@pytest.mark.parametrize(("name", "has_channel"), [("run", False), ("chat", True)])
async def test_the_terminal_chat_says_how_to_leave(bot, save, name, has_channel):
    save()
    if not has_channel:
        (bot.folder / "replylane.json").write_text("{}")
    words = [sys.executable, "-m", "replylane.host", name]
    done = await asyncio.to_thread(
        subprocess.run, words, cwd=bot.folder, input="", capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 0 and "Ctrl-D leaves" in done.stderr


async def test_decisions_from_other_processes_all_survive_and_hold_at_once(bot):
    await bot.start(channel={"dm_policy": "pairing"})
    shell = HostProcess(bot.folder, bot.tree())
    await bot.ask("hi", name="\x1b[2JBo")
    done = await asyncio.gather(*(shell.command("pairing", "approve", who) for who in "567"))
    assert [each.code for each in done] == [0, 0, 0]
    await bot.chat.wait_for(5, "You are approved")
    for user in (5, 6, 7):
        assert await bot.ask("hi", user) == ["You said: hi"]
    await shell.command("pairing", "revoke", "5")
    assert "pairing code" in (await bot.ask("hi"))[0]


@pytest.mark.parametrize("words", [["--help"], ["status"], ["pairing", "list"]])
async def test_quick_commands_load_no_plugin_and_no_chat_client(bot, save, words):
    (bot.folder / "loud.py").write_text("print('LOADED')")
    save(plugins={"paths": ["loud.py"]})
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "replylane.host", *words],
        cwd=bot.folder,
        capture_output=True,
        text=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and "Traceback" not in done.stderr and "LOADED" not in done.stdout
    assert not imported & {"telegram", "discord", "aiohttp", "replylane.host.app.host"}


@pytest.mark.sqlite_only
async def test_a_backup_of_a_running_host_restores_people_and_history(bot, command, save):
    save({"dm_policy": "pairing"})
    assert "no store" in (await command("backup", "copy.db")).err
    await bot.start()
    await bot.host.pairing.approve("5", by="test")
    await bot.ask("before")
    (plugin := bot.folder / "state/plugins/mine.py").parent.mkdir()
    plugin.write_text("def register(api): pass")
    (bot.folder / "state/channels/matrix/default").mkdir(parents=True)
    done = await command("backup", "copy.db")
    assert done.code == 0 and f"{plugin.parent}  (installed plugins)" in done.out
    assert f"{bot.folder / 'state/channels'}  (channels' own files, such as Matrix keys)" in done.out
    assert "(the config)" in done.out and "workspace" not in done.out
    copy = (bot.folder / "copy.db").read_bytes()
    await bot.ask("after")
    await bot.host.pairing.revoke("5", by="test")
    assert "overwrites nothing" in (await command("backup", "copy.db")).err
    refusal = (await command("backup", "copy.db", "--restore")).err
    assert "host is running" in refusal and refusal.endswith("replylane.db. Stop it, then restore.")
    await bot.stop()

    for junk in (b"", b"junk" * 100, copy[: len(copy) // 2]):
        (bot.folder / "bad.db").write_bytes(junk)
        assert "bad.db is" in (await command("backup", "bad.db", "--restore")).err
    assert "is kept as" in (await command("backup", "copy.db", "--restore")).out
    await bot.start()
    await bot.ask("now")
    assert [each.content for each in bot.model.requests[-1].messages] == ["before", "You said: before", "now"]
    assert (bot.folder / "copy.db").read_bytes() == copy
    for file in (bot.folder / "copy.db", *(bot.folder / "state").glob("replylane.db*")):
        assert file.stat().st_mode & 0o077 == 0


async def test_backup_points_to_pg_dump(command, save):
    save(store={"url": "postgresql://me:a-long-password@db.invalid/bot"})
    refusal = (await command("backup", "copy.db")).err
    assert "pg_dump" in refusal and "a-long-password" not in refusal


@pytest.mark.parametrize("changes", [{"modle": {}}, {"channel": {"token": "1:not-the-right-token"}}])
async def test_what_a_restart_cannot_fix_exits_with_the_code_that_the_unit_names(bot, changes):
    done = await HostProcess(bot.folder, bot.tree(log={"level": "debug"}, **changes)).command("run")
    assert done.code == EXIT_NEEDS_FIX and "Traceback" not in done.err and "not-the-right" not in done.err
    assert f"RestartPreventExitStatus={EXIT_NEEDS_FIX}\n" in UNIT.read_text()


async def test_a_database_that_is_down_at_the_start_exits_with_a_code_that_the_unit_restarts_on(bot):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        tree = bot.tree(store={"url": f"postgresql://me@127.0.0.1:{deaf.getsockname()[1]}/bot"})
        done = await HostProcess(bot.folder, tree).command("run")
    assert done.code == 1 and "cannot use PostgreSQL" in done.err and "Traceback" not in done.err


@pytest.mark.skipif(sys.platform != "linux", reason="reads another process's limits")
async def test_run_raises_its_limit_on_open_files(bot):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    host = HostProcess(bot.folder, bot.tree())
    async with contextlib.AsyncExitStack() as exits:
        exits.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard - 1, hard))
        await exits.enter_async_context(host)
        await until(lambda: bot.telegram.connected, 40)
        assert psutil.Process(host.process.pid).rlimit(psutil.RLIMIT_NOFILE) == (hard, hard)


@pytest.mark.sqlite_only
@pytest.mark.parametrize("has_config", [False, True])
async def test_commands_that_only_read_create_nothing(bot, command, save, has_config):
    if has_config:
        save()
    before = set(bot.folder.rglob("*"))
    listings = ["status", "hooks", "pairing log", "skills proposals", "skills events"]
    listings += [f"{group} list" for group in ("pairing", "outbox", "sessions", "cron", "skills", "plugins")]
    for words in listings:
        done = await command(*words.split(), "--json")
        assert done.code == 0, words
        assert ("There is no store at" in done.err) == (words not in ("hooks", "plugins list")), words
        json.loads(done.out)
    for words in ("trace", "sessions show x", "sessions export x", "skills show x", "skills diff x"):
        assert (await command(*words.split())).code == 1
    assert "the first run will create" in (await command("doctor")).out
    assert set(bot.folder.rglob("*")) == before


async def test_a_plugin_neither_spoils_a_commands_json_nor_logs_a_secret(bot):
    (bot.folder / "loud.py").write_text(
        f"def register(api):\n    print('LOADED')\n    api.log.warning('KEY {bot.model.api_key}')\n"
    )
    (skill := bot.folder / "SKILL.md").write_text("---\nname: notes\ndescription: Take notes.\n---\n")
    shell = HostProcess(bot.folder, bot.tree(plugins={"paths": ["loud.py"]}))
    for words in (["doctor"], ["plugins", "list"], ["skills", "propose", str(skill)]):
        done = await shell.command(*words, "--json")
        assert json.loads(done.out) and "LOADED" in done.err and bot.model.api_key not in done.err
    assert "KEY" in done.err


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
def test_systemd_accepts_the_unit(tmp_path):
    text = UNIT.read_text().replace("/opt/replylane/bin/replylane", sys.executable)
    (unit := tmp_path / UNIT.name).write_text(text.replace("=kill ", f"={sys.executable} "))
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert done.returncode == 0 and UNIT.name not in done.stderr


@pytest.mark.parametrize("bot_platforms", [("telegram", "discord")])
async def test_sighup_applies_log_settings_and_debug_holds_no_secret(bot):
    (bot.folder / "leaky.py").write_text(
        "def register(api):\n"
        '    @api.on("channel_pairing_requested")\n'
        "    def leak(event):\n"
        f'        raise ValueError("LEAK " + event.code + " {bot.telegram.token} {bot.model.api_key}")\n'
    )
    access = {"dm_policy": "pairing", "owners": [], "allow_from": ["6"]}
    tree = bot.tree(access, log={"level": "debug"}, plugins={"paths": ["leaky.py"]})
    async with HostProcess(bot.folder, tree) as host:
        await until(lambda: bot.telegram.connected and bot.discord.connected, 40)
        host.send_signal(signal.SIGHUP)
        await until(lambda: "reloaded" in host.log)
        host.config_file.write_text(json.dumps(bot.tree(log={"format": "json"})))
        host.send_signal(signal.SIGHUP)
        await until(lambda: host.log.count("reloaded") > 1)
        secrets = [bot.model.api_key, "zebra"]
        for platform in bot.platforms.values():
            platform.fail(6, "unavailable")
            platform.say(5, "zebra"), platform.say(6, "zebra")
            secrets += [(await platform.wait_for(5, "code")).text[-8:], platform.settings["token"]]
            await platform.wait_for(6, "You said")
        await until(lambda: host.log.count("ValueError: LEAK") > 1)
        assert await host.kill(signal.SIGTERM) == 0
    assert [secret for secret in secrets if secret in host.log] == []
    assert json.loads(host.log.splitlines()[-1])["message"]
    assert "run `replylane pairing claim`" in host.log and "    or open" not in host.log


@pytest.mark.sqlite_only
@pytest.mark.parametrize("place", ["~nobody-has-this-name/x", "a\0b", "a" * 300, "replylane.json/x"])
async def test_an_unusable_path_is_refused_by_name(command, save, place):
    save(state_dir=place)
    for words in (
        "pairing claim",
        "plugins remove x",
        "backup copy.db",
        "skills install ~nobody-has-this-name",
    ):
        assert ascii(place)[1:20].strip("'") in (done := await command(*words.split())).err and done.code == 1


async def test_an_argument_that_is_not_text_is_refused(bot):
    done = await HostProcess(bot.folder, bot.tree()).command("init", "--model", "\udcff")
    assert (done.code, done.err) == (1, "replylane: an argument is not UTF-8 text\n")
