"""The channel against a real ngircd on loopback. A relay in front of the server acts out the faults."""

import asyncio
import contextlib
import json
import os
import re
import shutil
from importlib.metadata import entry_points

import pytest
import replylane_irc

from replylane.channels import Chunk, Refused
from replylane.host.testing import (
    USER,
    Answer,
    ChannelContract,
    CustomPlatform,
    HostProcess,
    free_port,
    until,
)

NGIRCD = shutil.which("ngircd", path=f"{os.environ['PATH']}:/usr/sbin")
pytestmark = pytest.mark.skipif(not NGIRCD and not os.environ.get("CI"), reason="ngircd is not installed")

CONFIG = """\
[Global]
Name = irc.test
Info = test
Listen = 127.0.0.1
Ports = {port}
MotdPhrase = test
[Limits]
MaxConnectionsIP = 0
MaxPenaltyTime = 0
[Options]
DNS = no
Ident = no
PAM = no
IncludeDir =
"""
NUMERICS = {"rate_limit": "439", "unavailable": "263", "refused": "404"}


class Network(CustomPlatform):
    """User 5 is `u5`, on a loopback address of their own."""

    channel = "irc"
    plugins = {"irc": replylane_irc}

    def __init__(self, folder):
        super().__init__()
        self.folder, self.users, self.tasks, self.sent, self.to_bot = folder, {}, [], [], None
        self.pongs = 0

    @property
    def settings(self):
        port = self.relay.sockets[0].getsockname()[1]
        return {
            "server": "127.0.0.1",
            "port": port,
            "tls": False,
            "nick": "bot",
            "trusted_hosts": ["127.0.0.?"],
        }

    def sender_id(self, user):
        return f"u{user}!~u{user}@127.0.0.{user}"

    def say(self, user, text, **details):
        self.users[user].write(f"PRIVMSG bot :{text}\r\n".encode())
        return 0

    async def catch_up(self):
        expected = self.pongs + len(self.users)
        for writer in self.users.values():
            writer.write(b"PING :x\r\n")
        await until(lambda: self.pongs >= expected)

    async def __aenter__(self):
        self.port = free_port()
        (config := self.folder / "ngircd.conf").write_text(CONFIG.format(port=self.port))
        self.server = await asyncio.create_subprocess_exec(
            NGIRCD, "--nodaemon", "--config", config, stdout=asyncio.subprocess.DEVNULL
        )
        self.relay = await asyncio.start_server(self._relay, "127.0.0.1", 0)
        try:
            async with asyncio.timeout(20):
                await asyncio.gather(*(self.join(user) for user in (1, 5, 6)))
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *error):
        self.relay.close()
        for task in self.tasks:
            task.cancel()
        for writer in self.users.values():
            writer.close()
        self.server.kill()
        await self.server.wait()

    async def join(self, user, nick=None):
        nick = nick or f"u{user}"
        while user not in self.users:
            try:
                address = (f"127.0.0.{user}", 0)
                reader, self.users[user] = await asyncio.open_connection(
                    "127.0.0.1", self.port, local_addr=address
                )
            except ConnectionRefusedError:
                await asyncio.sleep(0.01)
        self.users[user].write(f"NICK {nick}\r\nUSER {nick} 0 * :user\r\n".encode())
        await reader.readuntil(b" 376 ")
        self.tasks.append(asyncio.create_task(self._listen(user, reader)))

    async def _listen(self, user, reader):
        async for line in reader:
            self.pongs += b" PONG " in line
            if match := re.match(r":bot!\S+ PRIVMSG \S+ :(.*)\r\n", line.decode()):
                self.posted(user, match[1])

    async def _relay(self, from_bot, to_bot):
        self.tasks.append(asyncio.current_task())
        self.to_bot = to_bot
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self.port)

        async def pass_down():
            async for line in from_server:
                to_bot.write(line)
            to_bot.close()

        self.tasks.append(asyncio.create_task(pass_down()))
        with contextlib.closing(to_bot), contextlib.closing(to_server), contextlib.suppress(ConnectionError):
            async for line in from_bot:
                self.sent.append(line)
                match = re.match(rb"PRIVMSG u(\d+) ", line)
                kind = fault.kind if (fault := match and self.next_fault(int(match[1]))) else None
                if kind in NUMERICS:
                    to_bot.write(f":irc.test {NUMERICS[kind]} bot u5 :{kind}\r\n".encode())
                elif kind in (None, "cut_after"):
                    to_server.write(line)
                if kind == "hang":
                    await from_bot.read()
                if kind in ("cut_before", "cut_after"):
                    return


