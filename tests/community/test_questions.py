import asyncio

import pytest
from sample_documents import image

from replylane.host.admin.people import forgetting
from replylane.host.testing import USER, Answer, HostProcess, Upload, call, until

pytestmark = pytest.mark.sqlite_only
discord_only = pytest.mark.parametrize("bot_platforms", [("discord",)], ids=["discord"])
both = pytest.mark.parametrize("bot_platforms", [("telegram",), ("discord",)], ids=["telegram", "discord"])
THREADS = {"group_policy": "open", "group_defaults": {"threads": True}}
HELPER = 6


def seen(bot):
    return str([message.content for message in bot.model.requests[-1].messages])


@both
async def test_five_people_ask_at_once_and_none_waits_for_another(bot):
    group = bot.chat.group()
    await bot.start(channel=THREADS)
    await bot.ask("my build fails", 9, chat=group)
    go = asyncio.Event()
    bot.model.reply(*(Answer("Try this.", hold=go, hold_after=0) for _ in range(5)))
    asked = [bot.say(f"question {user}", user, chat=group, mention=True) for user in range(10, 15)]
    await until(lambda: len(bot.model.requests) == 5)
    go.set()
    await bot.idle()
    for request in bot.model.requests:
        shown = str([message.content for message in request.messages])
        assert shown.count("question") == 1 and "my build fails" in shown
    assert sorted(each.thread or each.reply_to for each in bot.chat.messages(group)) == asked


@discord_only
async def test_in_a_thread_or_forum_post_only_the_asker_needs_no_mention(bot):
    discord, group = bot.discord, bot.chat.group()
    await bot.start(channel=THREADS)
    thread = bot.say(f"Why does <#{group}> say\n\nthat? " + "🙂" * 90, chat=group, mention=True)
    discord.dispatch(
        "MESSAGE_UPDATE", {"id": str(thread), "channel_id": str(group)}, chat=group
    )  # a link preview
    await bot.idle()
    assert discord.threads_opened[thread].startswith("Why does #general say that?")
    await bot.restart()
    here = {"chat": group, "thread": thread}
    help = bot.say("Have you restarted it?", HELPER, **here)
    assert await bot.ask("Yes, thanks", reply_to=help, **here) == []
    assert await bot.ask("and now?", **here)
    assert "Why does" in seen(bot) and "restarted" in seen(bot)
    assert await bot.ask("what do you think?", HELPER, mention=True, **here)
    assert await bot.ask("/status", **here) and not await bot.ask("/status", HELPER, **here)
    assert await bot.ask("me again", HELPER, **here) == []
    assert await bot.ask("in the channel", chat=group) == []
    await bot.ask("/status", chat=group, mention=True)
    assert bot.chat.messages(group)[-1].thread is None

    post = discord.post(USER, "It crashes", chat=group)
    assert await bot.ask("anyone?", chat=group, thread=post) == []
    assert await bot.ask("help", chat=group, thread=post, mention=True)
    assert await bot.ask("go on", chat=group, thread=post)
    assert "It crashes" in seen(bot) and "Why does" not in seen(bot)
    assert list(discord.threads_opened) == [thread]

    await forgetting.forget(bot.operator.store, await bot.operator.people.one(str(USER)), "test")
    assert await bot.ask("still there?", **here) == []


@discord_only
async def test_a_kill_while_a_thread_is_made_leaves_one_thread_and_one_answer(bot):
    discord, group = bot.discord, bot.chat.group()
    async with HostProcess(bot.folder, bot.tree(THREADS)):
        await until(lambda: discord.connected)
        discord.say(USER, "hello")
        await discord.wait_for(USER, "hello")
        discord.channel_state(group).stalled = True
        asked = discord.say(USER, "zebra", chat=group, mention=True)
        await until(lambda: discord.threads_opened)
    discord.channel_state(group).stalled = False
    await bot.start()
    await discord.wait_for(group, "zebra")
    await bot.idle()
    assert discord.requests["POST /channels/#/messages/#/threads"] == 2
    assert discord.threads_opened == {asked: "zebra"}
    assert [each.thread for each in discord.messages(group)] == [asked]


