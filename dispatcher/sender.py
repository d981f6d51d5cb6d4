"""Gets a cleared row's chunks onto the platform, one after another, through outages and restarts."""

import asyncio
import logging
import time
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from ..hooks.channel import REPEAT_MARK, ChatMoved, Chunk, NotSent, Refused, right_to_send
from ..hooks.language import translate
from ..hooks.messages import Conversation, is_url
from ..hooks.tracing import note
from .backoff import backoff_seconds
from .lane import DELIVER_SECONDS
from .outbox import Outbox, OutboxItem
from .renaming import copy_named_like, file_of
from .route import Route

log = logging.getLogger("replylane.lane")

RETRY_FOR_SECONDS = 24 * 3600
FIRST_BACKOFF_SECONDS = 0.25
LONGEST_BACKOFF_SECONDS = 30
EDIT_TRIES = 3


class Doubtful(Exception):
    """Two sends of a chunk may each have worked, and the platform cannot tell us. There is no third."""


class Unwanted(Exception):
    """Its recipient was blocked while it waited."""


async def check_recipient(route: Route, row: OutboxItem) -> None:
    """It costs a read, so it is for a row that has waited. What a plugin sends may be about a person, not to them."""
    message = row.message
    answered = None if message.origin.plugins else message.origin.sender_id
    if await route.is_blocked(answered or message.to.chat_id):
        raise Unwanted("the person it is for is blocked")


