"""Several hosts on one PostgreSQL."""

import asyncio
import contextlib
import signal
import time

import aiohttp
import pytest
from postgres_server import PostgresServer

from replylane.channels import Chunk
from replylane.channels.discord import gateway
from replylane.hooks import Conversation
from replylane.host import Host
from replylane.host.testing import OWNER, Answer, Bot, HostProcess, Upload, call, free_port, until


@pytest.fixture
async def kit(tmp_path, postgres):
    async with Bot(tmp_path, "telegram", store_url=postgres.new_store()) as bot:
        yield bot


@contextlib.asynccontextmanager
async def hosts(kit, count, plugin=None, **config):
    """Each signs its replies with its number."""

    def register_for(number):
        def register(api):
            api.on(
                "message_sending", lambda event: {"content": f"{event.content} @{number}"}, previews="ignore"
            )
            if plugin:
                plugin(api)

        return register

    async with contextlib.AsyncExitStack() as stack:
        started = [
            Host(kit.config(**config), plugins={"sign": register_for(number)}) for number in range(count)
        ]
        for host in started:
            await stack.enter_async_context(host)
            if host is started[0]:
                await until(lambda: all(account.health == "ok" for account in started[0].accounts))
        await until(lambda: all(host.cluster.hosts == count for host in started))
        yield started


def health(host):
    return next(iter(host.accounts)).health


async def test_one_host_receives_and_all_answer_in_order(kit):
    chats, release = range(100, 130), asyncio.Event()
    kit.model.respond = lambda request: Answer(request.prompt, hold=release)
    async with hosts(kit, 3, session={"queue_mode": "followup"}) as started:
        for number in range(3):
            for chat in chats:
                kit.chat.say(chat, f"m{number}")
        await kit.model.request(30)
        assert sorted(map(health, started)) == ["ok", "standby", "standby"]
        assert all(9 <= len(host.conversations.active) <= 11 for host in started)
        release.set()
        await until(lambda: all(len(kit.chat.shown(chat)) == 3 for chat in chats))

    assert all([text[:2] for text in kit.chat.shown(chat)] == ["m0", "m1", "m2"] for chat in chats)
    assert {kit.chat.shown(chat)[0][-2:] for chat in chats} == {"@0", "@1", "@2"}


async def test_a_session_that_two_chats_share_runs_on_one_host_at_a_time(kit):
    running, most = set(), 0

    async def respond(request):
        nonlocal most
        running.add(request.prompt)
        most = max(most, len(running))
        await asyncio.sleep(0.05)
        running.remove(request.prompt)
        return "done"

    kit.model.respond = respond
    async with hosts(kit, 2, session={"dm_scope": "main"}):
        for chat in range(100, 106):
            kit.chat.say(chat, f"from {chat}")
        await until(lambda: all(kit.chat.shown(chat) for chat in range(100, 106)))

    assert most == 1
    assert len(kit.model.requests[-1].messages) == 11


async def test_stop_reaches_a_turn_on_another_host(kit):
    kit.model.respond = lambda request: Answer("never", hold=asyncio.Event())
    async with hosts(kit, 2, channel={"streaming": False}):
        for chat in range(5, 9):
            kit.chat.say(chat, "go")
        await kit.model.request(4)
        for chat in range(5, 9):
            kit.chat.say(chat, "/stop")
        replies = {(await kit.chat.wait_for(chat, "Stopped.")).text for chat in range(5, 9)}

    assert replies == {"Stopped. @0", "Stopped. @1"}


async def test_an_owner_approves_a_tool_that_waits_on_another_host(kit):
    def guarded(api):
        api.tool(name="launch")(lambda: "launched")
        api.on(
            "before_tool_call", lambda event: {"require_approval": {"title": "Launch?", "description": ""}}
        )

    kit.model.reply(Answer(tool_calls=[call("launch")]))
    kit.model.respond = lambda request: request.tool_results[0]
    async with hosts(kit, 2, guarded):
        kit.chat.say(5, "go")
        question = await kit.chat.wait_for(OWNER, "Launch?")
        kit.chat.press(OWNER, "Allow once")
        answer = await kit.chat.wait_for(5, "launched")

    assert question.text[-2:] != answer.text[-2:]


