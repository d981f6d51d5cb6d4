"""Keeps one account's channel open and receiving, and shares its shards with other hosts."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable

import tenacity

from ....dispatcher.backoff import backoff_seconds
from ....hooks.channel import ChannelFailed, Inbox
from ...cluster import Cluster
from ...runtime.tasks import Tasks
from .menu import Menu
from .routes import AccountRoute

log = logging.getLogger("replylane.channels")

OPEN_SECONDS = 60
FIRST_BACKOFF_SECONDS = 0.5
LONGEST_BACKOFF_SECONDS = 30
FIRST_RETRY_SECONDS = 2
LONGEST_RETRY_SECONDS = 300
"""For a channel that has failed. Discord allows 1,000 logins a day."""


class Supervisor:
    def __init__(
        self,
        route: AccountRoute,
        inbox: Inbox,
        cluster: Cluster,
        menu: Menu,
        on_end: Callable[[], None],
    ) -> None:
        self._route = route
        self._health = route.health
        self._key = route.account.key
        self._inbox = inbox
        self._cluster = cluster
        self._menu = menu
        self._on_end = on_end
        self._tasks = Tasks()
        self._has_stood_by = False
        self._shards: dict[int, asyncio.Timeout] = {}

    @property
    def shards(self) -> list[int]:
        """Those that this host receives."""
        return sorted(self._shards)

    def start(self) -> None:
        self._tasks.spawn(self._run(), f"channel {self._key}")

    def interrupt(self) -> None:
        self._tasks.interrupt()

    async def stop(self) -> None:
        await self._tasks.cancel()

    def give_up_surplus_shards(self) -> None:
        for receiving in list(self._shards.values())[self._fair_share() :]:
            if not receiving.expired():
                receiving.reschedule(0)

    def publish_commands(self) -> None:
        if self._route.is_open.is_set():
            self._tasks.spawn(self._publish_commands(), f"commands of {self._key}")

    async def _run(self) -> None:
        """A platform can refuse a good token for a moment. Only a channel that never worked may end the host."""
        failures = 0
        while True:
            began = time.time()
            try:
                await self._open_and_receive()
                break
            except* ChannelFailed as group:
                self._health.set("failed", str(group.exceptions[0]))
            last_heard = self._health.last_heard or 0
            failures = 1 if last_heard > began + LONGEST_RETRY_SECONDS else failures + 1
            if failures == 1 or last_heard > began:
                log.error("%s has stopped: %s", self._key, self._health.detail)
            if failures == 1 and not (last_heard or self._has_stood_by):
                self._on_end()
            await asyncio.sleep(backoff_seconds(failures, FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS))
        self._health.set("ended")
        self._on_end()

    async def _open_and_receive(self) -> None:
        if not self._route.is_open.is_set():
            await self._insist(self._open)
        self._route.is_open.set()
        self.publish_commands()
        async with asyncio.TaskGroup() as shards:
            for shard in range(self._route.channel.shards):
                shards.create_task(self._receive(shard))

    async def _open(self) -> None:
        async with asyncio.timeout(OPEN_SECONDS):
            await self._route.channel.open(self._inbox)

    async def _receive(self, shard: int) -> None:
        """One host at a time receives a shard, and none keeps more than its share of them."""
        while True:
            while len(self._shards) >= self._fair_share():
                await asyncio.sleep(0.25)
            async with self._cluster.exclusive(f"receiver {self._key} {shard}", self._report_standby):
                if len(self._shards) >= self._fair_share():
                    continue
                try:
                    async with asyncio.timeout(None) as self._shards[shard]:
                        if self._health.state == "standby":
                            self._health.set("starting")
                        return await self._insist(lambda: self._route.channel.receive(self._inbox, shard))
                except TimeoutError:
                    log.info("%s leaves shard %d to another host", self._key, shard)
                finally:
                    del self._shards[shard]

    def _report_standby(self) -> None:
        self._has_stood_by = True
        if not self._shards:
            self._health.set("standby", "another host receives for this account")

    def _fair_share(self) -> int:
        return math.ceil(self._route.channel.shards / self._cluster.hosts)

    async def _insist(self, work: Callable[[], Awaitable[None]]) -> None:
        """A try that worked for a while starts the backoff afresh."""
        failures = 0
        began = 0.0

        def report_and_wait(state: tenacity.RetryCallState) -> float:
            nonlocal failures
            error = state.outcome and state.outcome.exception()
            self._health.report(healthy=False, detail=str(error) or type(error).__name__)
            has_worked = (self._health.last_heard or 0) > began + 1
            failures = 1 if has_worked else failures + 1
            asked_for: float = getattr(error, "retry_after", None) or 0
            return max(asked_for, backoff_seconds(failures, FIRST_BACKOFF_SECONDS, LONGEST_BACKOFF_SECONDS))

        async for attempt in tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(_may_pass), wait=report_and_wait
        ):
            with attempt:
                began = time.time()
                await work()

    async def _publish_commands(self) -> None:
        try:
            async with asyncio.timeout(OPEN_SECONDS):
                await self._menu.publish()
        except Exception as error:
            log.warning(
                "%s: the command menu was not updated: %s", self._key, str(error) or type(error).__name__
            )


def _may_pass(error: BaseException) -> bool:
    return isinstance(error, Exception) and not isinstance(error, ChannelFailed)
