"""Several messages that are one thought get one answer."""

import asyncio

import pytest

from replylane.host.testing import USER, Answer, Forward, Upload, call, until

NOTES = Upload("notes.txt", "text/plain", b"the tide tables")
on_both = pytest.mark.parametrize("bot_platforms", [("telegram",), ("discord",)], ids=["telegram", "discord"])


def answer_only_to(bot, *words):
    """Any other request is left waiting, as by a slow model."""
    bot.model.respond = lambda request: (
        "Whole." if all(each in str(request.raw) for each in words) else Answer("Part.", delay=15)
    )


def user_turns(bot):
    return [each.content for each in bot.model.requests[-1].messages if each.role == "user"]


@pytest.mark.parametrize("mode", ["collect", "followup", "steer", "interrupt"])
async def test_a_cut_paste_is_whole_again_and_costs_one_call(bot, mode):
    await bot.start(session={"queue_mode": mode})
    text = "abcdefg" * 1500
    bot.model.reply("Whole.")
    bot.telegram.paste(USER, text)
    await bot.idle()
    assert ([each.prompt for each in bot.model.requests], bot.chat.shown(USER)) == ([text], ["Whole."])


@on_both
@pytest.mark.parametrize("in_group", [False, True], ids=["direct", "group"])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"text": "a question"}, {"text": "the tide tables", "content": Forward()}),
        ({"text": "", "uploads": (NOTES,)}, {"text": "a question"}),
        ({"text": "a question"}, {"text": "", "uploads": (NOTES, NOTES)}),
        ({"text": "a question " + "la " * 640}, {"text": "the tide tables"}),
    ],
    ids=["comment, forward", "file, question", "question, album", "long text"],
)
async def test_the_turn_starts_again_when_the_rest_comes(bot, in_group, first, second):
    answer_only_to(bot, "a question", "the tide tables")
    await bot.start(channel={"group_policy": "open"})
    chat = bot.chat.group() if in_group else USER
    bot.say(**first, chat=chat, mention=in_group)
    await bot.model.request()
    await bot.ask(**second, chat=chat)
    assert bot.chat.ever_shown(chat)[-1:] == bot.chat.shown(chat) == ["Whole."]
    await bot.ask("thanks", chat=chat, mention=in_group)
    assert [each.count("a question") for each in user_turns(bot)] == [1, 0]


@on_both
async def test_large_files_and_their_question_get_one_answer(bot):
    answer_only_to(bot, "a question")
    await bot.start()
    for name in "abc":
        bot.say("", uploads=(Upload(f"{name}.txt", "text/plain", b"tide tables\n" * 50_000),))
    assert await bot.ask("a question") == ["Whole."]
    assert bot.model.requests[-1].prompt.count("[File ") == 3


@on_both
async def test_a_mention_covers_the_rest_across_a_restart(bot):
    answer_only_to(bot, "a question", "the tide tables")
    await bot.start(channel={"group_policy": "open"}, limits={"shutdown_seconds": 0.01})
    group = bot.chat.group()
    bot.say("a question", chat=group, mention=True)
    await bot.model.request()
    await bot.restart()
    assert await bot.ask("the tide tables", chat=group, content=Forward()) == ["Whole."]


@on_both
async def test_once_answered_a_mention_covers_nothing_more(bot):
    await bot.start(channel={"group_policy": "open"})
    group = bot.chat.group()
    await bot.ask("hello", chat=group, mention=True)
    assert await bot.ask("for you all", chat=group, uploads=(NOTES,)) == []


async def test_anothers_message_is_no_part_of_the_thought(bot):
    await bot.start(channel={"group_policy": "open"})
    group = bot.chat.group()
    release = asyncio.Event()

    async def respond(request):
        await release.wait()
        return "Done."

    bot.model.respond = respond
    bot.say("a question", chat=group, mention=True)
    await bot.model.request()
    bot.say("news", user=6, chat=group, content=Forward())
    await bot.received()
    release.set()
    await bot.idle()
    assert (len(bot.model.requests), bot.chat.shown(group)) == (1, ["Done."])


@pytest.mark.parametrize("begun", ["a tool", "a preview"])
async def test_a_turn_that_has_run_or_shown_something_goes_on(bot, begun):
    ran = []

    def counter(api):
        @api.tool
        def count() -> str:
            """Count."""
            ran.append(1)
            return "ok"

    await bot.start(counter)
    release = asyncio.Event()
    if begun == "a tool":
        bot.model.reply(Answer(tool_calls=[call("count")]))
    bot.model.reply(
        Answer(deltas=["First. ", "Done."], hold=release, hold_after=begun == "a preview"), "Second."
    )
    bot.say("a question")
    await until(lambda: len(bot.model.requests) == 2 or bot.chat.ever_shown(USER))
    bot.say("news", content=Forward())
    await bot.received()
    release.set()
    await bot.idle()
    assert (bot.chat.shown(USER), len(ran)) == (["First. Done.", "Second."], begun == "a tool")
