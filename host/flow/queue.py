"""One conversation while it has work: its intake, its turn queue and its lane."""

import contextvars
import logging
import time
from collections import deque
from typing import TYPE_CHECKING, TypeVar

import msgspec
from msgspec.structs import replace

from ...dispatcher.stored_lane import StoredLane
from ...hooks.tracing import current_trace
from ..config.resolved import TERMINAL
from ..store.database import Written
from ..store.inbox import Backlog, Job
from .exchange import Exchange
from .intake import Intake
from .turns import Turns

if TYPE_CHECKING:
    from ..account import Account
    from ..host import Host

log = logging.getLogger("replylane.flow")

T = TypeVar("T")

TOO_FAST = "You are sending messages faster than I can take them, so I skipped some. Please wait a minute."
TOO_MANY = "Too many messages are waiting here, so I skipped your latest. Please send it again when I have caught up."


class Queue:
    def __init__(self, host: "Host", name: str) -> None:
        self.host = host
        self.name = name
        self.is_loaded = False
        self.intake = Intake(self)
        self.turns = Turns(self)
        self._lane: StoredLane | None = None
        self._state: dict[str, str] = {}
        self._jobs: set[int] = set()
        """Known from their first read until their last write is on disk, so that no read revives one."""
        self._reads: deque[Written] = deque()
        self._reads_with_posts = 0
        self._is_closed = False

    @property
    def takes_posts(self) -> bool:
        """Whether a payload can go straight into the lane without overtaking one that a read will bring."""
        return self.is_loaded and not self._reads_with_posts

    def expect_post(self) -> None:
        self._reads_with_posts = len(self._reads)

    @property
    def is_busy(self) -> bool:
        lane = self._lane
        return bool(
            self._reads
            or self.intake.task
            or self.turns.task
            or (lane and lane.worker and not lane.is_delayed)
        )

    def lane(self, account: "Account") -> StoredLane:
        if self._lane is None:
            self._lane = StoredLane(
                self.name, account, self.host.store.outbox, self.host.checkpoint, self.rest
            )
        return self._lane

    def setting(self, name: str, type: type[T]) -> T | None:
        """A value from `Conversations.remember`."""
        return msgspec.json.decode(self._state[name], type=type) if name in self._state else None

    def refresh(self) -> None:
        claim = None if self.is_loaded else self.host.cluster.claim(self.name)
        self._reads.append(read := self.host.store.inbox.load(self.name))
        read.add_done_callback(lambda _: self._absorb(read, claim), context=contextvars.Context())

    def finish(self, job: Job) -> Written:
        def forget(_: Written) -> None:
            self._jobs.discard(job.id)
            self.rest()

        written = (
            self.host.store.inbox.finish(job)
            if job.phase != "held"
            else self.host.store.inbox.mark(job, "held", 0)
        )
        written.add_done_callback(forget)
        return written

    def merge(self, lead: Exchange, followers: list[Exchange]) -> None:
        """Make several messages one, in the store too, so that a restart finds them as one."""
        messages = [exchange.message for exchange in (lead, *followers)]
        lead.job.message = replace(
            lead.message,
            text="\n\n".join(message.text for message in messages if message.text),
            attachments=tuple(attachment for message in messages for attachment in message.attachments),
            was_mentioned=any(message.was_mentioned for message in messages),
            album_id=None,
        )
        with self.host.store.db.atomic():
            self.host.store.inbox.rewrite(lead.job)
            for follower in followers:
                follower.drop("queue", f"merged into {lead.job.id}")

    def rest(self) -> None:
        """An idle conversation costs nothing: it leaves memory."""
        if not (self._is_closed or self._jobs or self.is_busy or (self._lane and self._lane.worker)):
            self._is_closed = True
            self.host.conversations.active.pop(self.name, None)
            if self.is_loaded:
                self.host.cluster.release(self.name)

    def close(self) -> None:
        self._is_closed = True
        if self._lane:
            self._lane.close()

    def _absorb(self, read: Written, claim: Written | None) -> None:
        self._reads.popleft()
        self._reads_with_posts = max(0, self._reads_with_posts - 1)
        if self._is_closed or read.exception() or (claim and claim.exception()):
            pass  # the sweep tries again
        elif claim and not claim.result()[0]:
            self.host.cluster.hand_over(self.name)
        else:
            self._take(self.host.store.inbox.backlog(read))
        self.rest()

    def _take(self, backlog: Backlog) -> None:
        host, self._state, self.is_loaded = self.host, backlog.state, True
        for id in sorted(backlog.rows.keys() - (self._lane.row_ids() if self._lane else ())):
            row = backlog.row(id, self.name)
            to, origin = row.letter.to, row.letter.origin
            if account := host.accounts.get(to.channel, to.account_id):
                self.lane(account).adopt(row, host.tracer.trace(origin.trace_id or id, to, origin.sender_id))
        for id in sorted(backlog.jobs.keys() - self._jobs):
            job = backlog.job(id)
            if account := host.accounts.get(
                job.message.conversation.channel, job.message.conversation.account_id
            ):
                self._jobs.add(id)
                self._offer(Exchange(self, account, job))

    def _offer(self, exchange: Exchange) -> None:
        current_trace.set(exchange.trace)
        if exchange.job.starts or exchange.job.has_steps:
            exchange.trace.note("queue", "", "resumed after a restart")
        if exchange.job.phase != "intake":
            self.turns.add(exchange)
        elif refusal := self._refusal(exchange):
            exchange.trace.note(
                "limits", "", f"refused: {'too fast' if refusal is TOO_FAST else 'backlog full'}"
            )
            is_first = self.host.conversations.rates.should_tell(exchange.person.key, time.monotonic())
            exchange.conclude(refusal if is_first else None)
        else:
            self.intake.add(exchange)

    def _refusal(self, exchange: Exchange) -> str | None:
        limits, message = self.host.config.settings.limits, exchange.message
        rates, at = self.host.conversations.rates, message.timestamp or time.time()
        is_working = self.turns.running or self.turns.waiting
        is_stop = is_working and exchange.command == "stop" and not self.intake.waiting
        if is_stop or exchange.job.starts or exchange.person.channel == TERMINAL:
            return None
        if not rates.allows(exchange.person.key, at, limits.sender_per_minute):
            return TOO_FAST
        waiting = [*self.intake.waiting, *(() if exchange.is_urgent else self.turns.waiting)]
        own = sum(other.message.sender.id == message.sender.id for other in waiting)
        return TOO_MANY if own >= limits.backlog or len(waiting) >= 4 * limits.backlog else None
