"""Where plugins, reloads and failures meet the flow, a message still gets exactly one answer, in order."""

import asyncio
import threading
import time

import pytest
from brisk import drained
from postgres_server import connect_to_store

from replylane.channels.telegram import TelegramChannel
from replylane.dispatcher.outbox import OutboundMessage
from replylane.hooks import ApprovalRequest, Conversation, InboundMessage, ReplyPayload, Sender
from replylane.host import ConfigError, parse_config
from replylane.host.inbound.active import FAILED
from replylane.host.inbound.crashes import SET_ASIDE
from replylane.host.store import postgres as postgres_store
from replylane.host.store.inbox import InboxItem
from replylane.host.testing import OWNER, Answer, Bot, Fault, HostProcess, call, until

HERE = Conversation("telegram", "default", "5")
ONE_BY_ONE = {"queue_mode": "followup"}


@pytest.fixture
def go(bot):
    """The model repeats each prompt, once this is set."""
    event = asyncio.Event()
    bot.tree({"streaming": False})
    bot.model.respond = lambda request: Answer(f"re {request.prompt}", hold=event)
    return event


async def test_a_record_that_could_not_be_read_back_is_refused_at_the_door(bot):
    await bot.start()
    with pytest.raises(TypeError, match="chat_id"):
        bot.host.conversations.post(Conversation("telegram", "default", 5), "news")
    await bot.host.accounts.get("telegram", "default").inbox.accept(
        InboundMessage(HERE, Sender("5"), 7, "event", "odd")
    )

    assert await bot.ask("hi") == ["You said: hi"]


async def test_a_damaged_row_does_not_silence_its_chat(bot):
    await bot.start()
    await bot.host.store.db.write("INSERT INTO outbox VALUES (1, $1, 'queued', 0, '{oops', 0)", HERE.key)
    assert await bot.ask("hi") == ["You said: hi"]


async def test_a_dispatcher_that_outlives_its_conversation_sends_once(bot):
    kept = []

    def keeper(api):
        @api.on("reply_dispatch")
        async def take(event, ctx):
            kept.append(ctx.dispatcher)
            return {"handled": len(kept) == 1}

    await bot.start(keeper)
    bot.say("job")
    await drained(bot)
    bot.chat.fail(5, Fault("rate_limit", 0.3))
    kept[0].send_final_reply("job done")
    await bot.ask("hi")
    await drained(bot)

    assert bot.chat.shown(5) == ["job done", "You said: hi"]


async def test_an_account_that_a_reload_removes_and_puts_back_answers(bot, go):
    await bot.start()
    bot.say("one")
    await bot.model.request(1)
    keys = bot.tree()["channels"]["telegram"]
    renamed = bot.tree() | {"channels": {"telegram": {"accounts": {"other": keys}}}}
    await bot.host.reload(parse_config(renamed, bot.folder))
    go.set()
    await bot.host.reload(bot.config())

    await bot.chat.wait_for(5, "re one")


async def test_what_waits_a_day_for_a_missing_account_is_held(bot):
    await bot.start()
    store, gone = bot.host.store, Conversation("telegram", "gone", "5")
    row = store.outbox.new_item(gone.key, OutboundMessage(gone, ReplyPayload("late")))
    row.since = time.time() - 2 * 86400
    store.outbox.save(row)
    await bot.host.conversations.enqueue(
        InboxItem(1, gone.key, InboundMessage(gone, Sender("5"), "1", "1", "hi"))
    )
    await bot.idle()

    assert [(each.what, each.state) for each in await bot.operator.outbox(9)] == [
        ("message", "held"),
        ("reply", "held"),
    ]


async def test_a_channel_that_cannot_be_built_refuses_the_reload(bot):
    def broken(api):
        @api.channel
        class Mine(TelegramChannel):
            name = "mine"

            def __init__(self, *args):
                raise OSError("no such certificate")

    await bot.start(broken)
    before = bot.host.config
    with pytest.raises(ConfigError, match=r"channels\.mine.*no such certificate"):
        await bot.host.reload(bot.config(channels={"mine": {"token": "another"}}))

    assert bot.host.config is before
    assert await bot.ask("hi") == ["You said: hi"]


async def test_a_turn_that_cannot_be_stored_ends_with_a_notice_and_the_next_runs(bot):
    def spoiler(api):
        @api.on("before_message_write")
        def spoil(event):
            return (
                {"message": {"role": "user", "content": "\udce9"}} if "one" in event.message.content else None
            )

    await bot.start(spoiler, session=ONE_BY_ONE)
    bot.say("one")
    await bot.ask("two")

    assert bot.chat.shown(5) in ([FAILED, "You said: two"], ["You said: one", "You said: two"])


