"""The live text of one conversation: a draft, or a message that is edited until the reply takes it over."""

import asyncio
import contextlib
import logging
import random
import time
from collections.abc import Callable

import tenacity

from ..hooks.channel import ChatMoved, Chunk, NotSent, Refused
from ..hooks.messages import Conversation, ReplyPayload
from ..hooks.tracing import note
from .buttons import may_pass
from .lane import Stream
from .outbox import OutboundMessage, Outbox, OutboxItem, with_channel_data
from .pipeline import BudgetedStage, SendPipeline, Withheld
from .route import Route, paced
from .visible import preview_text

log = logging.getLogger("replylane.lane")

FIRST_AFTER_SECONDS = 0.05  # a quicker answer is better sent once
FIRST_BYTES = 16
"""A few words, or half as many Chinese ones. The first preview waits for so much, as a phone's alert shows it."""
LOOK_SECONDS = 0.02
EVERY_SECONDS = 1.0
REQUEST_SECONDS = 10
REMOVAL_TRIES = 5
FIRST_BACKOFF_SECONDS = 0.25


class Preview:
    def __init__(
        self,
        queue: str,
        route: Route,
        outbox: Outbox,
        pipeline: SendPipeline,
        lane_is_busy: Callable[[], bool],
    ) -> None:
        self.stream: Stream | None = None
        self.row: OutboxItem | None = None
        """The posted message. It is stored, so that it can be removed after a crash."""
        self.is_stray = False
        """The message was found in the store. Others may have followed it, so no reply may take its place."""
        self._queue = queue
        self._route = route
        self._outbox = outbox
        self._pipeline = pipeline
        self._lane_is_busy = lane_is_busy
        self._draft: tuple[Conversation, int] | None = None
        self._shown: str | None = None
        self._ticker: asyncio.TimerHandle | asyncio.Task[None] | None = None
        self._request: asyncio.Task[None] | None = None

    @property
    def stands(self) -> bool:
        return bool(self.row or self._draft or self._request)

    def follow(self, stream: Stream) -> None:
        if self._ticker is None and not stream.has_ended:
            self.stream = stream
            delay = FIRST_AFTER_SECONDS if self._route.channel.pacing.chat else 0
            self._ticker = asyncio.get_running_loop().call_later(delay, self._start, stream)

    def stop(self) -> None:
        self._stop_ticking()
        self.stream = None

    async def pause(self) -> None:
        """Make way for a reply. A request under way is awaited, or its message could not be found again."""
        self._stop_ticking()
        if self._request:
            await asyncio.wait([self._request])

    def close(self) -> None:
        self.stop()
        self._lane_is_busy = bool  # the two hold each other, and would wait for the garbage collector
        if self._request:
            self._request.cancel()

    async def hand_over(self, heir: OutboxItem) -> None:
        """Let a reply's first chunk replace the preview, or else remove it. A message makes a draft go by itself."""
        self._draft = self._shown = None
        if (row := self.row) is None:
            return
        progress = heir.progress
        has_begun = progress.sent or progress.replaces or progress.in_flight or progress.doubts
        is_anothers = self.is_stray or row.message.origin.run_id != heir.message.origin.run_id
        if is_anothers or has_begun or row.progress.message_id is None:
            return await self.remove()
        progress.replaces = (row.message.to.chat_id, row.progress.message_id)
        self._outbox.save_progress(heir)
        await self._forget(row)

    async def remove(self) -> None:
        await self.pause()
        is_gone = not self.stands or await self._insist_on_withdrawing()
        self._draft = self._shown = None
        # A later search for an unknown message could find a reply that reads the same, and delete that.
        if self.row and (is_gone or self.row.progress.message_id is None):
            await self._forget(self.row)
        self.row, self.is_stray = None, False  # what is still stored comes back with the next sweep

    def _stop_ticking(self) -> None:
        if self._ticker:
            self._ticker.cancel()
        self._ticker = None

    async def _forget(self, row: OutboxItem) -> None:
        await self._outbox.remove(row)
        self.row = None  # only now, or a read still under way would take the row for a stray

    async def _insist_on_withdrawing(self) -> bool:
        """False if a later try may do better."""
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(may_pass),
            wait=tenacity.wait_exponential(FIRST_BACKOFF_SECONDS),
            stop=tenacity.stop_after_attempt(REMOVAL_TRIES),
        )
        try:
            with contextlib.suppress(Refused, ChatMoved):
                await retrying(self._withdraw)
        except tenacity.RetryError:
            log.warning("a preview in %s cannot be deleted yet", self._queue)
            return False
        return True

    async def _withdraw(self) -> None:
        channel = self._route.channel
        if draft := self._draft:
            async with paced(self._route, draft[0], REQUEST_SECONDS):
                await channel.draft(*draft, Chunk())
        if row := self.row:
            async with paced(self._route, row.message.to, REQUEST_SECONDS):
                if message_id := await self._identify(row):
                    await channel.delete(row.message.to, message_id)

    async def _identify(self, row: OutboxItem) -> str | None:
        """The preview's message id. If its send got no response, only a channel with history can tell."""
        if row.progress.message_id is None and row.message.chunks:
            find = self._route.channel.find
            row.progress.message_id = await find(row.message.to, row.message.chunks[0], row.key, row.since)
        return row.progress.message_id

    def _start(self, stream: Stream) -> None:
        self._ticker = asyncio.create_task(self._keep_showing(stream))

    async def _keep_showing(self, stream: Stream) -> None:
        channel, pacer, to = self._route.channel, self._route.pacer, self._route.address(stream.to)
        is_group = channel.is_group(to)
        least = EVERY_SECONDS * (3 if is_group else 1) if channel.pacing.chat else 0.05
        interval = max(least, pacer.preview_seconds)
        stream.has_ended = not (channel.can_edit or channel.can_draft(to))
        if not (self.stands or channel.can_draft(to) or pacer.is_crowded()):
            await self._wait_for_words(stream, EVERY_SECONDS)
        while not stream.has_ended:
            if pacer.is_crowded():  # with many streams, most ticks end here, before any text is built
                await asyncio.sleep(interval * random.uniform(1, 2))
                continue
            text = None if self._lane_is_busy() else self._new_text(stream)
            turn = pacer.try_preview(pacer.chat_of(to), is_group) if text else None
            if text and turn and (chunk := await self._next_chunk(stream, text)):
                self._request = request = asyncio.create_task(self._show(stream, to, chunk, turn))
                await asyncio.wait([request])  # unlike `await`, this lets it finish if we are cancelled
            wait = interval if turn else pacer.seconds_to_preview(pacer.chat_of(to), is_group)
            await asyncio.sleep(wait or least * random.uniform(0.1, 0.3))

    async def _wait_for_words(self, stream: Stream, seconds: float) -> None:
        until = time.monotonic() + seconds
        while not stream.has_ended and time.monotonic() < until:
            if len((self._new_text(stream) or "").encode(errors="replace")) >= FIRST_BYTES:
                return
            await asyncio.sleep(LOOK_SECONDS)

    def _stages(self, stream: Stream) -> list[BudgetedStage]:
        return [*self._route.stages(), *stream.stages]

    def _new_text(self, stream: Stream) -> str | None:
        rule = self._pipeline.preview_rule(self._stages(stream))
        if rule == "off":
            stream.has_ended = True
            return None
        text = preview_text("".join(stream.parts), filtered=rule == "filtered")
        text = self._pipeline.secrets.mask_unfinished(text)
        return text if text.strip() and text != self._shown else None

    async def _next_chunk(self, stream: Stream, text: str) -> Chunk | None:
        self._shown, payload, stages = text, stream.decorate(ReplyPayload(text)), self._stages(stream)
        with contextlib.suppress(Withheld):
            message = payload and OutboundMessage(stream.to, payload, "block", stream.origin)
            if message and (payload := await self._pipeline.clear(message, stages, is_preview=True)):
                chunks = self._route.channel.render(
                    ReplyPayload(payload.text, reply_to_id=payload.reply_to_id)
                )
                return with_channel_data(chunks[-1:], message, payload)[0] if chunks else None
        note("preview", "", "ended by a filter")
        stream.has_ended = True
        return None

    async def _show(self, stream: Stream, to: Conversation, chunk: Chunk, turn: float) -> None:
        channel = self._route.channel
        try:
            async with paced(self._route, to, REQUEST_SECONDS, turn):
                if channel.can_draft(to):
                    self._draft = self._draft or (to, random.randrange(1, 2**31))
                    await channel.draft(*self._draft, chunk)
                elif self.row is None:
                    await self._post(
                        OutboundMessage(to, ReplyPayload(), origin=stream.origin, chunks=(chunk,)), chunk
                    )
                elif message_id := await self._identify(self.row):
                    await channel.edit(self.row.message.to, message_id, chunk)
                else:
                    stream.has_ended = True
        except Exception as error:
            note("preview", "", f"failed: {str(error) or type(error).__name__}")
            self._shown = None
            # After a 429, what the platform still allows belongs to the reply.
            is_paused = self._route.pacer.is_paused(self._route.pacer.chat_of(to))
            stream.has_ended = is_paused or isinstance(error, Refused | ChatMoved)
        finally:
            self._request = None

    async def _post(self, message: OutboundMessage, chunk: Chunk) -> None:
        to = message.to
        self.row = row = self._outbox.new_item(self._queue, message)
        row.state = "preview"
        await self._outbox.save(row)
        try:
            row.progress.message_id = await self._route.channel.send(to, chunk, row.key)
        except (NotSent, Refused):
            await self._forget(row)
            raise
        if to.chain_id:
            self._outbox.add_to_chain(to, row.progress.message_id)
        await self._outbox.save_progress(row)
