import asyncio
import logging
import re
import time

import pytest

from replylane.hooks import PairingError, Person
from replylane.host.store import StoreError
from replylane.host.testing import Upload, until
from replylane.pairing import service as service

PAIRING = {"dm_policy": "pairing"}


async def apply(bot, user=5, **details):
    [notice] = await bot.ask("let me in", user, **details)
    return re.search(r"code: (\w{8})", notice)[1]


async def reason(bot, user):
    return next(step.outcome for step in await bot.trace(user) if step.step == "access")


def travel(bot, seconds):
    bot.host.pairing._clock = lambda: time.time() + seconds


@pytest.mark.parametrize(
    ("policy", "allow_from", "owner", "listed", "stranger"),
    [
        ("pairing", ["6"], "answer", "answer", "code"),
        ("allowlist", ["6"], "answer", "answer", "nothing"),
        ("allowlist", [], "answer", "nothing", "nothing"),
        ("open", ["*"], "answer", "answer", "answer"),
        ("disabled", ["6"], "nothing", "nothing", "nothing"),
    ],
)
async def test_each_dm_policy_lets_in_whom_it_says(bot, policy, allow_from, owner, listed, stranger):
    await bot.start(channel={"dm_policy": policy, "allow_from": allow_from})
    got = []
    for user in (1, 6, 5):
        text = "".join(await bot.ask("hi", user))
        got.append(
            "answer" if text == "You said: hi" else "code" if "pairing code" in text else text or "nothing"
        )
    assert got == [owner, listed, stranger]
    assert len(bot.model.requests) == got.count("answer")


async def test_twenty_messages_from_a_stranger_cost_one_notice_and_no_model_call(bot, each_platform):
    seen = []
    await bot.start(
        {"spy": lambda api: api.on("channel_pairing_requested", lambda event: seen.append(event))},
        channel=PAIRING,
    )
    for number in range(20):
        bot.say(f"hello {number}", uploads=(Upload("a.png", "image/png", b"data"),))
    await bot.idle()
    await bot.restart()
    await bot.ask("again")
    [notice] = bot.chat.shown(5)
    assert [event.code in notice for event in seen] == [True]
    assert (bot.model.requests, bot.chat.downloads) == ([], 0)
    assert "waiting for an owner" in await reason(bot, 5)


@pytest.mark.parametrize("bot_platforms", [("telegram", "discord")])
async def test_a_full_account_spares_others_and_frees_up_with_time(bot, monkeypatch):
    monkeypatch.setattr(service, "MAX_PENDING", 2)
    await bot.start(channel=PAIRING)
    await apply(bot, 5), await apply(bot, 6)
    assert await bot.ask("me too", 7) == []
    assert "got no code" in await reason(bot, 7)
    assert "telegram:default is full" in (await bot.ask("/pairing", 1))[-1]
    bot.discord.say(8, "hello")
    await bot.discord.wait_for(8, "pairing code")

    await bot.ask("/pairing approve 7", 1)
    assert await bot.ask("hi", 7) == ["You said: hi"]
    travel(bot, 3601)
    await asyncio.sleep(0.5)  # for that long, a full account is not asked again
    assert await apply(bot, 9)


async def test_approve_takes_each_value_that_the_list_shows(bot):
    await bot.start(channel=PAIRING)
    for user in (5, 6, 7):
        await apply(bot, user)
    a, b, c = await bot.operator.pairing.pending()
    for who in (f" {a.code.lower()} ", b.person.key, c.person.sender_id):
        await bot.operator.pairing.approve(who, by="test")
    assert {m.person.sender_id for m in await bot.operator.pairing.members()} == {"5", "6", "7"}
    with pytest.raises(PairingError, match="nor a pending code"):
        await bot.operator.pairing.approve(a.code, by="test")
    with pytest.raises(PairingError, match=r"12345o789 is neither an id .* mistyped"):
        await bot.operator.pairing.approve("12345o789", by="test")


async def test_an_expired_code_approves_nobody(bot):
    await bot.start(channel=PAIRING)
    code = await apply(bot)
    travel(bot, 3601)
    with pytest.raises(PairingError, match="over an hour old"):
        await bot.host.pairing.approve(code, by="test")
    assert await apply(bot) != code


async def test_wrong_codes_throttle_only_the_guesser_and_only_for_a_while(bot):
    await bot.start(channel=PAIRING)
    pairing, code = bot.host.pairing, await apply(bot)

    async def guess(times):
        for _ in range(times):
            with pytest.raises(PairingError, match="nor a pending code"):
                await pairing.approve("WRONGONE", by="a")

    await guess(4)
    await pairing.approve(await apply(bot, 6), by="a")
    await guess(5)
    with pytest.raises(PairingError, match="too many"):
        await pairing.approve(code, by="a")
    await pairing.approve(await apply(bot, 7), by="b")
    travel(bot, 601)
    assert (await pairing.approve(code, by="a")).sender_id == "5"


async def test_a_stranger_who_guesses_cannot_lock_the_owner_out(bot):
    await bot.start(channel=PAIRING)
    claim = await bot.host.pairing.claim_code(by="test")
    for _ in range(5):
        await bot.ask("/start " + "A" * 16)
    await bot.ask(f"/start {claim.code}")
    assert await bot.host.pairing.members() == []
    assert "You are an owner" in (await bot.ask(f"/start {claim.code}", 6))[0]
    assert not bot.model.requests


