"""What a release stored opens whole in every later one."""

import contextlib
import sqlite3
from pathlib import Path

import pytest

from replylane.hooks import Conversation
from replylane.host.store import database
from replylane.host.store.sqlite import Sqlite


@pytest.mark.sqlite_only
@pytest.mark.parametrize(
    "dump", sorted(Path(__file__).with_name("released").glob("*.sql")), ids=lambda path: path.stem
)
async def test_a_released_store_is_taken_up_where_it_stopped(bot, dump):
    (bot.folder / "state").mkdir()
    with contextlib.closing(sqlite3.connect(bot.folder / "state/replylane.db")) as file:
        file.executescript(dump.read_text())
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
