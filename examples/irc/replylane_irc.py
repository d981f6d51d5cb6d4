"""IRC for replylane. Anyone can take a nick, so a sender is `nick!user@host`, from a trusted host only."""

import asyncio
import re
import uuid
from fnmatch import fnmatchcase

from pydantic import Field, SecretStr

from replylane import channels
from replylane.channels import BaseChannel, ChannelFailed, Chunk, Formatting, Inbox, NotSent, Refused
from replylane.hooks import Conversation, InboundMessage, PluginApi, Sender, Settings

LINE = re.compile(r"(?::(?P<source>\S+) +)?(?P<verb>\S*)(?P<middle>(?: +[^:\s]\S*)*) *:?(?P<last>.*)", re.S)
TRY_AGAIN, FATAL = ("263", "439", "707"), ("432", "464", "465")


class IrcSettings(Settings):
    server: str
    port: int = 6697
    tls: bool = True
    nick: str = Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,29}$")
    password: SecretStr | None = None
    trusted_hosts: tuple[str, ...] = Field(min_length=1)
    """Patterns for hosts that each stand for one person, such as a network's account cloaks."""


class IrcChannel(BaseChannel):
    name = "irc"
    settings_model = IrcSettings
    settings: IrcSettings
    # A line holds 512 bytes, and the server puts our full name and the target in front of the text.
    formatting = Formatting(max_length=350, unit="utf8", single_line=True)
    pacing = channels.Pacing(bot=channels.Rate(4, 8))

    def __init__(self, account_id: str, settings: IrcSettings) -> None:
        super().__init__(account_id, settings)
        self._reading: asyncio.Task[None] | None = None
        self._heard = asyncio.Queue[InboundMessage | None](1000)
        self._unstored: InboundMessage | None = None
        self._replies = asyncio.Queue[tuple[str, str] | None](1000)
        self._asking = asyncio.Lock()

    async def open(self, inbox: Inbox) -> None:
        await self.close()
        own = self.settings
        reader, self._writer = await asyncio.open_connection(own.server, own.port, ssl=own.tls)
        self._reading = asyncio.create_task(self._read(reader))
        login = [f"PASS :{own.password.get_secret_value()}"] if own.password else []
        replies = await self._ask(*login, f"NICK {own.nick}", f"USER {own.nick} 0 * :replylane", until="001")
        if "001" not in replies:
            await self.close()
            error = ChannelFailed if replies.keys() & FATAL else ConnectionError
            raise error(f"the server refused us: {[*replies.values()][-1]}. Check the nick and the password")

    async def close(self) -> None:
        if self._reading:
            self._writer.transport.abort()
            await asyncio.wait([self._reading])

    async def receive(self, inbox: Inbox, shard: int) -> None:
        while True:
            if self._reading is None or self._reading.done():
                async with asyncio.timeout(60):
                    await self.open(inbox)
            inbox.report(healthy=True)
            self._unstored = self._unstored or await self._heard.get()  # IRC never repeats a message
            if self._unstored is None:
                raise ConnectionError("the connection ended")
            await inbox.accept(self._unstored)
            self._unstored = None

    async def send(self, to: Conversation, chunk: Chunk, key: str) -> str:
        nick, _, address = to.chat_id.partition("!")
        if not re.fullmatch(r"[A-Za-z0-9_\[\]\\`^{|}-]+", nick):
            raise Refused("that is no nick")
        try:
            holder = (await self._ask(f"USERHOST {nick}")).get("302", "")
        except ConnectionError as error:
            raise NotSent(str(error)) from None
        if holder.partition("=")[2].strip()[1:] != address:
            raise Refused("the user has left, or someone else has the nick now")
        for code, reason in (await self._ask(f"PRIVMSG {nick} :{chunk.text}")).items():
            if code in TRY_AGAIN:
                raise NotSent(reason, retry_after=2)
            if code[0] in "45":
                raise Refused(reason)
        return key

    async def _ask(self, *lines: str, until: str = "PONG") -> dict[str, str]:
        """The numeric replies to some commands. IRC confirms no message, but it answers a later PING in order."""
        replies: dict[str, str] = {}
        async with self._asking:
            if self._reading is None or self._reading.done():
                raise NotSent("not connected")
            self._replies = asyncio.Queue(1000)
            self._write(*lines, *(["PING :done"] if until == "PONG" else []))
            try:
                while reply := await self._replies.get():
                    replies[reply[0]] = reply[1]
                    if reply[0] == until or (until == "001" and reply[0][0] in "45"):
                        return replies
            except asyncio.CancelledError:
                self._writer.transport.abort()  # or its late replies would pass for the next command's
                raise
        raise ConnectionError(replies.get("ERROR", "the connection ended"))

    def _write(self, *lines: str) -> None:
        # A line break would start a new command, and \x01 a CTCP request.
        self._writer.write("".join(re.sub(r"[\0\1\r\n]", " ", line) + "\r\n" for line in lines).encode())

    async def _read(self, reader: asyncio.StreamReader) -> None:
        try:
            async with asyncio.timeout(600) as silence:  # servers ping an idle client
                async for data in reader:
                    silence.reschedule(asyncio.get_running_loop().time() + 600)
                    if line := LINE.match(data.decode(errors="replace").rstrip("\r\n")):
                        self._take(line["source"] or "", line["verb"], line["middle"].strip(), line["last"])
        except (OSError, ValueError):
            pass  # `receive` reports it, and connects again
        finally:
            self._writer.transport.abort()
            for queue in (self._replies, self._heard):
                if not queue.full():
                    queue.put_nowait(None)

    def _take(self, source: str, command: str, target: str, text: str) -> None:
        nick, host, me = source.partition("!")[0], source.partition("@")[2], self.settings.nick.lower()
        if command == "PING":
            self._write(f"PONG :{text or target}")
        elif (command.isdigit() or command in ("PONG", "ERROR")) and not self._replies.full():
            self._replies.put_nowait((command, text))
        elif command == "PRIVMSG" and target.lower() == me != nick.lower() and not text.startswith("\1"):
            is_trusted = any(fnmatchcase(host, pattern) for pattern in self.settings.trusted_hosts)
            if is_trusted and not self._heard.full():
                id, chat = uuid.uuid4().hex, self.conversation(source)
                self._heard.put_nowait(InboundMessage(chat, Sender(source, nick), id, id, text))


def register(api: PluginApi) -> None:
    api.channel(IrcChannel)
