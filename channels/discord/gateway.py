"""Keeps one shard connected: discord.py speaks the protocol, and this decides when to resume."""

import asyncio
import logging
import random
import sys
import time
from functools import partial

import aiohttp
from discord import ConnectionClosed, Intents, utils
from discord.gateway import DiscordWebSocket, ReconnectWebSocket
from yarl import URL

from ...hooks.channel import ChannelFailed, NotSent
from . import errors
from .intake import EVENTS, Intake
from .rest import Rest
from .settings import DiscordSettings

log = logging.getLogger(__name__)

# discord.py's debug records hold whole events: message text, pairing codes and interaction tokens.
logging.getLogger("discord.gateway").addFilter(lambda record: record.levelno > logging.DEBUG)

IDENTIFY_GAP = 5.0
"""Seconds that Discord requires between new sessions in one bucket of shards."""
_SPARE_SESSIONS = 10
_SESSION_LOST = (4003, 4007, 4009)
_COMPRESSION = utils._ActiveDecompressionContext.COMPRESSION_TYPE  # pyright: ignore[reportPrivateUsage]


class _Socket(DiscordWebSocket):
    """Set up without a `Client`, so that events pass as they came and discord.py caches nothing."""

    def __init__(
        self, socket: aiohttp.ClientWebSocketResponse, token: str, shard: int, intake: Intake
    ) -> None:
        super().__init__(socket, loop=asyncio.get_running_loop())
        self.token, self.shard_id = token, shard
        self._max_heartbeat_timeout = 60
        self._discord_parsers = {name: partial(intake.dispatch, name) for name in EVENTS}
        self._discord_parsers |= {name: partial(self._greet, name) for name in ("READY", "RESUMED")}
        self._intake = intake
        self._greeting: str | None = None
        self.established = False

    def _greet(self, name: str, data: object) -> None:
        self._greeting = name

    async def listen(self, earlier: "_Socket | None", intents: Intents, shards: int) -> None:
        """Resume the earlier connection's session or begin one, and read until the connection ends."""
        if earlier:
            self.session_id, self.sequence = earlier.session_id, earlier.sequence
            self.gateway = earlier.gateway
        await self.poll_event()  # HELLO, which starts the heartbeat
        if earlier:
            await self.resume()
        else:
            identity = {
                "token": self.token,
                "intents": intents.value,
                "shard": [self.shard_id, shards],
                "properties": {"os": sys.platform, "browser": "replylane", "device": "replylane"},
            }
            await self.send_as_json({"op": self.IDENTIFY, "d": identity})
        while True:
            await self._intake.room()
            await self.poll_event()
            if self._greeting:
                if self._greeting == "READY":
                    await self._intake.begin_session()
                self._intake.report("gateway", None)
                self._greeting, self.established = None, True


class Gateway:
    """One account's connections. It outlives each `run`, so that pauses between sessions do too."""

    def __init__(self, rest: Rest, settings: DiscordSettings, *, message_content: bool) -> None:
        self._rest, self._settings = rest, settings
        self._intents = Intents(
            guilds=True, guild_messages=True, dm_messages=True, message_content=message_content
        )
        self._next_identify: dict[int, float] = {}

    async def run(self, shard: int, intake: Intake) -> None:
        """Always begins with a new session: what an earlier run had read may never have been stored."""
        last: _Socket | None = None
        failures = 0
        while True:
            # Not for ever: a session's own address can go away for good.
            resume = last if last and last.session_id and failures < 6 else None
            try:
                url = resume.gateway if resume else await self._wait_to_identify(shard, intake)
                last = await self._connect(url, shard, intake)
                try:
                    await last.listen(resume, self._intents, self._settings.shards)
                finally:
                    failures = 0 if last.established else failures
                    # Any code but 1000 keeps the session open for resuming.
                    stopping = (task := asyncio.current_task()) and task.cancelling()
                    await last.close(1000 if stopping else 4000)
            except errors.BadToken as error:
                raise ChannelFailed(str(error)) from None
            except (ReconnectWebSocket, ConnectionClosed, NotSent, aiohttp.ClientError, OSError) as error:
                if isinstance(error, ConnectionClosed) and (fatal := errors.from_close(error.code)):
                    raise fatal from None
                if last and last.socket.close_code in _SESSION_LOST:
                    last = None
                failures += 1
                cause = error if isinstance(error, NotSent) else type(error).__name__
                log.log(logging.WARNING if failures > 1 else logging.INFO, "Discord is away: %s", cause)
                intake.report("gateway", f"shard {shard} is reconnecting: {cause}")
                pause = min(60, 0.25 * 2 ** min(failures, 9)) * random.uniform(0.5, 1)
                await asyncio.sleep(max(pause, getattr(error, "retry_after", None) or 0))

    async def _wait_to_identify(self, shard: int, intake: Intake) -> URL:
        """Discord resets the token of a bot that uses up its day's sessions.

        Its own count is the only one that sees a crash loop, so once half are gone, the rest are spread
        over the time until it starts again.
        """
        _, url, limit = await self._rest.get_bot_gateway()
        if limit["remaining"] < limit["total"] / 2:
            wait = limit["reset_after"] / 1000 / max(1, limit["remaining"] - _SPARE_SESSIONS)
            trouble = f"only {limit['remaining']} of today's Discord sessions are left; waiting {wait:.0f} s"
            log.warning("%s. Is the host restarting in a loop?", trouble)
            intake.report("gateway", trouble)
            await asyncio.sleep(wait)
        bucket, now = shard % limit["max_concurrency"], time.monotonic()
        turn = max(now, self._next_identify.get(bucket, now))
        self._next_identify[bucket] = turn + IDENTIFY_GAP
        await asyncio.sleep(turn - now)
        return URL(self._settings.gateway_url or url)

    async def _connect(self, url: URL, shard: int, intake: Intake) -> _Socket:
        socket = await self._rest.session.ws_connect(
            url.update_query(v=10, encoding="json", compress=_COMPRESSION),
            autoclose=False,
            max_msg_size=64 * 2**20,
            timeout=aiohttp.ClientWSTimeout(ws_close=2),  # pyright: ignore[reportCallIssue]
        )
        return _Socket(socket, self._settings.token.get_secret_value(), shard, intake)
