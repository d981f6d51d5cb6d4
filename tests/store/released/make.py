"""Has this checkout write a store with something of each kind, on both databases, and keeps a dump of each.

    PYTHONPATH=tests python tests/store/released/make.py

Run it again when the schema changes before a release. At the release, name the two dumps after it.
"""

import asyncio
import contextlib
import logging
import re
import sqlite3
import subprocess
import tempfile
import time
from pathlib import Path

from postgres_server import PostgresServer, find_programs

from replylane.hooks import Conversation
from replylane.host.testing import OWNER, Answer, Bot, Upload, call

NAME = "unreleased"
READER, VOTER, ASKER, BUYER, WITHHELD, PARKED = range(5, 11)
CONFIG = {
    "channel": {"streaming": False},
    "model": {"retries": 0, "price": {"input": 1, "output": 1}},
    "plugins": {"entries": {"handoff": {}}},
    "timezone": "UTC",
}


class Shop:
    """The plugin, which the test loads too."""

    def __init__(self, *, has_broken_guard=False):
        self._has_broken_guard = has_broken_guard

    def register(self, api):
        self.api = api

        @api.tool
        async def refund(order: int) -> str:
            """Refund an order."""
            return f"Refunded order {order}."

        @api.on("before_tool_call", matcher=["refund"])
        async def ask_first(event):
            return {
                "require_approval": {"title": "Refund?", "description": "For good.", "timeout_ms": 600_000}
            }

        @api.before_deliver
        async def check(payload, info):
            if self._has_broken_guard and "withheld" in payload.text:
                raise ConnectionError("the checker is down")
            return payload


async def use_tool(bot, user, name, **arguments):
    bot.model.reply(Answer(tool_calls=[call(name, **arguments)]), "Done.")
    await bot.ask(f"use {name}", user)
    return bot.model.requests[-1].tool_results[-1]


async def live_a_day(bot):
    group = bot.telegram.group("Chess club")  # first, so that the test's first group has the same id
    for _ in range(1000):
        bot.telegram.group()  # takes the message ids past those that the test's simulator will give
    shop = Shop(has_broken_guard=True)
    await bot.start({"shop": shop.register}, **CONFIG)

    bot.telegram.add_bot(OWNER, group, admin=True)
    await bot.press("Allow", OWNER)
    await bot.idle()
    assert await bot.ask("who opens?", READER, chat=group, mention=True, name="Grace")
    await bot.ask("the board is in the attic", VOTER, chat=group, name="Ada")

    await bot.ask("/timezone Europe/Lisbon", READER, name="Grace")
    await use_tool(bot, READER, "memory_save", text="Plays the Sicilian")
    await use_tool(bot, READER, "cron", action="add", prompt="water the plants", every="1d")
    await bot.ask(
        "keep this", READER, uploads=(Upload("moves.txt", "text/plain", b"1. e4 c5"),), name="Grace"
    )
    await use_tool(bot, OWNER, "memory_save", text="The bins go out on Monday", household=True)
    await shop.api.state_of(f"telegram:{READER}").set("basket", ["clock"])

    await bot.ask("is it open?", VOTER, name="Ada", language="de")
    await bot.react(bot.chat.messages(VOTER)[-1].id, "👎", VOTER)
    receipt = await shop.api.post(Conversation("telegram", "default", str(VOTER)), "Your parcel is packed")
    await shop.api.state.set("receipt", receipt.id)
    await bot.ask("/human my order is late", ASKER)
    await bot.operator.pairing.block("telegram:default:99", by="test")
    bot.discord.say(READER, "hello from Discord")
    await bot.discord.wait_for(READER, "hello")
    await shop.api.alert("stock", "The clocks are sold out.")

    bot.model.reply(Answer(tool_calls=[call("refund", order=1)]))
    bot.say("refund 1", OWNER)
    await bot.press("Always allow", OWNER)
    await bot.ask("withheld", WITHHELD)
    bot.model.reply(Answer(tool_calls=[call("refund", order=2)]))
    bot.say("refund 2", BUYER)
    await bot.chat.wait_for(OWNER, '"order": 2')
    bot.model.respond = lambda request: Answer(status=503)
    bot.say("parked", PARKED)
    await bot.chat.wait_for(PARKED, "")


async def write_store(folder, url=None):
    folder.mkdir()
    async with Bot(folder, "telegram", "discord", store_url=url) as bot:
        await live_a_day(bot)


def dump_sqlite(file):
    with contextlib.closing(sqlite3.connect(file)) as db:
        [(version,)] = db.execute("PRAGMA user_version")
        return "\n".join([*db.iterdump(), f"PRAGMA user_version = {version};"])


def dump_postgres(url):
    """Without its schema's name or any setting, so that it loads into whichever schema a test has."""
    server, _, schema = url.partition("?search_path=")
    command = [find_programs() / "pg_dump", "--inserts", "--no-owner", f"--schema={schema}", server]
    dump = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    dump = re.sub(r"^(--|\\|SET |SELECT pg_catalog|CREATE SCHEMA).*\n", "", dump, flags=re.M)
    return re.sub(r";\n+", ";\n", dump.replace(f"{schema}.", "")).strip()


def keep(database, dump):
    head = f"-- A store as replylane left it at {time.time():.0f}, by make.py. Never edit it."
    Path(__file__).with_name(f"{NAME}.{database}.sql").write_text(f"{head}\n{dump}\n", "utf-8")


async def main():
    logging.disable()  # the failures are meant
    with tempfile.TemporaryDirectory() as scratch, PostgresServer() as server:
        await write_store(folder := Path(scratch, "sqlite"))
        keep("sqlite", dump_sqlite(folder / "state/replylane.db"))
        await write_store(Path(scratch, "postgres"), url := server.new_store())
        keep("postgres", dump_postgres(url))


if __name__ == "__main__":
    asyncio.run(main())
