"""A SQLite file that is corrupted, deleted or replaced."""

import contextlib
import re
import shutil
import sqlite3
from pathlib import Path

import aiohttp
import pytest

from replylane.host.admin import backups
from replylane.host.store import StoreError
from replylane.host.testing import USER, HostProcess, until

pytestmark = pytest.mark.sqlite_only


@pytest.fixture
def file(bot):
    return bot.folder / "state/replylane.db"


def delete_all(file):
    for each in file.parent.glob("replylane.db*"):
        each.unlink()


def replace(file):
    file.with_name("other").write_bytes(b"")
    file.with_name("other").rename(file)


LOSSES = {
    "all its files deleted": delete_all,
    "its log deleted": lambda file: Path(f"{file}-wal").unlink(),
    "replaced": replace,
}
DAMAGES = {
    "overwritten": lambda file: file.write_bytes(b"\xff" * file.stat().st_size),
    "emptied": lambda file: file.write_bytes(b""),
    "its folder deleted": lambda file: shutil.rmtree(file.parent.rename(file.parent.with_name("gone"))),
}


async def refuses_work(bot):
    bot.chat.say(USER, "two")
    await until(lambda: bot.host.store.db.trouble)
    async with aiohttp.request("GET", f"http://127.0.0.1:{bot.host.server.port}/readyz") as response:
        assert response.status == 503
    await bot.stop()
    assert (len(bot.telegram.updates.pending), bot.chat.shown(USER)) == (1, ["You said: one"])


@pytest.mark.parametrize("loss", LOSSES)
async def test_a_lost_file_stops_the_acknowledging_and_is_rescued(bot, file, caplog, loss):
    await bot.start()
    await bot.ask("one")
    await bot.host.store.db.run()
    LOSSES[loss](file)

    await refuses_work(bot)

    backups.restore(bot.config(), Path(re.search(r"replylane backup (\S+) --restore", caplog.text)[1]))
    await bot.start()
    await bot.chat.wait_for(USER, "two")
    assert [message.content for message in bot.model.requests[-1].messages] == ["one", "You said: one", "two"]


@pytest.mark.parametrize("damage", DAMAGES)
async def test_damage_under_a_running_host_is_noticed_with_no_traffic(bot, file, caplog, damage):
    await bot.start()
    await bot.ask("one")
    await bot.host.store.db.rebuild()  # which leaves every page in the file itself
    DAMAGES[damage](file)
    await until(lambda: "replylane backup FILE --restore" in caplog.text)
    await refuses_work(bot)


async def test_one_corrupt_page_stops_the_acknowledging_when_it_is_met(bot, file, caplog):
    await bot.start()
    await bot.ask("one")
    await bot.stop()
    with contextlib.closing(sqlite3.connect(file)) as db:
        [(page,)] = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'inbox'")
    with file.open("r+b") as raw:
        raw.seek((page - 1) * 4096)
        raw.write(b"\xff" * 4096)
    await bot.start()
    await refuses_work(bot)
    assert "is damaged" in caplog.text


async def test_a_file_that_is_no_store_stops_the_start_and_is_left_alone(bot, file):
    file.parent.mkdir()
    file.write_bytes(b"\xff" * 8192)
    with pytest.raises(StoreError, match=r"is damaged.*--restore"):
        await bot.start()
    assert file.read_bytes() == b"\xff" * 8192


async def test_commands_beside_a_running_host_leave_its_files_in_place(bot):
    async with HostProcess(bot.folder, bot.tree()) as host:
        bot.chat.say(USER, "one")
        await bot.chat.wait_for(USER, "one")
        for words in (["doctor"], ["backup", "copy.db"]):
            await host.command(*words)
        bot.chat.say(USER, "two")
        await bot.chat.wait_for(USER, "two")
        await host.kill()
        assert (
            "two"
            in (await host.command("sessions", "show", f"agent:main:telegram:default:direct:{USER}")).out
        )
