"""Reads what a channel's history holds after a message, and fills in what only live events carry."""

import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

import msgspec

from ...hooks.channel import NotSent, Refused
from . import wire
from .parsing import ChannelLocation, EventParser
from .rest import PAGE, RestClient
from .retries import keep_trying

log = logging.getLogger(__name__)
T = TypeVar("T")

CATCH_UP_AGE = 24 * 3600
CATCH_UP_COUNT = 1000
"""For one channel: the most messages read from history, and the most live events held meanwhile."""


class History:
    """Waits out Discord's outages. Raises `Refused` where the bot has no access."""

    def __init__(self, rest: RestClient, parser: EventParser) -> None:
        self._rest = rest
        self._parser = parser

    async def missed(self, channel: str, after: int) -> AsyncIterator[tuple[wire.Message, ChannelLocation]]:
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
                location = await self.locate(channel)
                if location.guild_id and not message.webhook_id:
                    await self._add_roles(message, location.guild_id, members)
                yield message, location
            if more is None:
                return
            after = max(more, oldest)
        log.warning(
            "Skipped any missed messages past the first %d in Discord channel %s", CATCH_UP_COUNT, channel
        )

    async def locate(self, channel: str) -> ChannelLocation:
        location = self._parser.locations.get(channel) or self._parser.learn_channel(
            msgspec.convert(await _retry_read(lambda: self._rest.get_channel(channel)), wire.Channel)
        )
        if location.parent_id:  # for its category, which a rule may name
            await self.locate(location.parent_id)
        return location

    async def direct_chat(self, user_id: str) -> wire.Channel:
        """Discord gives a bot no list of its direct chats. Opening one again finds it, and shows nothing."""
        opened = await _retry_read(lambda: self._rest.start_private_message(user_id))
        return msgspec.convert(opened, wire.Channel)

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
    return await keep_trying(
        call, (NotSent, ConnectionError), lambda error: log.info("Catch-up is waiting: %s", error)
    )
