"""The first step: decides who may talk, and stores what they sent before the platform is acknowledged."""

import asyncio
import logging
from collections.abc import Awaitable, Sequence

from ...hooks.messages import InboundMessage
from ...pairing import judge, needs_mention, person_of
from ..store import Store, StoreError
from ..store.database import Written
from ..store.inbox import InboxItem
from ..store.tracer import MessageTrace, Tracer
from .accounts.routes import AccountRoute
from .conversations import Conversations
from .strangers import Strangers

log = logging.getLogger("replylane.pairing")

NO_MENTION = "ignored: the bot was not mentioned"


class Admission:
    """One for each account."""

    def __init__(
        self,
        route: AccountRoute,
        store: Store,
        tracer: Tracer,
        conversations: Conversations,
        strangers: Strangers,
    ) -> None:
        self._route = route
        self._store = store
        self._tracer = tracer
        self._conversations = conversations
        self._strangers = strangers
        self._in_order = asyncio.Lock()

    async def admit(self, messages: Sequence[InboundMessage]) -> None:
        store = self._store
        if store.db.trouble:
            raise StoreError(store.db.trouble)
        if not messages:
            return
        reading = store.pairing.standings([person_of(message) for message in messages])
        admitted: list[tuple[MessageTrace, Written]] = []
        applications: list[Awaitable[None]] = []
        async with self._in_order:
            standings = await reading
            for message in messages:
                person, access = person_of(message), self._route.settings
                trace = self._tracer.trace(store.ids.next(), message.conversation, message.sender.id)
                if access.dm_policy != "disabled":
                    granted = await self._strangers.redeem(message, standings.get(person), trace)
                    if granted:
                        standings[person] = granted
                        continue
                chat_ids = self._route.moves.chat_ids(message.conversation.chat_id)
                verdict = judge(access, message, standings.get(person), chat_ids)
                if verdict.may_pair and not (message.button or message.is_edit):
                    applications += self._strangers.apply(message, trace)
                elif not verdict.allowed:
                    trace.note("access", "", f"ignored: {verdict.reason}")
                elif needs_mention(access, message, chat_ids) and not message.album_id:
                    trace.note("access", "", NO_MENTION)  # an album is judged whole, at intake
                else:
                    trace.note("access", "", f"admitted: {verdict.reason}")
                    queue = self._route.moves.home(message.conversation).key
                    admitted += self._enqueue(InboxItem(trace.id, queue, message, verdict.is_owner), trace)
        await asyncio.gather(*applications)
        cursors = {message.conversation: message.cursor for message in messages if message.cursor is not None}
        advanced = [store.inbox.advance_cursor(*cursor) for cursor in cursors.items()]
        for trace, written in admitted:
            [added] = await written
            if not added:
                trace.note("inbox", "", "ignored: a repeat of an earlier message")
        for written in advanced:
            await written

    def _enqueue(self, item: InboxItem, trace: MessageTrace) -> list[tuple[MessageTrace, Written]]:
        try:
            return [(trace, self._conversations.enqueue(item))]
        except (TypeError, ValueError) as error:  # offering it again would only hold up those behind it
            log.error(
                "%s: a malformed message was dropped: %s", self._route.account.key, type(error).__name__
            )
            trace.note("inbox", "", "ignored: the channel gave a message that is not valid text or JSON")
            return []
