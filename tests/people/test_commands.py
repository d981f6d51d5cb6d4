"""`replylane people`, with the host stopped, running, and one of several."""

import asyncio
import contextlib
import json
import sqlite3
from pathlib import Path

import pytest

from replylane.host import Host
from replylane.host.admin.operator import Operator
from replylane.host.admin.people import forgetting
from replylane.host.store import Store, database_for
from replylane.host.testing import Answer, Bot, HostProcess, until

RELEASED = Path(__file__).with_name("0.1.0-family.sql")


def has_word(bot, word):
    return any(word in file.read_bytes() for file in (bot.folder / "state").rglob("*") if file.is_file())


@pytest.mark.sqlite_only
async def test_people_from_a_released_store_are_found_and_forgotten_with_no_host(bot):
    (bot.folder / "state").mkdir()
    with contextlib.closing(sqlite3.connect(bot.folder / "state/replylane.db")) as file:
        file.executescript(RELEASED.read_text())
    command = HostProcess(bot.folder, bot.tree()).command

    listed = json.loads((await command("people", "list", "--json")).out)
    names = {each["id"]: (each["name"], each["standing"]) for each in listed}
    assert (names["601"][0], names["5"][0], names["7"][0]) == ("Grace", "Ada", "Stranger")
    refused = await command("people", "forget", "grace")
    assert refused.code == 1 and "--yes" in refused.err and has_word(bot, b"quokka")
    done = await command("people", "forget", "grace", "--yes")
    assert "Forgot Grace, telegram:default:601" in done.out and "Backups" in done.out
    assert not has_word(bot, b"quokka") and not has_word(bot, b"Grace")
    assert has_word(bot, b"Ada: old words of mine") and has_word(bot, b"Ada: is that so?")


@pytest.mark.sqlite_only
async def test_the_command_ends_a_turn_that_waits_for_its_model(bot):
    await bot.start(model={"retries": 0})
    bot.model.respond = lambda request: Answer(status=503)
    await bot.ask("my quokka", 601, name="Grace")
    done = await HostProcess(bot.folder, bot.tree()).command("people", "forget", "601", "--yes", "--json")
    assert json.loads(done.out)["removed"]["waiting or held messages"] == 1
    assert not bot.host.conversations.active and not has_word(bot, b"quokka")


async def test_whichever_host_has_her_turn_lets_go_of_it(tmp_path, postgres):
    async with (
        Bot(tmp_path, "telegram", store_url=postgres.new_store()) as kit,
        contextlib.AsyncExitStack() as stack,
    ):
        config = kit.config(channel={"group_policy": "open"})
        hosts = [await stack.enter_async_context(Host(config)) for _ in range(2)]
        await until(lambda: all(host.cluster.hosts == 2 for host in hosts))
        release = asyncio.Event()
        kit.model.respond = lambda request: Answer("About the quokka", hold=release, hold_after=0)
        for count, chat in enumerate((601, kit.chat.group("Family")), 1):
            kit.chat.say(601, "my quokka", chat=chat, mention=chat != 601, name="Grace")
            await kit.model.request(count)

        store = await stack.enter_async_context(Store(database_for(config)))
        result = await forgetting.forget(
            store, await Operator(lambda: config, store).people.one("grace"), "test"
        )
        assert result.removed["waiting or held messages"] == 2
        await until(lambda: not any(host.conversations.active for host in hosts))
        release.set()
        assert not await store.db.fetch("SELECT 1 FROM transcript UNION SELECT 1 FROM outbox")
        assert await store.inbox.counts() == {} and kit.chat.ever_shown(601) == []
