"""Each limit takes what is just within it, and refuses what is just past it."""

import pytest
from agent_kit import calls, seen, use

from replylane.host.agent import attachments
from replylane.host.testing import OWNER, Upload


def text_file(size, name="a.txt"):
    return Upload(name, "text/plain", b"x" * size)


async def test_the_size_of_a_turns_attachments(bot, each_platform):
    await bot.start(limits={"turn_media_bytes": 300})
    bot.model.respond = lambda request: "read"
    assert await bot.ask("", uploads=(text_file(100), text_file(200, "b.txt"))) == ["read"]
    refusal, _ = await bot.ask("", uploads=(text_file(100), text_file(201, "b.txt")))
    assert "I could not read b.txt: together the files are larger than" in refusal


async def test_the_number_of_attachments(bot):
    await bot.start()
    bot.model.respond = lambda request: "read"
    files = tuple(text_file(1, f"{number}.txt") for number in range(11))
    assert await bot.ask("", uploads=files[:10]) == ["read"]
    assert await bot.ask("", uploads=files) == ["I read only the first 10 attachments.", "read"]
    assert seen(bot)[-1].count("[File") == 10


async def test_an_attachment_that_times_out_is_logged_with_its_cause(bot, caplog, monkeypatch):
    monkeypatch.setattr(attachments, "DOWNLOAD_SECONDS", 0)
    await bot.start()
    assert "did not load" in (await bot.ask("", uploads=(text_file(1),)))[0]
    assert "failed: TimeoutError" in caplog.text


@pytest.mark.parametrize(
    ("tool", "arguments_of", "limit", "cause"),
    [
        ("message", lambda n: {"text": "?", "choices": ["x" * n]}, 60, "up to 60 bytes"),
        ("message", lambda n: {"text": "?", "choices": list(map(str, range(n)))}, 20, "at most 20 items"),
        ("spawn_agent", lambda n: {"task": "x" * n}, 30_000, "1 to 30000 characters"),
        ("memory_save", lambda n: {"text": "x" * n}, 500, "1 to 500 characters"),
        ("cron", lambda n: {"action": "add", "every": "1h", "prompt": "x" * n}, 4000, "1 to 4000 characters"),
        (
            "cron",
            lambda n: {"action": "add", "every": f"{600 - n}s", "prompt": "x"},
            300,
            "300 seconds apart",
        ),
    ],
)
async def test_a_tools_arguments(bot, tool, arguments_of, limit, cause):
    await bot.start(plugins={"entries": {"memory": {}}})
    assert cause in await use(bot, tool, OWNER, **arguments_of(limit + 1))
    bot.model.reply(calls(tool, **arguments_of(limit)))
    bot.model.respond = lambda request: "NO_REPLY"
    await bot.ask("again", OWNER)
    results = [r.messages[-1] for r in bot.model.requests if r.messages[-1].role == "tool"]
    assert results[1].content.startswith(("Sent", "Started", "Saved", "Added"))
