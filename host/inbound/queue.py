"""One conversation while it has work: its intake, its turn queue and its lane."""

import asyncio
import contextvars
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any, Generic, Protocol, TypeVar

import msgspec

from ...dispatcher.lane import Delivery
from ...dispatcher.outbox import OutboxItem
from ...dispatcher.pipeline import SendPipeline
from ...dispatcher.route import Route
from ...dispatcher.stored_lane import StoredLane
from ..cluster import Cluster
from ..store import Store
from ..store.database import Written
from ..store.inbox import Backlog, InboxItem

T = TypeVar("T")
Message = TypeVar("Message")


class SerialQueue(Generic[Message]):
    """Messages that are worked on one at a time. It has a task only while it has work."""

    def __init__(self) -> None:
        self.waiting: deque[Message] = deque()
        self.running: Message | None = None
        self.parked: Message | None = None
        """It has begun, and waits for a model. Only commands pass it."""
        self.task: asyncio.Task[None] | None = None
        self.parking: asyncio.Task[None] | None = None
        """It waits to bring `parked` back."""

    @property
    def begun(self) -> list[Message]:
        return [each for each in (self.parked, self.running) if each]


class QueueOwner(Protocol):
    def deliver(self, delivery: Delivery) -> Awaitable[object]: ...

    def wake(self, name: str) -> None: ...

    def on_backlog(self, queue: "ConversationQueue[Any]", backlog: Backlog) -> None: ...

    def on_idle(self, name: str) -> None: ...


class _Lane(StoredLane):
    """A plugin may keep a dispatcher, and send through it after its queue is gone."""

    redirect: Callable[[Delivery], Awaitable[object]] | None = None

    def submit(self, delivery: Delivery) -> Awaitable[object]:
        return self.redirect(delivery) if self.redirect else super().submit(delivery)


class ConversationQueue(Generic[Message]):
    def __init__(
        self, name: str, store: Store, cluster: Cluster, pipeline: SendPipeline, owner: QueueOwner
    ) -> None:
        self.name = name
        self.intake: SerialQueue[Message] = SerialQueue()
        self.express: SerialQueue[Message] = SerialQueue()
        """The intake of `/stop` and approvals, since what they act on may itself be waiting in `intake`."""
        self.reactions: SerialQueue[Message] = SerialQueue()
        self.turns: SerialQueue[Message] = SerialQueue()
        self.unfinished: set[int] = set()
        """Inbox items, from their first read until their last write is on disk, so that no read revives one."""
        self.last_album_item = 0.0
        self._store = store
        self._cluster = cluster
        self._pipeline = pipeline
        self._owner = owner
        self._lane: _Lane | None = None
        self._state: dict[str, str] = {}
        self._is_loaded = False
        self._is_closed = False
        self._reads: deque[Written] = deque()
        self._reads_with_posts = 0

    @property
    def is_busy(self) -> bool:
        """A reply that waits for a retry does not count, nor a message that waits for a model."""
        is_sending = self._lane and self._lane.worker and not self._lane.is_delayed
        is_working = self.intake.task or self.express.task or self.reactions.task or self.turns.task
        return bool(self._reads or is_working or is_sending)

    @property
    def takes_posts(self) -> bool:
        """Whether a payload can go straight into the lane without overtaking one that a read will bring."""
        return self._is_loaded and not (self._reads_with_posts or self._is_closed)

    def expect_post(self) -> None:
        self._reads_with_posts = len(self._reads)

    def lane(self, route: Route) -> StoredLane:
        if self._lane is None:
            self._lane = _Lane(self.name, route, self._store.outbox, self._pipeline, self.rest)
        if self._is_closed:
            self._lane.redirect = self._submit_late
        return self._lane

    def retry_withheld(self) -> None:
        if self._lane:
            self._lane.retry_withheld()

    def row_ids(self) -> set[int]:
        return self._lane.row_ids() if self._lane else set()

    def trace_ids(self) -> set[int]:
        return self.unfinished | (self._lane.trace_ids() if self._lane else set[int]())

    def setting(self, name: str, type: type[T]) -> T | None:
        """A value from `Conversations.remember`."""
        return msgspec.json.decode(self._state[name], type=type) if name in self._state else None

    def refresh(self) -> None:
        claim = None if self._is_loaded else self._cluster.claim(self.name)
        read = self._store.inbox.load(self.name)
        self._reads.append(read)
        read.add_done_callback(lambda _: self._absorb(read, claim), context=contextvars.Context())

    def finish(self, item: InboxItem, held_because: str | None = None) -> Written:
        inbox = self._store.inbox
        written = inbox.hold(item, held_because) if held_because else inbox.finish(item)
        written.add_done_callback(lambda _: self._forget(item))
        return written

    def hand_on(self, item: InboxItem) -> None:
        """To the queue that it now names, which the caller wakes."""
        self._store.inbox.move(item).add_done_callback(lambda _: self._forget(item))

    def hold_reply(self, row: OutboxItem, reason: str) -> None:
        """For one that has no lane. It counts as unfinished until that is on disk."""
        row.hold(reason)
        self.unfinished.add(row.id)
        self._store.outbox.save(row).add_done_callback(lambda _: self._forget(row))

    def start_again(self, item: InboxItem) -> None:
        """As after a crash: read the message anew, with this start counted against it."""
        self._forget(item)
        asyncio.get_running_loop().call_later(1, self._owner.wake, self.name)

    def rest(self) -> None:
        """An idle conversation costs nothing: it leaves memory, and gives up its lease."""
        if not (self._is_closed or self.unfinished or self.is_busy or (self._lane and self._lane.has_work)):
            self.close()
            self._lane = None  # they hold each other, and would wait for the garbage collector
            self._owner.on_idle(self.name)
            if self._is_loaded:
                self._cluster.release(self.name)

    def close(self) -> None:
        self._is_closed = True
        if self._lane:
            self._lane.redirect = self._submit_late
            self._lane.close()

    def interrupt(self) -> list[asyncio.Task[None]]:
        """Close it, and cancel the work in hand, which stays in the store. Gives the tasks that have yet to end."""
        lines = (self.intake, self.express, self.reactions, self.turns)
        tasks = [task for line in lines for task in (line.task, line.parking) if task]
        self.close()
        for task in tasks:
            task.cancel()
        return [*tasks, self._lane.worker] if self._lane and self._lane.worker else tasks

    def _submit_late(self, delivery: Delivery) -> Awaitable[object]:
        if delivery.message.origin.trace_id not in self.unfinished:
            return self._owner.deliver(delivery)
        delivery.settle("cancelled")  # whoever takes its message up again will answer it
        return self._store.db.run()

    def _forget(self, item: InboxItem | OutboxItem) -> None:
        self.unfinished.discard(item.id)
        self.rest()

    def _absorb(self, read: Written, claim: Written | None) -> None:
        self._reads.popleft()
        self._reads_with_posts = max(0, self._reads_with_posts - 1)
        if self._is_closed or read.exception() or (claim and claim.exception()):
            pass  # the sweep tries again
        elif claim and not claim.result()[0]:
            self._cluster.hand_over(self.name)
        else:
            backlog = self._store.inbox.backlog(read)
            self._state = backlog.state
            self._is_loaded = True
            self._owner.on_backlog(self, backlog)
        self.rest()
