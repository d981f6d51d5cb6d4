"""A database that is far away or busy makes answers slower, and nothing else."""

import asyncio
import contextlib

import psycopg
import pytest
from slow_link import SlowLink

from replylane.host import Host
from replylane.host.cluster import membership
from replylane.host.store import database
from replylane.host.store.postgres import Expelled, Postgres
from replylane.host.testing import Bot, until


@contextlib.asynccontextmanager
async def member(url, name):
    db = Postgres(url)
    await db.open()
    db.enroll(name)
    await db.run()
    own = membership.Membership(db)
    try:
        yield db, own
    finally:
        own.close()
        await db.close()


@pytest.mark.parametrize("hosts", [1, 2])
async def test_a_burst_over_a_slow_link_is_answered_once_and_expels_nobody(tmp_path, postgres, caplog, hosts):
    users = range(1000, 1200)
    async with (
        SlowLink(postgres.port, 0.03) as link,
        Bot(tmp_path, store_url=link.url(postgres.new_store())) as bot,
        contextlib.AsyncExitStack() as stack,
    ):
        for _ in range(hosts):
            await stack.enter_async_context(Host(bot.config()))
        for user in users:
            bot.chat.say(user, "hi")
        await until(lambda: all(map(bot.chat.shown, users)))
    assert {tuple(bot.chat.shown(user)) for user in users} == {("You said: hi",)}
    assert len(bot.model.requests) == len(users)
    assert "silent" not in caplog.text


async def test_a_commit_is_two_round_trips_and_has_a_bound(postgres, monkeypatch):
    monkeypatch.setattr(database, "STATEMENTS_A_COMMIT", 20)
    sql = "INSERT INTO signals VALUES ($1, '') RETURNING txid_current()"
    async with SlowLink(postgres.port, 0) as link, member(link.url(postgres.new_store()), "a") as (db, _):
        link.round_trip = 0.1
        before = link.round_trips
        results = await asyncio.gather(*(db.fetch(sql, str(number)) for number in range(60)))
        assert link.round_trips - before == 6
    assert len({transaction for [(transaction,)] in results}) == 3


async def test_a_renewal_waits_for_no_commit(postgres):
    url = postgres.new_store()
    async with member(url, "a") as (db, own), await psycopg.AsyncConnection.connect(postgres.url) as other:
        await other.execute("SELECT pg_advisory_xact_lock(77)")
        waiting = db.write("WITH locked AS (SELECT pg_advisory_xact_lock(77)) SELECT 1 FROM locked")
        while not (await other.execute("SELECT 1 FROM pg_locks WHERE NOT granted")).rowcount:
            await asyncio.sleep(0.01)
        await own.beat()
        assert own.is_certain("a")
        assert not (waiting.done() or db.trouble)
        await other.rollback()
        await waiting


async def test_a_host_whose_traffic_is_stuck_stops_renewing(postgres, monkeypatch):
    monkeypatch.setattr(membership, "STALL_SECONDS", 0)
    async with member(postgres.new_store(), "a") as (db, own):
        before = await db.fetch("SELECT expires FROM hosts")
        await own.beat()
        assert await db.fetch("SELECT expires FROM hosts") == before
        assert not own.is_certain("a")


async def test_a_host_that_falls_silent_inside_a_commit_is_expelled_and_writes_nothing(postgres):
    url = postgres.new_store()
    async with member(url, "silent") as (silent, its_own), member(url, "heir") as (db, heir):
        await its_own.beat()
        await heir.beat()
        heir._connected_at -= 60
        await db.write("UPDATE hosts SET expires = 0 WHERE id = 'silent'")
        stuck = silent.run(
            ("INSERT INTO signals VALUES ('late', '')", ()),
            ("WITH slept AS (SELECT pg_sleep(7) FROM hosts WHERE id = 'silent') SELECT 1 FROM slept", ()),
        )
        while not await db.fetch("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"):
            await asyncio.sleep(0.01)

        while (await heir.beat()).hosts == 2:
            await asyncio.sleep(0.01)

        with pytest.raises(Expelled):
            await stuck
        assert not its_own.is_certain("silent")
        assert not await db.fetch("SELECT 1 FROM signals")
