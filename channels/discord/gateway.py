"""Keeps one shard connected: discord.py speaks the protocol, and this decides when to resume."""

import asyncio
import logging
import time
from collections.abc import Generator
from contextlib import contextmanager
from functools import partial

import aiohttp
import msgspec
import tenacity
from discord import ConnectionClosed, Intents
from yarl import URL

from ...hooks.channel import ChannelFailed, NotSent
from . import errors, wire
from .event_queue import EVENTS, EventQueue
from .internals import COMPRESSION, GatewaySocket, ReconnectWebSocket
from .rest import RestClient
from .retries import at_least_retry_after
from .settings import DiscordSettings

log = logging.getLogger(__name__)

IDENTIFY_GAP = 5.0
"""Seconds that Discord requires between new sessions in one bucket of shards."""
_SPARE_SESSIONS = 10
_SESSION_LOST = (4003, 4007, 4009)
_RESUME_ATTEMPTS = 6
"""Not for ever: a session's own address can go away for good."""
_DISCONNECTS = (ReconnectWebSocket, ConnectionClosed, NotSent, aiohttp.ClientError, OSError)
_BACKOFF = tenacity.wait_exponential(0.25, max=30) + tenacity.wait_random_exponential(0.25, max=30)


class GatewayClient:
    """One account's connections. It outlives each `run`, so that pauses between sessions do too."""

    def __init__(self, rest: RestClient, settings: DiscordSettings, *, message_content: bool) -> None:
        self._rest = rest
        self._settings = settings
        self._intents = Intents(
            guilds=True,
            guild_messages=True,
            dm_messages=True,
            reactions=True,
            message_content=message_content,
        )
        self._next_identify: dict[int, float] = {}

    async def run(self, shard: int, events: EventQueue) -> None:
        """Resumes the session that the last run handed over, if there is one."""
        session = await events.take_over(self._intents.value)
        async for attempt in tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(_DISCONNECTS),
            wait=at_least_retry_after(_BACKOFF),
            before_sleep=partial(_report_reconnecting, shard, events),
        ):
            state = attempt.retry_state
            earlier = session if state.attempt_number <= _RESUME_ATTEMPTS else None
            with attempt, _fatal_errors():
                url = URL(earlier.url) if earlier else await self._wait_to_identify(shard, events)
                socket = await self._connect(url, shard, events)
                try:
                    await socket.start(earlier, self._intents, self._settings.shards)
                    await self._read_events(socket, events)
                finally:
                    if socket.established:
                        state.attempt_number = 1  # the pauses start short again
                    is_lost = socket.socket.close_code in _SESSION_LOST
                    session = None if is_lost else socket.session(self._intents)
                    await socket.close(4000)  # 1000 would end the session, which the next host resumes

    async def _read_events(self, socket: GatewaySocket, events: EventQueue) -> None:
        """Ends only by raising, when the connection does."""
        while True:
            await events.wait_for_room()
            greeting = await socket.read_event()
            if greeting:
                if greeting.name == "READY":
                    guilds = [guild.id for guild in msgspec.convert(greeting.data, wire.Ready).guilds]
                    await events.begin_session(socket.session(self._intents), guilds)
                await events.on_connected()
                socket.established = True
            events.on_sequence(socket.sequence)

    async def _wait_to_identify(self, shard: int, events: EventQueue) -> URL:
        """Discord resets the token of a bot that uses up its day's sessions.

        Its own count is the only one that sees a crash loop, so once half are gone, the rest are spread
        over the time until it starts again.
        """
        _, url, limit = await self._rest.get_bot_gateway()
        if limit["remaining"] < limit["total"] / 2:
            wait = limit["reset_after"] / 1000 / max(1, limit["remaining"] - _SPARE_SESSIONS)
            problem = f"only {limit['remaining']} of today's Discord sessions are left; waiting {wait:.0f} s"
            log.warning("%s. Is the host restarting in a loop?", problem)
            events.report("gateway", problem)
            await asyncio.sleep(wait)
        bucket = shard % limit["max_concurrency"]
        now = time.monotonic()
        turn = max(now, self._next_identify.get(bucket, now))
        self._next_identify[bucket] = turn + IDENTIFY_GAP
        await asyncio.sleep(turn - now)
        return URL(self._settings.gateway_url or url)

    async def _connect(self, url: URL, shard: int, events: EventQueue) -> GatewaySocket:
        socket = await self._rest.session.ws_connect(
            url.update_query(v=10, encoding="json", compress=COMPRESSION),
            autoclose=False,
            max_msg_size=64 * 2**20,
            timeout=aiohttp.ClientWSTimeout(ws_close=2),  # pyright: ignore[reportCallIssue]
        )
        handlers = {name: partial(events.dispatch, name) for name in EVENTS}
        return GatewaySocket(socket, self._settings.token.get_secret_value(), shard, handlers)


@contextmanager
def _fatal_errors() -> Generator[None]:
    """Turns what no reconnecting can mend into `ChannelFailed`."""
    try:
        yield
    except errors.BadToken as error:
        raise ChannelFailed(str(error)) from None
    except ConnectionClosed as error:
        fatal = errors.from_close(error.code)
        if fatal:
            raise fatal from None
        raise


def _report_reconnecting(shard: int, events: EventQueue, state: tenacity.RetryCallState) -> None:
    error = state.outcome.exception() if state.outcome else None
    is_first_try = state.attempt_number == 1 and not events.has_connected
    if is_first_try and isinstance(error, ReconnectWebSocket) and not error.resume:
        log.info("Discord no longer has the last session, so the bot catches up from history")
        return
    cause = error if isinstance(error, NotSent) else type(error).__name__
    log.log(logging.WARNING if state.attempt_number > 1 else logging.INFO, "Discord is away: %s", cause)
    events.report("gateway", f"shard {shard} is reconnecting: {cause}")
