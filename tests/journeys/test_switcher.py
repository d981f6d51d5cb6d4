"""Someone brings their set-up from another program, and starts a host on it."""

import contextlib
import json
import tomllib

import pytest
from operator_shell import Shell
from peer_folders import openclaw_job, running_openclaw, skill, snapshot, write

from replylane.host.app.host import Host
from replylane.host.config import load_config
from replylane.host.features.schedules.manager import JobManager
from replylane.host.testing import Answer, call, until

OWNER, PAIRED, LISTED, STRANGER = 11, 12, 13, 14
WORKSPACE = {
    "workspace/SOUL.md": "You are Pip, a cheerful otter.",
    "workspace/USER.md": "The owner's desk is in the attic.",
    "workspace/skills/soup/SKILL.md": skill("soup", "Start with an onion."),
}
MEMORY = "# Memory\n\n## Health\n\n- Allergic to peanuts\n- Runs on\n  Sundays\n"


@contextlib.asynccontextmanager
async def hosting(bot, folder):
    """On the written config, with nothing added but a free port and quick sends."""
    text = (
        (folder / "replylane.toml")
        .read_text()
        .replace("[channels.telegram]", "[channels.telegram]\npacing = false")
    )
    (file := folder / "running.toml").write_text(text + "\n[http]\nport = 0\n")
    bot.host = Host(load_config(file, {}))
    async with bot.host:
        await until(lambda: bot.telegram.connected)
        yield bot.host


async def seen_by_model(bot, user, **where):
    """All that the model is told in this person's turn, or `None` if it is not asked."""
    before = len(bot.model.requests)
    await bot.ask("hello", user, **where)
    return json.dumps(bot.model.requests[-1].raw) if bot.model.requests[before:] else None


async def run_only_job(bot, chat):
    manager = JobManager(bot.host.store, bot.host.config)
    [job] = await manager.jobs()
    bot.model.reply("Good morning!")
    await manager.run(job.id)
    await bot.telegram.wait_for(chat, "Good morning!")
    await bot.idle()
    return job


@pytest.mark.sqlite_only
async def test_a_switcher_brings_openclaw(bot):
    telegram, ours = bot.telegram, bot.folder / "bot"
    family, elsewhere = telegram.group(), telegram.group()
    config = f"""// as people write it
    {{
      agents: {{defaults: {{model: {{primary: 'home/{bot.model.name}'}}, workspace: '/Users/o/.openclaw/workspace'}}}},
      models: {{providers: {{home: {{baseUrl: '{bot.model.url}/v1', apiKey: '${{HOME_KEY}}'}}}}}},
      channels: {{$include: './channels.json5'}},
      commands: {{ownerAllowFrom: ['telegram:{OWNER}']}},
      browser: {{enabled: true}},
    }}"""
    account = {"botToken": telegram.token, "apiRoot": telegram.url, "allowFrom": [f"tg:{LISTED}"]}
    files = {
        "openclaw.json": config,
        ".env": f"HOME_KEY={bot.model.api_key}\n",
        "channels.json5": {"telegram": account | {"groups": {family: {}}}, "whatsapp": {"enabled": True}},
        "workspace/MEMORY.md": MEMORY,
        "credentials/telegram-allowFrom.json": {"allowFrom": [STRANGER]},  # replaced by the database
    }
    theirs = write(bot.folder / ".openclaw", files | WORKSPACE)
    brief = openclaw_job("Brief", {"kind": "cron", "expr": "0 7 * * *", "tz": "Asia/Tokyo"}, str(PAIRED))
    paired = [("telegram", "default", str(OWNER)), ("telegram", "default", str(PAIRED))]
    paired.append(("telegram", "another-bot", str(STRANGER)))
    ours.mkdir()
    with running_openclaw(theirs, channel_pairing_allow_entries=paired, cron_jobs=[(brief,)]):
        before = snapshot(theirs)
        async with Shell(ours).on_terminal("import", "openclaw", str(theirs)) as terminal:
            await terminal.shows(
                r"(?s)Will take:.*the skill soup.*Will not take:.*whatsapp.*browser.*Import this"
            )
            assert not list(ours.iterdir())
            await terminal.answer("Import this", "y")
            await terminal.shows("replylane run")
            assert await terminal.process.wait() == 0
        assert snapshot(theirs) == before
    for secret in (telegram.token, bot.model.api_key):
        assert secret not in terminal.screen + (ours / "replylane.toml").read_text()

    async with hosting(bot, ours):
        told = {user: await seen_by_model(bot, user) for user in (OWNER, PAIRED, LISTED, STRANGER)}
        assert told.pop(STRANGER) is None and "pairing code" in telegram.shown(STRANGER)[0].lower()
        told[family] = await seen_by_model(bot, LISTED, chat=family, mention=True)
        assert all("cheerful otter" in text and "About soup" in text for text in told.values())
        for private in ("Health: Allergic to peanuts", "Runs on Sundays", "in the attic"):
            assert [user for user, text in told.items() if private in text] == [OWNER]
        assert await seen_by_model(bot, PAIRED, chat=family, mention=True) is None
        assert await seen_by_model(bot, LISTED, chat=elsewhere, mention=True) is None

        bot.model.reply(Answer(tool_calls=[call("read_skill", name="soup")]), "Done.")
        await bot.ask("make soup", PAIRED)
        assert "Start with an onion." in bot.model.requests[-1].tool_results[-1]
        job = await run_only_job(bot, PAIRED)
        assert (job.when, job.timezone) == ("0 7 * * *", "Asia/Tokyo")
        assert "Prompt of Brief" in bot.model.requests[-1].prompt


