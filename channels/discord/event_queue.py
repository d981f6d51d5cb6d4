"""Carries one shard's events to the inbox, in order, and fills the gaps from history.

A channel that may have a gap is held: its live events wait until its history is queued. So its cursor never
passes a message that is not stored, and a crash at any point only means reading the same history again.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from ...hooks.channel import Inbox, NotSent, Refused
from ...hooks.messages import InboundMessage
from . import wire
from .bookmark import Bookmark, Handover, Session
from .gaps import Gap, Gaps
from .history import CATCH_UP_COUNT, History
from .internals import Route
from .outgoing import NO_PINGS
from .parsing import ChannelLocation, EventParser
from .rest import RestClient
from .retries import keep_trying

log = logging.getLogger(__name__)
T = TypeVar("T")

MAX_QUEUED = 1000
BATCH = 200
CATCH_UPS_A_SECOND = 25
"""Half of the requests that Discord allows a bot."""
MAX_CATCH_UPS = 100
MAX_DIRECT_CHATS = 200
DIRECT_CHATS_A_SECOND = 5
"""Discord blocks a bot that opens many direct chats quickly."""
GUILD_WAIT_SECONDS = 30
BOOKMARK_SECONDS = 5
EVENTS = (
    *("MESSAGE_CREATE", "MESSAGE_UPDATE", "INTERACTION_CREATE", "GUILD_CREATE", "GUILD_ROLE_CREATE"),
    *("CHANNEL_CREATE", "THREAD_CREATE", "THREAD_UPDATE", "THREAD_LIST_SYNC"),
    *("GUILD_UPDATE", "GUILD_DELETE", "GUILD_ROLE_UPDATE", "CHANNEL_UPDATE"),
    *("MESSAGE_REACTION_ADD", "MESSAGE_REACTION_REMOVE", "MESSAGE_DELETE", "MESSAGE_DELETE_BULK"),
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
        self._history = History(rest, parser)
        self._bookmark = Bookmark(inbox, f"{parser.bot_id} {shard}/{shards}")
        self._gaps = Gaps({}, {}, (), 0, ())
        self._is_catching_up = False
        self._session: Session | None = None
        """At a sequence up to which every event is queued or stored."""
        self._sequence = 0
        self._latest_message = 0
        self._bookmarking: asyncio.Task[None] | None = None
        self._held: dict[str, list[wire.Event]] = {}
        self._unstored: dict[str, asyncio.Event] = {}
        self._problems: dict[str, str] = {}
        self.has_connected = False
        self._catch_up_task: asyncio.Task[None] | None = None

    def report(self, part: str, problem: str | None) -> None:
        if problem:
            self._problems[part] = problem
        else:
            self._problems.pop(part, None)
        if self._problems or self.has_connected:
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
                case "MESSAGE_DELETE" | "MESSAGE_DELETE_BULK" if data.get("guild_id"):
                    for id in data.get("ids") or [data["id"]]:
                        self._offer(msgspec.convert(data | {"id": id}, wire.Deletion))
                case "INTERACTION_CREATE" if data["type"] in (_PRESS, _COMMAND):
                    interaction = msgspec.convert(data, wire.Interaction)
                    stored = asyncio.Event()
                    self._unstored[interaction.id] = stored
                    self._tasks.create_task(self._acknowledge(interaction, stored))
                    self._offer(interaction)
                case "MESSAGE_REACTION_ADD" | "MESSAGE_REACTION_REMOVE" if data["user_id"] != parser.bot_id:
                    # A resumed session replays its events in order, so the one before names this one.
                    id = f"reaction:{self._session.id if self._session else ''}:{self._sequence}"
                    ours = {"id": id, "is_removed": name == "MESSAGE_REACTION_REMOVE"}
                    self._offer(msgspec.convert(data | ours, wire.Reaction))
                case "GUILD_CREATE" | "THREAD_LIST_SYNC":
                    guild = msgspec.convert({"id": data.get("guild_id"), **data}, wire.Guild)
                    parser.learn_guild(guild)
                    self._gaps.add_guild(guild, self._is_admitted)
                    # Discord gives this field for a guild that the bot was in before.
                    if name == "GUILD_CREATE" and "unavailable" not in data:
                        self._tell_inbox(partial(self._inbox.joined, guild.id, guild.name))
                case "GUILD_DELETE" if not data.get("unavailable"):
                    self._tell_inbox(partial(self._inbox.left, str(data["id"])))
                case "GUILD_UPDATE":
                    parser.learn_guild(msgspec.convert(data, wire.Guild))
                case "CHANNEL_CREATE" | "CHANNEL_UPDATE" | "THREAD_CREATE" | "THREAD_UPDATE":
                    parser.learn_channel(msgspec.convert(data, wire.Channel))
                case "GUILD_ROLE_CREATE" | "GUILD_ROLE_UPDATE":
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

    async def take_over(self, intents: int) -> Session | None:
        """Call first. Gives the session to resume, if the last run left one."""
        handover = await self._retry_store(self._bookmark.load)
        if handover is None or handover.session.intents != intents:
            return None
        self._parser.locations = handover.locations | self._parser.locations
        self._parser.own_roles = handover.own_roles | self._parser.own_roles
        self._parser.names = handover.names | self._parser.names
        if handover.guilds_to_catch_up is None:
            self._session = handover.session
        else:
            await self.begin_session(handover.session, handover.guilds_to_catch_up)
        return handover.session

    async def begin_session(self, session: Session | None, guilds: list[str]) -> None:
        """Call before a new session's first event, which would move a cursor past the gap."""
        self._is_catching_up = True
        self._session = None
        if self._catch_up_task:
            self._catch_up_task.cancel()
        await self.wait_for_room(1)
        cursors = await self._retry_store(self._inbox.cursors)
        people: Mapping[str, float] = {}
        if self._shard == 0:  # which gets all direct messages
            people = await self._retry_store(self._inbox.people_without_cursor)
        self._gaps = Gaps(cursors, people, guilds, self._bookmark.heard_until, self._bookmark.refused)
        self._session = session
        self._sequence = 0
        self._catch_up_task = self._tasks.create_task(self._catch_up_quiet_channels(self._gaps))
        await self._retry_store(self._bookmark.begin)

    async def on_connected(self) -> None:
        """From here on, a crash is made up for from history."""
        await self._retry_store(lambda: self._bookmark.hand_over(None))
        self.has_connected = True
        self.report("gateway", None)

    def on_sequence(self, sequence: int | None) -> None:
        """The events up to this one have been dispatched."""
        self._sequence = sequence or 0
        self._note_progress()

    async def hand_over(self) -> None:
        """When receiving ends: store what is queued, and leave the session for the next run to resume."""
        try:
            async with asyncio.timeout(2):
                if self._queue:
                    await self._inbox.accept(*self._queue)
                    self._queue.clear()
                if self._session:
                    guilds = self._gaps.guilds if self._is_catching_up else None
                    handover = Handover(
                        self._session,
                        self._parser.locations,
                        self._parser.own_roles,
                        guilds,
                        self._parser.names,
                    )
                    await self._bookmark.hand_over(handover)
                if self._latest_message and not (self._is_catching_up or self._held):
                    await self._bookmark.advance(self._latest_message)
        except Exception as error:
            log.warning(
                "Discord's session was not handed over, and %d events were not stored: %r",
                len(self._queue),
                error,
            )

    def _note_progress(self) -> None:
        if self._is_catching_up or self._held:
            return
        if self._session and self._sequence:
            self._session = replace(self._session, sequence=self._sequence)
        if self._latest_message and not self._bookmarking:
            self._bookmarking = self._tasks.create_task(self._advance_bookmark())

    async def _advance_bookmark(self) -> None:
        """Seldom, since a bookmark that is behind only means reading more history."""
        await asyncio.sleep(BOOKMARK_SECONDS)
        if not (self._is_catching_up or self._held):
            latest = min([self._latest_message, *(m.cursor - 1 for m in self._queue if m.cursor)])
            await self._retry_store(lambda: self._bookmark.advance(latest))
            if latest == self._latest_message:
                self._latest_message = 0
        self._bookmarking = None

    def _tell_inbox(self, call: Callable[[], Awaitable[None]]) -> None:
        self._tasks.create_task(self._retry_store(call))

    def _is_admitted(self, channel: str) -> bool:
        location = self._parser.locations.get(channel) or ChannelLocation(None)
        return self._inbox.admits_group(self._parser.conversation(channel, location))

    def _offer(self, event: wire.Event) -> None:
        channel = event.channel_id
        if isinstance(event, wire.Message):
            if not self._parser.wants(event):
                return
            self._latest_message = max(self._latest_message, int(event.id))
            if not event.guild_id:
                self._gaps.add_direct_chat(event.author.id, channel)
        location = self._parser.locations.get(channel) if event.guild_id else ChannelLocation(None)
        if location and channel not in self._gaps.channels and channel not in self._held:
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
            async with asyncio.timeout(1.5):
                await stored.wait()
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

    async def _catch_up_quiet_channels(self, gaps: Gaps) -> None:
        """A channel with a live event starts without waiting its turn."""
        await self._start_catch_ups(gaps)
        with suppress(TimeoutError):  # a guild can be out of service
            while gaps.undescribed:
                gaps.changed.clear()
                async with asyncio.timeout(GUILD_WAIT_SECONDS):
                    await gaps.changed.wait()
        gaps.undescribed.clear()
        await self._start_catch_ups(gaps)
        await self._find_direct_chats(gaps)
        while self._held:
            gaps.changed.clear()
            await gaps.changed.wait()
        self._is_catching_up = False
        self._note_progress()

    async def _start_catch_ups(self, gaps: Gaps) -> None:
        started = 0
        for channel in list(gaps.channels):
            while started >= CATCH_UPS_A_SECOND or len(self._held) >= MAX_CATCH_UPS:
                await asyncio.sleep(1)
                started = 0
            if channel in gaps.channels:
                self._hold(channel)
                started += 1

    async def _find_direct_chats(self, gaps: Gaps) -> None:
        if len(gaps.people) > MAX_DIRECT_CHATS:
            log.warning("Looking for first messages from only %d people on Discord", MAX_DIRECT_CHATS)
        for count, user_id in enumerate(list(gaps.people)[:MAX_DIRECT_CHATS], 1):
            if count % DIRECT_CHATS_A_SECOND == 0:
                await asyncio.sleep(1)
            try:
                chat = await self._history.direct_chat(user_id)
            except (Refused, ValueError) as error:
                log.warning("Cannot catch up on the direct chat with Discord user %s: %s", user_id, error)
                await self._retry_store(partial(self._bookmark.refuse, user_id))
                continue
            if chat.last_message_id:
                gaps.add_direct_chat(user_id, chat.id)
                await self._start_catch_ups(gaps)

    def _hold(self, channel: str) -> list[wire.Event]:
        if channel not in self._held:
            self._held[channel] = []
            self._tasks.create_task(self._release(channel))
        return self._held[channel]

    async def _release(self, channel: str) -> None:
        held = self._held[channel]
        while True:
            if channel in self._gaps.channels:
                await self._catch_up(channel, self._gaps.channels.pop(channel))
            try:
                if held and held[0].guild_id:
                    await self._history.locate(channel)
            except (Refused, ValueError) as error:
                log.warning("Cannot look up Discord channel %s: %s", channel, error)
            await self.wait_for_room()
            if channel not in self._gaps.channels:  # else a new session began meanwhile, after another gap
                break
        for event in self._held.pop(channel):
            self._enqueue(event, self._parser.locations.get(channel) or ChannelLocation(event.guild_id))
        self._gaps.changed.set()
        self._note_progress()

    async def _catch_up(self, channel: str, gap: Gap) -> None:
        try:
            if self._shards > 1:
                guild_id = (await self._history.locate(channel)).guild_id
                if (int(guild_id or 0) >> 22) % self._shards != self._shard:
                    return
            async for message, location in self._history.missed(channel, gap.after):
                await self.wait_for_room()
                self._enqueue(message, location)
        except ValueError as error:
            log.warning("Cannot catch up on Discord channel %s: %s", channel, error)
        except Refused as error:
            # Discord bans an address after 10,000 refused requests in 10 minutes.
            log.warning("Cannot catch up on Discord channel %s, which is now forgotten: %s", channel, error)
            await self._retry_store(partial(self._bookmark.refuse, channel))
            if gap.conversation:
                await self._retry_store(partial(self._inbox.forget, gap.conversation))
