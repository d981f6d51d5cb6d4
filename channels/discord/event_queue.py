"""Carries one shard's events to the inbox, in order, and fills the gaps from history.

A channel that may have a gap is held: its live events wait until its history is queued. So its cursor never
passes a message that is not stored, and a crash at any point only means reading the same history again.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from ...hooks.channel import Inbox, NotSent, Refused
from ...hooks.messages import InboundMessage
from . import wire
from .internals import Route
from .outgoing import NO_PINGS
from .parsing import ChannelLocation, EventParser
from .rest import PAGE, RestClient
from .retries import keep_trying

log = logging.getLogger(__name__)
T = TypeVar("T")

MAX_QUEUED = 1000
BATCH = 200
CATCH_UP_AGE = 24 * 3600
CATCH_UP_COUNT = 1000
"""For one channel: the most messages read from history, and the most live events held meanwhile."""
CATCH_UPS_A_SECOND = 25
"""Half of the requests that Discord allows a bot."""
MAX_CATCH_UPS = 100
EVENTS = (
    *("MESSAGE_CREATE", "MESSAGE_UPDATE", "INTERACTION_CREATE", "GUILD_CREATE", "GUILD_ROLE_CREATE"),
    *("CHANNEL_CREATE", "THREAD_CREATE", "THREAD_UPDATE", "THREAD_LIST_SYNC"),
)
_PRESS, _COMMAND = 3, 2


class EventQueue:
    def __init__(
        self,
        rest: RestClient,
        parser: EventParser,
        inbox: Inbox,
        tasks: asyncio.TaskGroup,
        shard: int,
        shards: int,
    ) -> None:
        self._rest = rest
        self._parser = parser
        self._inbox = inbox
        self._tasks = tasks
        self._shard = shard
        self._shards = shards
        self._queue: list[InboundMessage] = []
        self._filled = asyncio.Event()
        self._drained = asyncio.Event()
        self._gaps: dict[str, int] = {}
        """The cursor of each channel whose catch-up has yet to start."""
        self._held: dict[str, list[wire.Event]] = {}
        self._unstored: dict[str, asyncio.Event] = {}
        self._problems: dict[str, str] = {}
        self._catch_up_task: asyncio.Task[None] | None = None

    def report(self, part: str, problem: str | None) -> None:
        if problem:
            self._problems[part] = problem
        else:
            self._problems.pop(part, None)
        self._inbox.report(healthy=not self._problems, detail="; ".join(self._problems.values()))

    def dispatch(self, name: str, data: Any) -> None:
        """Take one gateway event."""
        parser = self._parser
        try:
            match name:
                case "MESSAGE_CREATE":
                    self._offer(msgspec.convert(data, wire.Message))
                # Pins and link previews are updates too, but leave `edited_timestamp` as it was.
                case "MESSAGE_UPDATE" if data.get("edited_timestamp") and "author" in data:
                    self._offer(msgspec.convert(data, wire.Edit))
                case "INTERACTION_CREATE" if data["type"] in (_PRESS, _COMMAND):
                    interaction = msgspec.convert(data, wire.Interaction)
                    stored = asyncio.Event()
                    self._unstored[interaction.id] = stored
                    self._tasks.create_task(self._acknowledge(interaction, stored))
                    self._offer(interaction)
                case "GUILD_CREATE" | "THREAD_LIST_SYNC":
                    parser.learn_guild(msgspec.convert({"id": data.get("guild_id"), **data}, wire.Guild))
                case "CHANNEL_CREATE" | "THREAD_CREATE" | "THREAD_UPDATE":
                    parser.learn_channel(msgspec.convert(data, wire.Channel))
                case "GUILD_ROLE_CREATE":
                    parser.learn_roles(data["guild_id"], [msgspec.convert(data["role"], wire.Role)])
                case _:
                    pass
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            log.warning("Skipped a malformed %s from Discord: %s", name, error)

    async def wait_for_room(self, limit: int = MAX_QUEUED) -> None:
        """Whoever adds to the queue waits here first."""
        while len(self._queue) >= limit:
            self._drained.clear()
            await self._drained.wait()

    async def begin_session(self) -> None:
        """Call before a new session's first event, which would move a cursor past the gap."""
        await self.wait_for_room(1)
        cursors = await self._retry_store(self._inbox.cursors)
        self._gaps = {to.thread_id or to.chat_id: cursor for to, cursor in cursors.items()}
        if self._catch_up_task:
            self._catch_up_task.cancel()
        self._catch_up_task = self._tasks.create_task(self._catch_up_quiet_channels())

    async def flush(self) -> None:
        """A last try when receiving ends, for what history cannot give back: first messages and presses."""
        if self._queue:
            try:
                await asyncio.wait_for(self._inbox.accept(*self._queue), 2)
            except Exception as error:
                log.warning("%d Discord events were not stored: %r", len(self._queue), error)

    def _offer(self, event: wire.Event) -> None:
        if isinstance(event, wire.Message) and not self._parser.wants(event):
            return
        channel = event.channel_id
        location = self._parser.locations.get(channel) if event.guild_id else ChannelLocation(None)
        if location and channel not in self._gaps and channel not in self._held:
            self._enqueue(event, location)
            return
        held = self._hold(channel)
        if len(held) < CATCH_UP_COUNT:
            held.append(event)
        else:
            log.warning("Skipped event %s: Discord channel %s is too far behind", event.id, channel)

    def _enqueue(self, event: wire.Event, location: ChannelLocation) -> None:
        try:
            message = self._parser.parse(event, location)
            msgspec.json.encode(message)  # text that cannot be stored would block the queue for ever
        except ValueError as error:
            log.warning("Skipped malformed Discord event %s: %s", event.id, error)
            return
        self._queue.append(message)
        self._filled.set()

    async def store(self) -> None:
        """Empty the queue until cancelled. A message leaves it only once it is on disk."""
        while True:
            await self._filled.wait()
            batch = self._queue[:BATCH]
            await self._retry_store(lambda batch=batch: self._inbox.accept(*batch))
            del self._queue[: len(batch)]
            for message in batch:
                if stored := self._unstored.get(message.event_id):
                    stored.set()
            self._drained.set()
            if not self._queue:
                self._filled.clear()

    async def _retry_store(self, call: Callable[[], Awaitable[T]]) -> T:
        def failed(error: BaseException) -> None:
            log.warning("Discord messages are waiting for the store: %s", error)
            self.report("store", f"cannot store messages: {error}")

        result = await keep_trying(call, Exception, failed)
        self.report("store", None)
        return result

    async def _acknowledge(self, interaction: wire.Interaction, stored: asyncio.Event) -> None:
        """Once it is stored, or just before Discord's 3 s run out."""
        with suppress(TimeoutError):
            await asyncio.wait_for(stored.wait(), 1.5)
        self._unstored.pop(interaction.id, None)
        body: dict[str, Any] = {"type": 6}  # for a press: change nothing
        if name := interaction.data.name:  # a command must show something, here to its sender alone
            body = {"type": 4, "data": {"content": f"`/{name}`", "flags": 64, "allowed_mentions": NO_PINGS}}
        path = "/interactions/{webhook_id}/{webhook_token}/callback"
        route = Route("POST", path, webhook_id=interaction.id, webhook_token=interaction.token)
        try:
            await self._rest.request(route, json=body)
        except (NotSent, Refused, ConnectionError) as error:
            log.warning("Could not acknowledge Discord interaction %s: %s", interaction.id, error)

    async def _catch_up_quiet_channels(self) -> None:
        """Catch up on quiet channels, latest first. One with a live event starts without waiting its turn."""
        started = 0
        for channel in list(self._gaps):
            while started >= CATCH_UPS_A_SECOND or len(self._held) >= MAX_CATCH_UPS:
                await asyncio.sleep(1)
                started = 0
            if channel in self._gaps:
                self._hold(channel)
                started += 1

    def _hold(self, channel: str) -> list[wire.Event]:
        if channel not in self._held:
            self._held[channel] = []
            self._tasks.create_task(self._release(channel))
        return self._held[channel]

    async def _release(self, channel: str) -> None:
        held = self._held[channel]
        while True:
            try:
                if channel in self._gaps:
                    await self._catch_up(channel, self._gaps.pop(channel))
                if held and held[0].guild_id:
                    await self._locate(channel)
            except (Refused, ValueError) as error:
                log.warning("Cannot catch up on Discord channel %s: %s", channel, error)
            await self.wait_for_room()
            if channel not in self._gaps:  # else a new session began meanwhile, after another gap
                break
        for event in self._held.pop(channel):
            self._enqueue(event, self._parser.locations.get(channel) or ChannelLocation(event.guild_id))

    async def _catch_up(self, channel: str, after: int) -> None:
        if self._shards > 1:
            guild_id = (await self._locate(channel)).guild_id
            if (int(guild_id or 0) >> 22) % self._shards != self._shard:
                return
        oldest = wire.snowflake_at(time.time() - CATCH_UP_AGE)
        members: dict[str, wire.Member | None] = {}
        for _ in range(CATCH_UP_COUNT // PAGE):
            page, more = await _retry_read(lambda after=after: self._rest.history(channel, after))
            missed = [message for message in page if self._parser.wants(message)]
            recent = [message for message in missed if int(message.id) >= oldest]
            if len(recent) < len(missed) or (more and more < oldest):
                log.warning(
                    "Skipped messages over %d h old in Discord channel %s", CATCH_UP_AGE / 3600, channel
                )
            for message in recent:
                location = await self._locate(channel)
                if location.guild_id and not message.webhook_id:
                    await self._add_roles(message, location.guild_id, members)
                await self.wait_for_room()
                self._enqueue(message, location)
            if more is None:
                return
            after = max(more, oldest)
        log.warning(
            "Skipped any missed messages past the first %d in Discord channel %s", CATCH_UP_COUNT, channel
        )

    async def _locate(self, channel: str) -> ChannelLocation:
        return self._parser.locations.get(channel) or self._parser.learn_channel(
            msgspec.convert(await _retry_read(lambda: self._rest.get_channel(channel)), wire.Channel)
        )

    async def _add_roles(
        self, message: wire.Message, guild: str, members: dict[str, wire.Member | None]
    ) -> None:
        """History leaves out the author's roles, on which access may depend."""
        author = message.author.id
        if author not in members:
            members[author] = None
            with suppress(Refused):  # they have left
                member = await _retry_read(lambda: self._rest.get_member(guild, author))
                members[author] = msgspec.convert(member, wire.Member)
        message.member = members[author]
        if message.mention_roles and guild not in self._parser.own_roles:
            roles = await _retry_read(lambda: self._rest.get_roles(guild))
            self._parser.learn_roles(guild, msgspec.convert(roles, list[wire.Role]))


async def _retry_read(call: Callable[[], Awaitable[T]]) -> T:
    return await keep_trying(call, NotSent, lambda error: log.info("Catch-up is waiting: %s", error))
