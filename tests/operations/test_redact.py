import asyncio

import pytest

from replylane.hooks import Button, Conversation, Presentation, ReplyPayload
from replylane.host.bundled import redact
from replylane.host.config import ConfigError
from replylane.host.testing import Answer, until

KEY = "sk-" + "Ab1" * 12


def on(**config):
    return {"entries": {"redact": {"config": config}}}


async def test_known_kinds_of_key_are_hidden_and_prose_is_not(bot):
    await bot.start(plugins=on())
    for secret in [
        KEY,
        "ghp\\_" + "a1" * 18,
        "AKIA" + "A2" * 8,
        "AIza" + "b" * 35,
        "xoxb-" + "1" * 20,
        "123456789:AA" + "c" * 33,
        f"M{'a' * 23}.{'b' * 6}.{'c' * 38}",
        f"eyJ{'a' * 10}.eyJ{'b' * 10}.{'c' * 20}",
        "-----BEGIN RSA PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY-----",
    ]:
        bot.model.reply(f"密钥{secret} it is")
        assert await bot.ask("key?") == ["密钥[redacted] it is"]
    bot.model.reply(prose := "A risk-assessment-framework-for-2024 and sk-learn-compatible-estimators")
    assert await bot.ask("prose?") == [prose]


async def test_a_key_split_across_deltas_shows_in_no_preview(bot, each_platform):
    await bot.start(plugins=on())
    hold = asyncio.Event()
    bot.model.reply(Answer(deltas=[f"First {KEY} here.\nThen {KEY[:12]}", f"{KEY[12:]} too."], hold=hold))
    bot.say("go")
    await until(lambda: bot.chat.ever_shown(5))
    hold.set()
    await bot.idle()
    assert bot.chat.shown(5) == ["First [redacted] here.\nThen [redacted] too."]
    assert "sk-" not in "".join(bot.chat.ever_shown(5))


async def test_captions_labels_and_addresses_are_covered(bot):
    await bot.start(plugins=on(patterns=[r"pin \d+", r"\d+ code"]))
    row = (Button(f"Use {KEY}", KEY), Button("Open", url=f"https://a.invalid/?k%3D{KEY}"), Button("No", "no"))
    media = ("https://a.invalid/a.png", f"https://a.invalid/{KEY}.png")
    payload = ReplyPayload("pin 12 code!", media_urls=media, presentation=Presentation((row,)))
    await bot.host.conversations.post(Conversation("telegram", "default", "5"), payload)
    await bot.idle()
    [message] = bot.chat.messages(5)
    assert message.upload.url == media[0] and message.text.startswith("[redacted]!")
    assert [button.label for button in message.buttons] == ["Use [redacted]", "No"]
    assert "sk-" not in repr(message)


async def test_a_pattern_that_runs_out_of_time_withholds_the_reply(bot, monkeypatch):
    monkeypatch.setattr(redact, "SECONDS_A_PATTERN", 0.05)
    await bot.start(plugins=on(patterns=["(a|aa)+$"], default_patterns=False))
    bot.model.reply("a" * 80 + "!")
    assert "could not be delivered" in "".join(await bot.ask("go"))
    assert [entry.state for entry in await bot.operator.outbox(9)] == ["held"]


@pytest.mark.parametrize(("pattern", "problem"), [("(", "is not a regular"), ("x*", "must not match empty")])
async def test_a_bad_pattern_names_its_key(bot, pattern, problem):
    with pytest.raises(ConfigError, match=f"plugins.entries.redact.config.patterns.1: {problem}"):
        await bot.start(plugins=on(patterns=["fine", pattern]))
