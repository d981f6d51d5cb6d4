"""The one module that uses discord.py's private names and undocumented modules. A test checks that they exist."""

import asyncio
import logging
import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import aiohttp
from discord import Intents, utils
from discord.gateway import DiscordClientWebSocketResponse, DiscordWebSocket, ReconnectWebSocket
from discord.http import HTTPClient, MultipartParameters, Route
from yarl import URL

from .bookmark import Session

__all__ = [
    "COMPRESSION",
    "DiscordClientWebSocketResponse",
    "GatewaySocket",
    "HTTPClient",
    "MultipartParameters",
    "ReconnectWebSocket",
    "Route",
]

# discord.py's debug records hold whole events: message text, pairing codes and interaction tokens.
logging.getLogger("discord.gateway").addFilter(lambda record: record.levelno > logging.DEBUG)

COMPRESSION = utils._ActiveDecompressionContext.COMPRESSION_TYPE  # pyright: ignore[reportPrivateUsage]


class Greeting(NamedTuple):
    name: str
    """READY or RESUMED."""
    data: Any


class GatewaySocket(DiscordWebSocket):
    """Set up without a `Client`, so that events pass as they came and discord.py caches nothing."""

    def __init__(
        self,
        socket: aiohttp.ClientWebSocketResponse,
        token: str,
        shard: int,
        handlers: Mapping[str, Callable[[Any], None]],
    ) -> None:
        super().__init__(socket, loop=asyncio.get_running_loop())
        self.token = token
        self.shard_id = shard
        self.established = False
        self._greeting: Greeting | None = None
        self._max_heartbeat_timeout = 60
        greetings = {name: partial(self._greet, name) for name in ("READY", "RESUMED")}
        self._discord_parsers = {**handlers, **greetings}

    def session(self, intents: Intents) -> Session | None:
        if self.session_id and self.sequence:
            return Session(self.session_id, str(self.gateway), self.sequence, intents.value)
        return None

    async def start(self, earlier: Session | None, intents: Intents, shards: int) -> None:
        """Resume the earlier session, or begin one."""
        if earlier:
            self.session_id = earlier.id
            self.sequence = earlier.sequence
            self.gateway = URL(earlier.url)
        await self.poll_event()  # HELLO, which starts the heartbeat
        if earlier:
            await self.resume()
            return
        identity = {
            "token": self.token,
            "intents": intents.value,
            "shard": [self.shard_id, shards],
            "properties": {"os": sys.platform, "browser": "replylane", "device": "replylane"},
        }
        await self.send_as_json({"op": self.IDENTIFY, "d": identity})

    async def read_event(self) -> Greeting | None:
        """Pass one event to its handler. Returns READY or RESUMED if it was one of those."""
        self._greeting = None
        await self.poll_event()
        return self._greeting

    def _greet(self, name: str, data: object) -> None:
        self._greeting = Greeting(name, data)
