"""Messages that a plugin has a handle on: what became of them, and their edits, deletions and reactions."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from msgspec.structs import replace

from ..hooks.channel import Chunk, MessageGone, Refused
from ..hooks.messages import Conversation
from ..hooks.sent import SendOutcome
from ..hooks.tracing import note
from .lane import DELIVER_SECONDS
from .outbox import Outbox, OutboxItem, Posted
from .route import Route
from .sender import ChunkSender
from .withheld import WithheldReplies

log = logging.getLogger("replylane.lane")

Action = Callable[[Conversation], Awaitable[None]]


def replaces(later: OutboxItem, earlier: OutboxItem) -> bool:
    """Whether `later` edits or deletes the message that `earlier` would show."""
    new, old = later.message.handle, earlier.message.handle
    if new is None or old is None or new.subject != old.subject or later.id <= earlier.id:
        return False
    return new.action in ("edit", "delete") and old.action in ("send", "edit")


class _Repeater(ChunkSender):
    """Paces and retries like a send. The action is safe to repeat, so it is never in doubt."""

    counts_refusals = False

    def __init__(
        self, route: Route, outbox: Outbox, row: OutboxItem, on_delay: Callable[[], None], action: Action
    ) -> None:
        super().__init__(route, outbox, row, on_delay)
        self._action = action

    async def _attempt(self, to: Conversation, chunk: Chunk) -> str:
        await self._route.ready()
        async with asyncio.timeout(DELIVER_SECONDS):
            await self._action(to)
        return ""


class HandledRow:
    """One row's way through the lane. Its methods raise `Refused`."""

    def __init__(self, route: Route, outbox: Outbox, row: OutboxItem, on_delay: Callable[[], None]) -> None:
        assert row.message.handle
        self.handle = row.message.handle
        self._route = route
        self._outbox = outbox
        self._row = row
        self._on_delay = on_delay
        self._posted = Posted("", row.message.to)

    async def begin(self, queued: Sequence[OutboxItem], withheld: WithheldReplies | None) -> bool:
        """Does all that needs no payload. True if the row's payload is still to be shown."""
        if self.handle.subject:
            self._posted = await self._outbox.handles.posted(self.handle.subject) or self._posted
        if self._is_out_of_date(queued):
            await self._leave(SendOutcome("replaced"))
            return False
        if self.handle.action == "edit" and not self._route.channel.can_edit:
            raise Refused("this channel cannot edit messages")
        if withheld:
            for unsent in withheld.take_all(partial(replaces, self._row)):
                self._outbox.handles.settle(unsent.id, SendOutcome("replaced"))
                self._outbox.remove(unsent)
        if not self.handle.shows:
            await self._act()
            await self._leave(SendOutcome("delivered"))
        return self.handle.shows

    def _is_out_of_date(self, queued: Sequence[OutboxItem]) -> bool:
        """So quick edits cannot pile up, nor a late retry undo a newer edit."""
        is_overtaken = self.handle.action == "edit" and any(replaces(each, self._row) for each in queued)
        is_stale = self.handle.shows and (self._posted.is_deleted or self._posted.version > self._row.id)
        return is_overtaken or is_stale

    async def _act(self) -> None:
        handle = self.handle
        if handle.action == "delete":
            self._save(version=self._row.id, is_deleted=True)
            self._outbox.forget_aside(self._row)
            await self.delete_beyond(0)
            return
        message_id = handle.message_id or next(iter(self._posted.message_ids), None)
        if message_id is None:
            raise Refused("the message is not in the chat")
        react = partial(self._route.channel.react, remove=handle.action == "unreact")
        await self._repeat(lambda to: react(to, message_id, handle.emoji))

    async def edit_into(self, index: int, chunk: Chunk) -> str | None:
        """Gives the id of the message that now shows the chunk. `None` if it has to be sent."""
        if self.handle.action != "edit" or index >= len(self._posted.message_ids):
            return None
        if chunk.media or self._posted.has_files:
            raise Refused("a message with a file cannot be edited")
        message_id = self._posted.message_ids[index]
        self._save(version=self._row.id)
        await self._repeat(lambda to: self._route.channel.edit(to, message_id, chunk))
        return message_id

    def was_sent(self, chunk: Chunk, message_id: str) -> None:
        posted = self._posted
        if message_id not in posted.message_ids:
            self._save(
                to=self._route.address(posted.to),
                version=self._row.id,
                message_ids=(*posted.message_ids, message_id),
                has_files=posted.has_files or chunk.media is not None,
            )

    async def delete_beyond(self, count: int) -> None:
        while len(ids := self._posted.message_ids) > count:
            await self._repeat(partial(self._route.channel.delete, message_id=ids[-1]))
            self._save(message_ids=ids[:-1])

    async def finish(self, chunks: int, doubt: str | None) -> None:
        """An edit may need fewer messages than stood there."""
        await self.delete_beyond(chunks)
        self._settle(SendOutcome("held" if doubt else "delivered", self._posted.message_ids, doubt))

    async def failed(self, reason: str) -> None:
        """A change is not held, or a status message that someone deleted would fill the operator's list."""
        log.warning("the %s of a message in %s failed: %s", self.handle.action, self._row.queue, reason)
        await self._leave(SendOutcome("failed", reason=reason))

    async def _leave(self, outcome: SendOutcome) -> None:
        self._settle(outcome)
        await self._outbox.remove(self._row)

    def _settle(self, outcome: SendOutcome) -> None:
        """Call it before the row is removed: a row that is gone with no outcome was cancelled."""
        note("handle", self.handle.action, ": ".join(filter(None, (outcome.status, outcome.reason))))
        self._outbox.handles.settle(self._row.id, outcome)

    def _save(self, **changes: object) -> None:
        self._posted = replace(self._posted, **changes)
        if self.handle.subject:
            self._outbox.handles.keep(self.handle.subject, self._posted)

    async def _repeat(self, action: Action) -> None:
        async def where_it_was_sent(to: Conversation) -> None:
            if to.chat_id != self._posted.to.chat_id:  # the old numbers would name other messages
                raise MessageGone("the chat has moved since the message was sent")
            await action(to)

        repeater = _Repeater(self._route, self._outbox, self._row, self._on_delay, where_it_was_sent)
        await repeater.deliver(Chunk(), self.handle.action)
