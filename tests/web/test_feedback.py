"""Thumbs on answers, from the chat to the console and the command line."""

import json
import time

import pytest
from operator_shell import Shell

from replylane.host.admin.feedback import read_ratings
from replylane.host.config.schema import RetentionSettings
from replylane.host.store.retention import DAY, prune
from replylane.host.testing import USER


async def rated(bot):
    await bot.idle()
    answers = (await read_ratings(bot.host.store, 10)).answers
    return [(each.question.split()[-1], each.up, each.down) for each in answers]


async def test_thumbs_count_once_a_person_on_any_part_of_an_answer(bot, each_platform):
    group = bot.chat.group("Help")
    await bot.start(channel={"group_policy": "open"})
    bot.model.reply("word " * 1000, "Short.")
    question = bot.say("Long?", chat=group, mention=True)
    await bot.idle()
    await bot.ask("Short?", 6, chat=group, mention=True)
    await bot.ask("/help", chat=group, mention=True)
    first, second, *_, short, help = [message.id for message in bot.chat.messages(group)]
    await bot.restart()

    for message in (question, help, first, second):
        await bot.react(message, "👎", chat=group)
    await bot.react(first, "👍", 6, chat=group)
    await bot.react(short, "🔥", chat=group)
    assert await rated(bot) == [("Long?", 1, 1)]

    await bot.react(first, "👍", 6, chat=group, remove=True)
    await bot.react(short, "👍", chat=group)
    assert await rated(bot) == [("Short?", 1, 0), ("Long?", 0, 1)]
    assert len(bot.model.requests) == 2

    store = bot.host.store
    await bot.trace()
    voted = {each.trace_id for each in (await read_ratings(store, 10)).answers}
    for days, kept in ((89, voted), (91, voted), (91, set())):  # a round takes traces before votes
        await prune(store.db, RetentionSettings(traces=1), time.time() + days * DAY)
        assert {each.id for each in await store.traces.find(50)} == kept


@pytest.mark.sqlite_only
async def test_the_console_and_the_command_list_them_with_their_traces(bot, web):
    await bot.start()
    for question, emoji in (("<b>Why</b>?", "👎"), ("Thanks", "👍")):
        await bot.ask(question)
        await bot.react(bot.chat.messages(USER)[-1].id, emoji)
    await bot.idle()
    bot.host.tracer.flush()

    page = await web.get("feedback?down=yes")
    assert (
        "1 up and 1 down" in page.text and "You said: &lt;b&gt;Why" in page.html and "Thanks" not in page.text
    )
    assert "delivered" in (await web.get(page.link("Trace"))).text

    (bot.folder / "replylane.json").write_text(json.dumps(bot.tree()))
    listed = await Shell(bot.folder)("feedback", "--down")
    assert page.link("Trace").partition("=")[2] in listed.out and "Thanks" not in listed.out

    await bot.operator.delete_sessions(page.link("Session").partition("=")[2])
    assert "Why" not in (await web.get("feedback")).text
