"""The way from an open alert or a held item to the owners' chats."""

import asyncio
import contextlib

import pytest
from alerting import CLEAR, prompt_alerts, settled  # noqa: F401
from brisk import brisk, held  # noqa: F401

from replylane.host import Host
from replylane.host.admin.alerts import news
from replylane.host.testing import OWNER, USER, Bot, Fault, until


async def hold_reply(bot, user=USER, text="my secret plan"):
    bot.chat.fail(user, "refused")
    await bot.ask(text, user)


async def test_each_owner_hears_once_through_a_restart_and_gets_the_all_clear(bot, each_platform):
    await bot.start(channel={"owners": ["1", "2"]})
    await bot.host.store.alerts.open("x", f"It is down. The key is {bot.model.api_key}.")
    await bot.chat.wait_for(1, "It is down.")
    await bot.chat.wait_for(2, "It is down.")
    await bot.idle()
    await bot.restart()
    await bot.host.store.alerts.open("x", "It is still down.")
    [told] = await settled(bot)
    assert bot.model.api_key not in told

    await bot.host.store.alerts.close("x")
    await bot.chat.wait_for(1, CLEAR)
    await bot.chat.wait_for(2, CLEAR)
    assert await settled(bot) == bot.chat.shown(2) == [told, CLEAR + "It is down."]
    assert bot.chat.shown(USER) == [] and not bot.model.requests


async def test_an_owner_who_comes_later_hears_what_still_stands(bot):
    await bot.start(channel={"owners": []})
    await bot.host.store.alerts.open("x", "It is down.")
    assert await settled(bot) == []
    await bot.host.reload(bot.config(channel={"owners": ["1"]}))
    await bot.chat.wait_for(OWNER, "It is down.")


async def test_three_hosts_tell_once(tmp_path, postgres):
    async with Bot(tmp_path, store_url=postgres.new_store()) as bot, contextlib.AsyncExitStack() as running:
        await bot.start()
        others = [await running.enter_async_context(Host(bot.config())) for _ in range(2)]
        await until(lambda: bot.host.cluster.hosts == 3)
        for name in "abc":
            await asyncio.gather(*(host.store.alerts.open(name, f"{name} is down.") for host in others))
            await bot.chat.wait_for(OWNER, f"{name} is down.")
            await others[0].store.alerts.close(name)
            await bot.chat.wait_for(OWNER, f"{CLEAR}{name}")
        await asyncio.sleep(0.6)  # a host that waited for the lock has had its turn
        assert len(await settled(bot)) == 6


@pytest.mark.parametrize(("label", "answer", "copies"), [("Retry", "Queued", 1), ("Drop", "Dropped", 0)])
async def test_a_held_reply_comes_with_buttons(bot, each_platform, label, answer, copies):
    await bot.start()
    await hold_reply(bot)
    alert = await bot.chat.wait_for(OWNER, "is held as")
    [item] = await held(bot)
    assert str(item.id) in alert.text and "secret" not in alert.text
    await bot.idle()
    assert any(step.outcome.startswith("held as") for step in await bot.trace()), "the alert hides no trace"
    await bot.press(label, OWNER)
    await bot.chat.wait_for(OWNER, f"{answer} 1 item")
    await bot.chat.wait_for(OWNER, CLEAR)
    if copies:  # a retry wakes its chat by a signal, which may come after the all-clear
        await bot.chat.wait_for(USER, "You said: my secret plan")
    await bot.idle()
    assert await held(bot) == []
    assert bot.chat.shown(USER).count("You said: my secret plan") == copies
    assert not any(message.buttons for message in bot.chat.messages(OWNER))


async def test_the_buttons_are_for_owners_alone_and_know_what_is_gone(bot):
    await bot.start(channel={"owners": ["1", "2"]})
    await hold_reply(bot)
    for owner in (1, 2):
        await bot.chat.wait_for(owner, "is held as")
    await bot.host.reload(bot.config(channel={"owners": ["1"]}))
    await bot.press("Drop", 2)
    await bot.chat.wait_for(2, "owner")
    [item] = await held(bot)
    await bot.operator.drop(item.id)
    await bot.press("Retry", OWNER)
    await bot.chat.wait_for(OWNER, "no longer held")


async def test_a_reply_that_is_held_again_is_told_again(bot):
    await bot.start()
    await hold_reply(bot)
    await bot.chat.wait_for(OWNER, "is held as")
    bot.chat.fail(USER, "refused")
    await bot.press("Retry", OWNER)
    await until(lambda: sum("is held as" in text for text in bot.chat.shown(OWNER)) == 2)


async def test_a_held_message_is_told_and_answered_on_retry(bot):
    await bot.start(channel={"owners": []})
    stuck = asyncio.Event()

    async def never(request):
        await stuck.wait()
        return "too late"

    bot.model.respond = never
    bot.say("my secret plan")
    await bot.model.request()
    [queue] = bot.host.conversations.active.values()
    item = queue.turns.running.item
    await bot.stop()
    stuck.set()
    host = Host(bot.config())
    async with host.inspected():
        await host.store.inbox.hold(item, "a test set it aside")
    bot.model.respond = lambda request: "At last."
    await bot.start(channel={"owners": ["1"]})
    assert "secret" not in (await bot.chat.wait_for(OWNER, "unanswered")).text
    await bot.press("Retry", OWNER)
    await bot.chat.wait_for(USER, "At last.")


async def test_a_flood_is_one_digest_whose_buttons_reach_only_what_it_told(bot):
    await bot.start(channel={"owners": []})
    for user in range(100, 125):
        await hold_reply(bot, user)
        await bot.ask("the account itself can send")
    await bot.host.reload(bot.config(channel={"owners": ["1"]}))
    await bot.chat.wait_for(OWNER, "25 items were held")
    [digest] = await settled(bot)
    assert "And 15 more" in digest
    await hold_reply(bot, 200)
    await bot.chat.wait_for(OWNER, ":200 is held")
    await bot.press("Drop all", OWNER)
    await bot.chat.wait_for(OWNER, "Dropped 25 items")
    assert [item.conversation for item in await held(bot)] == ["telegram:default:200"]


async def test_an_alert_that_is_refused_is_held_and_raises_no_other(bot):
    await bot.start(channel={"owners": ["1", "2"]})
    attempts = []
    bot.chat.fault_for = lambda chat: attempts.append(chat) or (Fault("refused") if chat == OWNER else None)
    await bot.host.store.alerts.open("x", "It is down.")
    await until(lambda: len(attempts) == 2)
    await settled(bot)
    assert await settled(bot, owner=2) == ["It is down."]
    assert sorted(attempts) == [1, 2]
    assert [item.text for item in await held(bot)] == ["It is down."]


async def test_an_alert_waits_out_the_platform(bot):
    await bot.start()
    bot.chat.fail(OWNER, "unavailable", "unavailable")
    await bot.host.store.alerts.open("x", "It is down.")
    await bot.chat.wait_for(OWNER, "It is down.")
    assert await settled(bot) == ["It is down."]


async def test_nothing_is_told_before_it_has_settled(bot, monkeypatch):
    monkeypatch.setattr(news, "SETTLE_SECONDS", 3600)
    await bot.start()
    await hold_reply(bot)
    await bot.host.store.alerts.open("x", "It is down.")
    assert await settled(bot) == []
