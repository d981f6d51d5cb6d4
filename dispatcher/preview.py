"""The live text of one conversation: a draft, or a message that is edited until the reply takes it over."""

import asyncio
import contextlib
import logging
import random
from collections.abc import Callable

from ..hooks.channel import Chunk, NotSent, Refused
from ..hooks.messages import Conversation, ReplyPayload
from ..hooks.tracing import note
from .checkpoint import Checkpoint, Withheld
from .lane import Stream
from .outbox import Letter, Outbox, Row
from .route import Route
from .visible import preview_text

log = logging.getLogger("replylane.lane")

FIRST_AFTER_SECONDS = 0.4  # a quicker answer is better sent once
REQUEST_SECONDS = 10
REMOVAL_TRIES = 5


class Preview:
    def __init__(
        self,
        queue: str,
        route: Route,
        outbox: Outbox,
        checkpoint: Checkpoint,
        lane_is_busy: Callable[[], bool],
    ) -> None:
        self.stream: Stream | None = None
        self.row: Row | None = None
        """The posted message. It is stored, so that it can be removed after a crash."""
        self._queue = queue
        self._route = route
        self._outbox = outbox
        self._checkpoint = checkpoint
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
        if self._ticker:
            self._ticker.cancel()
        self._ticker = self.stream = None

    async def pause(self) -> None:
        """Make way for a reply. A request under way is awaited, or its message could not be found again."""
        self.stop()
        if self._request:
            await asyncio.wait([self._request])

    def close(self) -> None:
        self.stop()
        if self._request:
            self._request.cancel()

    async def hand_over(self, heir: Row) -> None:
        """Let a reply's first chunk replace the preview. A draft goes by itself when a message arrives."""
        self._draft = self._shown = None
        if row := self.row:
            with contextlib.suppress(Exception):
                await self._identify(row)
            if row.progress.message_id and not heir.progress.sent and not heir.progress.replaces:
                heir.progress.replaces = row.progress.message_id
                self._outbox.save_progress(heir)
                await self._outbox.remove(row)
                self.row = (
                    None  # only now, or a read still under way would find the row and take it for a stray
                )

    async def remove(self) -> None:
        await self.pause()
        for tries in range(REMOVAL_TRIES):
            try:
                await self._withdraw()
                break
            except Refused:
                break
            except Exception as error:
                await asyncio.sleep(getattr(error, "retry_after", None) or 0.25 * 2**tries)
        else:
            log.warning("a preview in %s cannot be deleted yet", self._queue)
            self.row = None  # it stays in the store, and is tried again with the conversation's next message
        self._draft = self._shown = None
        if row := self.row:
            await self._outbox.remove(row)
            self.row = None

    async def _withdraw(self) -> None:
        await self._route.ready()
        async with asyncio.timeout(REQUEST_SECONDS):
            if self._draft:
                await self._route.channel.draft(*self._draft, Chunk())
        if (row := self.row) and (message_id := await self._identify(row)):
            async with asyncio.timeout(REQUEST_SECONDS):
                await self._route.channel.delete(self._route.address(row.letter.to), message_id)

    async def _identify(self, row: Row) -> str | None:
        """The preview's message id. If its send got no response, only a channel with history can tell."""
        if row.progress.message_id is None and row.letter.chunks:
            to = self._route.address(row.letter.to)
            async with asyncio.timeout(REQUEST_SECONDS):
                row.progress.message_id = await self._route.channel.find(
                    to, row.letter.chunks[0], row.key, row.since
                )
        return row.progress.message_id

    def _start(self, stream: Stream) -> None:
        self._ticker = asyncio.create_task(self._keep_showing(stream))

    async def _keep_showing(self, stream: Stream) -> None:
        channel, to = self._route.channel, self._route.address(stream.to)
        interval = (3 if channel.is_group(to) else 1) if channel.pacing.chat else 0.05
        stream.has_ended = not (channel.can_edit or channel.can_draft(to))
        while not stream.has_ended:
            has_shown = False
            if not self._lane_is_busy() and (chunk := await self._next_chunk(stream, to)):
                self._request = request = asyncio.create_task(self._show(stream, to, chunk))
                await asyncio.wait(
                    [request]
                )  # unlike `await request`, this lets it finish if we are cancelled
                has_shown = True
            await asyncio.sleep(interval if has_shown else interval * random.uniform(0.3, 0.7))

    async def _next_chunk(self, stream: Stream, to: Conversation) -> Chunk | None:
        stages = [*self._route.stages(), *stream.stages]
        rule = self._checkpoint.preview_rule(stages)
        if rule == "off":
            stream.has_ended = True
            return None
        text = preview_text("".join(stream.parts), filtered=rule == "filtered")
        text = self._checkpoint.secrets.mask_unfinished(text)
        if not text.strip() or text == self._shown:
            return None
        if not self._route.pacer.try_preview(to.chat_id, self._route.channel.is_group(to)):
            return None
        self._shown, payload = text, stream.decorate(ReplyPayload(text))
        with contextlib.suppress(Withheld):
            letter = payload and Letter(stream.to, payload, "block", stream.origin)
            if letter and (payload := await self._checkpoint.clear(letter, stages, is_preview=True)):
                chunks = self._route.channel.render(
                    ReplyPayload(payload.text, reply_to_id=payload.reply_to_id)
                )
                return chunks[-1] if chunks else None
        note("preview", "", "ended by a filter")
        stream.has_ended = True
        return None

    async def _show(self, stream: Stream, to: Conversation, chunk: Chunk) -> None:
        channel = self._route.channel
        try:
            await self._route.ready()
            async with asyncio.timeout(REQUEST_SECONDS):
                if channel.can_draft(to):
                    self._draft = self._draft or (to, random.randrange(1, 2**31))
                    await channel.draft(*self._draft, chunk)
                elif self.row is None:
                    await self._post(stream, to, chunk)
                elif message_id := await self._identify(self.row):
                    await channel.edit(to, message_id, chunk)
                else:
                    stream.has_ended = True
        except NotSent as error:
            self._shown = None
            if error.retry_after:
                self._route.pacer.pause(to.chat_id, channel.is_group(to), error.retry_after)
                stream.has_ended = True  # what the platform still allows belongs to the reply
        except Exception as error:
            note("preview", "", f"failed: {error or type(error).__name__}")
            stream.has_ended = isinstance(error, Refused)
        finally:
            self._request = None

    async def _post(self, stream: Stream, to: Conversation, chunk: Chunk) -> None:
        row = self._outbox.new_row(self._queue, Letter(stream.to, ReplyPayload(), chunks=(chunk,)))
        self.row, row.state = row, "preview"
        await self._outbox.save(row)
        try:
            row.progress.message_id = await self._route.channel.send(to, chunk, row.key)
        except (NotSent, Refused):
            await self._outbox.remove(row)
            self.row = None
            raise
        await self._outbox.save_progress(row)
