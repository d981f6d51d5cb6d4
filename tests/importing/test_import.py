"""What `replylane import` makes of other programs' folders."""

import json
import os
import time

import pytest
from peer_folders import openclaw_job, running_openclaw, skill, snapshot, write
from typer.testing import CliRunner

from replylane.hooks.messages import Conversation, InboundMessage, Sender
from replylane.host.cli import app
from replylane.host.cli.common import Refusal
from replylane.host.cli.state import look
from replylane.host.config import load_config
from replylane.host.features.memory.notes import Notes
from replylane.host.features.schedules.manager import JobManager
from replylane.pairing import judge
from replylane.pairing.rules import GroupRules

TOKEN, OTHER_TOKEN = "7001:first-telegram-token", "7002:second-telegram-token"
DAILY = {"kind": "cron", "expr": "0 7 * * *"}


class Move:
    def __init__(self, folder):
        self.theirs, self.file = folder / "theirs", folder / "ours/replylane.toml"

    def __call__(self, program, files, *options):
        """Imports, and gives the report on one line."""
        words = ["import", program, str(write(self.theirs, files)), *options, "--config", str(self.file)]
        return " ".join(CliRunner().invoke(app, words, catch_exceptions=False).output.split())

    def openclaw(self, config, files=None, *options):
        return self("openclaw", {"openclaw.json": config} | (files or {}), "--yes", *options)

    @property
    def config(self):
        return load_config(self.file)

    def heard(self, senders, *places, channel="telegram", account="default", roles=()):
        """In a direct chat, or in a group, whose places run from the narrowest to the widest."""
        access = self.config.access[channel, account]
        members = look(self.file, lambda operator: operator.store.pairing.members()) if not places else []
        standings = {each.person.key: each.standing for each in members}

        def is_heard(id):
            chat = Conversation(channel, account, places[0] if places else str(id))
            sender = Sender(str(id), role_ids=roles)
            message = InboundMessage(chat, sender, "", "", chat_type="group" if places else "direct")
            standing = standings.get(f"{channel}:{account}:{id}")
            return judge(access, message, standing, GroupRules(access).find(places)).allowed

        return [id for id in senders if is_heard(id)]

    def notes(self, identity, agent="main"):
        notes = look(self.file, lambda operator: Notes(operator.store, identity, agent).all())
        return [note.text for note in notes.values()]

    def jobs(self):
        jobs = look(self.file, lambda operator: JobManager(operator.store, self.config).jobs())
        return {job.name: job for job in jobs}


@pytest.fixture
def move(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.endswith(("_TOKEN", "_API_KEY"))]:
        monkeypatch.delenv(name)
    return Move(tmp_path)


def test_telegram_groups_hear_the_same_people(move):
    groups = {
        "-1": {},
        "-2": {"allowFrom": [8], "topics": {"5": {"allowFrom": ["9"]}, "6": {"enabled": False}}},
        "-3": {"groupPolicy": "open", "requireMention": False, "systemPrompt": "Costs are in ${EUR}."},
        "-4": {"enabled": False},
        "-5": {"allowFrom": ["@only_a_name"]},
        "-6": {"groupPolicy": "open", "topics": {"1": {"allowFrom": [9]}}},
    }
    accounts = {
        "work": {"botToken": OTHER_TOKEN, "groups": {}, "dmPolicy": "open", "allowFrom": ["*"]},
        "off": {"botToken": "7003:third-telegram-token", "enabled": False},
    }
    telegram = {
        "botToken": TOKEN,
        "allowFrom": ["accessGroup:family"],
        "groups": groups,
        "accounts": accounts,
    }
    family = {"type": "message.senders", "members": {"telegram": ["7"], "discord": ["8"]}}
    config = {"channels": {"telegram": telegram}, "accessGroups": {"family": family}}
    report = move.openclaw(
        config | {"commands": {"ownerAllowFrom": ["telegram:6"]}},
        {"credentials/telegram-allowFrom.json": {"version": 1, "allowFrom": ["9"]}},
    )
    people = [6, 7, 8, 9]
    assert move.heard(people) == [7, 9]
    assert move.heard(people, account="work") == [7]
    assert move.heard(people, "-3", account="work") == []
    expected = {"-1": [7], "-2": [8], "-3": people, "-4": [], "-5": [], "-6": [9], "-7": []}
    assert {group: move.heard(people, group) for group in expected} == expected
    assert [move.heard(people, f"-2:thread:{topic}", "-2") for topic in (4, 5, 6)] == [[8], [9], []]
    rule = move.config.access["telegram", "default"].groups["-3"]
    assert (rule.require_mention, rule.prompt) == (False, "Costs are in ${EUR}.")
    assert "@only_a_name on telegram: access goes by id" in report
    assert "telegram:off: it is switched off" in report


