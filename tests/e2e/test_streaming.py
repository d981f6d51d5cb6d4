import asyncio
import json
import time
from pathlib import Path

import pytest
from brisk import GROUPS, brisk, drained  # noqa: F401

from replylane.dispatcher import preview
from replylane.dispatcher.outbox import OutboundMessage
from replylane.hooks.messages import Conversation, ReplyPayload
from replylane.hooks.registration import build_registration
from replylane.host.store import Store, database_for
from replylane.host.testing import Answer, Fault, HostProcess, until

CASES = json.loads((Path(__file__).parent.parent / "cases" / "replies.json").read_text("utf-8"))


def paused(bot, *deltas):
    """Queue an answer that stops after its first piece, until the result is set."""
    go = asyncio.Event()
    bot.model.reply(Answer(deltas=deltas, hold=go))
    return go


async def in_group(bot, *plugins):
    """In a group, both platforms show a preview as a message."""
    group = bot.chat.group()
    await bot.start(*plugins, channel=GROUPS)
    return group


def source(case):
    given = case["input"]
    return given if isinstance(given, str) else "".join(part * times for part, times in given["parts"])


@pytest.mark.parametrize("streamed", [False, True])
async def test_awkward_replies_read_well(bot, each_platform, streamed):
    def respond(request):
        text = source(CASES[int(request.prompt)])
        size = max(2, len(text) // 25)
        deltas = [text[at : at + size] for at in range(0, len(text), size)]
        return Answer(deltas=deltas, gap=0.02) if streamed else Answer(text, stream=False)

    await bot.start(channel={"streaming": streamed})
    bot.model.respond = respond
    for number in range(len(CASES)):
        bot.say(str(number), 100 + number)
    await drained(bot)
    for chat, case in enumerate(CASES, 100):
        text, at = "\n".join(bot.chat.shown(chat)), 0
        assert bool(text) == bool(case["must_show"]), case["id"]
        for piece in case["must_show"]:
            assert (at := text.find(piece, at)) >= 0, (case["id"], piece)
        assert {p: text.count(p) for p in case.get("must_count", {})} == case.get("must_count", {}), case[
            "id"
        ]
        if case["id"].startswith(("reasoning", "silent")) and "close-only" not in case["id"]:
            text = "\n".join(bot.chat.ever_shown(chat))
        assert [piece for piece in case["must_not_show"] if piece in text] == [], case["id"]
    previews = sum(len(bot.chat.ever_shown(chat)) - len(bot.chat.shown(chat)) for chat in bot.chat.chats)
    assert bool(previews) == streamed


async def test_a_fast_stream_is_merged_into_about_one_preview_a_second(bot, each_platform, monkeypatch):
    monkeypatch.setattr(preview, "EVERY_SECONDS", 1)
    await bot.start()
    bot.model.reply(Answer(deltas=["word ", "", " "] * 40, gap=0.01))
    began = time.monotonic()
    await bot.ask("go")
    previews = bot.chat.ever_shown(5)[:-1]
    assert 1 <= len(previews) <= 1 + time.monotonic() - began
    assert len(set(previews)) == len(previews) and all(map(str.strip, previews))


@pytest.mark.parametrize(
    ("faults", "keeps_its_place"),
    [((), True), (("cut_after",), True), (("refused",), False), (("unavailable",) * 3, False)],
)
async def test_the_final_edit_leaves_one_full_answer(bot, each_platform, faults, keeps_its_place):
    group = await in_group(bot)
    go = paused(bot, "First. ", "Second.")
    bot.say("go", chat=group, mention=True)
    draft = await bot.chat.wait_for(group, "First.")
    bot.chat.fail(group, *faults)
    next(iter(bot.host.accounts)).route.pacer.try_preview = lambda *chat: (
        None
    )  # the faults are for the final edit
    go.set()
    await drained(bot)
    [message] = bot.chat.messages(group)
    assert (message.text, message.id == draft.id) == ("First. Second.", keeps_its_place)


@pytest.mark.parametrize("each_platform", ["discord"], indirect=True)
@pytest.mark.parametrize("fault", ["cut_before", "cut_after"])
async def test_a_preview_that_got_no_response_costs_no_reply_and_leaves_no_copy(bot, each_platform, fault):
    await bot.start()
    bot.chat.fail(5, fault)
    bot.model.reply(Answer(deltas=["Same."], gap=0.1))
    await bot.ask("go")
    await drained(bot)
    assert bot.chat.shown(5) == ["Same."]
    assert await bot.host.store.outbox.counts() == {}


async def test_a_429_on_a_preview_pauses_the_chat_and_frees_the_turn(bot, each_platform):
    group = await in_group(bot)
    bot.chat.fail(group, Fault("rate_limit", 150))
    go = paused(bot, "First. ", "Second.")
    bot.say("go", chat=group, mention=True)
    await until(lambda: bot.chat.rate_limited)
    go.set()
    await bot.idle()
    assert bot.chat.ever_shown(group) == []
    assert [entry.state for entry in await bot.operator.outbox(10)] == ["queued"]


@pytest.mark.parametrize("previews", [None, "filter", "ignore"])
async def test_previews_follow_what_a_hook_declares(bot, each_platform, previews):
    def redactor(api):
        @api.on("message_sending", **({"previews": previews} if previews else {}))
        async def hide(event):
            return {"content": event.content.replace("KEY:1234:5678", "[hidden]")}

    await bot.start(redactor)
    go = paused(bot, "Look. It is KEY:1234:", "5678. ", "Done.")
    bot.say("go")
    await (until(lambda: bot.chat.ever_shown(5)) if previews else asyncio.sleep(0.1))
    assert (
        bot.chat.ever_shown(5)
        == {None: [], "filter": ["Look."], "ignore": ["Look. It is KEY:1234:"]}[previews]
    )
    go.set()
    await bot.idle()
    assert bot.chat.shown(5) == ["Look. It is [hidden]. Done."]
    assert previews == "ignore" or "KEY" not in str(bot.chat.ever_shown(5))


async def test_a_filter_that_fails_ends_the_previews(bot, each_platform):
    asked = []

    def broken(api):
        @api.on("message_sending", previews="filter")
        async def fail_on_previews(event):
            asked.append(event.is_preview)
            assert not event.is_preview

    await bot.start(broken)
    go = paused(bot, "First. ", "Second. ", "Third.")
    bot.say("go")
    await until(lambda: asked)
    go.set()
    await bot.idle()
    assert (asked, bot.chat.ever_shown(5)) == ([True, False], ["First. Second. Third."])


CENSOR = """
def register(api):
    @api.on("message_sending", previews="filter")
    async def censor(event):
        return {"cancel": "forbidden" in event.content}
"""


@pytest.mark.parametrize("is_killed", [False, True])
async def test_a_preview_whose_final_is_stopped_is_deleted(bot, each_platform, is_killed):
    group = bot.chat.group()
    (bot.folder / "censor.py").write_text(CENSOR)
    host = HostProcess(bot.folder, bot.tree(GROUPS, plugins={"paths": ["censor.py"]}))
    go = paused(bot, "Harmless. ", "Then forbidden.")
    bot.model.reply("Now forbidden.")
    try:
        await (host.start() if is_killed else bot.start())
        await until(lambda: bot.chat.connected)
        bot.chat.say(5, "go", chat=group, mention=True)
        await bot.chat.wait_for(group, "Harmless.")
        if is_killed:
            await noted_preview(bot)
    finally:
        await host.kill()
    await bot.start() if is_killed else go.set()
    await until(lambda: not bot.chat.shown(group))
    await drained(bot)
    assert bot.chat.ever_shown(group) == ["Harmless."]


async def noted_preview(bot):
    """A kill before the preview's id is stored would leave it, on Telegram, where nobody can find it."""
    async with Store(database_for(bot.config())) as store:
        while not (await store.outbox.rows("preview", 1))[0].progress.message_id:
            await asyncio.sleep(0.01)


async def test_a_preview_left_by_a_restart_is_not_edited_into_a_later_reply(bot, each_platform):
    group = await in_group(bot)
    paused(bot, "First. ", "Second.")
    bot.say("go", chat=group, mention=True)
    left = await bot.chat.wait_for(group, "First.")
    await noted_preview(bot)
    await bot.stop()
    async with Store(database_for(bot.config())) as store:
        to = Conversation(each_platform, "default", str(group))
        await store.outbox.save(store.outbox.new_item(to.key, OutboundMessage(to, ReplyPayload("Later."))))
    bot.model.reply("Afresh.")
    await bot.start()
    await bot.chat.wait_for(group, "Afresh.")
    await drained(bot)
    assert bot.chat.shown(group) == ["Later.", "Afresh."] and left.id not in bot.chat.chats[group]


async def test_a_cancelled_final_withdraws_its_telegram_draft(bot):
    await bot.start(channel={"drafts": True})
    go = paused(bot, "Thinking aloud. ", "")
    bot.say("go")
    await until(lambda: bot.telegram.drafts.get(5))
    bot.host.hooks.replace(
        [build_registration("late", "message_sending", lambda event: {"cancel": True}, {})]
    )
    go.set()
    await drained(bot)
    assert (bot.telegram.drafts[5], bot.chat.shown(5)) == ("", [])


@pytest.mark.sqlite_only
async def test_a_drafts_own_stop_button_ends_the_turn(bot):
    await bot.start(channel={"drafts": True})
    go = paused(bot, "Thinking aloud. ", "The rest.")
    bot.say("go")
    await until(lambda: bot.telegram.drafts.get(5))
    bot.telegram.stop_draft(5)
    await bot.chat.wait_for(5, "Stopped")
    go.set()
    await drained(bot)
    assert not any("The rest" in text for text in bot.chat.ever_shown(5))


@pytest.mark.sqlite_only
async def test_the_first_preview_holds_a_few_words_and_becomes_the_answer(bot, each_platform, monkeypatch):
    monkeypatch.setattr(preview, "EVERY_SECONDS", 60)
    await bot.start()
    bot.model.reply(Answer(deltas=["I", " think", " that it", " works", " well", "."], gap=0.05))
    await bot.ask("go")
    assert bot.chat.shown(5) == ["I think that it works well."]
    assert all(text.startswith("I think that it ") for text in bot.chat.ever_shown(5))
    assert not getattr(bot.chat, "drafts", None)


async def test_a_configured_secret_is_masked_even_half_streamed(bot, each_platform):
    await bot.start()
    key = bot.model.api_key
    go = paused(bot, f"The key is {key[:15]}", f"{key[15:]}, and the token {bot.chat.settings['token']}")
    bot.say("go")
    await until(lambda: bot.chat.ever_shown(5))
    go.set()
    await bot.idle()
    assert bot.chat.ever_shown(5)[0] == "The key is"
    assert bot.chat.shown(5) == ["The key is [secret], and the token [secret]"]


async def test_a_silent_token_never_shows_letter_by_letter_yet_a_real_no_arrives(bot, each_platform):
    await bot.start()
    bot.model.reply(*(Answer(deltas=list(text), gap=0.01) for text in ("NO_REPLY", "NO")))
    assert await bot.ask("quiet") + await bot.ask("really?") == ["NO"] == bot.chat.ever_shown(5)


async def test_errors_come_from_the_provider_and_never_from_wording(bot, each_platform):
    await bot.start()
    bot.model.reply("Error 402: rate limit exceeded.", Answer(status=400, error="raw body"), "", "", "")
    assert await bot.ask("one") == ["Error 402: rate limit exceeded."]
    for text in ("two", "three"):
        [notice] = await bot.ask(text)
        assert len(notice) < 200 and "raw body" not in notice and text not in notice


async def test_a_reply_to_another_message_does_not_take_over_a_preview(bot, each_platform):
    bot.model.reply(Answer(deltas=["First line.\n", "Second line."], hold=(go := asyncio.Event())))
    await bot.start(channel={"group_policy": "open"})
    group = bot.chat.group()
    bot.say("go", chat=group, mention=True)
    await until(lambda: bot.chat.ever_shown(group))
    stop = bot.say("/stop", 6, chat=group, mention=True)

    assert (await bot.chat.wait_for(group, "Nothing of yours")).reply_to == stop
    go.set()
    await bot.idle()
    assert bot.chat.shown(group)[1:] == ["First line.\nSecond line."]
