import asyncio
import json

import pytest
from lending import api_of, chat_of

from replylane.host import Host
from replylane.host.testing import USER, HostProcess


async def test_updates_from_two_hosts_lose_nothing(bot):
    apis = [await api_of(bot)]
    async with Host(bot.host.config, plugins={"probe": apis.append}).inspected():
        counting = (api.state.update("n", lambda n: n + 1, default=0) for api in apis for _ in range(25))
        assert sorted(await asyncio.gather(*counting)) == list(range(1, 51))


async def test_an_update_expires_deletes_and_can_fail(bot):
    state = (await api_of(bot)).state
    empty = []
    await state.set("old", ["gone"], seconds=-1)
    assert await state.update("old", lambda items: items.append(1) or items, default=empty) == [1]
    with pytest.raises(ZeroDivisionError):
        await state.update("old", lambda items: 1 / 0)
    with pytest.raises(ValueError, match="1 MiB"):
        await state.update("old", lambda items: "x" * 2**21)
    assert await state.items() == {"old": [1]} and empty == []
    await state.update("old", lambda items: None)
    assert await state.items() == {}


async def test_a_persons_state_is_exported_and_forgotten_without_its_plugin(bot):
    others = []
    api = await api_of(bot, {"other": others.append})
    _, user = await chat_of(bot, api, USER)
    await api.state_of(user).set("pet", "marmoset")
    await others[0].state_of("telegram:5").set("city", "Oslo")
    await api.state_of("telegram:55").set("pet", "cat")
    assert await api.state_of("telegram:5").items() == {"pet": "marmoset"} and await api.state.items() == {}
    assert await api.people_with_state() == ["telegram:5", "telegram:55"]

    api = await api_of(bot, session={"identity_links": {"ada": ["telegram:5"]}})
    await api.state_of(user).set("tea", "green")
    shell = HostProcess(bot.folder, bot.tree())
    exported = json.loads((await shell.command("people", "export", "ada")).out)["stored values"]
    assert {tuple(each.values()) for each in exported} == {
        ("probe", "tea", "green"),
        ("probe", "pet", "marmoset"),
        ("other", "city", "Oslo"),
    }
    assert (await shell.command("people", "forget", "telegram:5", "--yes")).code == 0
    assert await api.people_with_state() == ["telegram:55"]
    assert not any(b"marmoset" in file.read_bytes() for file in bot.host.config.state_dir.glob("*.db*"))
