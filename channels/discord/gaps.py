"""Which channels may hold messages that were sent while a shard had no session."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from ...hooks.messages import Conversation
from . import wire


class Gap(NamedTuple):
    after: int
    conversation: Conversation | None = None
    """Set if the store has a cursor for it."""


class Gaps:
    """Those of one session's start. Whoever takes a gap out of `channels` reads that channel's history."""

    def __init__(
        self,
        cursors: Mapping[Conversation, int],
        people: Mapping[str, float],
        guilds: Iterable[str],
        heard_until: int,
        refused: Iterable[str],
    ) -> None:
        self.channels = {to.thread_id or to.chat_id: Gap(cursor, to) for to, cursor in cursors.items()}
        self.guilds = list(guilds)
        self.undescribed = set(self.guilds)
        """The guilds whose channels Discord has yet to list."""
        self.changed = asyncio.Event()
        self._heard_until = heard_until
        self._settled = {*self.channels, *refused}
        self.people = {
            id: max(heard_until, wire.snowflake_at(admitted))
            for id, admitted in people.items()
            if heard_until and id not in self._settled
        }
        """Those whose direct chat is yet to be found, each with the id after which to read it."""

    def add_guild(self, guild: wire.Guild, is_admitted: Callable[[str], bool]) -> None:
        """A guild that the bot joins during the session has no gap."""
        if guild.id not in self.undescribed:
            return
        self.undescribed.remove(guild.id)
        for channel in (*guild.threads, *guild.channels):
            is_news = 0 < self._heard_until < int(channel.last_message_id or 0)
            if is_news and channel.holds_messages and is_admitted(channel.id):
                self._add(channel.id, self._heard_until)
        self.changed.set()

    def add_direct_chat(self, user_id: str, channel_id: str) -> None:
        if user_id in self.people:
            self._add(channel_id, self.people.pop(user_id))

    def _add(self, channel_id: str, after: int) -> None:
        if channel_id not in self._settled:
            self._settled.add(channel_id)
            self.channels[channel_id] = Gap(after)