def test_an_owner_is_not_heard_in_a_group_that_left_them_out(move):
    groups = {"-1": {"allowFrom": [8]}, "-2": {"allowFrom": [7]}, "-3": {"groupPolicy": "open"}}
    telegram = {"botToken": TOKEN, "allowFrom": ["7"], "groups": groups}
    move.openclaw({"channels": {"telegram": telegram}, "commands": {"ownerAllowFrom": ["telegram:7"]}})
    assert move.config.access["telegram", "default"].owners == ("7",)
    assert [move.heard([7, 8], group) for group in groups] == [[8], [7], [7, 8]]


def test_discord_servers_hear_nobody_new(move):
    guilds = {
        "100": {"users": ["user:7"], "roles": ["50"]},
        "200": {"users": ["7"], "channels": {"201": {"users": ["*"]}, "202": {"allow": False}, "203": {}}},
        "300": {"channels": {"*": {}, "staff-room": {"enabled": False}}},
        "*": {"users": ["<@9>"]},
    }
    discord = {
        "token": "a-discord-bot-token",
        "dm": {"policy": "allowlist", "allowFrom": ["7"]},
        "guilds": guilds,
    }
    move.openclaw(
        {"channels": {"discord": discord}}, {"credentials/discord-allowFrom.json": {"allowFrom": ["8"]}}
    )
    people = [7, 8, 9]
    assert move.heard(people, channel="discord") == [7]
    assert move.heard(people, "101", "100", channel="discord", roles=("50",)) == people
    expected = {101: [7], 201: people, 202: [], 203: [7], 204: [], 301: [], 401: [9]}
    assert {
        id: move.heard(people, str(id), str(id // 100 * 100), channel="discord") for id in expected
    } == expected


def test_each_agent_keeps_its_chats_memory_skills_and_limits(move):
    entries = {"main": {}, "mia": {"tools": {"deny": ["group:fs", "exec", "web_*"]}}}
    bindings = [
        {"agentId": agent, "match": {"channel": "telegram", "peer": {"kind": "direct", "id": id}}}
        for agent, id in (("main", "1"), ("mia", "2"))
    ]
    config = {
        "agents": {"ownership": "explicit", "entries": entries},
        "bindings": bindings,
        "channels": {"telegram": {"botToken": TOKEN, "allowFrom": [1, 2, 3], "groups": {"-1": {}}}},
        "commands": {"ownerAllowFrom": ["telegram:1"]},
    }
    files = {
        "workspace/MEMORY.md": f"- The bot's token is {TOKEN}\n\n" + "word " * 150,
        "workspace-mia/MEMORY.md": "- Mia's diary",
        "workspace-mia/skills/diary/SKILL.md": skill("diary"),
        "skills/shared/SKILL.md": skill("shared"),
        "skills/broken/SKILL.md": "no front matter",
    }
    write(move.theirs, files)
    (move.theirs / "workspace/SOUL.md").symlink_to("../openclaw.json")
    report = move.openclaw(config)
    config = move.config
    assert move.heard([1, 2, 3]) == [1, 2] and move.heard([1, 2, 3], "-1") == []
    assert [config.agent_for(Conversation("telegram", "default", id)) for id in "12"] == ["main", "mia"]
    assert move.notes("telegram:2") == ["Mia's diary"]
    notes = move.notes("telegram:1")
    assert len(notes) == 3 and TOKEN not in str(notes) and str(notes).count("word") == 150
    assert (config.skills_of("main"), config.skills_of("mia")) == (("shared",), ("diary", "shared"))
    assert not {"read", "apply_patch", "exec", "web_fetch"} & set(config.agents["mia"].tools)
    assert config.agents["main"].tools == ("*",)
    assert not (config.workspace / "SOUL.md").exists() and "SOUL.md of main: it is a link" in report
    assert "the skill broken: SKILL.md must start with front matter" in report


def test_secrets_are_found_wherever_they_are_kept_and_never_shown(move):
    secrets = {
        name: f"the-secret-of-{name}"
        for name in ("file", "store", "profile", "env", "arg", "header", "brave")
    }
    servers = {
        "files.local": {
            "command": "npx",
            "args": ["-y", "files", "--api-key", secrets["arg"]],
            "env": {"K": "${IN_ENV}"},
        },
        "remote": {
            "url": "https://mcp.example/x",
            "transport": "sse",
            "headers": {"X-Key": secrets["header"]},
        },
        "narrow": {"command": "admin", "toolFilter": {"include": ["read"]}},
    }
    fallbacks = ["openrouter/meta/llama", "openai-codex/gpt-5", "vault/model"]
    config = {
        "env": {"vars": {"IN_ENV": secrets["env"]}, "BRAVE_API_KEY": secrets["brave"]},
        "secrets": {"providers": {"mine": {"source": "file", "path": "~/.openclaw/keys.json"}}},
        "channels": {
            "telegram": {
                "accounts": {"default": {"botToken": {"source": "file", "provider": "mine", "id": "/a/b"}}}
            },
            "discord": {"token": "${NOT_SET}"},
        },
        "models": {
            "providers": {
                "openrouter": {"apiKey": {"source": "store", "id": "ROUTER"}},
                "vault": {"baseUrl": "https://models.example", "apiKey": {"source": "exec", "id": "x"}},
            }
        },
        "agents": {"defaults": {"model": {"primary": "anthropic/claude-x", "fallbacks": fallbacks}}},
        "mcp": {"servers": servers},
    }
    profile = {
        "profiles": {
            "anthropic:default": {"type": "api_key", "provider": "anthropic", "key": secrets["profile"]}
        }
    }
    rows = {
        "secret_store_entries": [
            ("team", "ROUTER", "deleted", 1),
            ("team", "ROUTER", secrets["store"], None),
        ],
        "config_machine_state": [("authProfiles.store", profile)],
    }
    with running_openclaw(move.theirs, **rows):
        report = move.openclaw(config, {"keys.json": {"a": {"b": secrets["file"]}}})
    dotenv, settings = move.file.with_name(".env"), move.config.settings
    assert dotenv.stat().st_mode & 0o077 == 0
    for secret in secrets.values():
        assert secret in dotenv.read_text() and secret not in report + move.file.read_text()
    assert (settings.model.provider, settings.model.api_key.get_secret_value()) == (
        "anthropic",
        secrets["profile"],
    )
    [fallback] = [settings.models[name] for name in settings.model.fallbacks]
    assert (fallback.name, fallback.base_url) == ("meta/llama", "https://openrouter.ai/api/v1")
    assert list(settings.tools.mcp) == ["files-local", "remote"] and settings.tools.mcp["remote"].is_sse
    assert settings.tools.mcp["files-local"].args == ("-y", "files", "--api-key", secrets["arg"])
    for reason in ("NOT_SET is not set", "vault/model: its secret comes from a program", "narrow: only some"):
        assert reason in report
    assert "nothing new" in move.openclaw(config)


def test_jobs_keep_their_times_and_chats(move):
    hour = int(time.time()) // 3600 * 3600
    jobs = [
        openclaw_job("topic", {"kind": "cron", "expr": "0 30 6 * * 1"}, "-100:topic:7"),
        openclaw_job(
            "interval", {"kind": "every", "everyMs": 7_200_000, "anchorMs": (hour - 3000) * 1000}, "2"
        ),
        openclaw_job("paused", DAILY, "2", enabled=False),
        openclaw_job("silent", DAILY, delivery={"mode": "none"}),
        openclaw_job(
            "once", {"kind": "at", "atMs": (hour + 86400) * 1000}, sessionKey="agent:main:telegram:direct:2"
        ),
        openclaw_job("past", {"kind": "at", "at": "2020-01-01T09:00:00.000Z"}, "1"),
        openclaw_job("stranger", DAILY, "3"),
        openclaw_job("upkeep", DAILY, declarationKey="memory-core:dreaming"),
        openclaw_job("script", DAILY, "1", payload={"kind": "command", "argv": ["true"]}),
    ]
    config = {"channels": {"telegram": {"botToken": TOKEN, "allowFrom": [1, 2], "groups": {"-100": {}}}}}
    report = move.openclaw(config, {"cron/jobs.json": {"version": 1, "jobs": jobs}}, "--owner", "telegram:1")
    taken = move.jobs()
    assert {name: (job.creator.sender_id, job.state) for name, job in taken.items()} == {
        "topic": ("1", "waiting"),
        "interval": ("2", "waiting"),
        "paused": ("2", "paused"),
        "silent": ("1", "paused"),
        "once": ("2", "waiting"),
    }
    assert taken["topic"].conversation == Conversation("telegram", "default", "-100", "7")
    assert (taken["topic"].when, taken["interval"].due, taken["once"].due) == (
        "30 6 * * 1",
        hour + 4200,
        hour + 86400,
    )
    for reason in ("is in the past", "telegram:default:3 may not write", "own upkeep", "runs a script"):
        assert reason in report


def test_another_bot_in_the_config_keeps_its_settings_and_sees_no_memory(move):
    written = """timezone = "Asia/Tokyo"
[channels.telegram]  # mine
token = "${TELEGRAM_BOT_TOKEN}"
dmPolicy = "open"
allowFrom = ["*"]
owners = ["50"]
groups."-9" = {}

[model]
name = "mine"
baseUrl = "http://localhost:1/v1"
"""
    ours = {
        "replylane.toml": written,
        ".env": f"TELEGRAM_BOT_TOKEN={OTHER_TOKEN}\n",
        "state/workspace/SOUL.md": "Mine",
    }
    write(move.file.parent, ours)
    config = {
        "agents": {"defaults": {"model": "anthropic/claude-x", "timezone": "Europe/Rome"}},
        "providers": {"openrouter": {"apiKey": "an-openrouter-key"}},
        "channels": {"telegram": {"enabled": True, "token": TOKEN, "allowFrom": ["1", "2"]}},
    }
    files = {
        "config.json": config,
        "workspace/SOUL.md": "Theirs",
        "workspace/memory/MEMORY.md": "- The door code",
    }
    before = snapshot(move.file.parent)
    assert "Nothing was changed" in move("nanobot", files) and snapshot(move.file.parent) == before
    report = move("nanobot", files, "--yes")
    assert move.file.read_text().startswith(written) and "the model anthropic/claude-x" in report
    assert (
        move.heard([1, 2, 50, 60], account="nanobot")
        == [1, 2]
        == move.heard([1, 2, 50, 60], "-9", account="nanobot")
    )
    assert move.config.access["telegram", "default"].model_extra["token"] == OTHER_TOKEN
    assert [move.notes(f"telegram:{id}") for id in (1, 2, 50)] == [["The door code"], ["The door code"], []]
    assert [file.read_text() for file in move.config.workspace.rglob("*.md")] == ["Mine"]
    assert "nothing new" in move("nanobot", files, "--yes")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_first_release_folder_saved_on_windows(move, encoding):
    config = {"channels": {"telegram": {"botToken": TOKEN, "allowFrom": ["1"]}}}
    files = {
        ".clawdbot/clawdbot.json": json.dumps(config, indent=1).replace("\n", "\r\n").encode(encoding),
        ".clawdbot/workspace-main/MEMORY.md": "- Käse\r\n- Brot\r\n".encode(encoding),
    }
    move("openclaw", files, "--yes")
    assert move.notes("telegram:1") == ["Käse", "Brot"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"config.json": {}}, "there is no openclaw.json"),
        ({"openclaw.json": f"{{\nbotToken: {TOKEN}\n}}"}, "not valid JSON or JSON5: see line 2$"),
        ({"openclaw.json": {"$include": "openclaw.json"}}, "goes in a circle"),
        (
            {"openclaw.json": {"channels": {"telegram": {"botToken": TOKEN, "allowFrom": "1"}}}},
            "allowFrom must be a list",
        ),
        ({"openclaw.json": {}, "state/openclaw.sqlite": "damaged " * 99}, "openclaw.sqlite cannot be read"),
    ],
)
def test_a_damaged_folder_is_refused_before_anything_is_written(move, files, message):
    with pytest.raises(Refusal, match=message):
        move("openclaw", files, "--yes")
    assert not move.file.parent.exists()


