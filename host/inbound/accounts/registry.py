"""All bot accounts: builds them from their plans, and on reload restarts only those that changed."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ....dispatcher.lane import DELIVER_SECONDS
from ....dispatcher.pipeline import SendPipeline
from ....hooks.channel import Channel
from ....hooks.settings import Settings
from ...config.resolved import AccountConfig
from ...runtime.tasks import Tasks
from .health import Health
from .inbox import AccountInbox
from .plans import AccountPlan
from .routes import AccountRoute, Routes
from .supervisor import Supervisor

log = logging.getLogger("replylane.channels")


@dataclass
class Account:
    route: AccountRoute
    inbox: AccountInbox
    supervisor: Supervisor
    built_from: tuple[type[Channel], Settings] | None = None

    @property
    def key(self) -> str:
        return self.route.account.key

    @property
    def channel(self) -> Channel:
        return self.route.channel

    @property
    def health(self) -> Health:
        return self.route.health.state

    @property
    def detail(self) -> str:
        return self.route.health.detail

    @property
    def received(self) -> int:
        return self.inbox.received


class Accounts:
    def __init__(
        self, routes: Routes, pipeline: SendPipeline, tasks: Tasks, build: Callable[[AccountConfig], Account]
    ) -> None:
        self._routes = routes
        self._pipeline = pipeline
        self._tasks = tasks
        self._build = build
        self._accounts: dict[tuple[str, str], Account] = {}
        self._removed: dict[tuple[str, str], Account] = {}
        """Lanes still hold their routes, so an account that comes back is the same object."""
        self._retired: list[Channel] = []

    def __iter__(self) -> Iterator[Account]:
        return iter(list(self._accounts.values()))

    def get(self, channel: str, account_id: str) -> Account | None:
        return self._accounts.get((channel, account_id))

    async def apply(self, plans: list[AccountPlan]) -> None:
        """An old receiver has ended before its successor starts."""
        wanted = {(plan.config.channel, plan.config.id): plan for plan in plans}
        for key in self._accounts.keys() - wanted.keys():
            account = self._removed[key] = self._accounts.pop(key)
            self._routes.remove(account.route)
            await self._retire(account)
            account.built_from = None
        for key, plan in wanted.items():
            account = self._accounts.get(key) or self._removed.pop(key, None) or self._build(plan.config)
            await self._follow(account, plan)
            self._accounts[key] = account

    async def describe(self, plans: list[AccountPlan]) -> None:
        """Give each account a route whose channel is never opened, for a command beside the host."""
        for plan in plans:
            route, channel = self._build(plan.config).route, plan.build()
            await route.groups.load()
            route.install(channel, [self._pipeline.step(spec) for spec in channel.stages()])
            route.is_detached = True
            self._routes.add(route)

    def share_with(self, hosts: int) -> None:
        for account in self:
            account.route.pacer.hosts = hosts
            account.supervisor.give_up_surplus_shards()

    async def stop_receiving(self) -> None:
        await asyncio.gather(*(account.supervisor.stop() for account in self))

    async def close(self) -> None:
        await self.stop_receiving()
        await asyncio.gather(*map(_close, [*self._retired, *(account.channel for account in self)]))

    async def _follow(self, account: Account, plan: AccountPlan) -> None:
        route = account.route
        was_paced = route.settings.pacing
        route.account = plan.config
        if account.built_from == (plan.channel, plan.settings) and account.health != "failed":
            account.supervisor.publish_commands()
            if was_paced != route.settings.pacing:
                route.reset_pacing()
            return
        channel = plan.build()
        await (self._retire(account) if account.built_from else route.groups.load())
        account.built_from = (plan.channel, plan.settings)
        route.install(channel, [self._pipeline.step(spec) for spec in channel.stages()])
        self._routes.add(route)
        account.supervisor.start()

    async def _retire(self, account: Account) -> None:
        """No further send starts through its present channel."""

        async def close_later(channel: Channel) -> None:
            await asyncio.sleep(DELIVER_SECONDS)  # closing now would make its sends under way uncertain
            self._retired.remove(channel)
            await _close(channel)

        await account.supervisor.stop()
        account.route.is_open.clear()
        account.inbox.webhook_handler = None
        self._retired.append(account.channel)
        self._tasks.spawn(close_later(account.channel), f"closing {account.key}")


async def _close(channel: Channel) -> None:
    try:
        async with asyncio.timeout(5):
            await channel.close()
    except Exception:
        log.exception("the channel %s did not close cleanly", channel.name)
