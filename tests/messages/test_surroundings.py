"""The model knows when and where it is, who writes, and what was said in its name."""

import asyncio
import os
import re
import sys
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from replylane.hooks import ChatMessage, Conversation, ModelReply
from replylane.host.testing import OWNER, USER, Answer, HostProcess, call


@pytest.fixture(params=["telegram", "discord"])
def bot_platforms(request):
    return (request.param,)


def history(bot):
    return [(each.role, each.content) for each in bot.model.requests[-1].messages]


async def test_each_message_says_when_where_and_who(bot):
    await bot.start(timezone="Pacific/Kiritimati", channel={"group_policy": "open"})
    before = datetime.now(ZoneInfo("Pacific/Kiritimati")).replace(second=0, microsecond=0, tzinfo=None)
    await bot.ask("hi", chat=bot.chat.group("Chess club"), mention=True, name="Ada]\nBo")
    [stamp] = bot.model.requests[-1].stamps
    when, where, who = stamp.removeprefix("[Sent ").removesuffix("]").split("; ")
    sent = datetime.strptime(when, "%A %Y-%m-%d %H:%M Pacific/Kiritimati")
    assert 0 <= (sent - before).total_seconds() <= 60 and when.startswith(f"{sent:%A}")
    assert where.lower().startswith(f"{bot.chat.channel} group") and "Chess club" in where
    assert who.startswith("from Ada) Bo")


async def test_a_person_has_their_own_zone_and_earlier_requests_stay_a_prefix(bot):
    await bot.start(timezone="UTC")
    await bot.ask("one", user=OWNER)
    assert "no such" in (await bot.ask("/timezone GMT+3", user=OWNER))[0]
    assert "America/New_York" in (await bot.ask("/timezone new york", user=OWNER))[0]
    await bot.restart()
    bot.model.reply(Answer(tool_calls=[call("cron", action="add", prompt="x", cron="0 8 * * *")]), "Set.")
    await bot.ask("two", user=OWNER)
    first, _, last = bot.model.requests
    assert last.raw["messages"][:2] == first.raw["messages"] and last.prompt == "two"
    assert "America/New_York" in last.stamps[-1] and "08:00 America/New_York" in last.tool_results[0]
    await bot.ask("three")
    assert " UTC;" in bot.model.requests[-1].stamps[0]
    assert " UTC." in (await bot.ask("/timezone default", user=OWNER))[0]


@pytest.mark.parametrize("bot_platforms", [("telegram",)])
async def test_a_late_message_has_both_times(bot):
    await bot.start(timezone="UTC")
    await bot.ask("tomorrow?", fields={"date": 86400})
    assert "Friday 1970-01-02 00:00 UTC; it is now " in bot.model.requests[-1].stamps[0]


@pytest.mark.parametrize("bot_platforms", [("telegram",)])
async def test_the_zone_is_the_machines(bot, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Kolkata")
    async with HostProcess(bot.folder, bot.tree()):
        bot.chat.say(USER, "hi")
        assert "Asia/Kolkata" in (await bot.model.request()).stamps[0]


async def test_what_a_job_said_is_in_the_history(bot):
    await bot.start()
    bot.model.reply(Answer(tool_calls=[call("cron", action="add", prompt="Ask", every="1d")]), "Set.", "Tea?")
    await bot.ask("each day", user=OWNER)
    job = re.search(r"Added (\w+)", bot.model.requests[-1].tool_results[0])[1]
    await HostProcess(bot.folder, bot.tree()).command("cron", "run", job)
    await bot.chat.wait_for(OWNER, "Tea?")
    await bot.idle()
    await bot.ask("yes please", user=OWNER)
    assert history(bot)[-2:] == [("assistant", "Tea?"), ("user", "yes please")]
    await bot.ask("thanks", user=OWNER)
    assert history(bot).count(("assistant", "Tea?")) == 1


async def test_what_a_plugin_said_is_there_as_the_chat_saw_it(bot):
    apis = []

    def plugin(api):
        apis.append(api)
        api.command("menu", "Show it")(lambda call: "Soup today.")
        api.on(
            "before_dispatch", lambda e: {"handled": True, "text": "We open at 9."} if e.body == "?" else None
        )

        @api.on("message_sending")
        def guard(event):
            return (
                {"cancel": True}
                if "never" in event.content
                else {"content": event.content.replace("42", "#")}
            )

    await bot.start(plugin)
    here = Conversation(bot.chat.channel, "default", str(USER))
    await apis[0].send(here, "Forgotten")
    await bot.idle()
    for text in ("/new", "/menu", "?"):
        await bot.ask(text)
    await apis[0].send(here, "Book table 42?")
    await apis[0].send(here, "never shown")
    await apis[0].send(here, "Your code is abc", hidden=["abc"])
    await apis[0].send(here, "Off the record", in_history=False)
    await bot.idle()
    await bot.ask("yes please")
    assert [text for role, text in history(bot) if role == "assistant"] == [
        "Soup today.",
        "We open at 9.",
        "Book table #?",
    ]


@pytest.mark.parametrize("bot_platforms", [("telegram",)])
async def test_init_writes_the_machines_zone(bot, tmp_path):
    model = ["--model", "m", "--base-url", bot.model.url, "--token", bot.telegram.token, "--no-check"]
    init = [sys.executable, "-m", "replylane.host", "init", "--config", str(tmp_path / "new.toml"), *model]
    process = await asyncio.create_subprocess_exec(*init, env=os.environ | {"TZ": "Asia/Kolkata"})
    assert await process.wait() == 0
    assert 'timezone = "Asia/Kolkata"' in (tmp_path / "new.toml").read_text()


async def test_a_plugins_provider_gets_the_stamp_as_text(bot):
    seen = []

    class Provider:
        async def complete(self, request, on_text):
            seen.extend(message.content for message in request.messages)
            return ModelReply(ChatMessage("assistant", "Done."))

    await bot.start({"own": lambda api: api.model_provider("own", Provider())}, model={"provider": "own"})
    await bot.ask("hi", name="Ada")
    stamp, words = seen
    assert stamp.startswith("[Sent ") and "from Ada" in stamp and words == "hi"
