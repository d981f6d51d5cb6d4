"""Syncs, fills the gaps from history, and stores the token with the messages that it covers."""

import logging
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from ...hooks import Conversation, InboundMessage
from .. import Inbox, NotSent, Refused
from .client import Client
from .parsing import EventParser
from .wire import Batch, Event, Timeline

log = logging.getLogger(__name__)

POLL_SECONDS = 25
KEY_WAIT_SECONDS = 20
"""A message's key travels apart from it, and can come later."""
JOIN_RETRY_SECONDS = 30
MAX_INVITES = 200
MAX_HELD = 1000
PAGES_BEFORE_JOINING = 5


class Position(msgspec.Struct):
    token: str
    device: str
    invites: dict[str, bool] = {}
    """Those not yet taken up. The server tells of each only once."""


class _Held(NamedTuple):
    event: Event
    until: float


def direct_room_key(me: str, user: str) -> str:
    return f"direct {me} {user}"


class Receiver:
    def __init__(
        self, client: Client, inbox: Inbox, conversation: Callable[[str, str | None], Conversation]
    ) -> None:
        self._client = client
        self._inbox = inbox
        self._conversation = conversation
        self._parser = EventParser(client, conversation, inbox)
        self._checkpoint = f"sync {client.user}"
        self._invites: dict[str, bool] = {}
        self._next_join: dict[str, float] = {}
        self._held: dict[str, deque[_Held]] = {}
        """By room: an event that waits for its key, and those behind it."""

    async def run(self) -> None:
        client = self._client
        saved = await self._inbox.checkpoint(self._checkpoint, Position)
        since = saved.token if saved else None
        self._invites = dict(saved.invites) if saved else {}
        if saved and saved.device != client.device and client.has_keys:
            await client.collect_keys()
        seconds = 0
        while True:
            batch = await client.sync(since, seconds)
            self._note_invites(batch)
            if since:  # what was said before the very first start is not answered
                for room_id, timeline in batch.timelines.items():
                    await self._read(room_id, timeline, since, batch.token)
            messages = [each for room_id in list(self._held) for each in await self._release(room_id)]
            position = Position(batch.token, client.device, dict(self._invites))
            is_covered = not self._held and position != saved
            await self._accept(messages, position if is_covered else None)
            saved = position if is_covered else saved
            since = batch.token
            await self._tend_keys()
            await self._join_wanted()
            self._inbox.report(healthy=True)
            seconds = 1 if self._held else POLL_SECONDS

    async def _accept(self, messages: list[InboundMessage], position: Position | None = None) -> None:
        checkpoints: dict[str, object] = {
            direct_room_key(self._client.user, each.sender.id): each.conversation.chat_id
            for each in messages
            if not each.is_group
        }
        if position:
            checkpoints[self._checkpoint] = position
        await self._inbox.accept(*messages, checkpoints=checkpoints)

    async def _read(self, room_id: str, timeline: Timeline, since: str, now: str) -> None:
        try:
            if timeline.has_joined:
                return self._hold(room_id, await self._since_invited(room_id, now))
            start = since if timeline.gap_end else None
            while start:
                page = await self._client.history(room_id, start, timeline.gap_end, backwards=False)
                self._hold(room_id, page.events)
                await self._accept(await self._release(room_id))
                start = page.next
        except Refused as error:
            log.warning("Cannot catch up on the Matrix room %s: %s", room_id, error)
        self._hold(room_id, timeline.events)

    async def _since_invited(self, room_id: str, start: str | None) -> list[Event]:
        """People write as soon as they have invited the bot. What the room held before that is not for it."""
        newest_first: list[Event] = []
        joined_at = None
        for _ in range(PAGES_BEFORE_JOINING):
            page = await self._client.history(room_id, start, backwards=True)
            for event in page.events:
                change = event.membership_of(self._client.user)
                if change == "invite":
                    return newest_first[::-1]
                if change and joined_at is not None:  # an earlier stay
                    return newest_first[:joined_at][::-1]
                joined_at = len(newest_first) if change == "join" else joined_at
                newest_first.append(event)
            start = page.next
            if start is None:
                break
        return newest_first[:joined_at][::-1]

    def _hold(self, room_id: str, events: list[Event]) -> None:
        until = time.monotonic() + (KEY_WAIT_SECONDS if self._client.has_keys else 0)
        held = self._held.setdefault(room_id, deque())
        held.extend(_Held(event, until) for event in events if event.sender != self._client.user)

    async def _release(self, room_id: str) -> list[InboundMessage]:
        """Its events in order, up to the first whose key may yet come."""
        held = self._held[room_id]
        messages: list[InboundMessage] = []
        while held:
            event = self._client.decrypted(room_id, held[0].event)
            if event.is_unreadable:
                if time.monotonic() < held[0].until and len(held) < MAX_HELD:
                    return messages
                log.warning("The Matrix message %s from %s cannot be decrypted", event.event_id, event.sender)
            try:
                message = await self._parser.parse(room_id, event)
            except (Refused, msgspec.ValidationError) as error:
                log.warning("Skipped the Matrix event %s in %s: %s", event.event_id, room_id, error)
            else:
                messages += [message] if message else []
            held.popleft()
        del self._held[room_id]
        return messages

    async def _tend_keys(self) -> None:
        try:
            await self._client.tend_keys()
        except (NotSent, Refused, ConnectionError) as error:
            log.warning("Matrix keys were not exchanged, and will be later: %s", error)

    def _note_invites(self, batch: Batch) -> None:
        for room_id in (*batch.timelines, *batch.left):
            self._invites.pop(room_id, None)
            self._next_join.pop(room_id, None)
        for room_id, is_direct in batch.invites.items():
            self._invites[room_id] = is_direct
            if not self._wants(room_id):
                log.info(
                    "The bot is invited to the Matrix room %s, and joins once that is under `groups`", room_id
                )
        # Invites that nobody wants go first, or they could crowd out a person's.
        for room_id in sorted(self._invites, key=self._wants)[:-MAX_INVITES]:
            log.warning("Too many Matrix invites are open, so the one to %s is forgotten", room_id)
            del self._invites[room_id]

    def _wants(self, room_id: str) -> bool:
        return self._invites[room_id] or self._inbox.admits_group(self._conversation(room_id, None))

    async def _join_wanted(self) -> None:
        for room_id in list(filter(self._wants, self._invites)):
            if time.monotonic() < self._next_join.get(room_id, 0):
                continue
            self._next_join[room_id] = time.monotonic() + JOIN_RETRY_SECONDS
            try:
                await self._client.join(room_id)
            except (NotSent, Refused, ConnectionError) as error:
                log.warning("Cannot join the Matrix room %s: %s", room_id, error)
                if isinstance(error, Refused):
                    del self._invites[room_id]
