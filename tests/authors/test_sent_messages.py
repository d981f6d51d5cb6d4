import asyncio

import pytest
from lending import api_of, chat_of

from replylane.hooks import ReplyPayload, replace
from replylane.host.testing import OWNER, USER, Answer, Fault, until

pytestmark = pytest.mark.usefixtures("each_platform")


async def posted(bot, text, *plugins, **options):
    api = await api_of(bot, *plugins)
    chat, _ = await chat_of(bot, api, USER)
    return api, chat, await api.post(chat, text, **options)


async def status(sending):
    return (await (await sending).outcome()).status


def guard(api):
    @api.before_deliver(previews="filter")
    async def check(payload, info):
        if "boom" in payload.text and guard.is_broken:
            raise RuntimeError
        return None if "stop" in payload.text else replace(payload, text=payload.text.replace("pin", "***"))


@pytest.fixture(autouse=True)
def broken_guard():
    guard.is_broken = True


async def test_a_message_is_edited_reacted_to_and_deleted(bot):
    api, chat, message = await posted(bot, "one")
    outcome = await message.outcome()
    [shown] = bot.chat.messages(USER)
    assert (outcome.status, outcome.message_ids) == ("delivered", (str(shown.id),))
    assert await status(message.edit("two")) == "delivered"
    assert [(each.id, each.text) for each in bot.chat.messages(USER)] == [(shown.id, "two")]
    assert await status(message.react("👍")) == "delivered"
    assert bot.chat.reactions[shown.id] == {"👍"}
    assert await status(message.react("👍", remove=True)) == "delivered"
    assert not bot.chat.reactions[shown.id]
    assert await status(message.delete()) == "delivered"
    assert await status(message.edit("three")) == "replaced"
    assert bot.chat.shown(USER) == []
    assert await api.send(chat, "as before") is True


async def test_an_edit_grows_and_shrinks_a_message(bot):
    _, _, message = await posted(bot, "short")
    grown = await (await message.edit("word " * 1000)).outcome()
    assert len(grown.message_ids) == len(bot.chat.shown(USER)) > 1
    shrunk = await (await message.edit("short again")).outcome()
    assert shrunk.message_ids == grown.message_ids[:1] and bot.chat.shown(USER) == ["short again"]


async def test_edits_pass_the_guards(bot):
    _, _, message = await posted(bot, "one", guard)
    assert await status(message.edit("the pin is")) == "delivered"
    assert await status(message.edit("stop")) == "cancelled"
    assert await status(message.edit("boom")) == "held"
    assert bot.chat.ever_shown(USER)[0] == "one" and len(bot.chat.ever_shown(USER)) == 2
    assert "pin" not in bot.chat.shown(USER)[0]


async def test_a_withheld_version_cannot_undo_a_later_one(bot):
    _, _, message = await posted(bot, "boom 1", guard)
    assert (await message.outcome()).status == "held"
    assert await status(message.edit("two")) == "delivered"
    withheld = await message.edit("boom 3")
    assert (await withheld.outcome()).status == "held"
    assert await status(message.edit("four")) == "delivered"
    assert [(await each.outcome()).status for each in (message, withheld)] == ["replaced"] * 2
    assert await bot.operator.outbox(9) == [] and bot.chat.shown(USER)[-1] == "four"


async def test_an_operators_late_retry_shows_no_old_version(bot):
    api = await api_of(bot)
    chat, _ = await chat_of(bot, api, USER)
    bot.chat.fail(USER, "refused")
    message = await api.post(chat, "old")
    assert (await message.outcome()).status == "held"
    assert await status(message.edit("new")) == "delivered"
    await bot.operator.retry(int(message.id))
    assert (await message.outcome()).status == "replaced"
    assert "old" not in bot.chat.ever_shown(USER)


async def test_edits_outlive_an_outage_and_a_restart_and_do_not_pile_up(bot):
    _, _, message = await posted(bot, "0")
    await message.outcome()
    bot.chat.fault_for = lambda chat: Fault("unavailable")
    edits = [await message.edit(str(number)) for number in range(1, 21)]
    assert (await edits[-1].outcome(0.05)).status == "pending"
    await bot.stop()
    bot.chat.fault_for = lambda chat: None
    api = await api_of(bot)
    await bot.chat.wait_for(USER, "20")
    assert bot.chat.ever_shown(USER) == ["0", "20"]
    assert await status((await api.message(message.id)).delete()) == "delivered"
    assert bot.chat.shown(USER) == []


async def test_a_refused_change_fails_and_is_not_held(bot):
    _, _, message = await posted(bot, "one")
    await message.outcome()
    bot.chat.fail(USER, "refused")
    outcome = await (await message.edit("two")).outcome()
    assert outcome.status == "failed" and outcome.reason
    assert await bot.operator.outbox(9) == [] and bot.chat.shown(USER) == ["one"]


