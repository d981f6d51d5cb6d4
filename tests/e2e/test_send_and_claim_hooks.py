import asyncio
import threading

import pytest
from brisk import GROUPS, brisk, drained, held  # noqa: F401

from replylane.dispatcher.stored_lane import UNDELIVERED
from replylane.host.testing import USER, Answer, call, until


def footer(api):
    @api.on("message_sending")
    async def sign(event):
        return {"content": event.content + " ~"}


async def test_every_kind_of_output_passes_each_send_hook_once_whatever_the_retries(bot, each_platform):
    seen = {"payload": [], "text": [], "sent": []}

    def watcher(api):
        def record(name, text, event):
            if not (getattr(event, "is_preview", False) or getattr(event, "is_label", False)):
                seen[name].append(text)

        api.on("reply_payload_sending", lambda e: record("payload", e.payload.text, e), previews="filter")
        api.on("message_sending", lambda e: record("text", e.content, e), previews="filter")
        api.on("message_sent", lambda e: record("sent", e.content, e))

    await bot.start(watcher)
    bot.model.reply(
        Answer(tool_calls=[call("message", text="caption", files=["https://example.org/a.png"])]),
        Answer(deltas=["Streamed. ", "Reply."], gap=0.03),
        Answer(status=400),
    )
    for text in ("go", "fail", "/new"):
        bot.chat.fail(5, "unavailable", "unavailable")
        bot.say(text)
        await drained(bot)
    assert len(bot.chat.shown(5)) == 4
    assert seen["payload"] == seen["text"] == bot.chat.shown(5)
    assert sorted(seen["sent"]) == sorted(bot.chat.shown(5))


async def test_a_cancelled_reply_has_no_fallback_and_a_lengthened_one_is_split(bot, each_platform):
    def editor(api):
        api.on(
            "message_sending", lambda e: {"cancel": True} if "hush" in e.content else {"content": "w " * 3000}
        )

    await bot.start(editor)
    assert await bot.ask("hush") == [] == await held(bot)
    chunks = await bot.ask("grow")
    assert len(chunks) > 1 and " ".join(chunks).split() == ["w"] * 3000


@pytest.mark.parametrize("fail_closed", [False, True])
async def test_a_blocked_handler_is_named_and_its_late_result_ignored(
    bot, each_platform, caplog, fail_closed
):
    release = threading.Event()

    def sleeper(api):
        @api.on("message_sending", fail_closed=fail_closed)
        def block(event):
            if "hang" in event.content and not release.is_set():
                release.wait(20)
                return {"content": "late"}

    await bot.start(sleeper)
    bot.say("hang")
    await bot.expire_budgets("sleeper")
    await until(lambda: bot.chat.shown(5))
    release.set()
    await bot.ask("next")
    await bot.chat.wait_for(5, "You said: hang")  # a guard that works again is asked anew
    first, *later = bot.chat.shown(5)
    assert first == (UNDELIVERED if fail_closed else "You said: hang")
    assert sorted(later) == ["You said: hang"] * fail_closed + ["You said: next"]
    assert "sleeper" in caplog.text


async def test_a_hook_that_sends_neither_deadlocks_nor_recurses(bot, each_platform):
    def chatty(name):
        def register(api):
            async def comment(event, ctx):
                await api.send(ctx.conversation, name)

            api.on(name, comment)

        return register

    await bot.start({"before": chatty("message_sending"), "after": chatty("message_sent")})
    bot.say("hello")
    await until(lambda: len(bot.chat.shown(5)) >= 5)
    await drained(bot)
    assert sorted(bot.chat.shown(5)) == ["You said: hello", *["message_sending"] * 2, *["message_sent"] * 2]


async def test_all_hooks_of_a_turn_see_the_same_ids(bot):
    names = ["message_received", "before_dispatch", "reply_dispatch", "before_prompt_build", "llm_input"]
    names += ["agent_end", "reply_payload_sending", "message_sending", "message_sent"]
    ids = {}

    def recorder(name):
        return lambda event, ctx: ids.update({name: (ctx.session_key, ctx.run_id, ctx.turn.turn_id)})

    await bot.start({"watcher": lambda api: [api.on(name, recorder(name)) for name in names] and None})
    await bot.ask("hello")
    assert sorted(ids) == sorted(names)
    [shared] = set(ids.values())
    assert all(shared)