async def test_hosts_share_out_discord_shards(tmp_path, postgres, monkeypatch):
    monkeypatch.setattr(gateway, "IDENTIFY_GAP", 0)
    async with (
        Bot(tmp_path, "discord", store_url=postgres.new_store()) as kit,
        hosts(kit, 2, channel={"shards": 4}) as started,
    ):
        accounts = [next(iter(host.accounts)) for host in started]
        await until(lambda: [len(account.supervisor.shards) for account in accounts] == [2, 2])

        assert sorted(accounts[0].supervisor.shards + accounts[1].supervisor.shards) == [0, 1, 2, 3]
        await until(lambda: [account.route.pacer.hosts for account in accounts] == [2, 2])


async def test_a_rolling_restart_drops_no_message(kit):
    config, said = kit.config(session={"queue_mode": "followup"}, limits={"shutdown_seconds": 10}), 0
    kit.model.respond = lambda request: Answer(request.prompt, delay=0.02)

    async def talk():
        nonlocal said
        while True:
            for chat in range(100, 105):
                kit.chat.say(chat, f"m{said}")
            said += 1
            await kit.chat.wait_for(104, f"m{said - 1}")

    running = [await Host(config).__aenter__() for _ in range(2)]
    talking = asyncio.create_task(talk())
    try:
        for _ in range(2):
            await until(lambda goal=said + 3: said > goal)
            await running.pop(0).__aexit__()
            running.append(await Host(config).__aenter__())
        talking.cancel()
        await until(lambda: all(len(kit.chat.shown(chat)) >= said for chat in range(100, 105)))
    finally:
        talking.cancel()
        for host in running:
            await host.__aexit__()

    assert all(kit.chat.shown(chat) == [f"m{n}" for n in range(said)] for chat in range(100, 105))


async def test_a_frozen_host_is_replaced_and_sends_nothing_when_it_thaws(kit):
    stale = asyncio.Event()
    kit.model.reply(Answer("from the frozen host", hold=stale), "from its heir")
    async with HostProcess(kit.folder, kit.tree(channel={"streaming": False})) as frozen:
        kit.chat.say(5, "hello")
        await kit.model.request(1)
        frozen.send_signal(signal.SIGSTOP)
        stale.set()  # its answer now waits in its socket
        async with Host(kit.config()) as heir:
            await kit.chat.wait_for(5, "from its heir")
            frozen.send_signal(signal.SIGCONT)
            await until(lambda: "joins again" in frozen.log and heir.cluster.hosts == 2)

        kit.chat.say(5, "still there?")  # only the thawed host is left
        await kit.chat.wait_for(5, "You said: still there?")

    assert kit.chat.shown(5) == ["from its heir", "You said: still there?"]
    assert [message.content for message in kit.model.requests[-1].messages][:2] == ["hello", "from its heir"]


@pytest.mark.usefixtures("postgres")
async def test_while_the_database_is_away_nothing_is_acknowledged_or_lost(tmp_path):
    with PostgresServer() as server:
        async with (
            Bot(tmp_path, store_url=server.url) as kit,
            hosts(kit, 2, channel={"streaming": False}) as started,
        ):
            release = asyncio.Event()
            kit.model.reply(Answer("answered during the outage", hold=release))
            kit.chat.say(5, "before")
            await kit.model.request(1)
            await asyncio.to_thread(server.stop)
            await until(lambda: all(host.store.db.trouble for host in started))
            release.set()
            kit.chat.say(6, "during")
            await until(lambda: health(started[0]) == "trouble")
            assert (len(kit.telegram.updates.pending), kit.chat.shown(5)) == (1, [])

            await asyncio.to_thread(server.start)

            await kit.chat.wait_for(5, "answered during the outage")
            await kit.chat.wait_for(6, "You said: during")
            assert len(kit.model.requests) == 2


