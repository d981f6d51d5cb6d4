"""How far one shard had got, kept in the store for whichever host receives it next."""

import time

from msgspec import Struct

from ...hooks.channel import Inbox
from . import wire
from .parsing import ChannelLocation

RESUMABLE_SECONDS = 15 * 60
"""Discord keeps a session for an unstated, shorter time. Asking too late costs one connection."""
MAX_REFUSED = 10_000


class Session(Struct):
    """A gateway session, which replays all events after `sequence` to whoever resumes it."""

    id: str
    url: str
    sequence: int
    intents: int


class Handover(Struct):
    """What a host that stops leaves to the next. A resumed session describes no guild again."""

    session: Session
    locations: dict[str, ChannelLocation]
    own_roles: dict[str, str | None]
    guilds_to_catch_up: list[str] | None
    """Set if the session's catch-up had not ended."""
    names: dict[str, str] = {}


class Bookmark:
    def __init__(self, inbox: Inbox, name: str) -> None:
        self.heard_until = 0
        """Every message up to this id has reached the inbox. 0 before the bot's first session."""
        self.refused: list[str] = []
        """The ids of the channels, and the people, whose history Discord would not give."""
        self._inbox = inbox
        self._name = name

    async def load(self) -> Handover | None:
        self.heard_until = await self._inbox.checkpoint(f"{self._name} heard", int) or 0
        self.refused = await self._inbox.checkpoint(f"{self._name} refused", list[str]) or []
        return await self._inbox.checkpoint(f"{self._name} handover", Handover)

    async def begin(self) -> None:
        """What was said before the bot's first session is none of its business."""
        if not self.heard_until:
            await self.advance(wire.snowflake_at(time.time()))

    async def advance(self, message_id: int) -> None:
        await self._inbox.set_checkpoint(f"{self._name} heard", message_id)
        self.heard_until = message_id

    async def refuse(self, id: str) -> None:
        self.refused = [*self.refused, id][-MAX_REFUSED:]
        await self._inbox.set_checkpoint(f"{self._name} refused", self.refused)

    async def hand_over(self, handover: Handover | None) -> None:
        await self._inbox.set_checkpoint(f"{self._name} handover", handover, RESUMABLE_SECONDS)
