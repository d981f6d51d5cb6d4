"""A conversation's lane in a host: each reply is stored first, and ends as sent, cancelled or held."""

import asyncio
import contextvars
import logging
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from ..hooks.channel import Refused, Unreachable
from ..hooks.health import is_judged
from ..hooks.language import Text, _, translate
from ..hooks.messages import ReplyPayload, is_url
from ..hooks.tracing import Trace, current_trace, note
from .buttons import remove_buttons
from .changes import HandledRow
from .lane import Delivery, Lane, Stream
from .outbox import OutboundMessage, Outbox, OutboxItem, Progress, TaggedMessage, reveal, with_channel_data
from .pieces import shows_verbatim
from .pipeline import BudgetedStage, SendPipeline, Withheld
from .preview import Preview
from .renaming import alias_of
from .route import Route
from .sender import RETRY_FOR_SECONDS, ChunkSender, Doubtful, Unwanted, check_recipient
from .speaking import speak
from .withheld import WithheldReplies

log = logging.getLogger("replylane.lane")

MAX_QUEUED = 1000
MAX_CLEARINGS = 3
APOLOGY = "notice of the failure"
"""How a trace labels one."""
UNDELIVERED = _("A reply could not be delivered. The bot's operator can send it again.")
IN_DOUBT = _("Part of a reply may not have reached you. The bot's operator can send it again.")


class _Item(NamedTuple):
    delivery: Delivery
    row: OutboxItem
    saving: Awaitable[object] | None
    """`None` for a row that was read from the store."""


def _label(message: OutboundMessage) -> str:
    return APOLOGY if message.is_apology else message.kind


async def _is_stored(saving: Awaitable[object]) -> bool:
    try:
        await asyncio.shield(saving)
    except Exception:
        return False
    return True