async def test_before_dispatch_takes_a_message_from_later_claimers_and_the_model(bot, each_platform):
    later = []

    def faq(api):
        api.on("before_dispatch", lambda e: {"handled": e.content == "hours", "text": "9 to 5"}, priority=1)
        api.on("before_dispatch", lambda e: later.append(e.content))
        api.on("reply_dispatch", lambda e: later.append(e.ctx.text))

    await bot.start(faq, footer)
    assert await bot.ask("hours") == ["9 to 5 ~"]
    assert (later, bot.model.requests) == ([], [])
    assert await bot.ask("other") == ["You said: other ~"]


async def test_reply_dispatch_answers_through_the_dispatcher_and_gets_a_receipt(bot, each_platform):
    receipts = []

    def agent(api):
        @api.on("reply_dispatch")
        async def answer(event, ctx):
            ctx.dispatcher.append_before_deliver(lambda payload, info: payload.text.upper())
            ctx.dispatcher.send_block_reply("working")
            await asyncio.to_thread(ctx.dispatcher.send_final_reply, "done")
            receipts.append(await ctx.dispatcher.wait_for_idle())
            return {"handled": True}

    await bot.start(agent, footer)
    assert await bot.ask("go") == ["WORKING ~", "DONE ~"]
    bot.chat.fail(5, "unavailable")
    bot.say("again")
    await drained(bot)
    assert [receipt.counts["final"] for receipt in receipts] == [{"delivered": 1}, {"deferred": 1}]
    assert not bot.model.requests


def desk(api):
    @api.command("desk")
    async def bind(invocation):
        await api.bind(invocation.conversation)

    @api.on("inbound_claim")
    async def claim(event):
        if event.content == "slow":
            await asyncio.sleep(60)
        assert event.content != "crash"
        return {"handled": event.content != "pass", "reply": {"text": f"Desk: {event.content}"}}


async def test_inbound_claim_takes_only_its_bound_chat_and_says_when_it_does_not(bot, each_platform):
    await bot.start(desk, footer)
    await bot.ask("/desk")
    await bot.restart()
    assert await bot.ask("hello") == ["Desk: hello ~"]
    for text, verb in (("pass", "passed"), ("crash", "failed")):
        assert await bot.ask(text) == [
            f"The plugin desk {verb} on that message. This chat stays bound to it. ~"
        ]
    assert await bot.ask("/new") == ["Started a new conversation. ~"]
    assert not bot.model.requests
    assert await bot.ask("hello", 6) == ["You said: hello ~"]


async def test_a_claim_that_never_ends_is_bounded_by_the_intake_deadline(bot):
    await bot.start(desk, limits={"intake_seconds": 0.3})
    await bot.ask("/desk")
    bot.say("slow")
    await bot.chat.wait_for(5, "The plugin desk failed")
    assert await bot.ask("next") == ["Desk: next"]


@pytest.mark.parametrize(("plugin", "problem"), [("gone", "is not loaded"), ("desk", "takes no messages")])
async def test_a_binding_that_nobody_serves_is_mentioned_once_and_then_answered(bot, plugin, problem):
    group = bot.chat.group()
    await bot.start({plugin: desk}, channel={"groups": {str(group): {"require_mention": False}}})
    await bot.ask("/desk", chat=group)
    bot.host.inline_plugins = {"desk": lambda api: None}
    await bot.host.reload(bot.config())
    notice, answer = await bot.ask("one", chat=group)
    assert problem in notice and answer.endswith("one")
    assert await bot.ask("two", chat=group) == ["You said: User 5: two"]


async def test_a_channel_adds_a_stage_with_its_own_budget_to_one_dispatch(bot, monkeypatch):
    async def check(payload, info):
        await asyncio.Event().wait()

    def prepare_dispatch(dispatcher, message):
        if message.text == "slow":
            dispatcher.append_before_deliver(check, timeout_ms=70_000)

    await bot.start()
    monkeypatch.setattr(next(iter(bot.host.accounts)).channel, "prepare_dispatch", prepare_dispatch)
    bot.say("slow")
    assert await bot.expire_budgets() == [70_000]
    await bot.idle()

    assert await bot.ask("next") == ["You said: next"]
    assert "You said: slow" not in bot.chat.ever_shown(USER)
