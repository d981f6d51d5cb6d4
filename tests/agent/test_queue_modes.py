import asyncio

import pytest
from agent_kit import GROUPS, Tools, calls, on, open_group, seen, stored, waiting

from replylane.host.testing import OWNER, Answer, call, until


async def held(bot, text="one", user=5, **where):
    """Begin a turn that ends when the result is set."""
    bot.model.reply(Answer("first", hold=(hold := asyncio.Event()), hold_after=0))
    number = len(bot.model.requests) + 1
    bot.say(text, user, **where)
    await bot.model.request(number)
    return hold


@pytest.mark.parametrize(
    ("mode", "prompts"),
    [("collect", ["two\n\nthree"]), ("followup", ["two", "three"]), ("steer", ["two", "three"])],
)
async def test_messages_during_an_answer_wait_for_it(bot, mode, prompts):
    await bot.start(session={} if mode == "collect" else {"queue_mode": mode})
    hold = await held(bot)
    bot.say("two")
    bot.say("three")
    await waiting(bot, 2)
    hold.set()
    await bot.idle()
    assert bot.chat.shown(5) == ["first", *(f"You said: {prompt}" for prompt in prompts)]


async def test_interrupt_drops_the_running_answer_but_keeps_its_question(bot):
    await bot.start(channel={"queue_mode": "interrupt"})
    await held(bot)
    await bot.ask("two")
    assert await stored(bot) == ["one", "two", "You said: one\n\ntwo"] and len(bot.chat.shown(5)) == 1


async def _steer(bot, *messages, where=None):
    await bot.start({"tools": (tools := Tools())}, session={"queue_mode": "steer"}, channel=GROUPS)
    where = where or {}
    bot.model.reply(Answer(tool_calls=[call("wait"), call("echo", text="second tool")]))
    bot.say("one", **where)
    await until(lambda: tools.ran)
    for text, user in messages:
        bot.say(text, user, **where)
    await waiting(bot, len(messages))
    tools.go.set()
    await bot.idle()
    return tools.ran


async def test_steer_joins_the_turn_after_the_running_tool_and_skips_the_rest(bot):
    assert await _steer(bot, ("two", 5), ("three", 5)) == ["wait"]
    assert seen(bot)[2:] == ["waited", "Not run: the user sent a new message first.", "two\n\nthree"]
    assert len(bot.model.requests) == 2 and len(bot.chat.shown(5)) == 1


async def test_a_steering_message_must_pass_the_gate(bot):
    def gate(event):
        return {"outcome": "block", "reason": "no"} if "two" in event.prompt else None

    await bot.start(on("before_agent_run", gate))
    await bot.stop()
    assert await _steer(bot, ("two", 5)) == ["wait", "second tool"]
    assert "two" not in seen(bot) and "blocked by" in bot.chat.shown(5)[-1]


async def test_another_sender_cannot_steer(bot):
    assert await _steer(bot, ("two", 6), where=open_group(bot)) == ["wait", "second tool"]
    assert [request.prompt[-3:] for request in bot.model.requests] == ["one", "one", "two"]


@pytest.mark.parametrize("mode", ["collect", "interrupt"])
async def test_another_sender_neither_interrupts_an_owner_nor_shares_an_owners_turn(bot, mode):
    await bot.start(channel=GROUPS, session={"queue_mode": mode}, tools={"private_in_groups": True})
    group = open_group(bot)
    hold = await held(bot, "one", 6, **group)
    bot.say("two", OWNER, **group)
    bot.say("three", 5, **group)
    await waiting(bot, 2)
    hold.set()
    await bot.idle()
    turns = [(request.prompt.split(": ", 1)[1], "read" in request.tools) for request in bot.model.requests]
    assert turns == [("one", False), ("two", True), ("three", False)]
    assert bot.chat.shown(group["chat"])[0] == "first"


async def test_chats_that_share_a_session_take_turns(bot):
    await bot.start(session={"dm_scope": "main"})
    hold = await held(bot)
    bot.say("two", 6)
    await waiting(bot, 1)
    hold.set()
    await bot.idle()
    assert seen(bot) == ["one", "first", "two"] and bot.chat.shown(6) == ["You said: two"]


async def test_stop_acts_ahead_of_the_queue_on_the_senders_own_work(bot, each_platform):
    await bot.start(channel=GROUPS)
    group = open_group(bot)
    await held(bot, **group)
    bot.say("queued", **group)
    bot.say("/stop", 6, **group)
    await bot.chat.wait_for(group["chat"], "Nothing of yours")
    assert await bot.ask("/stop", **group) == ["Stopped."] and len(bot.model.requests) == 1
    await held(bot, **group)
    assert await bot.ask("/stop", OWNER, **group) == ["Stopped."]


async def test_a_turn_past_its_deadline_ends_with_a_notice(bot):
    await bot.start(limits={"turn_seconds": 0.1})
    bot.model.respond = lambda request: Answer("late", hold=asyncio.Event(), hold_after=0)
    [notice] = await bot.ask("hi")
    assert "too long" in notice


@pytest.mark.parametrize("hook", ["reply_dispatch", "before_agent_reply"])
async def test_steering_takes_no_message_past_a_plugin_that_would_claim_it(bot, hook):
    claim = on(hook, lambda event: {"handled": True} if "private matter" in str(event) else None)
    await bot.start(claim, {"tools": (tools := Tools())}, session={"queue_mode": "steer"})
    bot.model.reply(calls("wait"), "done")
    bot.say("go")
    await until(lambda: tools.ran)
    bot.say("private matter")
    await waiting(bot, 1)
    tools.go.set()
    await bot.idle()
    assert [request.prompt for request in bot.model.requests] == ["go", "go"]
