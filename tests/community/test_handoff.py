"""The bundled `handoff` plugin."""

import asyncio

import pytest

from replylane.host.admin.feedback import read_ratings
from replylane.host.admin.people.forgetting import forget
from replylane.host.bundled.handoff import desk
from replylane.host.inbound import waiting_mark
from replylane.host.testing import OWNER, USER, Answer, Upload, call, until

pytestmark = pytest.mark.sqlite_only

STAFF = 7


async def start(bot, **config):
    channel = {"group_policy": "open", "group_defaults": {"staff": [str(STAFF)]}}
    await bot.start(channel=channel, plugins={"entries": {"handoff": {"config": config}}})


async def test_in_a_group_staff_get_a_link_and_only_the_asker_is_left_alone(bot, each_platform):
    group, office = bot.chat.group("Help"), bot.chat.group("Staff")
    if each_platform == "telegram":
        group = bot.chat.migrate(group, announce=False)
    await start(bot, staff_chat=f"{each_platform}:default:{office}")
    asked = bot.say("/human [my bill](https://evil.test) @everyone", chat=group, mention=True, name="Ada")
    bot.say("Hello?", chat=group, mention=True)
    await bot.idle()
    [notice] = bot.chat.shown(office)
    assert '"Ada"' in notice and "[my bill](https://evil.test)" in notice
    link = f"/{group}/{asked}" if each_platform == "discord" else f"https://t.me/c/{str(group)[4:]}/{asked}"
    assert link in notice and not bot.model.requests

    await bot.restart()
    assert await bot.ask("Anyone?", chat=group, mention=True) == []
    assert await bot.ask("/tmp is full", chat=group, mention=True) == []
    assert "told already" in (await bot.ask("/human", chat=group, mention=True))[0]
    assert len(await bot.ask("Hi", 6, chat=group, mention=True)) == len(await bot.ask("Hi")) == 1
    assert bot.chat.shown(office) == [notice]

    await bot.press("Back to the bot", 6, chat=group)
    await bot.chat.wait_for(group, "Only staff")
    await bot.press("Hand back", STAFF, chat=office)
    await bot.chat.wait_for(group, "answering here again")
    assert (await bot.ask("Thanks", chat=group, mention=True))[0].endswith("Thanks")


async def test_staff_answer_a_direct_chat_through_the_bot(bot, each_platform):
    group = bot.chat.group()
    await start(bot)
    await bot.ask("Hi", OWNER)
    bot.model.reply(Answer(tool_calls=[call("ask_for_human", question="A late order")]), "One moment.")
    await bot.ask("I want a person")
    await bot.ask("/human", 6)
    _, first, second = bot.chat.messages(OWNER)
    assert first.text.endswith("A late order")

    assert await bot.ask("It is order 17", uploads=(Upload("bill.txt", "text/plain", b"17"),)) == []
    words, file = bot.chat.messages(OWNER)[-2:]
    assert words.text.endswith("It is order 17") and file.upload.data == b"17"
    bot.say("It left today.", OWNER, reply_to=words.id)
    bot.say("/tmp is full?", OWNER, reply_to=second.id)
    await bot.idle()
    assert bot.chat.shown(USER)[-1] == "From the staff: It left today."
    assert bot.chat.shown(6)[-1] == "From the staff: /tmp is full?"

    by_id = f"/answer {first.text.split()[0]} Sorry."
    assert await bot.ask(by_id, 6) == ["Only staff can do that."]
    assert await bot.ask(by_id, STAFF, chat=group, mention=True) == ["Only staff can do that."]
    assert await bot.ask(by_id, OWNER) == ["Sent."]
    assert len(bot.model.requests) == 3

    await bot.ask("/bot")
    assert await bot.ask("Late", OWNER, reply_to=words.id) == ["Nobody is waiting for a person there."]
    await bot.ask("What did they say?")
    assert "It left today." in str(bot.model.requests[-1].messages)


@pytest.mark.parametrize("bot_platforms", [("discord",)])
async def test_a_thread_goes_quiet_for_all_until_the_time_is_up(bot, monkeypatch):
    group = bot.chat.group()
    thread, other = bot.chat.thread(group, "Mine"), bot.chat.thread(group, "Another")
    await start(bot)
    await bot.ask("/human", chat=group, thread=thread, mention=True)
    for user, where in ((USER, thread), (6, thread), (USER, other)):
        await bot.ask("Hello", user, chat=group, thread=where, mention=True)
    assert len(bot.model.requests) == 1

    monkeypatch.setattr(desk, "LOOK_SECONDS", 0.01)
    await bot.restart(plugins={"entries": {"handoff": {"config": {"minutes": 0.0001}}}})
    await bot.ask("/human")
    await asyncio.gather(
        bot.chat.wait_for(USER, "answering here again"), bot.chat.wait_for(OWNER, "time is up")
    )
    assert await bot.ask("Hi") == ["You said: Hi"]


async def test_where_staff_cannot_be_told_the_asker_hears_so_and_keeps_the_bot(bot):
    await start(bot)
    bot.chat.fail(OWNER, "refused")
    assert "cannot reach a person" in (await bot.ask("/human"))[0]
    assert await bot.ask("Hi") == ["You said: Hi"]
    for _ in range(4):
        await bot.ask("/human")
        await bot.ask("/bot")
    assert "several times" in (await bot.ask("/human"))[0]
    await bot.restart(plugins={"entries": {"handoff": {"config": {"staff_chat": "telegram:typo:1"}}}})
    assert "cannot reach a person" in (await bot.ask("/human", 6))[0]


async def test_with_a_conversation_for_each_question_and_until_the_asker_is_forgotten(
    bot, each_platform, monkeypatch
):
    monkeypatch.setattr(waiting_mark, "AFTER_SECONDS", 0)
    group, go = bot.chat.group(), asyncio.Event()
    channel = {"group_policy": "open", "group_defaults": {"threads": True}, "waiting_reaction": "👀"}
    await bot.start(channel=channel, plugins={"entries": {"handoff": {}}})
    bot.model.reply(Answer("Restart it.", hold=go, hold_after=0))
    asked = bot.say("It crashes", chat=group, mention=True, name="Grace")
    await until(lambda: bot.chat.reactions[asked])
    go.set()
    await bot.idle()
    [answer] = bot.chat.messages(group)
    await bot.react(answer.id, "👎", chat=group)
    await bot.ask("/human", chat=group, mention=True, name="Grace")
    assert await bot.ask("Anyone?", chat=group, mention=True, name="Grace") == []
    assert await bot.ask("Well?", chat=group, thread=answer.thread, reply_to=answer.id, name="Grace") == []
    assert each_platform == "telegram" or list(bot.discord.threads_opened) == [asked]
    assert await bot.ask("Mine too", 6, chat=group, mention=True)
    assert (await read_ratings(bot.host.store, 1)).down == 1 and not bot.chat.reactions[asked]

    await forget(bot.operator.store, await bot.operator.people.one("grace"), "test")
    assert (await read_ratings(bot.host.store, 1)).down == 0
    assert await bot.ask("New here", chat=group, mention=True)
