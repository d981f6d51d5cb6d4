import subprocess
import sys
import tomllib

import pytest

from replylane.host.config import load_config
from replylane.host.config.loading import default_state_dir
from replylane.host.testing import OWNER


def flags(bot, channel="telegram", model=True, **changes):
    options = {"channel": channel} | bot.platforms[channel].settings
    if model:
        options |= {"model": bot.model.name, "base_url": f"{bot.model.url}/v1", "api_key": bot.model.api_key}
    return ["init", *(f"--{key.replace('_', '-')}={value}" for key, value in (options | changes).items())]


@pytest.mark.parametrize("bot_platforms", [("telegram", "discord")])
async def test_a_second_run_adds_a_channel_and_keeps_comments_and_references(bot, command):
    file, dotenv = bot.folder / "replylane.toml", bot.folder / ".env"
    dotenv.write_text("\ufeff# mine\r\nOTHER='a b'")
    first = await command(*flags(bot, owner=7))
    assert first.code == 0 and "@lane_bot" in first.out and "simulated answers" in first.out
    file.write_text(before := file.read_text() + '\n# my note\n[agent]\nname = "${OTHER}"  # why\n')

    second = await command(*flags(bot, "discord", model=False))
    assert second.code == 0 and "discord.com/oauth2/authorize?client_id=" in second.out
    assert file.read_text().startswith(before) and dotenv.read_text().startswith("# mine\nOTHER='a b'\n")
    assert tomllib.loads(file.read_text())["channels"]["discord"]["token"] == "${DISCORD_BOT_TOKEN}"
    assert dotenv.stat().st_mode & 0o777 == 0o600
    for secret in (bot.telegram.token, bot.discord.settings["token"], bot.model.api_key):
        assert secret in dotenv.read_text() and secret not in file.read_text() + first.out + second.out
    config = load_config()
    assert config.access["telegram", "default"].owners == ("7",) and ("discord", "default") in config.accounts


@pytest.mark.parametrize(
    ("change", "advice"),
    [
        ({"token": "123456:not-the-right-token"}, "BotFather"),
        ({"api_key": "sk-not-the-right-key"}, "Check model.api_key"),
        ({"model": ""}, "give --model"),
        ({"token": ""}, "give --token"),
        ({"owner": "@ada"}, "numeric sender id"),
        ({"base_url": "localhost:80"}, "model.base_url: must be an http"),
    ],
)
async def test_what_is_wrong_is_named_and_nothing_is_written(bot, command, change, advice):
    done = await command(
        *flags(bot) + [f"--{key.replace('_', '-')}={value}" for key, value in change.items()]
    )
    assert done.code == 1 and advice in done.out + done.err
    assert "not-the-right" not in done.out + done.err
    assert not list(bot.folder.iterdir())


async def test_nothing_is_replaced_unless_asked(bot, command):
    await command(*flags(bot))
    files = [bot.folder / "replylane.toml", bot.folder / ".env"]
    before = [file.read_text() for file in files]
    bot.telegram.token = "7000000001:a-new-token-for-the-same-bot"
    assert "--replace" in (await command(*flags(bot, model=False))).err
    assert [file.read_text() for file in files] == before
    assert (await command(*flags(bot, model=False), "--replace")).code == 0
    assert files[0].read_text() == before[0]
    assert load_config().access["telegram", "default"].token == bot.telegram.token


async def test_it_takes_the_environment(bot, command, monkeypatch):
    monkeypatch.setenv("DISCORD_BOT_TOKEN", "a.discord.token")
    monkeypatch.setenv("REPLYLANE_MODEL", "claude-x")
    monkeypatch.setenv("ANTHROPIC_API_KEY", key := "a#b'c\"d\\e $f")
    assert "state_dir" not in (await command("init", "--no-check")).out
    config = load_config(environ={})
    assert (config.settings.model.provider, config.settings.model.api_key.get_secret_value()) == (
        "anthropic",
        key,
    )
    assert list(config.accounts) == [("discord", "default")]


@pytest.mark.sqlite_only
@pytest.mark.parametrize("use", ["terminal", "conversation", "approval"])
async def test_an_earlier_store_is_pointed_out_only_if_it_has_seen_a_platform(bot, command, use):
    if use == "terminal":
        words = [sys.executable, "-m", "replylane.host", "run"]
        chat = subprocess.run(words, input="hi\n", capture_output=True, text=True, timeout=60)
        assert "hi" in chat.stdout
    else:
        await bot.start(state_dir=str(default_state_dir()), channel={"dm_policy": "pairing"})
        await (bot.ask("hi", OWNER) if use == "conversation" else bot.host.pairing.approve("5", by="test"))
        await bot.stop()
    assert (default_state_dir() / "replylane.db").exists()
    done = await command(*flags(bot), "--no-check")
    assert done.code == 0 and (f"state_dir = '{default_state_dir()}'" in done.out) == (use != "terminal")
