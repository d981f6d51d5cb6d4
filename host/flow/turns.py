"""A conversation's turn queue: one run at a time, and the queue modes for what arrives meanwhile."""

import asyncio
import contextlib
import logging
import time
from collections import deque
from collections.abc import AsyncGenerator
from itertools import takewhile
from typing import TYPE_CHECKING, cast

from msgspec.structs import replace

from ...hooks.dispatch import PayloadLike
from ...hooks.tracing import current_trace, note
from ..agent.turn import Turn
from ..config.schema import QueueMode
from ..schedules.heartbeat import HeartbeatRun, note_last_chat
from ..schedules.job_run import JobRun
from ..subagents.child_run import Announcement, ChildRun
from ..tasks import is_cancelled
from . import claims, commands
from .crashes import CRASHED, is_deadly
from .errand import Errand
from .exchange import FAILED, TIMED_OUT, Exchange, notice

if TYPE_CHECKING:
    from .queue import Queue

log = logging.getLogger("replylane.flow")

BRIEF_SECONDS = 0.001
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
        exchange.has_waited = self.task is not None or exchange.job.phase != "intake"
        if exchange.job.phase == "intake":
            self._host.conversations.crashes.pass_intake(exchange.job)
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
                exchange, since = self.waiting[0], time.monotonic()
                async with self._room_for(exchange):
                    exchange.has_waited |= time.monotonic() - since > BRIEF_SECONDS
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
            self._host.conversations.crashes.trial(exchange.job),
        ):
            yield

    async def _run(self, exchange: Exchange) -> None:
        current_trace.set(exchange.trace)
        self.running, errand, idleness = exchange, exchange.job.errand, self._host.scheduler.idleness
        if is_work := not (errand and errand.kind == "heartbeat"):
            idleness.turn_began(exchange.agent_id)
        try:
            with exchange.never_stranded():
                await (self._run_errand(exchange, errand) if errand else self._run_message(exchange))
        finally:
            self.running = None
            if is_work:
                idleness.turn_ended(exchange.agent_id)

    async def _run_message(self, exchange: Exchange) -> None:
        if exchange.job.phase == "command":
            return await commands.answer(exchange)
        if exchange.has_waited and (reason := await exchange.lost_access()):
            exchange.drop("access", f"ignored: {reason}")
            return
        binding, is_fresh = claims.binding_of(exchange), not (exchange.job.has_steps or exchange.job.starts)
        is_newly_bound = binding is not None and binding != exchange.offered_to and not exchange.job.has_steps
        if is_fresh and not is_newly_bound and self.mode(exchange) in ("collect", "interrupt"):
            self._collect(exchange)
        if not await exchange.begin() or (
            binding and is_newly_bound and await claims.offer_to_bound(exchange, binding)
        ):
            return
        note_last_chat(exchange)
        turn = Turn(exchange)
        reply = await self._answer(exchange, turn)
        await self._host.conversations.endings.enter()
        await turn.conclude(reply)

    def _collect(self, lead: Exchange) -> None:
        """A message with a quote keeps its own turn, as a turn has room for one quote."""
        if joiners := list(takewhile(lambda each: not each.message.quote, self.joiners(lead))):
            for _ in joiners:
                self.waiting.popleft()
            self._queue.merge(lead, joiners)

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
        # An errand is never set aside, since whoever waits for it must hear that it failed.
        if is_deadly(exchange.job):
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
                if exchange.stopped_because is None and not await claims.offer_turn(exchange):
                    reply = await (commands.reply_to(exchange) if exchange.command else turn.run())
        except (Exception, asyncio.CancelledError) as error:
            if is_cancelled():
                raise
            exchange.abort_signal.set()
            if exchange.deadline and exchange.deadline.expired():
                turn.error = exchange.stopped_because or TIMED_OUT
                reply = None if exchange.stopped_because else notice(TOO_LONG)
            else:
                log.exception("the turn for message %d failed", exchange.job.id)
                turn.error, reply = f"failed ({type(error).__name__})", notice(FAILED)
            note("turn", "", turn.error)
        finally:
            exchange.deadline = None
        return reply


def _can_join(lead: Exchange, other: Exchange) -> bool:
    """Only one sender's typed messages share a turn, since rights follow the sender."""
    if lead.job.errand or other.job.errand or lead.command or other.command:
        return False
    same_rights = lead.person == other.person and lead.job.is_owner == other.job.is_owner
    return same_rights and lead.session_key == other.session_key
