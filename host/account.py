"""One bot account at work: keeps its channel open and receiving, and is the lane's route to it."""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from ..dispatcher.pacing import Pacer
from ..dispatcher.pipeline import BudgetedStage
from ..hooks.channel import Channel, ChannelFailed, NotSent, Pacing, WebhookHandler, right_to_send
from ..hooks.messages import Conversation, InboundMessage
from ..hooks.settings import Settings
from .config.resolved import AccountConfig
from .flow.admission import Admission
from .tasks import Tasks
from .tools.workspace import sendable_file

if TYPE_CHECKING:
    from .host import Host

log = logging.getLogger("replylane.channels")

Health = Literal["starting", "ok", "standby", "trouble", "failed", "ended"]

MOVED_SCOPE = "moved"
OPEN_SECONDS = 60
LONGEST_BACKOFF_SECONDS = 30


class Account:
    """It outlives reloads, since lanes hold on to it. Its `channel` may be replaced."""

    channel: Channel
    pacer: Pacer

    def __init__(self, host: "Host", config: AccountConfig) -> None:
        self.key = f"{config.channel}:{config.id}"
        self.config = config
        self.health: Health = "starting"
        self.detail = ""
        self.received = 0
        self.last_heard: float | None = None
        self.webhook_handler: WebhookHandler | None = None
        self.built_from: tuple[type[Channel], Settings] | None = None
        self._host = host
        self._admission = Admission(host, self)
        self._tasks = Tasks()
        self._is_open = asyncio.Event()
        self._own_stages: list[BudgetedStage] = []
        self._moved: dict[str, str] = {}
        self._shards: dict[int, asyncio.Timeout] = {}

    # Its life

    def install(self, channel: Channel) -> None:
        self._own_stages = [self._host.pipeline.step(spec) for spec in channel.stages()]
        self.channel, self.health, self.detail = channel, "starting", ""
        self._is_open.clear()
        self.reset_pacing()

    def reset_pacing(self) -> None:
        self.pacer = Pacer(self.channel.pacing if self.config.settings.pacing else Pacing())

    def share_with(self, hosts: int) -> None:
        self.pacer.hosts = hosts
        for receiving in list(self._shards.values())[self._fair_share() :]:
            if not receiving.expired():
                receiving.reschedule(0)

    @property
    def shards(self) -> list[int]:
        """Those that this host receives."""
        return sorted(self._shards)

    def start(self) -> None:
        self._tasks.spawn(self._run(), f"channel {self.key}")

    def interrupt(self) -> None:
        self._tasks.interrupt()

    async def stop_receiving(self) -> None:
        await self._tasks.cancel()

    async def retire(self) -> None:
        """Start no further send through the present channel."""
        await self.stop_receiving()
        self._is_open.clear()
        self.webhook_handler = None

    def publish_commands(self) -> None:
        if self._is_open.is_set():
            self._tasks.spawn(self._publish_commands(), f"commands of {self.key}")

    async def load_moves(self) -> None:
        moves = await self._host.store.state.items(MOVED_SCOPE, str, f"{self.key}:")
        self._moved |= {key.removeprefix(f"{self.key}:"): new for key, new in moves.items()}

    async def _run(self) -> None:
        async def open_channel() -> None:
            async with asyncio.timeout(OPEN_SECONDS):
                await self.channel.open(self)

        try:
            if not self._is_open.is_set():
                await self._insist(open_channel)
            self._is_open.set()
            self.publish_commands()
            async with asyncio.TaskGroup() as shards:
                for shard in range(self.channel.shards):
                    shards.create_task(self._receive(shard))
            self.health = "ended"
        except* ChannelFailed as failures:
            self.health, self.detail = "failed", self._host.secrets.mask(str(failures.exceptions[0]))
            log.error("%s has stopped: %s", self.key, self.detail)
        self._host.accounts.one_ended()

    async def _receive(self, shard: int) -> None:
        """One host at a time receives a shard, and none keeps more than its share of them."""
        while True:
            while len(self._shards) >= self._fair_share():
                await asyncio.sleep(0.25)
            async with self._host.cluster.exclusive(f"receiver {self.key} {shard}", self._report_standby):
                if len(self._shards) >= self._fair_share():
                    continue
                try:
                    async with asyncio.timeout(None) as self._shards[shard]:
                        if self.health == "standby":
                            self.health, self.detail = "starting", ""
                        return await self._insist(lambda: self.channel.receive(self, shard))
                except TimeoutError:
                    log.info("%s leaves shard %d to another host", self.key, shard)
                finally:
                    del self._shards[shard]

    def _report_standby(self) -> None:
        if not self._shards:
            self.health, self.detail = "standby", "another host receives for this account"

    def _fair_share(self) -> int:
        return math.ceil(self.channel.shards / self._host.cluster.hosts)

    async def _insist(self, attempt: Callable[[], Awaitable[None]]) -> None:
        failures = 0
        while True:
            began = time.time()
            try:
                return await attempt()
            except ChannelFailed:
                raise
            except Exception as error:
                failures = 0 if (self.last_heard or 0) > began + 1 else failures + 1
                self.report(healthy=False, detail=str(error) or type(error).__name__)
                backoff = min(LONGEST_BACKOFF_SECONDS, 0.25 * 2 ** min(failures, 10))
                await asyncio.sleep(max(backoff, getattr(error, "retry_after", None) or 0))

    async def _publish_commands(self) -> None:
        try:
            async with asyncio.timeout(OPEN_SECONDS):
                await self.channel.set_commands(self._host.command_menu())
        except Exception as error:
            log.warning(
                "%s: the command menu was not updated: %s", self.key, str(error) or type(error).__name__
            )

    # As the channel's `Inbox`

    async def accept(self, *messages: InboundMessage) -> None:
        await self._admission.accept(messages)
        self.received += len(messages)

    async def chat_moved(self, old_chat_id: str, new_chat_id: str) -> None:
        """The chat's state stays under its first id, so nothing has to move."""
        if old_chat_id not in self._moved and old_chat_id != self._current_id(new_chat_id):
            log.info("%s: chat %s is now %s", self.key, old_chat_id, new_chat_id)
            self._moved[old_chat_id] = new_chat_id
            self._host.store.state.set(MOVED_SCOPE, f"{self.key}:{old_chat_id}", new_chat_id)
            await self._host.store.db.signal("moved", self.key)

    async def cursors(self) -> Mapping[Conversation, int]:
        return await self._host.store.inbox.cursors(self.key)

    def report(self, *, healthy: bool, detail: str = "") -> None:
        detail = self._host.secrets.mask(detail)
        if healthy and self.health != "ok":
            log.info("%s is receiving", self.key)
        elif not healthy and (self.health, self.detail) != ("trouble", detail):
            log.warning("%s: %s", self.key, detail)
        self.health, self.detail = "ok" if healthy else "trouble", detail
        self.last_heard = time.time() if healthy else self.last_heard

    def webhook(self, handler: WebhookHandler) -> str:
        self.webhook_handler = handler
        return f"/webhooks/{self.config.channel}/{self.config.id}"

    # As the lane's `Route`

    @property
    def streaming(self) -> bool:
        return self.config.settings.streaming

    def stages(self) -> Sequence[BudgetedStage]:
        return self._own_stages + self._host.plugins.stages

    async def ready(self) -> None:
        if not self._is_open.is_set():
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._is_open.wait(), 0 if self.health == "failed" else 5)
            if not self._is_open.is_set():
                raise NotSent(f"{self.key} is not connected")
        right_to_send.set(may_send := self._host.cluster.right_to_send())
        if not may_send():
            raise NotSent("this host cannot reach the store, so another may have taken over")

    def address(self, conversation: Conversation) -> Conversation:
        if conversation.chat_id in self._moved:
            return replace(conversation, chat_id=self._current_id(conversation.chat_id))
        return conversation

    def local_file(self, path: str, *, is_trusted: bool = False) -> str:
        return sendable_file(self._host.config.workspace, path, is_trusted=is_trusted)

    # Chats that changed their id

    def home(self, conversation: Conversation) -> Conversation:
        """The conversation under its chat's first id, which names its queue and its session."""
        first = self.chat_ids(conversation.chat_id)[-1]
        return conversation if first == conversation.chat_id else replace(conversation, chat_id=first)

    def chat_ids(self, chat_id: str) -> list[str]:
        """The id, then those that the chat had before."""
        former = next((old for old, new in self._moved.items() if new == chat_id), None)
        return [chat_id, *(self.chat_ids(former) if former else ())]

    def _current_id(self, chat_id: str) -> str:
        return self._current_id(self._moved[chat_id]) if chat_id in self._moved else chat_id