@pytest.fixture
def platform(tmp_path):
    return Network(tmp_path)


@pytest.fixture
def bot_platforms(platform):
    return (platform,)


class TestIrc(ChannelContract):
    keeps_messages = False

    def say_as_bot(self, platform, chat, text):
        platform.to_bot.write(f":bot!~bot@127.0.0.1 PRIVMSG bot :{text}\r\n".encode())


async def take_the_nick(platform):
    platform.users[USER].write(b"NICK away\r\n")
    await platform.catch_up()
    await platform.join(7, nick="u5")


async def test_taking_an_approved_nick_gives_no_access(bot, platform):
    await bot.start(channel={"dm_policy": "allowlist", "allow_from": [platform.sender_id(USER)]})
    assert await bot.ask("me") == ["You said: me"]
    await take_the_nick(platform)
    assert await bot.ask("me too", 7) == []


async def test_a_reply_does_not_go_to_whoever_took_the_nick(bot, platform):
    await bot.start()
    bot.model.reply(Answer("Private.", hold=(go := asyncio.Event())))
    bot.say("tell me")
    await bot.model.request()
    await take_the_nick(platform)
    go.set()
    await bot.idle()
    assert platform.shown(7) == []
    assert [entry.text for entry in await bot.operator.outbox(10)] == ["Private."]


async def test_untrusted_hosts_notices_and_ctcp_are_ignored(bot, platform):
    await bot.start()
    await platform.join(20)
    platform.say(20, "from an untrusted host")
    platform.users[USER].write(b"NOTICE bot :a notice\r\nPRIVMSG bot :\1VERSION\1\r\n")
    await platform.catch_up()
    await bot.ask(":-) hello")
    assert [request.prompt for request in bot.model.requests] == [":-) hello"]


async def test_neither_text_nor_a_target_can_add_a_command(bot, platform):
    await bot.start()
    [account] = bot.host.accounts
    channel = account.channel
    await channel.send(channel.conversation(platform.sender_id(USER)), Chunk("a\r\nQUIT\0\1b"), "key")
    await platform.wait_for(USER, "a  QUIT  b")
    for target in ("u5,u6", "u5 :x\r\nQUIT", "#room"):
        with pytest.raises(Refused, match="no nick"):
            await channel.send(channel.conversation(target), Chunk("hi"), "key")
    assert {line.split()[0] for line in platform.sent} == {b"NICK", b"USER", b"USERHOST", b"PRIVMSG", b"PING"}


async def test_the_servers_ping_is_answered(bot, platform):
    await bot.start()
    platform.to_bot.write(b"PING :are you there\r\n")
    await until(lambda: b"PONG :are you there\r\n" in platform.sent)


async def test_a_nick_that_the_server_forbids_stops_the_channel(bot):
    await bot.start(channel={"nick": "longer-than-the-limit"})
    [account] = bot.host.accounts
    assert account.health == "failed" and "Check the nick" in account.detail


async def test_a_real_process_pairs_splits_and_traces(bot, platform):
    """Installed, the package is found by its entry point."""
    is_installed = "irc" in entry_points(group="replylane.plugins").names
    plugins = {} if is_installed else {"paths": [replylane_irc.__file__]}
    tree = bot.tree(channel={"dm_policy": "pairing"}, plugins=plugins, limits={"shutdown_seconds": 10})
    async with HostProcess(bot.folder, tree) as host:
        await until(lambda: "is receiving" in host.log)
        platform.say(USER, "let me in")
        code = (await platform.wait_for(USER, "pairing approve")).text.split()[-1]
        assert (await host.command("pairing", "approve", code)).code == 0
        await platform.wait_for(USER, "approved")

        before = len(platform.shown(USER))
        bot.model.reply("**Wörds** " * 100 + "\nThe end.")
        platform.say(USER, "go")
        await platform.wait_for(USER, "The end.")
        lines = platform.shown(USER)[before:]
        assert len(lines) == 4 and " ".join(lines).split() == ["Wörds"] * 100 + ["The", "end."]

        await host.kill(15)
        [trace] = json.loads(
            (await host.command("trace", "--sender", platform.sender_id(USER), "--json")).out
        )
        assert [step["outcome"] for step in trace["steps"] if step["step"] == "send"] == ["sent"] * 4