async def test_a_provider_that_lets_a_cancellation_out_gives_a_notice(bot):
    class Provider:
        async def complete(self, request, on_text):
            raise asyncio.CancelledError

    await bot.start({"mine": lambda api: api.model_provider("mine", Provider())}, model={"provider": "mine"})
    assert len(await bot.ask("go")) == 1


async def test_an_approval_passes_the_claim_hook_that_waits_for_it(bot):
    def asker(api):
        @api.on("before_dispatch")
        async def gate(event, ctx):
            answer = await api.ask_owner(ctx.conversation, ApprovalRequest(title="May I?", description=""))
            return {"handled": True, "text": f"got {answer}"}

    await bot.start(asker)
    bot.say("risky", OWNER)
    await bot.press("Deny", OWNER)

    await bot.chat.wait_for(OWNER, "got deny")


async def test_stop_passes_a_slow_claim_hook_and_ends_the_message_in_it(bot):
    entered, leave = asyncio.Event(), asyncio.Event()

    def slow(api):
        @api.on("before_dispatch")
        async def ponder(event):
            entered.set()
            await leave.wait()

    await bot.start(slow)
    bot.say("long")
    await entered.wait()
    bot.say("/stop")
    await bot.chat.wait_for(5, "Stopped.")
    leave.set()
    await bot.idle()

    assert not bot.model.requests


async def test_stop_gets_through_at_the_end_of_a_flood(bot, go):
    await bot.start(limits={"sender_per_minute": 20})
    for text in [*map(str, range(25)), "/stop"]:
        bot.say(text)
    await bot.chat.wait_for(5, "Stopped.")
    await bot.idle()


async def test_order_holds_over_a_reload_that_adds_a_hook_and_then_a_restart(bot, go):
    hooks = []
    await bot.start(
        {"later": lambda api: [api.on(name, lambda event: None) for name in hooks]}, session=ONE_BY_ONE
    )
    bot.say("1")
    bot.say("2")
    await bot.model.request(1)
    await bot.received()
    hooks.append("message_received")
    await bot.host.reload(bot.config())
    bot.say("3")
    await until(lambda: len(bot.host.conversations.active[HERE.key].turns.waiting) == 2)
    await bot.stop()
    go.set()
    await bot.start()
    await bot.chat.wait_for(5, "re 3")

    assert bot.chat.shown(5) == ["re 1", "re 2", "re 3"]


async def test_messages_that_wait_while_their_sender_is_blocked_do_not_run(bot, go):
    await bot.start(session=ONE_BY_ONE)
    for text in "123":
        bot.say(text)
    await bot.received()
    await bot.model.request(1)
    await bot.operator.pairing.block("5", by="test")
    go.set()
    await bot.idle()

    assert bot.chat.shown(5) == ["re 1"]


async def test_a_message_right_behind_a_binding_command_goes_to_the_plugin(bot):
    def desk(api):
        @api.command("human")
        async def human(call):
            await api.bind(call.conversation)

        api.on(
            "inbound_claim", lambda event: {"handled": True, "reply": {"text": f"human got {event.content}"}}
        )

    await bot.start(desk)
    bot.say("/human")
    assert await bot.ask("my card number") == ["human got my card number"]


async def test_what_a_plugin_sends_at_gateway_stop_goes_out_before_the_exit(bot):
    def polite(api):
        @api.on("gateway_stop")
        async def goodbye(event):
            await api.send(HERE, "Back soon.")

    await bot.start(polite, limits={"shutdown_seconds": 10})
    await bot.stop()

    assert bot.chat.shown(5) == ["Back soon."]


@pytest.mark.sqlite_only
async def test_in_a_crowd_only_the_message_that_kills_the_host_is_set_aside(bot, go):
    (bot.folder / "deadly.py").write_text(
        "import asyncio, os\n"
        "def register(api):\n"
        "    @api.on('before_agent_reply')\n"
        "    async def die(event):\n"
        "        if event.cleaned_body == 'poison':\n"
        "            await asyncio.sleep(0.05)\n"
        "            os._exit(9)\n"
    )
    innocent, crashes = range(10, 20), 0
    for chat in innocent:
        bot.chat.say(chat, "hello")
    bot.chat.say(5, "poison")
    async with HostProcess(bot.folder, bot.tree(plugins={"paths": ["deadly.py"]})) as host:
        while await until(lambda: bot.chat.shown(5) or not host.is_running) is True:
            crashes += 1
            await host.start()
        go.set()  # only now, or it would be chance at which crash there is no crowd any more
        for chat in innocent:
            await bot.chat.wait_for(chat, "re hello")

    assert (bot.chat.shown(5), crashes) == ([SET_ASIDE], 5)
    assert "set aside: it was running at each of 5 crashes" in host.log