@discord_only
async def test_what_a_plugin_claims_opens_no_thread_and_a_thought_in_parts_opens_one(bot):
    def moderator(api):
        @api.on("before_dispatch")
        async def refuse(event, ctx):
            if "spam" in event.content:
                await api.post(ctx.conversation, "Noted.")
                return {"handled": True, "text": "No."}

    group = bot.chat.group()
    await bot.start(moderator, channel=THREADS)
    assert sorted(await bot.ask("spam", 7, chat=group, mention=True)) == ["No.", "Noted."]
    bot.discord.channel_state(group).stalled = True
    asked = bot.say("", chat=group, mention=True, name="Ada")
    bot.say("the rest of the thought", chat=group)
    await bot.received()
    bot.discord.channel_state(group).stalled = False
    assert (await bot.chat.wait_for(group, "the rest")).thread == asked
    assert bot.discord.threads_opened == {asked: "Ada"}


@discord_only
@pytest.mark.parametrize("cause", ["permission", "limit", "a 429"])
async def test_where_no_thread_can_be_opened_the_answer_starts_a_chain(bot, cause):
    discord, group, offered = bot.discord, bot.chat.group(), []
    watcher = {"watcher": lambda api: api.on("before_dispatch", lambda event: offered.append(event.content))}
    await bot.start(watcher, channel=THREADS)
    discord.enforce_rate_limits, discord.thread_limit = True, (1, 300)
    await bot.ask("first", 7, chat=group, mention=True)
    if cause == "permission":
        discord.channel_state(group := discord.group()).denied.add("create_public_threads")
    elif cause == "a 429":
        await bot.restart()  # which forgets what the last response said of the limit
    assert await bot.ask("zebra", chat=group, mention=True)
    assert any("not opened" in step.outcome for step in await bot.trace(USER))
    answer = bot.chat.messages(group)[-1]
    assert answer.thread is None and answer.reply_to
    await bot.ask("and?", chat=group, reply_to=answer.id)
    assert len(bot.model.requests[-1].messages) == 3 and "first" not in seen(bot)
    assert await bot.ask("mine", 8, chat=group, mention=True)
    assert offered == ["first", "zebra", "and?", "mine"]
    assert (len(discord.threads_opened), discord.rate_limited) == (1, cause == "a 429")


@discord_only
async def test_in_a_help_channel_every_message_is_a_question_but_helpers_are_left_alone(bot):
    group = bot.chat.group()
    await bot.start(channel=THREADS | {"groups": {str(group): {"require_mention": False}}})
    first = bot.say("It crashes", chat=group)
    second = bot.say("For me too", HELPER, chat=group, reply_to=first)
    post = bot.discord.post(7, "A forum post", chat=group)
    await bot.idle()
    assert sorted(each.thread for each in bot.chat.messages(group)) == [first, second, post]
    assert await bot.ask("Try again", HELPER, chat=group, thread=first) == []


async def test_a_telegram_reply_chain_is_a_history_of_its_own(bot):
    group = bot.chat.group()
    topic = bot.chat.thread(group)
    here = {"chat": group, "thread": topic}
    await bot.start(channel=THREADS)
    bot.model.reply(Answer(tool_calls=[call("message", text="Which?", choices=["Left"])]), "Choose.")
    await bot.ask("zebra", mention=True, **here)
    first = bot.chat.messages(group)[-1]
    photos = tuple(Upload(f"{number}.png", "image/png", image()) for number in range(2))
    assert len(await bot.ask("yak", HELPER, mention=True, uploads=photos, **here)) == 1
    assert "zebra" not in seen(bot)
    await bot.restart()
    await bot.press("Left", chat=group)
    await bot.idle()
    assert "zebra" in seen(bot) and "yak" not in seen(bot)
    await bot.ask("me too", HELPER, reply_to=first.id, **here)
    assert "Left" in seen(bot) and "yak" not in seen(bot)
    await bot.ask("a new one", mention=True, **here)
    assert len(bot.model.requests[-1].messages) == 1
    assert {each.thread for each in bot.chat.messages(group)} == {topic}
