"""A conversation's turn queue: one run at a time, and the queue modes for what arrives meanwhile."""

import asyncio
import contextlib
import logging
from collections import deque
from collections.abc import AsyncGenerator
from itertools import takewhile
from typing import TYPE_CHECKING, cast

from msgspec.structs import replace

from ...hooks import catalog, events
from ...hooks.dispatch import PayloadLike
from ...hooks.tracing import current_trace, note
from ..agent.turn import Turn
from ..config.schema import QueueMode
from ..schedules.heartbeat import HeartbeatRun, note_last_chat
from ..schedules.job_run import JobRun
from ..subagents.child_run import Announcement, ChildRun
from . import commands
from .errand import Errand
from .exchange import CRASHED, MAX_STARTS, TIMED_OUT, Exchange, notice

if TYPE_CHECKING:
    from .queue import Queue

log = logging.getLogger("replylane.flow")

SUSPECT_ALONE_SECONDS = 30
TOO_LONG = "That took too long, so I stopped. Please try again, perhaps in smaller steps."

_DUTIES = {"cron": JobRun, "heartbeat": HeartbeatRun, "subagent": ChildRun, "announce": Announcement}


class Turns:
    def __init__(self, queue: "Queue") -> None:
        self.waiting: deque[Exchange] = deque()
        self.running: Exchange | None = None
        self.task: asyncio.Task[None] | None = None
        self._queue = queue
        self._host = queue.host

    def mode(self, exchange: Exchange) -> QueueMode:
        chosen = cast(QueueMode | None, self._queue.setting("queue_mode", str))
        return (
            chosen
            or exchange.account.config.settings.queue_mode
            or self._host.config.settings.session.queue_mode
        )

    def add(self, exchange: Exchange) -> None:
        self.waiting.append(exchange)
        if self.running and self.mode(exchange) == "interrupt" and _can_join(self.running, exchange):
            self.running.stop("interrupted by a newer message")
        if self.task is None:
            self.task = self._host.conversations.tasks.spawn(self._work(), "turns")

    def find(self, edit: Exchange) -> Exchange | None:
        """The waiting message that this one edits."""
        wanted = (edit.message.message_id, edit.message.sender.id)
        candidates = (each for each in self.waiting if each.job.phase == "turn" and not each.job.has_steps)
        return next(
            (each for each in candidates if (each.message.message_id, each.message.sender.id) == wanted), None
        )

    def apply_edit(self, original: Exchange, edit: Exchange) -> None:
        with self._host.store.db.atomic():
            if original in self.waiting:
                original.job.message = replace(original.message, text=edit.message.text)
                self._host.store.inbox.rewrite(original.job)
            edit.drop(
                "intake", f"an edit of {original.job.id}" + ("" if original in self.waiting else ", too late")
            )

    def remove(self, exchange: Exchange, why: str) -> None:
        if exchange in self.waiting:
            self.waiting.remove(exchange)
            exchange.drop("queue", why)

    def joiners(self, lead: Exchange) -> list[Exchange]:
        """The next waiting messages, as far as they may share `lead`'s turn."""
        found: list[Exchange] = []
        for exchange in self.waiting:
            if not _can_join(lead, exchange) or exchange.job.starts or exchange.job.has_steps:
                break
            found.append(exchange)
        return found

    async def _work(self) -> None:
        conversations = self._host.conversations
        try:
            while self.waiting and conversations.is_working:
                exchange = self.waiting[0]
                async with self._room_for(exchange):
                    if self.waiting and self.waiting[0] is exchange and conversations.is_working:
                        await self._run(self.waiting.popleft())
        finally:
            self.task = None
            self._queue.rest()

    @contextlib.asynccontextmanager
    async def _room_for(self, exchange: Exchange) -> AsyncGenerator[None]:
        slots, settings = self._host.conversations.slots, self._host.config.settings
        limits, kind = settings.limits, exchange.job.errand and exchange.job.errand.kind
        async with (
            slots.hold("subagents", settings.subagents.max_concurrent)
            if kind == "subagent"
            else slots.hold(f"sender {kind} {exchange.person.key}", limits.sender_turns),
            self._host.sessions.exclusive(exchange.session_key),
            slots.hold("turns", limits.turns),
        ):
            if exchange.job.starts == MAX_STARTS - 1:
                await self._wait_until_sole_suspect()
            yield

    async def _wait_until_sole_suspect(self) -> None:
        """Messages that were running at two crashes take their last try one by one, so the innocent pass."""
        conversations, is_alone = self._host.conversations, asyncio.Event()
        exchange = self.waiting[0] if self.waiting else None

        async def keep_others_out() -> None:
            async with conversations.slots.hold("suspects"):
                is_alone.set()
                for _ in range(SUSPECT_ALONE_SECONDS * 100):
                    await asyncio.sleep(0.01)
                    if self.running is not exchange:
                        break

        conversations.tasks.spawn(keep_others_out(), "isolating a suspect")
        await is_alone.wait()

    async def _run(self, exchange: Exchange) -> None:
        current_trace.set(exchange.trace)
        is_fresh = not (exchange.job.has_steps or exchange.job.starts)
        if is_fresh and self.mode(exchange) in ("collect", "interrupt"):
            joiners = list(takewhile(lambda each: not each.message.quote, self.joiners(exchange)))
            for _ in joiners:
                self.waiting.popleft()
            if joiners:
                self._queue.merge(exchange, joiners)
        self.running, errand, idleness = exchange, exchange.job.errand, self._host.scheduler.idleness
        if is_work := not (errand and errand.kind == "heartbeat"):
            idleness.turn_began(exchange.agent_id)
        try:
            if errand:
                await self._run_errand(exchange, errand)
            elif exchange.job.phase == "command":
                await commands.answer(exchange)
            elif await exchange.begin():
                note_last_chat(exchange)
                turn = Turn(exchange)
                await turn.conclude(await self._answer(exchange, turn))
        except asyncio.CancelledError:
            exchange.uncount_start()
            exchange.release()
            raise
        finally:
            self.running = None
            if is_work:
                idleness.turn_ended(exchange.agent_id)

    async def _run_errand(self, exchange: Exchange, errand: Errand) -> None:
        duty, turn, reply = _DUTIES[errand.kind](exchange, errand), Turn(exchange), None
        if not await duty.begin():
            await exchange.drop(errand.kind, "dropped: it is no longer wanted")
            return
        note(
            errand.kind,
            errand.id,
            f"not run: {exchange.stopped_because}" if exchange.stopped_because else "began",
        )
        if (
            exchange.job.starts >= MAX_STARTS
        ):  # it is not set aside: whoever waits for it hears that it failed
            turn.error = CRASHED
            note("turn", "", CRASHED)
        elif await exchange.begin():
            reply = await self._answer(exchange, turn)
        exchange.error, exchange.duty = turn.error, duty
        await turn.conclude(await duty.decide(reply))
        await duty.report()

    async def _answer(self, exchange: Exchange, turn: Turn) -> PayloadLike | None:
        reply: PayloadLike | None = None
        try:
            async with asyncio.timeout(self._host.config.settings.limits.turn_seconds) as exchange.deadline:
                exchange.show_typing()
                if exchange.stopped_because is None and not await self._is_taken_over(exchange):
                    reply = await (commands.reply_to(exchange) if exchange.command else turn.run())
        except Exception as error:
            exchange.abort_signal.set()
            if exchange.deadline and exchange.deadline.expired():
                turn.error = exchange.stopped_because or TIMED_OUT
                reply = None if exchange.stopped_because else notice(TOO_LONG)
            else:
                log.exception("the turn for message %d failed", exchange.job.id)
                turn.error, reply = f"failed ({type(error).__name__})", notice(commands.FAILED)
            note("turn", "", turn.error)
        finally:
            exchange.deadline = None
        return reply

    async def _is_taken_over(self, exchange: Exchange) -> bool:
        host = self._host
        if not host.hooks.has(catalog.REPLY_DISPATCH) or exchange.job.errand:
            return False
        binding = self._queue.setting("binding", events.PluginBinding)
        binding = binding if binding and host.takes_turns(binding) and not exchange.command else None
        context = events.ReplyDispatchContext(
            **exchange.message_fields(),
            plugin_binding=binding,
            dispatcher=exchange.dispatcher,
            abort_signal=exchange.abort_signal,
            dispatch_kind="acp" if binding else "agent",
        )
        event = events.ReplyDispatchEvent(
            ctx=exchange.message, session_key=exchange.session_key, run_id=exchange.run_id
        )
        return await host.hooks.run(catalog.REPLY_DISPATCH, event, context) is not None


def _can_join(lead: Exchange, other: Exchange) -> bool:
    """Only one sender's typed messages share a turn, since rights follow the sender."""
    if lead.job.errand or other.job.errand or lead.command or other.command:
        return False
    return (lead.person, lead.job.is_owner, lead.session_key) == (
        other.person,
        other.job.is_owner,
        other.session_key,
    )
