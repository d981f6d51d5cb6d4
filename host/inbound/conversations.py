"""The conversations that have work. The store is the truth; waking a queue means looking there."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from ...dispatcher.lane import Delivery
from ...dispatcher.normalize import clean
from ...dispatcher.outbox import Handle, Origin, OutboundMessage, OutboxItem, conceal
from ...dispatcher.payloads import Notice, as_payload
from ...dispatcher.pipeline import SendPipeline
from ...dispatcher.sender import RETRY_FOR_SECONDS
from ...hooks.dispatch import PayloadLike
from ...hooks.events import PluginBinding
from ...hooks.language import ENGLISH
from ...hooks.messages import Conversation, ReplyKind, ReplyPayload
from ...hooks.tracing import Trace, current_trace
from ..cluster import Cluster
from ..runtime.tasks import Tasks
from ..store import Store
from ..store.database import Written
from ..store.inbox import CONVERSATION_SCOPE, PAUSE, Backlog, InboxItem
from ..store.tracer import Tracer
from ..store.values import checked, time_of
from .accounts.routes import AccountRoute, Routes
from .active import ActiveMessage
from .queue import ConversationQueue

NO_ACCOUNT = "its account is not in the config"

Queue = ConversationQueue[ActiveMessage]
ItemHandler = Callable[[InboxItem, Queue, AccountRoute], None]


class Conversations:
    def __init__(
        self, store: Store, cluster: Cluster, routes: Routes, pipeline: SendPipeline, tracer: Tracer
    ) -> None:
        self.active: dict[str, Queue] = {}
        self.tasks = Tasks()
        """Those that work on intakes and turn queues."""
        self._store = store
        self._cluster = cluster
        self._routes = routes
        self._pipeline = pipeline
        self._tracer = tracer
        self._on_item: ItemHandler | None = None
        self._is_sending = False
        self.is_detached = False
        """In a command beside the host: whatever is stored is the running host's to take up."""

    @property
    def is_working(self) -> bool:
        """While false, messages are stored but not begun."""
        return self._on_item is not None

    def trace_ids(self) -> set[int]:
        """Of the messages that this host is still answering."""
        return {id for queue in self.active.values() for id in queue.trace_ids()}

    def start(self, on_item: ItemHandler) -> None:
        self._on_item = on_item
        self._is_sending = True
        for queue in self.active.values():  # after a reload
            queue.retry_withheld()

    def enqueue(self, item: InboxItem) -> Written:
        written = self._store.inbox.add(item)
        self.wake(item.queue)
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
        tag: str | None = None,
        verbatim: tuple[str, ...] = (),
        handle: Handle | None = None,
        language: str | None = None,
    ) -> Awaitable[object] | None:
        """Put a payload in any conversation's lane. The result waits for the commit; `None` if it was empty.

        A `Notice` goes out even if a guard fails on it. `tag` is a word for `remove_buttons`.
        """
        to = checked(to, Conversation)
        language = language or self.language_in(to)
        route = self._routes.get(to.channel, to.account_id)
        shown, skip, _ = clean(as_payload(payload, language, route.spell_commands if route else str))
        if skip:
            return None
        if hidden := tuple(filter(None, hidden)):
            shown = replace(shown, text=conceal(shown.text or "", hidden))
        trace = trace or current_trace.get() or self._tracer.trace(self._store.ids.next(), to, None)
        origin, is_notice = replace(origin, trace_id=trace.id, language=language), isinstance(payload, Notice)
        message = OutboundMessage(
            to,
            shown,
            kind,
            origin,
            hidden=hidden,
            is_notice=is_notice,
            tag=tag,
            verbatim=verbatim,
            handle=handle,
        )
        return self.deliver(Delivery(message, trace=trace))

    def language_in(self, chat: Conversation) -> str:
        """That of whoever is being answered there now, or else the config's."""
        queue = self.active.get(self._routes.home(chat).key)
        if active := queue and (queue.turns.running or queue.intake.running):
            return active.language
        route = self._routes.get(chat.channel, chat.account_id)
        return route.language if route else ENGLISH

    def remove_buttons(self, to: Conversation, tag: str) -> Awaitable[object]:
        """From what was posted there under the tag. It is stored and takes the lane, so it follows those posts."""
        return self.deliver(Delivery(OutboundMessage(to, ReplyPayload(), closes=tag)))

    def deliver(self, delivery: Delivery) -> Awaitable[object]:
        """Straight into the lane if it is here. Otherwise through the store, to whichever host holds it."""
        to = delivery.message.to
        route = self._routes.get(to.channel, to.account_id)
        name = self._routes.home(to).key
        queue = self.active.get(name)
        if route and queue and queue.takes_posts:
            return queue.lane(route).submit(delivery)
        owes = self._pipeline.owed([*(route.stages() if route else ()), *delivery.stages])
        written = self._store.outbox.save(self._store.outbox.new_item(name, delivery.message, owes))
        self.wake(name)
        if queue := self.active.get(name):
            queue.expect_post()
        delivery.settle("deferred")
        return written

    def wake(self, name: str) -> None:
        """Have whichever host holds the queue, or should, look at what the store has for it."""
        if self.is_detached:
            self._store.db.signal("wake", name)
        elif self._is_sending and (name in self.active or self._cluster.hosts == 1):
            self.take(name)
        else:
            self._cluster.hand_over(name)

    def take(self, name: str) -> None:
        if self._is_sending:
            if name not in self.active:
                self.active[name] = ConversationQueue(name, self._store, self._cluster, self._pipeline, self)
            self.active[name].refresh()

    def on_backlog(self, queue: Queue, backlog: Backlog) -> None:
        if (until := queue.setting(PAUSE, float)) and time.time() < until:
            self.tasks.spawn(self._pause(queue, queue.interrupt(), until), "pausing a conversation")
            return
        for row in backlog.rows_beyond(queue.row_ids(), queue.name):
            self._take_reply(queue, row)
        if self._on_item:
            for item in backlog.items_beyond(queue.unfinished):
                self._take_message(queue, item, self._on_item)

    def on_idle(self, name: str) -> None:
        del self.active[name]

    async def remember(self, conversation: Conversation, name: str, value: object) -> None:
        """Set, or with `None` clear, a value that the conversation's queue reads for each message."""
        queue = self._routes.of(conversation).moves.home(conversation).key
        state = self._store.state
        key = f"{queue} {name}"
        written = (
            state.delete(CONVERSATION_SCOPE, key)
            if value is None
            else state.set(CONVERSATION_SCOPE, key, value)
        )
        self.wake(queue)
        await written
        await self._store.db.run()  # behind the queue's read, so that has been taken in

    async def binding(self, conversation: Conversation) -> PluginBinding | None:
        queue = self._routes.of(conversation).moves.home(conversation).key
        return await self._store.state.get(CONVERSATION_SCOPE, f"{queue} binding", PluginBinding)

    async def sweep(self) -> None:
        """Pick up whatever the store holds: at the start, after a missed signal, or from a host that died."""
        while True:
            for count, name in enumerate(await self._cluster.unattended(), 1):
                if name not in self.active:
                    self.wake(name)
                if count % 200 == 0:
                    await asyncio.sleep(0.01)
            await asyncio.sleep(self._cluster.sweep_seconds)

    async def settle(self, seconds: float) -> bool:
        """Wait until nothing is under way but retries. False if the time ran out."""
        deadline = time.monotonic() + seconds
        while any(queue.is_busy for queue in self.active.values()):
            if time.monotonic() > deadline or self._store.db.trouble:
                return False
            await asyncio.sleep(0.005)
        return True

    async def stop_turns(self, seconds: float) -> None:
        """Begin nothing new, let what runs finish for a while, and leave the rest in the store."""
        self._on_item = None
        await self.settle(seconds)
        await self.tasks.cancel()

    def abandon(self) -> None:
        """Stop everything at once, the lanes too."""
        self._on_item = None
        self._is_sending = False
        queues, self.active = self.active, {}
        for queue in queues.values():
            queue.close()
        self.tasks.interrupt()

    async def _pause(self, queue: Queue, ending: list[asyncio.Task[None]], until: float) -> None:
        """It keeps its lease until nothing of it can write any more."""
        if ending:
            await asyncio.wait(ending)
        name, state = queue.name, self._store.state
        self.active.pop(name, None)
        self._tracer.flush()
        state.set(PAUSE, name, until, until - time.time())
        self._cluster.release(name)
        if await state.get(CONVERSATION_SCOPE, f"{name} {PAUSE}", float) != until:  # it missed that wake
            self.wake(name)

    def _take_reply(self, queue: Queue, row: OutboxItem) -> None:
        to, origin = row.message.to, row.message.origin
        if route := self._routes.get(to.channel, to.account_id):
            trace = self._tracer.trace(origin.trace_id or row.id, to, origin.sender_id)
            # An alert has none, or `replylane trace` would show it in place of the message that failed.
            queue.lane(route).adopt(row, None if origin.is_alert else trace)
        elif time.time() - row.since > RETRY_FOR_SECONDS and row.id not in queue.unfinished:
            queue.hold_reply(row, NO_ACCOUNT)
            self._pipeline.report(row.message, None, error=NO_ACCOUNT, message_ids=row.progress.message_ids)

    def _take_message(self, queue: Queue, item: InboxItem, on_item: ItemHandler) -> None:
        chat = item.message.conversation
        if route := self._routes.get(chat.channel, chat.account_id):
            queue.unfinished.add(item.id)
            on_item(item, queue, route)
        elif time.time() - time_of(item.id) > RETRY_FOR_SECONDS:
            self._store.inbox.hold(item, NO_ACCOUNT)
