"""Takes a conversation's messages in order, never waiting for a turn, and passes on what no plugin claims."""

import asyncio
import time
from collections import deque
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ...hooks.tracing import current_trace
from ...pairing import needs_mention
from ..tools.message import CHOICE
from . import claims, commands
from .admission import NO_MENTION
from .exchange import Exchange

if TYPE_CHECKING:
    from .queue import Queue


ALBUM_QUIET_SECONDS = 0.8
ALBUM_ITEMS = 10


class Intake:
    def __init__(self, queue: "Queue") -> None:
        self.waiting: deque[Exchange] = deque()
        self.running: Exchange | None = None
        self.task: asyncio.Task[None] | None = None
        self._queue = queue
        self._host = queue.host
        self._last_album_item = 0.0

    def add(self, exchange: Exchange) -> None:
        self.waiting.append(exchange)
        if exchange.message.album_id:
            self._last_album_item = time.monotonic()
        if self.task is None:
            self.task = self._host.conversations.tasks.spawn(self._work(), "intake")

    def remove(self, exchange: Exchange, why: str) -> None:
        """If it is in a claim hook right now, what that returns is not sent."""
        if exchange in self.waiting:
            self.waiting.remove(exchange)
        elif exchange is not self.running or exchange.job.phase != "intake":
            return
        exchange.drop("intake", why)

    async def _work(self) -> None:
        conversations = self._host.conversations
        try:
            while self.waiting and conversations.is_working:
                self.running = exchange = self.waiting.popleft()
                if exchange.job.phase != "intake":
                    self._queue.turns.add(exchange)
                    continue
                current_trace.set(exchange.trace)
                with exchange.never_stranded():
                    async with conversations.crashes.trial(exchange.job):
                        await self._take(exchange)
        finally:
            self.task = self.running = None
            self._queue.rest()

    async def _take(self, exchange: Exchange) -> None:
        if exchange.message.is_edit:
            return await self._take_edit(exchange)
        if exchange.message.album_id and not await self._gather_album(exchange):
            exchange.drop("access", NO_MENTION)
            return
        await self._restate(exchange)
        if not await self._begin(exchange):
            return
        if exchange.message.button is None:
            claims.announce(exchange)
        if exchange.is_urgent:
            await commands.answer(exchange)
        elif not await self._is_claimed(exchange) and not exchange.is_concluded:
            self._queue.turns.add(exchange)

    async def _take_edit(self, edit: Exchange) -> None:
        """The new text passes the claim hooks too, or an edit would be a way round them."""
        turns = self._queue.turns
        if (original := turns.find(edit)) is None:
            edit.drop("intake", "ignored: an edit of a message that is no longer waiting")
        elif await self._begin(edit):
            if await self._is_claimed(edit):
                turns.remove(original, "replaced by its edit")
            else:
                turns.apply_edit(original, edit)

    async def _begin(self, exchange: Exchange) -> bool:
        """With no plugin code to run here, nothing can crash, and the write is saved."""
        return not any(map(self._host.hooks.has, claims.INTAKE_HOOKS)) or await exchange.begin()

    async def _is_claimed(self, exchange: Exchange) -> bool:
        exchange.offered_to = binding = claims.binding_of(exchange)
        if binding and await claims.offer_to_bound(exchange, binding):
            return True
        return exchange.is_concluded or await claims.offer_before_dispatch(exchange)

    async def _gather_album(self, lead: Exchange) -> bool:
        """An album has no end marker, so wait for a pause. False if it was not meant for the bot."""
        for _ in range(ALBUM_ITEMS):
            if (seconds := self._last_album_item + ALBUM_QUIET_SECONDS - time.monotonic()) > 0:
                await asyncio.sleep(seconds)
        album = [each for each in self.waiting if each.message.album_id == lead.message.album_id]
        items = [each for each in album if each.person == lead.person and not each.message.is_edit]
        self.waiting = deque(each for each in self.waiting if each not in items)
        self._queue.merge(lead, items)
        chat_ids = lead.account.chat_ids(lead.message.conversation.chat_id)
        return not needs_mention(lead.account.config.settings, lead.message, chat_ids)

    async def _restate(self, exchange: Exchange) -> None:
        """Turn a choice button into its text, and drop a quote of a message that shows a pairing code."""
        store, message = self._host.store, exchange.message
        button, quote = message.button or "", message.quote
        if button.startswith(CHOICE) and not button.startswith(CHOICE + "/"):
            exchange.job.message = replace(message, text=button.removeprefix(CHOICE), button=None)
        elif quote and await store.outbox.is_private(message.conversation, quote.message_id):
            exchange.job.message = replace(message, quote=None)
        else:
            return
        store.inbox.rewrite(exchange.job)
