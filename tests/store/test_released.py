"""What a release stored opens whole in every later one."""

import base64
import contextlib
import json
import re
import sqlite3
import time
from datetime import date
from pathlib import Path

import pytest
from msgspec.structs import replace
from postgres_server import connect_to_store
from store.released import make

from replylane.hooks import Conversation, Person, Usage
from replylane.host import Host
from replylane.host.admin.feedback import read_ratings
from replylane.host.admin.people.profile import export
from replylane.host.store import database
from replylane.host.store.sqlite import Sqlite
from replylane.host.testing import OWNER, Answer, HostProcess, call

RELEASED = Path(__file__).with_name("released")
BUSY_STORES_WRITTEN_AT = 1_798_900_700


async def restore(bot, url, name):
    script = (RELEASED / name).read_text("utf-8")
    if url:
        async with await connect_to_store(url) as connection:
            await connection.execute(script)
    else:
        (bot.folder / "state").mkdir()
        with contextlib.closing(sqlite3.connect(bot.folder / "state/replylane.db")) as file:
            file.executescript(script)


def set_clock(monkeypatch, to):
    now = time.time
    shift = to - now()
    monkeypatch.setattr(time, "time", lambda: now() + shift)


async def test_work_under_way_in_a_released_store_carries_on(bot, bot_store_url, monkeypatch):
    await restore(bot, bot_store_url, f"0.1.0-busy.{'postgres' if bot_store_url else 'sqlite'}.sql")
    set_clock(monkeypatch, BUSY_STORES_WRITTEN_AT + 5400)  # by then the hourly job is due

    def keeper(api):
        @api.before_deliver
        async def check(payload, info):
            return replace(payload, text=f"{payload.text} (checked)")

    await bot.start({"keeper": keeper}, channel={"streaming": False, "queue_mode": "followup"})
    for chat, text in [(7, "unsent"), (8, "arrived"), (9, "waiting"), (10, "unchecked"), (OWNER, "plants")]:
        await bot.chat.wait_for(chat, text)
    await bot.idle()

    assert bot.chat.shown(7) == ["You said: unsent"]  # it had passed the stage already
    assert bot.chat.shown(10) == ["You said: unchecked (checked)"]
    assert bot.chat.shown(8) == ["You said: just arrived (checked)"]
    assert bot.chat.shown(9) == ["You said: running (checked)", "You said: waiting (checked)"]
    reminder, hourly = bot.chat.shown(OWNER)  # the reminder's run was in the inbox
    assert "take the cake out" in reminder and "water the plants" in hourly

    bot.model.reply(Answer(tool_calls=[call("cron", action="list")]), "Listed.")
    await bot.ask("my jobs?", OWNER)
    jobs = bot.model.requests[-1].tool_results[-1]
    assert "water the plants" in jobs and "cake" not in jobs

    message, reply = await bot.operator.outbox(9)
    assert (message.state, message.text) == ("held", "set aside")
    assert (reply.state, reply.text) == ("held", "You said: refused")
    assert "crashes" in message.reason and "403" in reply.reason
    assert bot.chat.shown(6) == bot.chat.shown(11) == []
    await bot.operator.retry(message.id)
    await bot.operator.retry(reply.id)
    await bot.chat.wait_for(11, "You said: set aside")
    await bot.chat.wait_for(6, "You said: refused")


@pytest.mark.sqlite_only
async def test_a_released_store_is_taken_up_where_it_stopped(bot):
    await restore(bot, None, "0.1.0.sql")
    apis = []
    await bot.start({"keeper": apis.append}, channel={"dm_policy": "pairing"}, cron={"enabled": False})

    await bot.chat.wait_for(7, "You said: queued")
    await bot.chat.wait_for(9, "You said: unfinished")
    assert bot.model.requests[0].tool_results == ["4"]
    assert [entry.text for entry in await bot.operator.outbox(9) if entry.state == "held"] == [
        "You said: held"
    ]
    assert [member.standing for member in await bot.operator.pairing.members()] == ["approved"] * 5 + [
        "blocked"
    ]
    assert await apis[0].state.get("note") == {"kept": [1, "two"]}
    assert (await apis[0].binding(Conversation("telegram", "default", "8"))).data == {"ticket": 7}
    assert [job.prompt for job in await bot.host.schedules.jobs()] == ["Say good morning"]

    for _ in range(10):  # takes the simulator's message ids past those that the store has seen
        await bot.ask("hello", 4)
    await bot.ask("and now?")
    request = bot.model.requests[-1]
    assert [message.content for message in request.messages] == [
        "1+2?",
        "",
        "3",
        "It is 3.",
        "an injection\n\nand now?",
    ]
    assert "How to greet." in request.system