@pytest.mark.sqlite_only
async def test_a_switcher_brings_nanobot_into_a_config_and_runs_the_import_again(bot):
    telegram, shell = bot.telegram, Shell(ours := bot.folder / "bot")
    written = f'# My words.\n[channels.telegram]\ntoken = "${{MINE}}"  # the same bot\napi_root = "{telegram.url}"\n'
    write(ours, {"replylane.toml": written, ".env": f"MINE={telegram.token}\n"})
    config = {
        "agents": {"defaults": {"model": bot.model.name, "provider": "custom"}},
        "providers": {"custom": {"apiKey": bot.model.api_key, "apiBase": f"{bot.model.url}/v1"}},
        "channels": {"telegram": {"enabled": True, "token": telegram.token, "allowFrom": [f"{OWNER}|pat"]}},
    }
    payload = {"message": "Water the plants", "origin_channel": "telegram", "origin_chat_id": str(OWNER)}
    job = {
        "id": "a1",
        "name": "Plants",
        "schedule": {"kind": "every", "every_ms": 86_400_000},
        "payload": payload,
    }
    files = {
        "config.json": config,
        "pairing.json": {
            "approved": {"telegram": [str(PAIRED)]},
            "pending": {"X": {"sender_id": str(STRANGER)}},
        },
        "workspace/memory/MEMORY.md": MEMORY,
        "workspace/cron/jobs.json": {"jobs": [job | {"id": "gone"}]},
        "workspace/cron/action.jsonl": "\n".join(
            map(
                json.dumps,
                [{"action": "add", "params": job}, {"action": "del", "params": {"job_id": "gone"}}],
            )
        ),
    }
    theirs = write(bot.folder / ".nanobot", files | WORKSPACE)
    assert (await shell("import", "nanobot", str(theirs), "--yes")).code == 0
    text = (ours / "replylane.toml").read_text()
    assert text.startswith(written) and tomllib.loads(text)["channels"]["telegram"]["owners"] == [str(OWNER)]

    async with hosting(bot, ours):
        for user in (OWNER, PAIRED):
            told = await seen_by_model(bot, user)
            assert "cheerful otter" in told and "Allergic to peanuts" in told and "About soup" in told
        assert await seen_by_model(bot, STRANGER) is None
        job = await run_only_job(bot, OWNER)

        await JobManager(bot.host.store, bot.host.config).remove(job.id)
        await bot.operator.pairing.revoke(f"telegram:default:{PAIRED}", by="test")
        again = await shell("import", "nanobot", str(theirs), "--yes")
        assert "nothing new" in again.out and (ours / "replylane.toml").read_text() == text
        assert await seen_by_model(bot, PAIRED) is None
        assert not await JobManager(bot.host.store, bot.host.config).jobs()