async def test_webhooks_that_land_on_two_hosts_are_answered_once_and_in_order(tmp_path, postgres):
    stranger = 9

    async def post(port, number, user=5):
        chat, sender = {"id": user, "type": "private"}, {"id": user, "is_bot": False, "first_name": "Bo"}
        message = {"message_id": number, "date": int(time.time()), "chat": chat, "from": sender}
        update = {"update_id": number, "message": message | {"text": f"m{number}"}}
        url = f"http://127.0.0.1:{port}/webhooks/telegram/default"
        headers = {"X-Telegram-Bot-Api-Secret-Token": channel["webhook_secret"]}
        async with aiohttp.request("POST", url, json=update, headers=headers) as response:
            assert response.status == 200

    ports = [free_port(), free_port()]
    channel = {"webhook_url": f"http://127.0.0.1:{ports[0]}", "webhook_secret": "a-webhook-secret"}
    async with Bot(tmp_path, store_url=postgres.new_store()) as kit, contextlib.AsyncExitStack() as stack:
        kit.tree(channel | {"dm_policy": "pairing", "allow_from": ["5"]}, session={"queue_mode": "followup"})
        started = [await stack.enter_async_context(Host(kit.config(http={"port": port}))) for port in ports]
        await until(lambda: all(next(iter(host.accounts)).health in ("ok", "standby") for host in started))
        for number in range(1, 21):
            await post(ports[number % 2], number)
        await asyncio.gather(*(post(port, 21) for port in ports))
        await post(ports[0], 22)
        await kit.chat.wait_for(5, "m22")
        await asyncio.gather(*(post(ports[number % 2], number, stranger) for number in range(30, 40)))
        await kit.chat.wait_for(stranger, "pairing code")
        await until(lambda: not any(host.conversations.active for host in started))

    assert len(kit.chat.shown(stranger)) == 1
    assert kit.chat.shown(5) == [f"You said: m{number}" for number in range(1, 23)]


async def test_a_file_is_read_on_whichever_host_runs_the_turn(tmp_path, postgres):
    chats, release = range(100, 104), asyncio.Event()
    async with (
        Bot(tmp_path, store_url=postgres.new_store()) as kit,
        hosts(kit, 2, channel={"streaming": False}),
    ):
        kit.model.respond = lambda request: Answer(f"read {'steep' in request.prompt}", hold=release)
        for chat in chats:
            kit.chat.say(chat, "see", uploads=(Upload("tea.txt", "text/plain", b"steep"),))
        await kit.model.request(4)
        release.set()
        replies = {(await kit.chat.wait_for(chat, "read")).text for chat in chats}

    assert replies == {"read True @0", "read True @1"}


async def test_a_binding_made_on_one_host_holds_on_all(kit):
    apis, chats = [], range(100, 106)

    def desk(api):
        apis.append(api)
        api.on("inbound_claim", lambda event: {"handled": True, "reply": {"text": "claimed"}})

    async with hosts(kit, 2, desk):
        for chat in chats:
            await apis[0].bind(Conversation("telegram", "default", str(chat)))
        for chat in chats:
            kit.chat.say(chat, "hi")
        replies = {(await kit.chat.wait_for(chat, "@")).text for chat in chats}

    assert replies == {"claimed @0", "claimed @1"}


async def test_a_request_on_its_way_to_the_socket_is_stopped_when_the_lease_lapses(
    bot, each_platform, monkeypatch
):
    await bot.start()
    account = next(iter(bot.host.accounts))
    answers = iter([True])  # the lease holds when the send begins, and not when it would leave
    monkeypatch.setattr(bot.host.cluster, "right_to_send", lambda: lambda: next(answers, False))

    async def send():
        await account.ready()
        await account.channel.send(account.channel.conversation(5), Chunk("stale"), "key")

    with pytest.raises(Exception):  # noqa: B017 (not sent, or uncertain)
        await asyncio.create_task(send())
    monkeypatch.undo()

    assert await bot.ask("hi") == bot.chat.ever_shown(5) == ["You said: hi"]