async def test_a_store_gains_the_migrations_that_it_lacks(tmp_path):
    [(_, first), *later] = database.migrations_after(0)
    with contextlib.closing(sqlite3.connect(tmp_path / "old.db")) as file:
        file.executescript(f"{first} INSERT INTO audit VALUES (1, 'kept'); PRAGMA user_version = 1;")
    old, new = Sqlite(tmp_path / "old.db"), Sqlite(tmp_path / "new.db")
    tables = []
    for db in (old, new):
        await db.open()
        tables.append(await db.fetch("SELECT name FROM sqlite_master ORDER BY name"))

    assert later and tables[0] == tables[1]
    assert await old.fetch("SELECT body FROM audit") == [("kept",)]
    for db in (old, new):
        await db.close()


async def test_released_usage_has_an_unknown_cost_and_takes_priced_calls(bot, bot_store_url, monkeypatch):
    await restore(bot, bot_store_url, f"0.1.0-busy.{'postgres' if bot_store_url else 'sqlite'}.sql")
    monkeypatch.setattr(time, "time", lambda: BUSY_STORES_WRITTEN_AT)
    async with Host(bot.config()).store as store:
        before = await store.usage.today()
        await store.usage.add("telegram:1", "simulated", Usage(90, 10, cost=0.25))
        after = await store.usage.today()

    assert before.tokens > 5000 and before.cost_text == "unknown"
    assert (after.tokens, after.cost_text) == (before.tokens + 100, "$0.25 + unknown")


async def test_a_store_with_each_kind_of_data_opens_whole(bot, bot_store_url, monkeypatch):
    name = f"{make.NAME}.{'postgres' if bot_store_url else 'sqlite'}.sql"
    await restore(bot, bot_store_url, name)
    written_at = re.search(r"left it at (\d+)", (RELEASED / name).read_text("utf-8"))[1]
    set_clock(monkeypatch, int(written_at) + 120)  # the retries are due, and the question is still open
    group, shop = bot.telegram.group("Chess club"), make.Shop()
    await bot.start({"shop": shop.register}, **make.CONFIG)
    store = bot.host.store

    async def told(text, user, **details):
        await bot.ask(text, user, **details)
        request = bot.model.requests[-1]
        return "\n".join([request.system, *(message.content for message in request.messages)])

    await bot.chat.wait_for(make.PARKED, "You said: parked")
    await bot.chat.wait_for(make.WITHHELD, "You said: withheld")
    [(question,)] = await store.db.fetch("SELECT id FROM approvals WHERE ending IS NULL")
    bot.say(f"/approve {question} allow-once", OWNER)
    await bot.chat.wait_for(make.BUYER, "You said: refund 2")
    assert bot.model.requests[-1].tool_results == ["Refunded order 2."]
    assert await make.use_tool(bot, OWNER, "refund", order=3) == "Refunded order 3."  # always allowed

    in_group = await told("and then?", make.READER, chat=group, mention=True, name="Grace")
    assert "who opens?" in in_group and "in the attic" in in_group
    assert "Your parcel is packed" in await told("well?", make.VOTER)
    in_private = await told("hello", make.READER, name="Grace")
    assert "bins go out" in in_private and "keep this" in in_private
    assert "Sicilian" in (await bot.ask("/memory", make.READER))[0]
    assert "Europe/Lisbon" in (await bot.ask("/timezone", make.READER))[0]
    assert "water the plants" in await make.use_tool(bot, make.READER, "cron", action="list")
    assert await bot.ask("anyone?", make.ASKER) == []  # staff still have them

    assert await shop.api.state_of(f"telegram:{make.READER}").get("basket") == ["clock"]
    receipt = await shop.api.message(await shop.api.state.get("receipt"))
    assert (await receipt.outcome()).status == "delivered"
    [rated] = (await read_ratings(store, 9)).answers
    assert (rated.down, rated.question) == (1, "is it open?")
    assert await shop.api.language_of(Person("telegram", "default", str(make.VOTER))) == "de"
    assert "sold out" in (await store.alerts.current())["plugin shop: stock"].text
    assert [member.standing for member in await bot.operator.pairing.members()] == ["blocked"]
    if not bot_store_url:  # PostgreSQL notices that it was restored, and drops its cursors
        assert await store.db.fetch("SELECT person FROM cursors") == [(str(make.READER),)]

    kept = json.loads(await export(bot.operator, await bot.operator.people.one(f"telegram:{make.READER}")))
    assert [len(kept[kind]) for kind in ("notes", "files", "jobs", "stored values")] == [1, 1, 1, 1]
    assert base64.b64decode(kept["files"][0]["base64"]) == b"1. e4 c5"
    usage = await store.spending.since(date.min)
    assert sum(each.calls for each in usage) > len(bot.model.requests) and all(each.cost for each in usage)


@pytest.mark.sqlite_only
async def test_each_kind_of_data_moves_to_postgres_whatever_the_order_of_the_tables(bot, postgres):
    await restore(bot, None, f"{make.NAME}.sqlite.sql")  # which has them by name
    url = postgres.new_store()
    done = await HostProcess(bot.folder, {"store": {"url": url}}).command("copy-store")

    assert done.code == 0, done.err
    async with await connect_to_store(url) as connection:
        pieces = await connection.execute("SELECT data FROM attachment_pieces WHERE part = 'original'")
        assert await pieces.fetchall() == [(b"1. e4 c5",)]
