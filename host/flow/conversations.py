"""The conversations that have work. The store is the truth; waking a queue means looking there."""

import asyncio
import time
from collections.abc import Awaitable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ...dispatcher.lane import Delivery
from ...dispatcher.normalize import clean
from ...dispatcher.outbox import Origin, OutboundMessage, conceal
from ...dispatcher.payloads import as_payload
from ...hooks.dispatch import PayloadLike
from ...hooks.events import PluginBinding
from ...hooks.messages import Conversation, ReplyKind
from ...hooks.tracing import Trace, current_trace
from ..store.database import Written
from ..store.inbox import CONVERSATION_SCOPE, Job
from ..store.values import checked
from ..tasks import KeyedSlots, Tasks, Turnstile
from .crashes import CrashWatch
from .limits import Limits
from .queue import Queue

if TYPE_CHECKING:
    from ..host import Host


class Conversations:
    def __init__(self, host: "Host") -> None:
        self.active: dict[str, Queue] = {}
        self.tasks = Tasks()
        self.slots = KeyedSlots()
        self.endings = Turnstile(20)
        self.limits = Limits()
        self.crashes = CrashWatch(host)
        self.is_working = False
        """While false, messages are stored but not begun."""
        self._is_sending = False
        self._host = host

    def start(self) -> None:
        self.is_working = self._is_sending = True

    def enqueue(self, job: Job) -> Written:
        written = self._host.store.inbox.add(job)
        self.wake(job.queue)
        return written

    def post(
        self,
        to: Conversation,
        payload: PayloadLike,
        *,
        kind: ReplyKind = "final",
        origin: Origin = Origin(),  # noqa: B008
        hidden: tuple[str, ...] = (),
        trace: Trace | None = None,
    ) -> Awaitable[object] | None:
        """Put a payload in any conversation's lane. The result waits for the commit; `None` if it was empty."""
        host, to = self._host, checked(to, Conversation)
        shown, skip, _ = clean(as_payload(payload))
        if skip:
            return None
        if hidden := tuple(filter(None, hidden)):
            shown = replace(shown, text=conceal(shown.text or "", hidden))
        trace = trace or current_trace.get() or host.tracer.trace(host.store.ids.next(), to, None)
        message = OutboundMessage(to, shown, kind, replace(origin, trace_id=trace.id), hidden=hidden)
        return self.deliver(Delivery(message, trace=trace))

    def deliver(self, delivery: Delivery) -> Awaitable[object]:
        """Straight into the lane if it is here. Otherwise through the store, to whichever host holds it."""
        host, message, to = self._host, delivery.message, delivery.message.to
        account = host.accounts.get(to.channel, to.account_id)
        name = (account.home(to) if account else to).key
        if account and (queue := self.active.get(name)) and queue.takes_posts:
            return queue.lane(account).submit(delivery)
        owes = host.pipeline.owed([*(account.stages() if account else ()), *delivery.stages])
        written = host.store.outbox.save(host.store.outbox.new_item(name, message, owes))
        self.wake(name)
        if queue := self.active.get(name):
            queue.expect_post()
        delivery.settle("deferred")
        return written

    def wake(self, name: str) -> None:
        """Have whichever host holds the queue, or should, look at what the store has for it."""
        if self._is_sending and (name in self.active or self._host.cluster.hosts == 1):
            self.take(name)
        else:
            self._host.cluster.hand_over(name)

    def take(self, name: str) -> None:
        if self._is_sending:
            (self.active.get(name) or self.active.setdefault(name, Queue(self._host, name))).refresh()

    async def remember(self, conversation: Conversation, name: str, value: object) -> None:
        """Set, or with `None` clear, a value that the conversation's queue reads for each message."""
        queue, state = self._host.accounts.of(conversation).home(conversation).key, self._host.store.state
        key = f"{queue} {name}"
        written = (
            state.delete(CONVERSATION_SCOPE, key)
            if value is None
            else state.set(CONVERSATION_SCOPE, key, value)
        )
        self.wake(queue)
        await written
        await self._host.store.db.run()  # behind the queue's read, so that has been taken in

    async def binding(self, conversation: Conversation) -> PluginBinding | None:
        queue = self._host.accounts.of(conversation).home(conversation).key
        return await self._host.store.state.get(CONVERSATION_SCOPE, f"{queue} binding", PluginBinding)

    async def sweep(self) -> None:
        """Pick up whatever the store holds: at the start, after a missed signal, or from a host that died."""
        while True:
            for count, name in enumerate(await self._host.cluster.unattended(), 1):
                if name not in self.active:
                    self.wake(name)
                if count % 200 == 0:
                    await asyncio.sleep(0.01)
            await asyncio.sleep(self._host.cluster.sweep_seconds)

    async def settle(self, seconds: float) -> bool:
        """Wait until nothing is under way but retries. False if the time ran out."""
        deadline = time.monotonic() + seconds
        while any(queue.is_busy for queue in self.active.values()):
            if time.monotonic() > deadline or self._host.store.db.trouble:
                return False
            await asyncio.sleep(0.005)
        return True

    async def stop_turns(self, seconds: float) -> None:
        """Begin nothing new, let what runs finish for a while, and leave the rest in the store."""
        self.is_working = False
        await self.settle(seconds)
        await self.tasks.cancel()

    def abandon(self) -> None:
        """Stop everything at once, the lanes too."""
        self.is_working = self._is_sending = False
        queues, self.active = self.active, {}
        for queue in queues.values():
            queue.close()
        self.tasks.interrupt()
