"""When hooks fire, and what a handler that is out of time can still do."""

import asyncio
import threading
import time

import pytest
from recording import Recorder

from replylane.channels.telegram import TelegramChannel
from replylane.host.agent.sessions import lifecycle
from replylane.host.config import ConfigError
from replylane.host.testing import USER, Answer, until


async def forever(event):
    await asyncio.Event().wait()


async def test_a_reload_stops_the_old_version_and_then_starts_the_new(bot):
    seen, signals, versions = [], [], iter([1, 2, "broken"])

    def plugin(api):
        version = next(versions)
        assert version != "broken"

        @api.on("gateway_start")
        async def start(event, ctx):
            signals.append(ctx.abort_signal)
            seen.append(("start", version))
            try:
                await forever(event)
            finally:
                seen.append(("cancelled", version))

        api.on("gateway_stop", lambda event: seen.append((event.reason, version)))

    await bot.start(plugin)
    await until(lambda: seen)
    await bot.host.reload(bot.config())
    await until(lambda: ("start", 2) in seen)
    assert seen == [("start", 1), ("reload", 1), ("cancelled", 1), ("start", 2)]
    with pytest.raises(ConfigError):
        await bot.host.reload(bot.config())
    assert [signal.is_set() for signal in signals] == [True, False]
    await bot.stop()
    assert seen[4:] == [("shutdown", 2), ("cancelled", 2)] and signals[1].is_set()


@pytest.mark.parametrize("is_plain", [False, True])
async def test_message_received_starts_before_the_claims_which_do_not_wait_for_its_end(bot, is_plain):
    seen, release = [], threading.Event()

    def plugin(api):
        def plain(event):
            seen.append("received")
            release.wait(20)

        async def waiting(event):
            seen.append("received")
            await forever(event)

        async def claim(event):
            seen.append("claim")

        api.on("before_dispatch", claim)
        api.on("message_received", plain if is_plain else waiting, cancel_on_timeout=True, timeout_ms=60_000)

    await bot.start(plugin)
    bot.say("hi")
    await bot.chat.wait_for(USER, "You said: hi")
    release.set()
    await bot.expire_budgets() if not is_plain else await bot.idle()
    assert seen == ["received", "claim"]


async def test_message_received_sees_only_the_edits_that_reach_the_model(bot):
    seen, release = Recorder("message_received"), asyncio.Event()
    await bot.start(seen.plugin, channel={"queue_mode": "followup"})
    bot.model.reply(Answer("first", hold=release, hold_after=0))
    first = bot.say("one")
    await bot.model.request()
    second = bot.say("two")
    await seen.wait("message_received", 2)
    bot.chat.edit(first, "too late")
    bot.chat.edit(second, "edited")
    await seen.wait("message_received", 3)
    release.set()
    await bot.idle()
    heard = [(event.content, event.is_edit) for event in seen.events["message_received"]]
    assert heard == [("one", False), ("two", False), ("edited", True)]
    assert bot.model.requests[-1].prompt == "edited"


async def test_before_reset_finds_the_session_still_there_and_cannot_hold_the_reset_up(bot, monkeypatch):
    monkeypatch.setattr(lifecycle, "BEFORE_RESET_SECONDS", 0.5)
    found, release = [], asyncio.Event()

    def plugin(api):
        @api.on("before_reset")
        async def look(event, ctx):
            found.append((await bot.host.store.sessions.current(ctx.session_key)).id == ctx.session_id)
            await release.wait()

    await bot.start(plugin)
    await bot.ask("hi")
    bot.say("/new")
    await until(lambda: len(bot.chat.shown(USER)) == 2)
    release.set()
    assert found == [True]