async def test_an_invite_lets_in_one_person_before_it_expires(bot):
    await bot.start(channel=PAIRING)
    pairing = bot.host.pairing
    first, second = [await pairing.invite("telegram", "default", by="test", hours=1) for _ in range(2)]
    await bot.ask(first.code, 1)  # the owner tries it out
    bot.say(first.code, 5), bot.say(first.code, 6)
    await bot.idle()
    travel(bot, 3601)
    await bot.ask(second.code, 7)
    assert [member.person.sender_id for member in await pairing.members()] == ["5"]


async def test_the_codes_that_earlier_starts_showed_end_with_the_first_owner(bot):
    await bot.start(channel=PAIRING | {"owners": []})
    old, new = [await bot.host.pairing.claim_code(by="terminal", is_for_first_owner=True) for _ in range(2)]
    await bot.ask(new.code, 5)
    await bot.ask(old.code, 6)
    assert await bot.host.pairing.owners() == [Person("telegram", "default", "5")]


async def test_deny_block_and_revoke_hold_and_are_in_the_audit_log(bot):
    await bot.start(channel=PAIRING)
    pairing = bot.operator.pairing
    await pairing.deny(await apply(bot), by="ada")
    assert await bot.ask("please") == []
    assert "denied" in await reason(bot, 5)
    await pairing.block("5", by="bob")
    travel(bot, 3601)
    assert await bot.ask("please") == []
    assert "blocked" in await reason(bot, 5)
    await pairing.unblock("5", by="cy")
    assert await apply(bot)
    with pytest.raises(PairingError, match="is an owner"):
        await pairing.block("1", by="cy")
    log = await bot.host.store.pairing.audit_log(10)
    assert [(entry.action, entry.by) for entry in log] == [
        ("unblock", "cy"),
        ("block", "bob"),
        ("deny", "ada"),
    ]


async def test_a_copied_name_or_an_id_as_a_name_opens_nothing(bot, each_platform):
    await bot.start(channel={"dm_policy": "allowlist", "allow_from": ["6"]})
    assert await bot.ask("hi", 6, name="Ada") == ["You said: hi"]
    for name in ("Ada", "6", "1"):
        assert await bot.ask("hi", 5, name=name) == []


async def test_commands_and_buttons_get_the_same_check_as_messages(bot, each_platform):
    pressed = []

    def plugin(api):
        api.on_button("go")(pressed.append)
        api.command("menu")(
            lambda call: {"text": "?", "presentation": {"buttons": [[api.button("Go", "go")]]}}
        )

    await bot.start(plugin, channel={"dm_policy": "allowlist", "allow_from": ["5"]})
    await bot.ask("/menu")
    await bot.host.reload(bot.config({"allow_from": []}))
    await bot.press("Go")
    assert await bot.ask("/menu") == await bot.ask("/status") == pressed == []


@pytest.mark.sqlite_only
async def test_unreadable_approvals_let_nobody_in_and_are_not_overwritten(bot, caplog):
    await bot.start(channel=PAIRING)
    await bot.operator.pairing.approve("5", by="test")
    await bot.host.store.db.write("ALTER TABLE people RENAME TO away")
    bot.say("hi")
    await until(lambda: "no such table: people" in caplog.text)
    assert (bot.model.requests, bot.chat.shown(5)) == ([], [])
    await bot.host.store.db.write("ALTER TABLE away RENAME TO people")
    await bot.chat.wait_for(5, "You said: hi")

    await bot.stop()
    file = bot.host.store.db.path
    file.write_bytes(junk := b"not a database" * 100)
    with pytest.raises(StoreError, match="is damaged"):
        await bot.start()
    assert file.read_bytes() == junk


async def test_a_slow_handler_delays_neither_the_strangers_notice_nor_the_owners(bot):
    release = asyncio.Event()

    def slow(api):
        @api.on("channel_pairing_requested", priority=100, timeout_ms=600_000)
        async def wait(event):
            await release.wait()

    await bot.start(slow, channel=PAIRING)
    bot.say("hi")
    await bot.chat.wait_for(5, "pairing code")
    await bot.chat.wait_for(1, "Someone asks")
    release.set()


async def test_a_code_reaches_no_send_hook_no_model_and_no_trace(bot, each_platform, caplog):
    caplog.set_level(logging.DEBUG, "replylane")
    seen = []

    def spy(api):
        api.before_deliver(lambda payload, info: seen.append(payload) or payload)
        for hook in ("reply_payload_sending", "message_sending", "message_sent"):
            api.on(hook, lambda event: seen.append(event))

    await bot.start(spy, channel=PAIRING)
    code = await apply(bot)
    to_owner = await bot.chat.wait_for(1, code)
    assert code in (await bot.ask("/pairing", 1))[0]
    await bot.ask("who is this?", 1, reply_to=to_owner.id)
    await bot.host.pairing.approve(code, by="test")
    await bot.ask("what was that?", reply_to=bot.chat.messages(5)[0].id)

    assert [request.prompt for request in bot.model.requests] == ["who is this?", "what was that?"]
    assert "Your pairing code" in repr(seen) and "Someone asks" in repr(seen)
    bot.host.tracer.flush()
    assert code not in repr([seen, bot.model.requests, await bot.host.store.traces.find(100)]) + caplog.text
