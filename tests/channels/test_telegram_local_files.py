import pytest

from replylane.channels import Refused
from replylane.channels.telegram.local_files import read_local
from replylane.channels.telegram.settings import TelegramSettings
from replylane.host.testing import Upload

TOKEN = "123:token"


@pytest.mark.sqlite_only
async def test_a_local_servers_file_is_read_from_the_disk(bot, tmp_path):
    bot.telegram.local_folder = tmp_path / "bot-api"
    await bot.start()
    await bot.ask("read this", uploads=(Upload("notes.txt", "text/plain", b"from the disk"),))

    assert "from the disk" in bot.model.requests[-1].messages[-1].content


async def test_a_far_server_can_name_only_files_in_the_bots_folder(tmp_path):
    settings = TelegramSettings(token=TOKEN, api_root="https://relay.example")
    (tmp_path / TOKEN).mkdir()
    (tmp_path / TOKEN / "photo").write_bytes(b"pixels")
    (tmp_path / "private").write_bytes(b"private")

    assert await read_local(settings, f"{tmp_path}/{TOKEN}/photo", 6) == b"pixels"
    assert await read_local(settings, f"{tmp_path}/{TOKEN}/photo", 5) is None
    for path in ("private", f"{TOKEN}/../private", f"{TOKEN}/missing"):
        with pytest.raises(Refused, match="cannot read it") as refusal:
            await read_local(settings, f"{tmp_path}/{path}", 100)
        assert TOKEN not in str(refusal.value)
