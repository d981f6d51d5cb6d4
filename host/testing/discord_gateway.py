"""The simulated Discord's gateway: sessions, shards, intents and resuming."""

import asyncio
import itertools
import zlib
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec
from aiohttp import WSMsgType, web

Json = dict[str, Any]

TOKEN = "simulated.discord.token-for-tests"
BOT_ID = 900_000_000_000_000_001
APPLICATION: Json = {
    "id": str(BOT_ID),
    "name": "replylane",
    "description": "",
    "icon": None,
    "bot_public": False,
    "bot_require_code_grant": False,
    "owner": {"id": "1", "username": "user1", "discriminator": "0", "avatar": None},
    "verify_key": "",
}
BOT: Json = {"id": str(BOT_ID), "username": "replylane", "discriminator": "0", "avatar": None, "bot": True}
GUILDS, GUILD_MESSAGES, DIRECT_MESSAGES, MESSAGE_CONTENT = 1 << 0, 1 << 9, 1 << 12, 1 << 15
GUILD_REACTIONS, DIRECT_REACTIONS = 1 << 10, 1 << 13


def without_content(message: Json) -> Json:
    """A guild message as a bot without the Message Content intent gets it."""
    if message.get("author") == BOT or BOT in message.get("mentions", ()):
        return message
    return message | {"content": "", "attachments": [], "embeds": []}


@dataclass
class _Connection:
    request: web.Request
    frames: asyncio.Queue[bytes | int] = field(default_factory=asyncio.Queue[bytes | int])
    """What is yet to be written. A number closes the connection with that code."""

    def send(self, op: int, data: object = None) -> None:
        self.frames.put_nowait(msgspec.json.encode({"op": op, "d": data}))


@dataclass
class _Session:
    shard: int
    shards: int
    intents: int
    connection: _Connection | None
    sequence: int = 0
    replay: deque[tuple[int, bytes]] = field(default_factory=lambda: deque[tuple[int, bytes]](maxlen=10_000))

    def covers(self, guild: int | None) -> bool:
        return ((guild or 0) >> 22) % self.shards == self.shard

    def dispatch(self, name: str, data: object) -> None:
        self.sequence += 1
        frame = msgspec.json.encode({"op": 0, "s": self.sequence, "t": name, "d": data})
        self.replay.append((self.sequence, frame))
        if self.connection:
            self.connection.frames.put_nowait(frame)


class Gateway:
    def __init__(self, guilds: Callable[[], list[Json]]) -> None:
        self.token = TOKEN
        self.message_content_enabled = True
        """The switch in the Developer Portal."""
        self.heartbeat_interval = 41.25
        self.sessions_left = 1000
        self.sessions_reset_after = 86_400.0
        self.identifies: list[Json] = []
        self.resumes = 0
        self.heartbeats = 0
        self._guilds = guilds
        self._sessions: dict[str, _Session] = {}
        self._session_ids = itertools.count(1)

    @property
    def shards_connected(self) -> set[int]:
        return {session.shard for session in self._sessions.values() if session.connection}

    def dispatch(self, name: str, data: Any, guild: int | None = None) -> None:
        """Send an event to each session that covers the guild and has the intent for it."""
        is_reaction = name.startswith("MESSAGE_REACTION_")
        is_message = name.startswith("MESSAGE_") and not is_reaction
        for session in self._sessions.values():
            if is_reaction:
                wanted = session.intents & (GUILD_REACTIONS if guild else DIRECT_REACTIONS)
            elif is_message:
                wanted = session.intents & (GUILD_MESSAGES if guild else DIRECT_MESSAGES)
            else:
                wanted = name == "INTERACTION_CREATE" or session.intents & GUILDS
            if wanted and session.covers(guild):
                hidden = is_message and guild and not session.intents & MESSAGE_CONTENT
                session.dispatch(name, without_content(data) if hidden else data)

    def drop(self, *, resumable: bool, code: int | None) -> None:
        for session in self._sessions.values():
            if connection := session.connection:
                session.connection = None
                if code:
                    connection.frames.put_nowait(code)
                elif transport := connection.request.transport:
                    transport.abort()
        if not resumable:
            self._sessions.clear()

    async def serve(self, request: web.Request) -> web.WebSocketResponse:
        socket = web.WebSocketResponse(compress=False, timeout=1)
        await socket.prepare(request)
        connection = _Connection(request)
        writer = asyncio.create_task(self._write(socket, connection))
        connection.send(10, {"heartbeat_interval": self.heartbeat_interval * 1000})
        try:
            async for frame in socket:
                if frame.type is WSMsgType.TEXT and (code := self._read(connection, frame.json())):
                    connection.frames.put_nowait(code)
        finally:
            writer.cancel()
            for name, session in list(self._sessions.items()):
                if session.connection is connection:
                    session.connection = None
                    if socket.close_code in (1000, 1001):
                        del self._sessions[name]
        return socket

    async def _write(self, socket: web.WebSocketResponse, connection: _Connection) -> None:
        compressor = (
            zlib.compressobj(1) if connection.request.query.get("compress") == "zlib-stream" else None
        )
        with suppress(ConnectionError):
            while isinstance(frame := await connection.frames.get(), bytes):
                if compressor:
                    await socket.send_bytes(compressor.compress(frame) + compressor.flush(zlib.Z_SYNC_FLUSH))
                else:
                    await socket.send_frame(frame, WSMsgType.TEXT)
            await socket.close(code=frame)

    def _read(self, connection: _Connection, frame: Json) -> int | None:
        """Returns a close code if the frame earns one."""
        match frame["op"]:
            case 1:
                self.heartbeats += 1
                return connection.send(11)
            case 2 | 6 if frame["d"].get("token") != self.token:
                return 4004
            case 2:
                return self._identify(connection, frame["d"])
            case 6:
                return self._resume(connection, frame["d"])
            case _:
                return 4001

    def _identify(self, connection: _Connection, data: Json) -> int | None:
        self.identifies.append(data)
        self.sessions_left -= 1
        shard, shards = data.get("shard", (0, 1))
        if not 0 <= shard < shards:
            return 4010
        if "intents" not in data:
            return 4013
        if data["intents"] & MESSAGE_CONTENT and not self.message_content_enabled:
            return 4014
        # Stands in for expiry, so that killed bots leave nothing behind.
        self._sessions = {k: old for k, old in self._sessions.items() if old.connection or old.shard != shard}
        name = f"session-{next(self._session_ids)}"
        session = self._sessions[name] = _Session(shard, shards, data["intents"], connection)
        guilds = [guild for guild in self._guilds() if session.covers(int(guild["id"]))]
        ready = {
            "user": BOT,
            "guilds": [{"id": guild["id"], "unavailable": True} for guild in guilds],
            "session_id": name,
            "resume_gateway_url": f"ws://{connection.request.host}/gateway",
        }
        session.dispatch("READY", ready)
        for guild in guilds if session.intents & GUILDS else ():
            session.dispatch("GUILD_CREATE", guild | {"unavailable": False})
        return None

    def _resume(self, connection: _Connection, data: Json) -> int | None:
        session = self._sessions.get(data["session_id"])
        if session is None or session.replay[0][0] > data["seq"] + 1:
            return connection.send(9, False)
        if data["seq"] > session.sequence:
            return 4007
        self.resumes += 1
        session.connection = connection
        for sequence, frame in session.replay:
            if sequence > data["seq"]:
                connection.frames.put_nowait(frame)
        return session.dispatch("RESUMED", {})
