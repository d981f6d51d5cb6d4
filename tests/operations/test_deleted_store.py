"""What the commands say when the SQLite file is deleted under a live host."""

import pytest

from replylane.host.testing import USER, until

pytestmark = pytest.mark.sqlite_only


async def test_status_and_backup_name_the_rescued_copy(bot, command, save):
    await bot.start()
    save()
    await bot.ask("one")
    for file in (bot.folder / "state").glob("replylane.db*"):
        file.unlink()
    bot.chat.say(USER, "two")
    await until(lambda: bot.host.store.db.trouble)
    [copy] = (bot.folder / "state").glob("rescued-*.db")

    for words in (["status"], ["backup", "copy.db"]):
        done = await command(*words)
        assert f"replylane backup {copy} --restore" in done.err
        assert "no store" not in done.err and "No host is running" not in done.out
