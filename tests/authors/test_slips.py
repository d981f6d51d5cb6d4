"""A plugin author's small mistakes let nothing through, and harm no chat."""

import asyncio

import pytest

from replylane.dispatcher.stored_lane import UNDELIVERED
from replylane.hooks import Conversation, catalog, events
from replylane.hooks.registration import build_registration
from replylane.hooks.runner import HookFailed, HookRunner
from replylane.host.testing import OWNER, USER, until

HERE = Conversation("telegram", "default", str(USER))


async def ask_with(bot, hook, handler):
    await bot.start({"plugin": lambda api: api.on(hook, handler)})
    return await bot.ask("hi")


@pytest.mark.parametrize("hook", ["message_sending", "reply_payload_sending"])
@pytest.mark.parametrize("result", [{"cancel": True, "why": "a leak"}, {"cancel": "yes"}])
async def test_a_malformed_cancel_withholds_the_reply(bot, hook, result):
    assert await ask_with(bot, hook, lambda event: result) == [UNDELIVERED]
    assert [(entry.state, entry.text) for entry in await bot.operator.outbox(5)] == [("held", "You said: hi")]


async def test_a_mistyped_status_refuses_a_subagent():
    hooks = HookRunner([build_registration("p", "subagent_spawning", lambda event: {"status": "eror"}, {})])
    event = events.SubagentSpawningEvent(child_session_key="child", agent_id="main")
    with pytest.raises(HookFailed):
        await hooks.run(catalog.SUBAGENT_SPAWNING, event, events.TurnContext())


@pytest.mark.parametrize(
    ("hook", "result"),
    [
        ("message_sending", {"content": "mine", "cancel": None}),
        ("reply_payload_sending", {"payload": {"text": "mine", "media_urls": None}}),
        ("reply_payload_sending", {"payload": "mine"}),
        ("before_agent_reply", {"handled": True, "reply": "mine"}),
    ],
)
async def test_none_is_left_out_and_a_string_is_a_payload(bot, hook, result):
    assert await ask_with(bot, hook, lambda event: result) == ["mine"]


@pytest.mark.parametrize(
    ("hook", "result"),
    [
        ("message_sending", {"content": "\udce9"}),
        ("before_message_write", {"message": {"role": "user", "content": "\udce9"}}),
    ],
    ids=["send", "write"],
)
async def test_text_that_cannot_be_stored_is_the_handlers_failure(bot, hook, result):
    assert await ask_with(bot, hook, lambda event: result) == [
        UNDELIVERED if hook == "message_sending" else "You said: hi"
    ]


@pytest.mark.parametrize("own_loop", [False, True])
async def test_a_plain_handler_gets_a_receipt_with_zeros(bot, own_loop):
    receipts = []

    def take_over(event, ctx):
        async def wait():
            return await ctx.dispatcher.wait_for_idle()

        ctx.dispatcher.send_final_reply("mine")
        receipts.append(asyncio.run(wait()) if own_loop else ctx.dispatcher.wait_for_idle())
        return {"handled": True}

    assert await ask_with(bot, "reply_dispatch", take_over) == ["mine"]
    counts = receipts[0].counts
    assert (counts["final"]["delivered"], counts["final"]["cancelled"], counts["tool"]["delivered"]) == (
        1,
        0,
        0,
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda api: api.send(Conversation("telegram", "default", USER), "news"), "must be strings"),
        (lambda api: api.send(HERE.key, "news"), "ctx.conversation"),
        (lambda api: api.bind(HERE, "ticket-7"), "must be a dict"),
    ],
)
async def test_what_could_not_be_read_back_is_not_stored(bot, call, message):
    apis = []
    await bot.start({"plugin": lambda api: apis.append(api)})
    with pytest.raises(TypeError, match=message):
        await call(apis[0])
    await bot.restart()
    assert await bot.ask("hi") == ["You said: hi"]


async def test_send_hooks_know_on_whose_behalf_they_run(bot):
    def redact(event, ctx):
        return None if ctx.runtime_identity.sender_is_owner else {"content": "hidden"}

    assert await ask_with(bot, "message_sending", redact) == ["hidden"]
    assert await bot.ask("hi", OWNER) == ["You said: hi"]


async def test_a_plain_handler_gets_the_jobs(bot):
    seen = []
    await bot.start(
        {"plugin": lambda api: api.on("gateway_start", lambda _, ctx: seen.append(ctx.get_cron()))}
    )
    assert [list(jobs) for jobs in await until(lambda: seen)] == [[]]


@pytest.mark.sqlite_only
async def test_the_log_says_which_stage_has_stopped_streaming(bot, caplog):
    def quiet(api):
        api.before_deliver(lambda payload, info: payload)
        api.on("message_sending", lambda event: None, previews="ignore")

    caplog.set_level("INFO", "replylane")
    await bot.start(quiet)
    [line] = [line for line in caplog.messages if "turns live previews off" in line]
    assert line.startswith("plugin quiet: its stage quiet.") and 'previews="filter"' in line
