"""What is acknowledged is on disk, and the end of a turn is stored whole or not at all."""

import asyncio
import contextlib
import sqlite3
import time

import pytest
from postgres_server import connect_to_store

from replylane.channels.telegram import sending
from replylane.host.inbound.admission import Admission
from replylane.host.testing import USER, Answer, until

FULL = 2


@pytest.fixture
def after_a_power_cut(bot, monkeypatch):
    """What the latest sync covered. SQLite syncs a commit at this level, and only if it adds to the log."""
    connect, kept = sqlite3.connect, {"inbox": [], "outbox": []}
    log = bot.folder / "state/replylane.db-wal"

    class Watched(sqlite3.Connection):
        def execute(self, sql, *params):
            if sql != "COMMIT":
                return super().execute(sql, *params)
            size = log.stat().st_size
            cursor = super().execute(sql)
            if log.stat().st_size > size and super().execute("PRAGMA synchronous").fetchone()[0] >= FULL:
                kept["inbox"] = super().execute("SELECT phase FROM inbox").fetchall()
                kept["outbox"] = super().execute("SELECT state FROM outbox").fetchall()
            return cursor

    monkeypatch.setattr(sqlite3, "connect", lambda *args, **more: connect(*args, factory=Watched, **more))
    return kept


@pytest.mark.sqlite_only
@pytest.mark.parametrize("head_start", [0, 3600], ids=["lone", "hurried"])
async def test_a_message_is_synced_before_it_is_acknowledged(bot, after_a_power_cut, monkeypatch, head_start):
    admit, kept = Admission.admit, []

    async def watched(self, messages, *more):
        self._ended_at = time.monotonic()
        await admit(self, messages, *more)
        kept.append(len(after_a_power_cut["inbox"]))

    monkeypatch.setattr(Admission, "admit", watched)
    monkeypatch.setattr("replylane.host.inbound.admission.HEAD_START_SECONDS", head_start)
    monkeypatch.setattr("replylane.host.store.tracer.FLUSH_AFTER_SECONDS", 3600)  # a flush would sync
    await bot.start(channel={"streaming": False, "queue_mode": "followup"})
    go = asyncio.Event()
    bot.model.reply(Answer("at last", hold=go, hold_after=0))
    for text in ("one", "two"):
        bot.say(text)
        await bot.received()
    assert kept == [1, 2]
    go.set()


@pytest.mark.sqlite_only
async def test_a_reply_is_synced_before_it_is_sent(bot, after_a_power_cut, monkeypatch):
    send, kept = sending.send, []

    async def watched(*arguments):
        kept.append(dict(after_a_power_cut))
        return await send(*arguments)

    monkeypatch.setattr(sending, "send", watched)
    await bot.start(channel={"streaming": False})
    assert await bot.ask("hi") == ["You said: hi"]
    assert kept == [{"inbox": [("done",)], "outbox": [("queued",)]}]


async def run_sql(bot, url, sql):
    """On a connection of the test's own. Gives the rows."""
    if url is None:
        with contextlib.closing(
            sqlite3.connect(bot.folder / "state/replylane.db", isolation_level=None)
        ) as db:
            return db.execute(sql).fetchall()
    async with await connect_to_store(url) as connection:
        cursor = await connection.execute(sql)
        return await cursor.fetchall() if cursor.description else []


WRITES = {
    "transcript": ("INSERT", "transcript", "true"),
    "reply": ("INSERT", "outbox", "true"),
    "end of the message": ("UPDATE", "inbox", "NEW.phase = 'done'"),
}


@contextlib.asynccontextmanager
async def refused_once(bot, url, caplog, write):
    """Has the store refuse one write of a turn, and stops the host. After the block, it starts again."""
    verb, table, when = WRITES[write]
    await bot.start(channel={"streaming": False, "queue_mode": "followup"})
    await bot.stop()
    action = "BEGIN SELECT RAISE(ABORT, 'refused by the test'); END"
    if url:
        body = "$$ BEGIN RAISE 'refused by the test'; END $$"
        await run_sql(bot, url, f"CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS {body}")
        action = "EXECUTE FUNCTION refuse()"
    await run_sql(
        bot, url, f"CREATE TRIGGER refuse BEFORE {verb} ON {table} FOR EACH ROW WHEN ({when}) {action}"
    )
    await bot.start()
    bot.say("once")
    await until(lambda: "refused by the test" in caplog.text)
    await bot.idle()
    await bot.stop()
    yield
    await run_sql(bot, url, f"DROP TRIGGER refuse ON {table}" if url else "DROP TRIGGER refuse")
    await bot.start()
    await bot.ask("next")


@pytest.mark.parametrize("write", WRITES)
async def test_a_turn_ends_in_one_commit(bot, bot_store_url, caplog, write):
    async with refused_once(bot, bot_store_url, caplog, write):
        assert await run_sql(bot, bot_store_url, "SELECT message FROM transcript") == []
        assert await run_sql(bot, bot_store_url, "SELECT phase FROM inbox") == [("turn",)]
    history = [message.content for message in bot.model.requests[-1].messages]
    assert history == ["once", "You said: once", "next"]


@pytest.mark.parametrize(
    "write",
    [
        "reply",
        "transcript",
        "end of the message",
    ],
)
async def test_a_failed_commit_doubles_no_reply(bot, bot_store_url, caplog, write):
    async with refused_once(bot, bot_store_url, caplog, write):
        pass
    assert bot.chat.shown(USER) == ["You said: once", "You said: next"]


async def test_the_last_steps_before_a_stop_are_kept(bot, monkeypatch):
    monkeypatch.setattr("replylane.host.store.tracer.FLUSH_AFTER_SECONDS", 3600)
    await bot.start()
    await bot.ask("hi")
    await bot.restart()
    assert (await bot.trace())[-1].outcome == "delivered"