@pytest.mark.parametrize("how", ["awaits", "blocks the loop", "thread", "turn's limit"])
async def test_a_reply_dispatch_handler_past_its_time_changes_nothing(bot, how, spend_turn_time):
    sent, release = [], threading.Event()

    def meddle(dispatcher):
        dispatcher.append_before_deliver(lambda payload, info: "meddled")
        dispatcher.stream("late")
        sent.extend([dispatcher.send_block_reply("late"), dispatcher.send_final_reply("late")])
        return {"handled": True}

    def on_thread(event, ctx):
        spend_turn_time(60)
        release.wait(20)
        return meddle(ctx.dispatcher)

    async def on_loop(event, ctx):
        if how == "awaits":
            await asyncio.to_thread(release.wait, 20)
        else:
            time.sleep(0.06)
        return meddle(ctx.dispatcher)

    handler = on_loop if how in ("awaits", "blocks the loop") else on_thread
    is_turn = how == "turn's limit"
    await bot.start(
        {"slow": lambda api: api.on("reply_dispatch", handler, timeout_ms=None if is_turn else 50)},
        limits={"turn_seconds": 0.3 if is_turn else 600},
    )
    [answer] = await bot.ask("hi")
    release.set()
    await until(lambda: sent)
    await bot.idle()
    assert answer.startswith("That took too long" if is_turn else "You said")
    assert sent == [False, False] and bot.chat.shown(USER) == [answer]


@pytest.mark.parametrize("hook", ["before_dispatch", "inbound_claim"])
async def test_the_handlers_after_one_that_hangs_are_still_asked(bot, hook):
    def plugin(api):
        @api.command("take")
        async def take(call):
            await api.bind(call.conversation)

        async def slow(event):
            if event.content == "hi":
                await forever(event)

        async def guard(event):
            field = "text" if hook == "before_dispatch" else "reply"
            return {"handled": True, field: "blocked"} if event.content == "hi" else None

        api.on(hook, slow, priority=1)
        api.on(hook, guard)

    await bot.start(plugin, limits={"intake_seconds": 0.2})
    await bot.ask("/take" if hook == "inbound_claim" else "hello")
    assert await bot.ask("hi") == ["blocked"]
    assert [step.outcome for step in await bot.trace() if step.step == hook] == ["timed out", "claimed"]


@pytest.mark.parametrize(
    ("hooks", "budget"),
    [
        ({"timeouts": {"before_deliver": 61_000}, "timeout_ms": 62_000}, 61_000),
        ({"timeout_ms": 62_000}, 62_000),
        ({}, 63_000),
    ],
)
async def test_the_operators_budget_reaches_an_appended_stage(bot, hooks, budget):
    def plugin(api):
        async def stuck(payload, info):
            return payload if payload.is_error else await forever(payload)

        @api.on("reply_dispatch")
        async def append(event, ctx):
            ctx.dispatcher.append_before_deliver(stuck, timeout_ms=63_000)

    await bot.start(plugin, plugins={"entries": {"plugin": {"hooks": hooks}}})
    bot.say("hi")
    assert await bot.expire_budgets("plugin") == [budget]


async def test_the_operators_budget_reaches_a_stage_that_a_plugins_channel_appends(bot):
    async def stuck(payload, info):
        await forever(payload)

    class Checked(TelegramChannel):
        name = "checked"

        def prepare_dispatch(self, dispatcher, message):
            dispatcher.append_before_deliver(stuck)

    await bot.start(
        {"own": lambda api: api.channel(Checked)},
        channels={"checked": bot.tree()["channels"]["telegram"], "telegram": {"enabled": False}},
        plugins={"entries": {"own": {"hooks": {"timeouts": {"before_deliver": 61_000}}}}},
    )
    bot.chat.say(USER, "hi")
    assert await bot.expire_budgets("own") == [61_000]


async def test_a_session_end_handler_that_shutdown_cuts_off_is_logged(bot, caplog, monkeypatch):
    monkeypatch.setattr(lifecycle, "SHUTDOWN_DRAIN_SECONDS", 0.05)
    await bot.start({"slow": lambda api: api.on("session_end", forever)})
    await bot.ask("hi")
    await bot.stop()
    assert "session_end timed out" in caplog.text