class StoredLane(Lane[_Item]):
    def __init__(
        self, queue: str, route: Route, outbox: Outbox, pipeline: SendPipeline, on_rest: Callable[[], None]
    ) -> None:
        super().__init__(pipeline)
        self.is_delayed = False
        """The head of the queue waits for a retry."""
        self._name = queue
        self._route = route
        self._outbox = outbox
        self._on_rest = on_rest
        self._preview = Preview(queue, route, outbox, pipeline, lambda: self.worker is not None)
        self._has_waited = False
        """Since the queue was last empty. Someone may have been blocked meanwhile."""
        self._has_started = False
        self._is_closed = False
        self._withheld: WithheldReplies | None = None

    @property
    def has_work(self) -> bool:
        return bool(self.worker or (self._withheld and self._withheld.items))

    def row_ids(self) -> set[int]:
        preview = self._preview.row
        return {item.row.id for item in self._queue} | ({preview.id} if preview else set())

    def trace_ids(self) -> set[int]:
        return {item.delivery.trace.id for item in self._queue if item.delivery.trace}

    def submit(self, delivery: Delivery) -> Awaitable[object]:
        """Await the result to know that the reply is on disk."""
        row = self._outbox.new_item(self._name, delivery.message, self._owed(delivery))
        if len(self._queue) >= MAX_QUEUED:
            delivery.settle("failed_before_send", Refused("the lane is full"))
            reason = f"{MAX_QUEUED} replies were already waiting in this conversation"
            self._pipeline.report(row.message, None, error=reason)
            return self._hold(row, reason)
        delivery.message = row.message
        saving = self._outbox.save(row)
        self._enqueue(delivery, row, saving)
        return saving

    def adopt(self, row: OutboxItem, trace: Trace | None) -> None:
        """Take on a row from the store: left by a crash, posted by another process, or retried."""
        withheld = self._withheld if self._withheld and row.id in self._withheld.items else None
        if row.state == "queued":
            row.progress.is_retried = False
            delivery = withheld.take(row.id) if withheld else Delivery(row.message, trace=trace)
            self._enqueue(delivery, row, None)
        elif row.state == "held":
            if withheld is None:
                self._keep_trying(Delivery(row.message, trace=trace), row)
                self.retry_withheld()
        elif not self._preview.stands:
            self._preview.row, self._preview.is_stray = row, True
            self._wake()

    def retry_withheld(self) -> None:
        if self._withheld:
            self._withheld.hurry()

    def stages_changed(self) -> None:
        for delivery, row, _saving in list(self._queue)[self._has_started :]:
            if delivery.stages and (owes := self._owed(delivery)) != row.message.owes:
                row.message = replace(row.message, owes=owes)
                self._outbox.update(row)

    def stream_grew(self, stream: Stream) -> None:
        if self._route.streaming and not self._is_closed:
            self._preview.follow(stream)

    def stream_ended(self, stream: Stream) -> None:
        if self._preview.stream is stream:
            self._preview.stop()
        if self._preview.stands:
            self._wake()

    def close(self) -> None:
        """Stop at once and for good. What is unfinished, or submitted later, stays in the store."""
        self._is_closed = True
        self._preview.close()
        if self._withheld:
            self._withheld.close()
        if self.worker:
            self.worker.cancel()

    def _wake(self, context: contextvars.Context | None = None) -> None:
        if self.worker is None and not self._is_closed:
            super()._wake(contextvars.Context())  # the worker outlives the message that woke it

    def _enqueue(self, delivery: Delivery, row: OutboxItem, saving: Awaitable[object] | None) -> None:
        self._queue.append(_Item(delivery, row, saving))
        self._wake()
        if self.is_delayed:
            delivery.settle("deferred")

    def _stages(self, delivery: Delivery) -> list[BudgetedStage]:
        return [*self._route.stages(), *delivery.stages]

    def _owed(self, delivery: Delivery) -> tuple[str, ...]:
        return self._pipeline.owed(self._stages(delivery))

    async def _carry(self, item: _Item) -> None:
        delivery, row, saving = item
        current_trace.set(delivery.trace)
        is_judged.set(not row.message.is_notice)
        self._has_started = True
        handled = HandledRow(self._route, self._outbox, row, self._delayed) if row.message.handle else None
        await self._preview.pause()
        try:
            if row.message.closes:
                return await self._close_tag(row, row.message.closes)
            if handled and saving:
                await asyncio.shield(saving)
            if handled and not await handled.begin([each.row for each in self._queue], self._withheld):
                return
            if saving is None or self._has_waited:
                await check_recipient(self._route, row)
            if row.message.chunks is None and (self._stages(delivery) or self._pipeline.has_handlers):
                # Plugin code may crash the host, so the store must know of this first.
                await (asyncio.shield(saving) if saving else self._count_clearing(row))
            if row.message.chunks is None and not await self._prepare_new(delivery, row):
                await self._outbox.remove(row)
                note("reply", _label(row.message), "cancelled")
                delivery.settle("cancelled")
                return await self._preview.remove()
            if not row.message.is_change:  # which adds nothing below the preview
                await self._preview.hand_over(row)
            await self._send(delivery, row, handled)
        except Unwanted as unwanted:
            await self._drop(row, unwanted)
            delivery.settle("cancelled")
            await self._preview.remove()
        except Exception as error:
            if saving and not await _is_stored(saving):  # whatever made it will make it again
                note("reply", _label(row.message), "not sent: its commit failed")
                delivery.settle("failed_before_send", error)
                return await self._preview.remove()
            if not isinstance(error, Withheld | Refused):
                log.exception("a reply to %s failed", self._name)
            cleared = delivery.cleared if row.message.chunks is None else row.message.payload
            self._pipeline.report(
                row.message, cleared, error=str(error), message_ids=row.progress.message_ids
            )
            if handled and row.message.is_change and isinstance(error, Refused):
                return await handled.failed(str(error))
            if isinstance(error, Withheld):
                await self._withhold(delivery, row, str(error))
            else:
                await self._hold(row, str(error), None if isinstance(error, Unreachable) else UNDELIVERED)
            may_show = row.progress.sent or row.progress.doubts or row.progress.in_flight
            delivery.settle("failed_after_send" if may_show else "failed_before_send", error)
            await self._preview.remove()
        finally:
            self.is_delayed = self._has_started = False

    async def _drop(self, row: OutboxItem, why: Unwanted) -> None:
        await self._outbox.remove(row)
        self._pipeline.report(row.message, None, error=str(why), message_ids=row.progress.message_ids)
        note("reply", _label(row.message), f"dropped: {why}")

    async def _close_tag(self, row: OutboxItem, tag: str) -> None:
        if self._withheld:  # it is too late to ask
            for unsent in self._withheld.take_all(lambda each: each.message.tag == tag):
                self._outbox.remove(unsent)
        await remove_buttons(self._route, self._outbox, row.message.to, tag)
        await self._outbox.remove(row)

    async def _withhold(self, delivery: Delivery, row: OutboxItem, reason: str) -> None:
        """It is held like any other, so that an operator can retry or drop it meanwhile."""
        row.progress.clearings = 0
        await self._hold(row, reason, UNDELIVERED, is_retried=True)
        self._keep_trying(delivery, row)

    def _keep_trying(self, delivery: Delivery, row: OutboxItem) -> None:
        self._withheld = self._withheld or WithheldReplies(self._try_again, self._on_rest)
        self._withheld.add(delivery, row)

    async def _try_again(self, delivery: Delivery, row: OutboxItem) -> bool:
        """False if it is to be tried once more."""
        current_trace.set(delivery.trace)
        try:
            await check_recipient(self._route, row)
            if row.message.chunks is None and not await self._recheck(delivery, row):
                await self._outbox.remove(row)
                note("reply", _label(row.message), "cancelled")
                return True
        except Unwanted as unwanted:
            await self._drop(row, unwanted)
            return True
        except asyncio.CancelledError:
            row.progress.clearings = 0  # a reload is no crash
            raise
        except Exception as error:
            if not isinstance(error, Withheld | Refused):
                log.exception("a reply to %s failed", self._name)
            progress = row.progress
            progress.clearings = 0
            progress.reason = str(error)
            progress.is_retried = isinstance(error, Withheld) and time.time() - row.since < RETRY_FOR_SECONDS
            if not progress.is_retried:
                note("reply", _label(row.message), f"left to the operator: {error}")
            return not (await self._outbox.move(row) and progress.is_retried)
        cleared = replace(row, state="queued", since=time.time(), progress=Progress())
        if await self._outbox.move(cleared):
            self._enqueue(delivery, cleared, None)
        return True

    async def _recheck(self, delivery: Delivery, row: OutboxItem) -> bool:
        """False if it was cancelled, or dropped by an operator."""
        return await self._count_clearing(row) and await self._prepare(delivery, row)

    async def _count_clearing(self, row: OutboxItem) -> bool:
        """A reply that kills the host in a stage or a hook must not do so at every start. False if it is gone."""
        if row.progress.clearings >= MAX_CLEARINGS:
            row.progress.clearings = 0
            raise Refused(f"the host went down {MAX_CLEARINGS} times while it was being checked")
        row.progress.clearings += 1
        return await self._outbox.move(row)

    async def _prepare_new(self, delivery: Delivery, row: OutboxItem) -> bool:
        is_wanted = await self._prepare(delivery, row)
        if self._withheld and not row.message.is_notice:  # a notice passes a failing guard too
            self._withheld.nudge()
        return is_wanted

    async def _prepare(self, delivery: Delivery, row: OutboxItem) -> bool:
        """Take a raw row through the stages and hooks, and split it. False if it was cancelled."""
        missing = self._pipeline.missing(row.message.owes, self._stages(delivery))
        if missing and not row.message.is_notice:
            raise Refused(f"it must pass {', '.join(sorted(missing))}, which is no longer there")
        new_names: dict[str, str] = {}
        payload = await self._clear(delivery, self._stages(delivery), new_names)
        if row.message.verbatim and row.message.tag and not shows_verbatim(row.message, payload):
            self._outbox.mark_unshown(row.message.to, row.message.tag)
        if payload is None:
            return False
        shown = payload
        if row.message.hidden:
            shown = replace(shown, text=reveal(shown.text or "", row.message.hidden))
        aliases: dict[str, str] = {}
        if media := shown.media:
            locate = partial(
                self._route.local_file,
                agent_id=row.message.origin.agent_id,
                is_trusted=shown.trusted_local_media,
            )
            aliases = {ref: alias_of(locate(ref), name) for ref, name in new_names.items()}
            checked = (ref if is_url(ref) else aliases.get(ref) or locate(ref) for ref in media)
            shown = replace(shown, media_url=None, media_urls=tuple(checked))
        if aliases:  # the history of the chat that gets it must not learn the old names either
            payload = replace(payload, media_url=None, media_urls=shown.media)
        if row.message.is_notice and shown.text and self._route.channel.command_prefix != "/":
            shown = replace(shown, text=self._route.spell_commands(shown.text))
        chunks = with_channel_data(self._route.channel.render(shown), row.message, payload)
        cleared = replace(row.message, payload=payload, chunks=chunks, aliases=tuple(aliases.values()))
        # The first send waits for its progress to be saved, which fails if the row's own commit did.
        self._outbox.update(replace(row, message=cleared))
        row.message = cleared  # only now, so that a row that cannot be stored can still be held as it was
        return bool(chunks)

    async def _send(self, delivery: Delivery, row: OutboxItem, handled: HandledRow | None) -> None:
        message, doubt = row.message, None
        for chunk in (message.chunks or ())[row.progress.sent :]:
            if chunk.typed_buttons:  # an answer can overtake the send's own result
                self._outbox.keep_buttons(message.to, chunk.typed_buttons, "")
            try:
                edited = await handled.edit_into(row.progress.sent, chunk) if handled else None
                sender = ChunkSender(self._route, self._outbox, row, self._delayed)
                message_id = edited or await sender.deliver(chunk)
            except Doubtful:
                if message.verbatim:  # its buttons must not follow a part that may be missing
                    row.progress.doubts = 1
                    raise Refused("a part of the question may not have arrived") from None
                unspoken = replace(message.origin, spoken_for=None)
                alone = self._outbox.new_item(self._name, replace(message, chunks=(chunk,), origin=unspoken))
                alone.progress.doubts = 1
                message_id = None
                doubt = "two sends may or may not have worked"
                self._hold(alone, doubt, IN_DOUBT)
            if message_id and handled:
                handled.was_sent(chunk, message_id)
            if message_id and chunk.typed_buttons:
                self._outbox.keep_buttons(message.to, chunk.typed_buttons, message_id)
            if message_id and self._route.channel.may_fail_for and not message.hidden:
                self._outbox.keep_sent(row, chunk, message_id, self._route.channel.may_fail_for)
            if message_id and message.to.chain_id:
                self._outbox.add_to_chain(self._route.address(message.to), message_id)
            if message_id and message.hidden:
                self._outbox.mark_private(message.to, message_id)
            if message_id and message.tag and chunk.buttons and self._route.channel.can_edit:
                sent = TaggedMessage(self._route.address(message.to), message_id, replace(chunk, buttons=()))
                self._outbox.tag(message.to, message.tag, sent)
            ids = (*row.progress.message_ids, message_id) if message_id else row.progress.message_ids
            row.progress = Progress(row.progress.sent + 1, message_id, message_ids=ids)
            if row.progress.sent < len(message.chunks or ()):
                self._outbox.save_progress(row)
        if message.origin.spoken_for:
            apology = await speak(self._pipeline.speaker, self._route, self._outbox, row, self._delayed)
            self._apologize(row, apology)
        if handled:
            await handled.finish(len(message.chunks or ()), doubt)
        if message.origin.aside and not (message.hidden or message.is_notice):
            self._outbox.keep_aside(row)
        if message.origin.entry and not message.is_notice:
            self._outbox.keep_answer(row, self._route.address(message.to))
        removed = self._outbox.remove(row)
        self._pipeline.report(message, message.payload, error=doubt, message_ids=row.progress.message_ids)
        note("reply", _label(message), "doubtful" if doubt else "delivered")
        await removed
        delivery.settle("failed_after_send" if doubt else "delivered")

    def _delayed(self) -> None:
        self.is_delayed = self._has_waited = True
        for item in list(self._queue):
            item.delivery.settle("deferred")

    def _hold(
        self, row: OutboxItem, reason: str, apology: Text | None = None, *, is_retried: bool = False
    ) -> Awaitable[object]:
        """Take a row out of the order and keep it for the operator."""
        if row.message.is_apology or row.message.closes:
            return self._outbox.remove(row)
        log.warning("reply %d to %s is held: %s", row.id, self._name, reason)
        note("reply", _label(row.message), f"held as {row.id}: {reason}")
        row.hold(reason)
        row.progress.is_retried = is_retried
        self._apologize(row, apology)
        return self._outbox.save(row)

    def _apologize(self, row: OutboxItem, apology: Text | None) -> None:
        has_room = len(self._queue) < MAX_QUEUED and not self._is_closed
        if apology and has_room and not (row.message.origin.is_alert or row.message.is_change):
            to, origin = row.message.to, row.message.origin
            payload = ReplyPayload(translate(apology, origin.language), is_error=True)
            self.submit(
                Delivery(OutboundMessage(to, payload, origin=origin, is_apology=True, is_notice=True))
            )
            # It takes that reply's place, so that it is clear which one it means.
            self._queue.insert(1, self._queue.pop())

    async def _tidy(self) -> None:
        preview = self._preview
        while preview.stands and (preview.is_stray or preview.stream is None) and not self._queue:
            await preview.remove()
        if preview.stream:
            preview.follow(preview.stream)

    def _rest(self) -> None:
        self._has_waited = False
        self._on_rest()