class ChunkSender:
    counts_refusals = True
    """Whether they tell of the account's health."""
    sends_own_files = False
    """Whether the host made them, so that they may lie outside the workspace."""

    def __init__(self, route: Route, outbox: Outbox, row: OutboxItem, on_delay: Callable[[], None]) -> None:
        self._route = route
        self._outbox = outbox
        self._row = row
        self._progress = row.progress
        self._on_delay = on_delay
        self._failures = 0
        self._has_waited = False

    async def deliver(self, chunk: Chunk, label: str = "") -> str:
        """Send the row's next chunk, and give its message id. Raises `Refused`, `Doubtful` or `Unwanted`."""
        route, progress = self._route, self._progress
        label = label or f"chunk {progress.sent + 1} of {len(self._row.message.chunks or ())}"
        while True:
            if progress.in_flight:
                progress.in_flight, progress.doubts = False, progress.doubts + 1
            if progress.doubts > 1 and not route.channel.idempotent_for:
                raise Doubtful
            to = route.address(self._row.message.to)
            turn = await self._wait_turn(to)
            if self._has_waited:
                await check_recipient(route, self._row)
            began = time.perf_counter()
            try:
                message_id = await self._attempt(to, chunk)
            except Refused as refusal:
                if self.counts_refusals:
                    route.send_health.failed(to.chat_id, refusal)
                raise
            except Exception as error:
                if right_to_send.get()():  # a lost lease says nothing about the platform
                    route.send_health.failed(to.chat_id, error)
                verdict = "uncertain" if progress.in_flight else "not sent"
                progress.reason = f"{verdict}: {str(error) or type(error).__name__}"
                note("send", label, progress.reason, (time.perf_counter() - began) * 1000)
                await self._recover(to, error)
            else:
                route.send_health.worked()
                route.pacer.landed(route.pacer.chat_of(to), turn)
                outcome = "sent again" if progress.doubts else "sent"
                note("send", label, outcome, (time.perf_counter() - began) * 1000)
                return message_id

    async def _wait_turn(self, to: Conversation) -> float:
        pacer, is_group = self._route.pacer, self._route.channel.is_group(to)
        if (seconds := self._progress.not_before - time.time()) > 0:  # a 429 from before a restart
            pacer.pause(pacer.chat_of(to), is_group, seconds)
        if pacer.is_paused(pacer.chat_of(to)):
            self._has_waited = True
            self._on_delay()
        return await pacer.wait_turn(pacer.chat_of(to), is_group)

    async def _recover(self, to: Conversation, error: Exception) -> None:
        route, progress = self._route, self._progress
        self._has_waited = True
        if isinstance(error, ChatMoved):
            await route.chat_moved(to.chat_id, error.chat_id)
            if route.address(to) != to:
                return
        if time.time() - self._row.since > RETRY_FOR_SECONDS:
            raise Refused(f"still failing after 24 hours; {progress.reason}")
        if not self._failures:
            log.warning("a reply to %s is %s; trying again", to.key, progress.reason)
        if retry_after := error.retry_after if isinstance(error, NotSent) else None:
            route.pacer.pause(route.pacer.chat_of(to), route.channel.is_group(to), retry_after)
            progress.not_before = time.time() + retry_after
        await self._outbox.save_progress(self._row)
        self._on_delay()
        if not retry_after:
            self._failures += 1
            await asyncio.sleep(
                backoff_seconds(self._failures, FIRST_BACKOFF_SECONDS, LONGEST_BACKOFF_SECONDS)
            )

    async def _attempt(self, to: Conversation, chunk: Chunk) -> str:
        route, progress = self._route, self._progress
        await route.ready()
        # A chat that has moved numbers its messages anew, so the old numbers would name other messages.
        if to.chat_id != self._row.message.to.chat_id:
            chunk = replace(chunk, reply_to_id=None)
        chat_id, preview_id = progress.replaces or (None, "")
        if chat_id == to.chat_id and await self._replace_preview(to, chunk, preview_id):
            return preview_id
        if not chunk.media or is_url(chunk.media):
            return await self._find_or_post(to, chunk)
        # The file may have become a link to elsewhere while it waited.
        is_trusted = self.sends_own_files or self._row.message.payload.trusted_local_media
        locate = partial(route.local_file, agent_id=self._row.message.origin.agent_id, is_trusted=is_trusted)
        if chunk.media not in self._row.message.aliases:
            return await self._find_or_post(to, replace(chunk, media=locate(chunk.media)))
        async with copy_named_like(locate(file_of(chunk.media)), chunk.media) as copy:
            return await self._find_or_post(to, replace(chunk, media=copy))

    async def _find_or_post(self, to: Conversation, chunk: Chunk) -> str:
        route, progress = self._route, self._progress
        if progress.doubts and not route.channel.idempotent_for:
            chunk = replace(
                chunk, text=chunk.text + translate(REPEAT_MARK, self._row.message.origin.language)
            )
        elif progress.doubts and time.time() - progress.first_tried > route.channel.idempotent_for:
            async with asyncio.timeout(DELIVER_SECONDS):
                found = await route.channel.find(to, chunk, self._row.key, progress.first_tried)
            if found and found != progress.message_id:  # the chunk before may read the same
                return found
            progress.doubts = 0
        return await self._post(to, chunk)

    async def _post(self, to: Conversation, chunk: Chunk) -> str:
        progress, unanswered = self._progress, self._route.send_health.unanswered
        progress.first_tried = progress.first_tried if progress.doubts else time.time()
        progress.in_flight = True
        await self._outbox.save_progress(self._row)
        try:
            await self._route.ready()  # the commit may have taken long enough to lose the right to send
            if chunk.media is None:  # an upload may take its time
                unanswered[self._row.id] = progress.first_tried
            async with asyncio.timeout(DELIVER_SECONDS):
                return await self._route.channel.send(to, chunk, self._row.key)
        except (NotSent, Refused):
            progress.in_flight = False
            raise
        finally:
            unanswered.pop(self._row.id, None)

    async def _replace_preview(self, to: Conversation, chunk: Chunk, preview_id: str) -> bool:
        """Edit the preview into the chunk. Failing that, delete it. Both are safe to repeat."""
        channel = self._route.channel
        async with asyncio.timeout(DELIVER_SECONDS):
            if chunk.media is None and self._failures < EDIT_TRIES:
                try:
                    await channel.edit(to, preview_id, chunk)
                except Refused as refusal:
                    note("send", "final edit", f"refused: {refusal}")
                else:
                    return True
            try:
                await channel.delete(to, preview_id)
            except Refused as refusal:
                log.warning("a preview in %s cannot be deleted: %s", to.key, refusal)
        self._progress.replaces = None
        return False
