"""One conversation while it has work: its intake, its turn queue and its lane."""

import asyncio
import contextvars
import logging
import time
from collections import deque
from collections.abc import Awaitable
from typing import TYPE_CHECKING, TypeVar

import msgspec
from msgspec.structs import replace

from ...dispatcher.lane import Delivery
from ...dispatcher.outbox import OutboxItem
from ...dispatcher.sender import RETRY_FOR_SECONDS
from ...dispatcher.stored_lane import StoredLane
from ...hooks.tracing import current_trace
from ..store.database import Written
from ..store.inbox import Backlog, Job
from ..store.values import time_of
from .exchange import Exchange
from .intake import Intake
from .turns import Turns

if TYPE_CHECKING:
    from ..account import Account
    from ..host import Host

log = logging.getLogger("replylane.flow")

T = TypeVar("T")


class _Lane(StoredLane):
    """A plugin may keep a dispatcher, and send through it after this queue is gone."""

    def __init__(self, queue: "Queue", account: "Account") -> None:
        super().__init__(queue.name, account, queue.host.store.outbox, queue.host.pipeline, queue.rest)
        self._owner = queue

    def submit(self, delivery: Delivery) -> Awaitable[object]:
        queue = self._owner
        if not queue.is_closed:
            return super().submit(delivery)
        if delivery.message.origin.trace_id not in queue.unfinished:
            return queue.host.conversations.deliver(delivery)
        delivery.settle("cancelled")  # whoever takes its message up again will answer it
        return queue.host.store.db.run()


class Queue:
    def __init__(self, host: "Host", name: str) -> None:
        self.host = host
        self.name = name
        self.is_closed = False
        self.intake = Intake(self)
        self.express = Intake(self)
        """For `/stop` and approvals, since what they act on may itself be waiting in `intake`."""
        self.turns = Turns(self)
        self.unfinished: set[int] = set()
        """Jobs, from their first read until their last write is on disk, so that no read revives one."""
        self._lane: StoredLane | None = None
        self._state: dict[str, str] = {}
        self._is_loaded = False
        self._reads: deque[Written] = deque()
        self._reads_with_posts = 0

    @property
    def is_busy(self) -> bool:
        """A reply that waits for a retry does not count."""
        is_sending = self._lane and self._lane.worker and not self._lane.is_delayed
        return bool(self._reads or self.intake.task or self.express.task or self.turns.task or is_sending)

    @property
    def takes_posts(self) -> bool:
        """Whether a payload can go straight into the lane without overtaking one that a read will bring."""
        return self._is_loaded and not self._reads_with_posts

    def expect_post(self) -> None:
        self._reads_with_posts = len(self._reads)

    def lane(self, account: "Account") -> StoredLane:
        self._lane = self._lane or _Lane(self, account)
        return self._lane

    def intake_for(self, exchange: Exchange) -> Intake:
        return self.express if exchange.is_express else self.intake

    def setting(self, name: str, type: type[T]) -> T | None:
        """A value from `Conversations.remember`."""
        return msgspec.json.decode(self._state[name], type=type) if name in self._state else None

    def refresh(self) -> None:
        claim = None if self._is_loaded else self.host.cluster.claim(self.name)
        self._reads.append(read := self.host.store.inbox.load(self.name))
        read.add_done_callback(lambda _: self._absorb(read, claim), context=contextvars.Context())

    def finish(self, job: Job) -> Written:
        inbox = self.host.store.inbox
        written = inbox.save_phase(job) if job.phase == "held" else inbox.finish(job)
        written.add_done_callback(lambda _: self._forget(job))
        return written

    def start_again(self, job: Job) -> None:
        """As after a crash: read the message anew, with this start counted against it."""
        self._forget(job)
        asyncio.get_running_loop().call_later(1, self.host.conversations.wake, self.name)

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
        """An idle conversation costs nothing: it leaves memory, and gives up its lease."""
        if not (self.is_closed or self.unfinished or self.is_busy or (self._lane and self._lane.worker)):
            self.close()
            del self.host.conversations.active[self.name]
            if self._is_loaded:
                self.host.cluster.release(self.name)

    def close(self) -> None:
        self.is_closed = True
        if self._lane:
            self._lane.close()

    def _forget(self, job: Job) -> None:
        self.unfinished.discard(job.id)
        self.rest()

    def _absorb(self, read: Written, claim: Written | None) -> None:
        self._reads.popleft()
        self._reads_with_posts = max(0, self._reads_with_posts - 1)
        if self.is_closed or read.exception() or (claim and claim.exception()):
            pass  # the sweep tries again
        elif claim and not claim.result()[0]:
            self.host.cluster.hand_over(self.name)
        else:
            self._take(self.host.store.inbox.backlog(read))
        self.rest()

    def _take(self, backlog: Backlog) -> None:
        self._state, self._is_loaded = backlog.state, True
        for row in backlog.rows_beyond(self._lane.row_ids() if self._lane else set(), self.name):
            self._take_row(row)
        if self.host.conversations.is_working:
            for job in backlog.jobs_beyond(self.unfinished):
                self._take_job(job)

    def _take_row(self, row: OutboxItem) -> None:
        host, to, origin = self.host, row.message.to, row.message.origin
        if account := host.accounts.get(to.channel, to.account_id):
            self.lane(account).adopt(row, host.tracer.trace(origin.trace_id or row.id, to, origin.sender_id))
        elif time.time() - row.since > RETRY_FOR_SECONDS:
            row.state, row.since, row.progress.reason = (
                "held",
                time.time(),
                "its account is not in the config",
            )
            host.store.outbox.save(row)

    def _take_job(self, job: Job) -> None:
        host, chat = self.host, job.message.conversation
        if (account := host.accounts.get(chat.channel, chat.account_id)) is None:
            if time.time() - time_of(job.id) > RETRY_FOR_SECONDS:
                job.phase = "held"
                host.store.inbox.save_phase(job)
            return
        self.unfinished.add(job.id)
        exchange = Exchange(self, account, job)
        current_trace.set(exchange.trace)
        if job.starts or job.has_steps:
            exchange.trace.note("queue", "", "resumed after a restart")
        if job.phase != "intake":  # it has passed intake, but must not overtake an earlier one that has not
            (self.intake if self.intake.task else self.turns).add(exchange)
        elif not host.conversations.limits.refuses(exchange):
            self.intake_for(exchange).add(exchange)