def test_nothing_is_written_into_the_source(move):
    move.file = move.theirs / "replylane.toml"
    with pytest.raises(Refusal, match="only read"):
        move.openclaw({})


def test_a_folder_whose_layout_has_drifted_loses_nothing(move):
    google = {"baseUrl": "https://generativelanguage.googleapis.com/v1beta", "api": "google-generative-ai"}
    config = {
        "env": {"GEMINI_API_KEY": "a-key-in-the-config"},
        "models": {"providers": {"google": google}},
        "agents": {"defaults": {"model": "google/gemini-x", "thinkingDefault": "adaptive"}},
        "channels": {"telegram": {"accounts": {"default": {"botToken": TOKEN, "allowFrom": [1]}}}},
    }
    report = move.openclaw(config, {"workspace-main/SOUL.md": "An otter."})
    model = move.config.settings.model
    assert (move.config.workspace / "SOUL.md").read_text() == "An otter."
    assert move.heard([1, 2]) == [1] and "thinkingDefault" in report
    assert (model.name, model.base_url) == ("gemini-x", google["baseUrl"] + "/openai")


def test_a_later_import_adds_what_is_new_and_keeps_the_rest(move):
    row = {"id": "big", "baseUrl": "http://localhost:2/v1"}
    config = {
        "models": {"providers": {"home": {"baseUrl": "http://localhost:1/v1", "models": [row]}}},
        "agents": {"defaults": {"model": "home/big"}},
        "mcp": {"servers": {"docs": {"url": "https://mcp.example/mcp"}}},
        "channels": {"telegram": {"botToken": TOKEN, "allowFrom": [1]}},
    }
    move.openclaw(config, {"workspace/MEMORY.md": "- One", "skills/kitchen/soup/SKILL.md": skill("soup")})
    report = move.openclaw(config, {"workspace/MEMORY.md": "- One\n- Two"})
    assert move.notes("telegram:1") == ["One", "Two"] and "a skill named soup" in report
    assert not move.config.settings.tools.mcp["docs"].is_sse
    assert move.config.settings.model.base_url == row["baseUrl"]
