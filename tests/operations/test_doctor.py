import json

import pytest


async def problems(command):
    done = await command("doctor", "--json")
    found = [finding for finding in json.loads(done.out) if finding["level"] != "ok"]
    assert all(finding["fix"] for finding in found)
    assert done.code == any(finding["level"] == "error" for finding in found)
    return "\n".join(" | ".join(finding.values()) for finding in found)


async def test_all_is_well_beside_a_running_host(bot, command, save, each_platform):
    await bot.start()
    save()
    assert await problems(command) == ""
    assert "ok       model: simulated answers" in (await command("doctor")).out
    assert await bot.ask("hi") == ["You said: hi"]
    assert [account.health for account in bot.host.accounts] == ["ok"]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"modle": {}}, 'error | config | replylane.json: modle: unknown key. Did you mean "model"'),
        ({"channel": {"token": "1:not-the-right-token"}}, "error | channels.telegram"),
        ({"model": {"api_key": "sk-not-the-right-key"}}, "Check model.api_key"),
        ({"model": {"context_window": 300}}, "error | agent main | its prompt, tools and answer need"),
        ({"tools": {"mcp": {"x": {"command": "/no/such/program"}}}}, "error | tools.mcp.x"),
        ({"plugins": {"paths": ["gone.py"]}}, "gone.py does not exist"),
        ({"store": {"url": "mysql://x"}}, "error | store"),
        ({"channel": {"owners": []}}, "warning | pairing | the bot has no owner"),
    ],
)
async def test_each_fault_comes_with_a_fix(bot, command, save, changes, expected):
    save(**changes)
    assert expected in (found := await problems(command))
    assert "not-the-right" not in found


@pytest.mark.sqlite_only
async def test_character_files_count_towards_the_window(bot, command, save):
    save(model={"context_window": 6000})
    assert "agent main" not in await problems(command)
    bot.config().workspace.mkdir(parents=True, exist_ok=True)
    (bot.config().workspace / "USER.md").write_text("She likes tea. " * 1300)
    assert "error | agent main" in await problems(command)


@pytest.mark.sqlite_only
async def test_a_store_that_cannot_be_created_is_an_error(command, save):
    save(state_dir="replylane.json/state")
    assert "replylane.db cannot be created" in await problems(command)


async def test_privacy_mode_and_a_webhook_are_pointed_out(bot, command, save):
    save({"groups": {"-5": {"require_mention": False}}})
    bot.telegram.privacy_mode, bot.telegram.updates.webhook_url = True, "https://other.invalid/hook"
    found = await problems(command)
    assert "privacy mode is on" in found and "webhook at other.invalid" in found


@pytest.mark.sqlite_only
async def test_files_that_others_can_read_are_pointed_out(bot, command, save):
    save()
    await command("pairing", "claim")  # which creates the store
    assert await problems(command) == ""
    (bot.folder / ".env").touch()
    for name in (names := (".env", "replylane.json", "state/replylane.db")):
        (bot.folder / name).chmod(0o644)
    found = await problems(command)
    assert all(f"{name} | chmod" in found for name in names)


async def test_plugins_that_fail_hide_previews_or_never_run_are_named(bot, command, save, monkeypatch):
    (bot.folder / "quiet.py").write_text(
        "def register(api):\n"
        '    api.on("message_sending", lambda event: None)\n'
        '    api.on("inbound_claim", lambda event: None)\n'
        '    api.command("mine")(lambda call: api.bind(call.conversation) and "Bound.")\n'
    )
    (info := bot.folder / "site/broken-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: broken\nVersion: 1")
    (info / "entry_points.txt").write_text("[replylane.plugins]\nbroken = no_such_module")
    save(plugins={"paths": ["quiet.py"]})
    monkeypatch.syspath_prepend(info.parent)
    found = await problems(command)
    assert "plugin quiet | its message_sending handler turns live previews off" in found
    assert "plugin quiet | its inbound_claim handler never runs" in found
    assert "before_dispatch" in found and "error | plugin broken" in found

    await bot.start()
    await bot.ask("/mine")
    assert "before_dispatch" not in await problems(command)


async def test_a_channel_without_a_check_is_said_to_be_unchecked(bot, command):
    assert "not checked" not in (await command("doctor")).out  # the terminal needs none
    await command("plugins", "new", "acme", "--channel")
    tree = bot.tree(plugins={"paths": ["acme"]})
    tree["channels"] = {"acme": {"url": bot.model.url, "token": "a-token-for-acme"}}
    (bot.folder / "replylane.json").write_text(json.dumps(tree))
    assert "warning | channels.acme | not checked" in await problems(command)
