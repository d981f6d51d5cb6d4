import asyncio
import time

import pytest

from replylane.dispatcher.outbox import OutboundMessage
from replylane.hooks import ChatMessage, Conversation, InboundMessage, ReplyPayload, Sender, Usage
from replylane.host import parse_config
from replylane.host.config.schema import RetentionSettings
from replylane.host.store import Store, StoreError, database_for
from replylane.host.store.inbox import InboxItem
from replylane.host.store.retention import prune
from replylane.host.store.sessions import Session
from replylane.host.store.values import Ids

CHAT = Conversation("telegram", "default", "5")
DAY = 86400


@pytest.fixture
def connect(tmp_path, bot_store_url):
    config = parse_config({"store": {"url": bot_store_url}}, tmp_path)
    return lambda: Store(database_for(config))


@pytest.fixture
async def store(connect):
    async with connect() as opened:
        yield opened


def job(store, event):
    return InboxItem(store.ids.next(), CHAT.key, InboundMessage(CHAT, Sender("5"), event, event, "hi"))


async def test_requests_take_effect_in_order_even_if_nobody_awaits_them(store):
    for number in range(50):
        store.state.set("s", "k", number)
    assert await store.state.get("s", "k") == 49


async def test_a_faulty_request_fails_alone_and_takes_its_atomic_block_with_it(store):
    before = store.state.set("s", "before", 1)
    with store.db.atomic():
        partner = store.state.set("s", "partner", 1)
        faulty = store.db.write("INSERT INTO audit VALUES ($1, NULL)", 1)
    after = store.state.set("s", "after", 1)

    results = await asyncio.gather(before, partner, faulty, after, return_exceptions=True)

    assert [isinstance(result, StoreError) for result in results] == [False, True, True, False]
    assert list(await store.state.items("s")) == ["after", "before"]


async def test_a_request_whose_caller_gave_up_still_commits(store):
    store.state.set("s", "k", 1).cancel()
    assert await store.state.get("s", "k") == 1


async def test_a_prefix_finds_exactly_its_keys_in_any_locale(store):
    for key in ["a b", "a B", "a é", "a 😀", "a", "ab", "A b", "a!", "a%", "b"]:
        store.state.set("s", key, 1)
    assert list(await store.state.items("s", prefix="a ")) == ["a B", "a b", "a é", "a 😀"]


async def test_text_that_a_column_could_not_hold_survives_as_json(store):
    await store.state.set("s", "k", "nul \0 quote ' dollar $1 😀")
    assert await store.state.get("s", "k") == "nul \0 quote ' dollar $1 😀"


async def test_an_event_is_taken_once_even_after_it_is_finished(store):
    first = job(store, "e1")
    assert (await store.inbox.add(first))[0]
    await store.inbox.finish(first)
    assert not (await store.inbox.add(job(store, "e1")))[0]
    assert await store.inbox.busy_queues() == []


async def test_usage_adds_up_across_processes(store, connect):
    async with connect() as other:
        await store.usage.add("telegram:5", "m", Usage(10, 1))
        await other.usage.add("telegram:5", "m", Usage(20, 2))
        await other.usage.add("telegram:6", "m", Usage(100, 0))
    assert (await store.usage.tokens_today("telegram:5"), await store.usage.tokens_today()) == (33, 133)


async def test_processes_that_start_together_migrate_once(connect):
    async def use():
        async with connect() as store:
            await store.inbox.add(job(store, str(store.ids.next())))

    await asyncio.gather(*(use() for _ in range(5)))
    async with connect() as store:
        assert await store.inbox.counts() == {"intake": 5}


async def test_a_newer_schema_is_refused(store, connect, bot_store_url):
    await store.db.write(
        "INSERT INTO schema_version VALUES (999)" if bot_store_url else "PRAGMA user_version = 999"
    )
    with pytest.raises(StoreError, match=r"version 999.*upgrade replylane"):
        await connect().db.open()


async def test_retention_deletes_what_is_old_and_never_what_is_still_owed(store):
    done, waiting = job(store, "done"), job(store, "waiting")
    for each in (done, waiting):
        store.inbox.add(each)
    store.inbox.finish(done)
    held, queued = (
        store.outbox.new_item(CHAT.key, OutboundMessage(CHAT, ReplyPayload("x"))) for _ in range(2)
    )
    held.state = "held"
    for row in (held, queued):
        store.outbox.save(row)
    session = Session("id", "key", "main", 0, time.time(), 0)
    store.sessions.add(session)
    store.sessions.save(session, [ChatMessage("user", "hi")] * 2500)

    async def left(days):
        await prune(store.db, RetentionSettings(), time.time() + days * DAY)
        tables = ("inbox", "outbox", "transcript")
        return [(await store.db.fetch(f"SELECT count(*) FROM {table}"))[0][0] for table in tables]

    assert [await left(days) for days in (6, 8, 31, 366)] == [
        [2, 2, 2500],
        [1, 2, 2500],
        [1, 1, 2500],
        [1, 1, 0],
    ]


def test_ids_keep_growing_when_the_clock_is_behind_a_stored_one():
    ahead, behind = Ids(), Ids()
    ahead.follow_clock(time.time() + 3600)
    stored = ahead.next()
    behind.saw(stored)
    assert stored < behind.next() < behind.next()
