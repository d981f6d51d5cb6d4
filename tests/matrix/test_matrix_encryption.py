"""Encrypted rooms and crashes, against a real Synapse and real clients."""

import asyncio
import json

import pytest
from matrix_users import PASSWORD

from replylane.channels.matrix import receiving
from replylane.host.testing import OWNER, Answer, HostProcess, Upload, call, until

pytestmark = [pytest.mark.sqlite_only, pytest.mark.usefixtures("encrypted")]


async def on_the_server(platform, chat=5):
    """The room's messages, as the server holds them."""
    page = await platform.clients["bot"].room_messages(platform.rooms[chat], limit=100)
    return [each.source for each in page.chunk if "state_key" not in each.source]


async def test_a_conversation_with_files_is_never_in_the_clear(bot, platform):
    await bot.start()
    assert await bot.ask("sesame", OWNER) == ["You said: sesame"]
    await bot.ask("read this", OWNER, uploads=(Upload("in.txt", "text/plain", b"sesame seeds"),))
    assert "sesame seeds" in str(bot.model.requests[-1].messages)
    bot.host.config.workspace.mkdir(exist_ok=True)
    (bot.host.config.workspace / "out.txt").write_text("sesame oil")
    wide = "😀<語" * 6000
    bot.model.reply(Answer(tool_calls=[call("message", text="sesame", files=["out.txt"])]), wide)
    assert "".join((await bot.ask("and back", OWNER))[1:]) == wide
    assert [each.upload.data for each in bot.chat.messages(OWNER) if each.upload] == [b"sesame oil"]
    stored = await on_the_server(platform, OWNER)
    assert {each["type"] for each in stored} == {"m.room.encrypted"} and "sesame" not in str(stored)


async def test_a_send_before_any_sync_is_encrypted_and_doctor_leaves_the_keys_alone(bot, platform):
    await bot.start()
    await bot.ask("first")
    assert "logged in as" in (await HostProcess(bot.folder, bot.tree()).command("doctor")).out
    assert await bot.ask("second") == ["You said: second"]
    await bot.stop()
    platform.lose = lambda path: path.endswith("/sync")
    await bot.start()
    [account] = bot.host.accounts
    bot.host.conversations.post(await account.channel.direct_chat(platform.sender_id(5)), "Reminder")
    await bot.chat.wait_for(5, "Reminder")
    assert {each["type"] for each in await on_the_server(platform)} == {"m.room.encrypted"}


async def test_a_new_device_of_the_users_can_read_also_if_the_key_fails_to_leave_at_first(bot, platform):
    await bot.start(channel={"streaming": False})
    await bot.ask("first")
    await platform.client(5, is_new_device=True)
    losses = iter([True])
    platform.lose = lambda path: "/sendToDevice/" in path and next(losses, False)
    bot.say("second")
    await bot.chat.wait_for(5, "You said: second")
    assert bot.chat.shown(5) == ["You said: first", "You said: second"]


async def test_another_host_takes_over_as_a_device_of_its_own(bot, platform):
    one, other = bot.folder / "one", bot.folder / "other"
    await bot.start()
    here = bot.host.config.state_dir / "channels"
    await bot.ask("first")
    await bot.stop()
    here.rename(one)
    await bot.start()  # as after losing the folder
    await platform._sync(5)
    platform.clients[5].invalidate_outbound_session(platform.rooms[5])
    assert await bot.ask("second") == ["You said: second"]
    await bot.stop()
    here.rename(other)
    one.rename(here)
    await platform.say(5, "third")  # under a key that has waited for this device since "second"
    await bot.start()
    await bot.chat.wait_for(5, "You said: third")


async def test_a_token_whose_keys_are_elsewhere_is_refused_with_the_fix(bot, platform):
    client = await platform.client("bot", is_new_device=True)
    await bot.start(channel={"password": "", "token": client.access_token})
    [account] = bot.host.accounts
    assert account.health == "failed" and "fresh login" in account.detail


async def test_a_deleted_device_logs_in_again(bot, platform):
    await bot.start()
    await bot.ask("first")
    await platform.clients["bot"].logout(all_devices=True)
    await platform.clients["bot"].login(PASSWORD)
    await platform.clients[5].room_put_state(platform.rooms[5], "m.room.topic", {"topic": "ends the poll"})
    [account] = bot.host.accounts
    await until(lambda: account.health != "ok")
    await until(lambda: account.health == "ok")
    assert await bot.ask("second") == ["You said: second"]


async def test_a_message_whose_key_never_comes_is_reported_in_its_place(bot, platform, monkeypatch):
    monkeypatch.setattr(receiving, "KEY_WAIT_SECONDS", 0.5)
    await bot.start(channel={"queue_mode": "followup"})
    await bot.ask("first")
    sealed = (await on_the_server(platform))[-1]["content"] | {"session_id": "unknown"}
    await platform.clients[5].send(
        "PUT",
        f"/_matrix/client/v3/rooms/{platform.rooms[5]}/send/m.room.encrypted/lost",
        json.dumps(sealed),
        {"Authorization": f"Bearer {platform.clients[5].access_token}"},
    )
    await bot.ask("second")
    assert "could not be decrypted" in bot.chat.shown(5)[1] and bot.chat.shown(5)[2] == "You said: second"


async def test_kills_in_mid_stream_leave_each_message_answered_once_and_in_order(bot, platform):
    cut_off = {"number 0", "number 1"}

    def answer(request):
        hold = asyncio.Event() if request.prompt in cut_off else None  # until its preview brings the kill
        cut_off.discard(request.prompt)
        return Answer(deltas=[f"Answer to {request.prompt}. ", "The end."], gap=0.3, hold=hold)

    bot.model.respond = answer
    texts = [f"number {number}" for number in range(5)]
    async with HostProcess(bot.folder, bot.tree(channel={"queue_mode": "followup"})) as host:
        await until(lambda: platform.connected, 60)
        await platform.say(5, texts[0])
        for shown, following in zip(
            ("number 0.", "number 1.", "number 2. The end."), texts[1:], strict=False
        ):
            killed = asyncio.Event()

            def kill_on_sight(chat, text, shown=shown, killed=killed):
                if text.endswith(shown) and not killed.is_set():  # before the send has its response
                    host.send_signal(9)
                    killed.set()

            platform.on_text = kill_on_sight
            await until(killed.is_set, 60)
            await host.kill()
            await platform.say(5, following)
            await host.start()
        await platform.say(5, texts[-1])
        await bot.chat.wait_for(5, f"{texts[-1]}. The end.", 60)
    assert bot.chat.shown(5) == [f"Answer to {text}. The end." for text in texts]