async def test_mistakes_are_named(bot):
    others = []
    api, chat, message = await posted(bot, "one", {"other": others.append})
    with pytest.raises(ValueError, match="cannot add a file"):
        await message.edit(ReplyPayload(media_url="https://example.com/a.png"))
    with pytest.raises(ValueError, match="needs text"):
        await message.edit(" ")
    for owner, id in ((others[0], message.id), (api, "nonsense")):
        with pytest.raises(LookupError, match="no message"):
            await owner.message(id)
    assert await status(api.post(chat, "")) == "cancelled"


async def test_the_history_has_the_last_version_and_nothing_deleted(bot):
    api, chat, message = await posted(bot, "first version")
    await message.edit("last version")
    await (await api.post(chat, "deleted")).delete()
    await status((await api.post(chat, "private", in_history=False)).edit("private too"))
    await bot.ask("hi")
    seen = str(bot.model.requests[-1].messages)
    assert "last version" in seen and not any(word in seen for word in ("first", "deleted", "private"))


async def test_an_edit_leaves_a_live_preview_alone(bot):
    _, _, message = await posted(bot, "status")
    go = asyncio.Event()
    bot.model.reply(Answer(deltas=["Part one.\n", "Part two."], hold=go, hold_after=1))
    bot.say("go")
    await until(lambda: any("Part one" in text for text in bot.chat.ever_shown(USER)))
    before = [each.id for each in bot.chat.messages(USER)]
    assert await status(message.edit("status 2")) == "delivered"
    assert [each.id for each in bot.chat.messages(USER)] == before
    go.set()
    await bot.idle()
    assert bot.chat.shown(USER) == ["status 2", "Part one.\nPart two."]


async def test_handles_work_from_a_thread_and_on_a_users_message(bot):
    def plugin(api):
        @api.command("work")
        def work(call):
            api.react(call.conversation, call.message.message_id, "👀")
            return api.post(call.conversation, "begun").edit("ended").outcome().status

    await bot.start(plugin)
    id = bot.say("/work")
    await bot.idle()
    assert bot.chat.shown(USER) == ["ended", "delivered"] and bot.chat.reactions[id] == {"👀"}


async def test_reactions_reach_their_handlers_in_order(bot):
    heard, by_owners = [], []

    def plugin(api):
        api.on_reaction(lambda event: 1 / 0)
        api.on_reaction(owners_only=True)(by_owners.append)

        @api.on_reaction
        async def hear(event):
            heard.append((event.message_id, event.identity, event.added, event.removed))
            return "Sorry." if "👎" in event.added else None

    await bot.start(plugin)
    await bot.ask("hi")
    await bot.ask("hi", OWNER)
    [answer] = bot.chat.messages(USER)
    await bot.react(answer.id, "👎")
    await bot.react(answer.id, "👎", remove=True)
    await bot.idle()
    who = (str(answer.id), f"{bot.chat.channel}:{USER}")
    assert heard == [(*who, ("👎",), ()), (*who, (), ("👎",))] and not by_owners
    assert bot.chat.shown(USER)[1:] == ["Sorry."] and len(bot.model.requests) == 2
    await bot.react(bot.chat.messages(OWNER)[0].id, "👍", OWNER)
    await bot.idle()
    assert [event.added for event in by_owners] == [("👍",)]


async def test_a_slow_reaction_handler_holds_up_no_message(bot):
    go = asyncio.Event()

    def plugin(api):
        @api.on_reaction
        async def slow(event):
            await go.wait()

    await bot.start(plugin)
    await bot.ask("hi")
    await bot.react(bot.chat.messages(USER)[0].id, "👍")
    bot.say("next")
    await bot.chat.wait_for(USER, "You said: next")
    go.set()


async def test_a_channel_that_cannot_edit_says_so_and_sends_nothing(bot):
    _, _, message = await posted(bot, "one")
    [account] = bot.host.accounts
    account.channel.can_edit = False
    outcome = await (await message.edit("two")).outcome()
    assert (outcome.status, outcome.reason) == ("failed", "this channel cannot edit messages")
    assert bot.chat.ever_shown(USER) == ["one"]


async def test_a_withheld_edit_shows_once_its_guard_works(bot):
    _, _, message = await posted(bot, "one", guard)
    assert await status(message.edit("boom")) == "held"
    guard.is_broken = False
    await bot.restart()
    await bot.chat.wait_for(USER, "boom")
    assert bot.chat.shown(USER) == ["boom"]


async def test_a_send_that_joins_the_lane_as_an_edit_begins_does_not_spoil_it(bot, monkeypatch):
    api, chat, message = await posted(bot, "one")
    await message.outcome()
    handles = bot.host.store.outbox.handles
    read = handles.posted

    async def send_meanwhile(id):
        if any(queue.row_ids() for queue in bot.host.conversations.active.values()):
            await api.send(chat, "meanwhile")
        return await read(id)

    monkeypatch.setattr(handles, "posted", send_meanwhile)
    assert await status(message.edit("two")) == "delivered"
    await bot.idle()
    assert bot.chat.shown(USER) == ["two", "meanwhile"]