async def store_struck(bot, chats, *, starts, strikes):
    """Leave a message in each chat as that many crashes would have, and have the host find them all."""
    inbox = bot.host.store.inbox
    places = [Conversation("telegram", "default", str(chat)) for chat in chats]
    with bot.host.store.db.atomic():
        for id, to in enumerate(places, 1):
            item = InboxItem(id, to.key, InboundMessage(to, Sender(to.chat_id), str(id), str(id), "hi"))
            inbox.add(item)
            item.phase, item.starts, item.strikes = "turn", starts, strikes
            inbox.save_phase(item)
    for to in places:
        bot.host.conversations.wake(to.key)


@pytest.mark.parametrize(
    ("size", "strikes", "answer"),
    [(10, 4, "You said: hi"), (10, 5, SET_ASIDE), (3, 2, "You said: hi"), (3, 3, SET_ASIDE)],
)
async def test_the_last_in_line_is_judged_like_the_first(bot, size, strikes, answer):
    """By its turn, the crowd that it was struck in has gone."""
    await bot.start(limits={"turns": 1})
    chats = range(10, 10 + size)
    await store_struck(bot, chats, starts=strikes, strikes=strikes)
    await until(lambda: all(bot.chat.shown(chat) for chat in chats))
    await drained(bot)

    assert [bot.chat.shown(chat) for chat in chats] == [[answer]] * size


@pytest.fixture
async def on_postgres(tmp_path, postgres):
    url = postgres.new_store()
    admin = await connect_to_store(url)
    async with Bot(tmp_path, store_url=url) as bot:
        yield bot, admin
    await admin.close()


@pytest.mark.parametrize("limit", ["lock_timeout", "statement_timeout"])
async def test_a_locked_table_is_an_outage_and_not_a_refusal(on_postgres, monkeypatch, limit):
    bot, admin = on_postgres
    monkeypatch.setitem(postgres_store._SESSION, limit, "500ms")
    bot.model.reply(Answer("once", hold=(release := asyncio.Event())))
    await bot.start(channel={"streaming": False})
    bot.say("hi")
    await bot.model.request(1)
    async with admin.transaction():
        await admin.execute("LOCK TABLE transcript")
        release.set()
        await until(lambda: bot.host.store.db.trouble)
    await bot.chat.wait_for(5, "once")

    assert (bot.chat.shown(5), len(bot.model.requests)) == (["once"], 1)


async def test_a_thread_that_outlives_its_hosts_expulsion_adds_no_second_answer(on_postgres):
    bot, admin = on_postgres
    release, started, ended = threading.Event(), [], []

    def threaded(api):
        @api.on("reply_dispatch")
        def answer(event, ctx):
            started.append(1)
            release.wait(30)
            ctx.dispatcher.send_final_reply("answer")
            ended.append(1)
            return {"handled": True}

    await bot.start(threaded)
    bot.say("one")
    await until(lambda: started)
    await admin.execute("DELETE FROM hosts")
    await until(lambda: len(started) == 2)
    release.set()
    await until(lambda: len(ended) == 2)
    await drained(bot)

    assert bot.chat.shown(5) == ["answer"]


async def test_forwarded_words_are_no_command_and_a_quote_from_elsewhere_is_kept(bot):
    await bot.start()
    await bot.ask(
        "/new", fields={"forward_origin": {"type": "hidden_user", "date": 1, "sender_user_name": "X"}}
    )
    await bot.ask("why?", fields={"quote": {"text": "the moon is cheese", "position": 0}})

    assert [request.prompt for request in bot.model.requests] == [
        "[Forwarded from X]\n> /new",
        "[In reply to someone]\n> the moon is cheese\n\nwhy?",
    ]


async def test_send_hooks_know_on_whose_behalf_the_reply_goes(bot):
    def signer(api):
        api.on("message_sending", lambda event, ctx: {"content": ctx.runtime_identity.canonical_identity})

    await bot.start(signer)
    assert await bot.ask("hi") == ["telegram:5"]


