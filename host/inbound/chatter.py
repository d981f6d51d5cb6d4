"""What is said in a group without addressing the bot. It is kept for a while, to be shown once someone does."""

import logging
import time
from collections import OrderedDict
from collections.abc import Container
from typing import NamedTuple

from msgspec.structs import replace

from ...hooks.channel import NotSent, Refused
from ...hooks.messages import Conversation, InboundMessage, Quote
from ...hooks.pairing import Standing
from ...pairing import GroupSettings, context_size, may_overhear, person_of
from ..store import Store
from ..store.inbox import Backlog, InboxItem
from ..store.recent import RecentTable
from .accounts.routes import AccountRoute
from .roles import with_roles
from .thoughts import FOLLOW_SECONDS, continues

log = logging.getLogger("replylane.flow")

MAX_RECALLED = 10_000


class Chatter:
    def __init__(self, route: AccountRoute, store: Store) -> None:
        self._route = route
        self._store = store
        self._table = RecentTable(store.db)

    def keep(self, id: int, message: InboundMessage, standing: Standing | None) -> None:
        """If the group's rules allow. It is stored with the next commit."""
        size = context_size(self._route.settings, self._rule(message))
        if not size or message.button or not self._may_overhear(message, standing):
            return
        quote = message.quote and Quote(message.quote.message_id, author=message.quote.author)
        kept = replace(message, quote=quote, channel_data=None)
        try:
            self._table.add_chatter(self._route.moves.home(message.conversation).key, id, kept, size)
        except (TypeError, ValueError):
            log.error("%s: a malformed group message was dropped", self._route.account.key)

    def forget(self, message: InboundMessage) -> None:
        self._table.remove_chatter(self._route.moves.home(message.conversation).key, message.message_id)

    async def before(self, item: InboxItem) -> list[InboundMessage]:
        """Oldest first. Its senders are judged anew, since the rules may have changed."""
        size = context_size(self._route.settings, self._rule(item.message))
        queue = self._route.moves.home(item.asked_in).key if item.asked_in else item.queue
        said: dict[str, InboundMessage] = {}
        for message in await self._table.chatter(queue, item.id) if size else ():
            original = said.get(message.message_id)
            if original and message.is_edit:
                said[message.message_id] = replace(original, text=message.text)
            elif not (original or message.is_edit):
                said[message.message_id] = message
        return (await self._allowed(list(said.values())))[-size:]

    async def promoted(self, id: int, edit: InboundMessage) -> InboundMessage:
        """An edit that adds a forgotten mention makes a new message of one that was only overheard."""
        queue = self._route.moves.home(edit.conversation).key
        overheard = await self._table.chatter(queue, id)
        if any(each.message_id == edit.message_id and not each.is_edit for each in overheard):
            return replace(edit, is_edit=False, event_id=f"addressed:{queue}:{edit.message_id}")
        return edit

    async def opening_post(self, item: InboxItem) -> Quote | None:
        """The message that began the item's thread, if that is another one."""
        thread = self._route.address(item.message.conversation)
        if thread.thread_id == item.message.message_id:
            return None
        try:
            await self._route.ready()
            post = await self._route.channel.opening_post(thread)
        except (NotSent, Refused, ConnectionError, TimeoutError) as error:
            log.warning("the opening post of %s cannot be read: %s", thread.key, error)
            return Quote("")
        if post is None or post.message_id == item.message.message_id:
            return None
        if not await self._allowed([await with_roles(self._route, post, self._rule(post))]):
            return None
        if await self._store.outbox.is_private(post.conversation, post.message_id):
            return None
        return Quote(post.message_id, post.text, post.sender.name, attachments=post.attachments)

    async def _allowed(self, messages: list[InboundMessage]) -> list[InboundMessage]:
        if not messages:
            return []
        standings = await self._store.pairing.standings([person_of(each) for each in messages])
        return [each for each in messages if self._may_overhear(each, standings.get(person_of(each)))]

    def _may_overhear(self, message: InboundMessage, standing: Standing | None) -> bool:
        return may_overhear(self._route.settings, message, standing, self._rule(message))

    def _rule(self, message: InboundMessage) -> GroupSettings | None:
        return self._route.groups.rule(message.conversation)


class _Address(NamedTuple):
    first_id: int
    last_id: int
    message: InboundMessage
    at: float
    queue: str
    conversation: Conversation
    """The one that it went to, which may be its own."""


class Addresses:
    """What each member of a group has just said to the bot, since only one part of a thought has the mention."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._latest: OrderedDict[tuple[str, str], _Address] = OrderedDict()
        self._recalled: set[str] = set()

    def add(self, item: InboxItem) -> None:
        id, message, now = item.id, item.as_written, time.monotonic()
        earlier = self._latest.pop(_speaker(message), None)
        first_id = earlier.first_id if earlier and continues(earlier.message, message) else id
        if not (message.button or message.is_edit or message.text.startswith("/")):
            self._latest[_speaker(message)] = _Address(
                first_id, id, message, now, item.queue, item.message.conversation
            )
        while self._latest and now - next(iter(self._latest.values())).at > FOLLOW_SECONDS:
            self._latest.popitem(last=False)

    async def begun_in(
        self, message: InboundMessage, queue: str, unstored: Container[int]
    ) -> Conversation | None:
        """Where the unanswered thought went that this message continues.

        `unstored` are the ids of those that came with it, and are about to be stored.
        """
        if queue not in self._recalled:
            await self._recall(queue)
        earlier = self._latest.get(_speaker(message))
        if earlier is None or not continues(earlier.message, message):
            return None
        if earlier.message.is_cut or earlier.last_id in unstored:
            return earlier.conversation
        unanswered = (await self._backlog(earlier.queue)).items  # another host may be the one that answers
        return (
            earlier.conversation if earlier.first_id in unanswered or earlier.last_id in unanswered else None
        )

    async def _recall(self, queue: str) -> None:
        """The part with the mention may have come before this host began to receive."""
        known = set(self._latest)
        for item in (await self._backlog(queue)).items_beyond(set()):
            if item.message.was_mentioned and not item.background and _speaker(item.message) not in known:
                self.add(item)
        if len(self._recalled) >= MAX_RECALLED:
            self._recalled.clear()
        self._recalled.add(queue)

    async def _backlog(self, queue: str) -> Backlog:
        read = self._store.inbox.load(queue)
        await read
        return self._store.inbox.backlog(read)


def _speaker(message: InboundMessage) -> tuple[str, str]:
    return message.conversation.key, message.sender.id