async def test_a_message_that_waits_for_a_slot_while_its_sender_is_blocked_does_not_run(bot, go):
    await bot.start(limits={"turns": 1})
    bot.say("first", 6)
    await bot.model.request(1)
    bot.say("second", 5)
    await bot.received()
    await until(lambda: any(q.turns.waiting for q in bot.host.conversations.active.values()))
    await bot.operator.pairing.block("5", by="test")
    go.set()
    await bot.idle()
    assert bot.chat.shown(5) == []


async def test_steering_takes_nothing_from_a_blocked_sender(bot):
    hold = asyncio.Event()

    def slow(api):
        @api.tool
        async def wait() -> str:
            """Wait."""
            await hold.wait()
            return "ok"

    bot.model.reply(Answer(tool_calls=[call("wait")]))
    await bot.start(slow, session={"queue_mode": "steer"})
    bot.say("first")
    await bot.model.request(1)
    bot.say("second")
    await bot.received()
    await bot.operator.pairing.block("5", by="test")
    hold.set()
    await bot.idle()
    assert "second" not in str(bot.model.requests[-1].messages)


async def test_a_stopped_message_is_offered_to_no_claim_hook(bot):
    seen, hold = [], asyncio.Event()

    def faq(api):
        @api.on("before_dispatch")
        async def answer(event):
            seen.append(event.content)
            await hold.wait()
            return {"handled": True, "text": f"faq {event.content}"}

    await bot.start(faq)
    for t in ("one", "two", "three"):
        bot.say(t)
    await until(lambda: seen)
    bot.say("/stop")
    await bot.chat.wait_for(5, "Stopped.")
    hold.set()
    await bot.idle()
    assert bot.chat.shown(5) == ["Stopped."]


async def test_what_stop_dropped_stays_dropped_after_a_restart(bot):
    seen, hold = [], asyncio.Event()

    def slow(api):
        @api.on("before_dispatch")
        async def look(event):
            seen.append(event.content)
            await hold.wait()

    await bot.start(slow)
    for t in ("one", "two"):
        bot.say(t)
    await until(lambda: seen)
    bot.say("/stop")
    await bot.chat.wait_for(5, "Stopped.")
    await bot.stop()
    hold.set()
    await bot.start()
    await bot.ask("later", 6)
    assert bot.chat.shown(5) == ["Stopped."]


async def test_a_flood_of_stops_is_limited(bot, go):
    await bot.start(channel={"group_policy": "open"}, limits={"sender_per_minute": 20})
    group = bot.chat.group()
    bot.say("long", 6, chat=group, mention=True)
    await bot.model.request(1)
    for _ in range(80):
        bot.say("/stop", chat=group, mention=True)
        await bot.received()
    go.set()
    await bot.idle()
    assert len(bot.chat.shown(group)) < 30


async def test_stop_keeps_a_waiting_command(bot, go):
    await bot.start(channel={"dm_policy": "pairing"})
    bot.say("long", 1)
    await bot.model.request(1)
    bot.say("/pairing block 7", 1)
    await bot.received()
    bot.say("/stop", 1)
    await bot.idle()
    assert await bot.host.pairing.members()


@pytest.mark.sqlite_only
async def test_in_a_crowd_no_message_is_blamed_or_held_up_while_it_waits_for_its_model(bot, go):
    chats = range(10, 16)
    for chat in chats:
        bot.chat.say(chat, "hello")
    async with HostProcess(bot.folder, bot.tree()) as host:
        for start in range(1, 6):
            await bot.model.request(start * len(chats))
            await host.kill()
            await host.start()
        go.set()
        await until(lambda: all(bot.chat.shown(chat) for chat in chats))

    assert [bot.chat.shown(chat) for chat in chats] == [["re hello"]] * 6


async def test_a_message_that_was_running_at_twenty_crashes_is_set_aside(bot):
    await bot.start()
    await store_struck(bot, [5], starts=20, strikes=0)

    await bot.chat.wait_for(5, SET_ASIDE)


async def test_stored_messages_keep_their_order_whichever_phase_each_had_reached(bot):
    await bot.start(session=ONE_BY_ONE)
    for id, phase in enumerate(["intake", "turn", "intake", "turn"], 1):
        message = InboundMessage(HERE, Sender("5"), str(id), str(id), str(id))
        bot.host.store.inbox.add(InboxItem(id, HERE.key, message, phase=phase))
    bot.host.conversations.wake(HERE.key)
    await bot.idle()

    assert bot.chat.shown(5) == [f"You said: {id}" for id in range(1, 5)]
