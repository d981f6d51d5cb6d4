"""The feature that acts on the stored groups: it asks owners about those that wait, and leaves those turned down."""

import asyncio
import contextlib
import logging
import time

from msgspec.structs import replace

from ....dispatcher.lane import DELIVER_SECONDS
from ....hooks.channel import Refused
from ...cluster import Cluster
from ...config import Config, ConfigSource
from ...features.interface import FeatureSpec
from ...inbound.accounts.routes import AccountRoute, Routes
from ...inbound.conversations import Conversations
from ...runtime.tasks import Tasks
from ...store import Store
from ...store.groups import SIGNAL, Group, GroupTable
from ..operator import Operator
from .notices import BUTTON, GroupNotices

log = logging.getLogger("replylane.pairing")

SWEEP_SECONDS = 60


class GroupWatch:
    def __init__(
        self,
        store: Store,
        config: ConfigSource,
        cluster: Cluster,
        routes: Routes,
        conversations: Conversations,
        tasks: Tasks,
    ) -> None:
        self._table = GroupTable(store.db)
        self._notices = GroupNotices(Operator(config, store), cluster, routes, conversations)
        self._routes = routes
        self._tasks = tasks
        self._changed = asyncio.Event()

    def register(self, config: Config) -> FeatureSpec:
        return FeatureSpec(
            buttons={BUTTON: self._notices.press},
            services={"groups": self._run},
            signals={SIGNAL: self._on_change},
        )

    def _on_change(self, account: str) -> None:
        if route := self._routes.get(*account.split(":")):
            self._tasks.spawn(route.groups.load(), "reading groups")
        self._changed.set()

    async def _run(self) -> None:
        """The sweep finds what a crash, a flood or an owner who could not be reached has left undone."""
        while True:
            self._changed.clear()
            groups = await self._table.groups()
            await asyncio.gather(*(self._leave(each) for each in groups if each.standing == "leaving"))
            if pending := [each for each in groups if self._waits(each)]:
                await self._notices.announce(pending)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(SWEEP_SECONDS):
                    await self._changed.wait()

    def _waits(self, group: Group) -> bool:
        route = self._route_of(group)
        return group.standing == "pending" and route is not None and not route.groups.lists(group.id)

    async def _leave(self, group: Group) -> None:
        route = self._route_of(group)
        if route is None:
            return
        outcome = replace(group, standing="left", at=time.time())
        try:
            await route.opened()
            async with asyncio.timeout(DELIVER_SECONDS):
                await route.channel.leave(route.moves.current_id(group.id))
        except Refused as refusal:
            log.warning("the bot cannot leave %s, so it only stays silent there: %s", group.key, refusal)
            outcome = replace(group, standing="declined")
        except Exception as error:
            return log.warning("the bot has yet to leave %s, and will try again: %r", group.key, error)
        await self._table.change(group, outcome)

    def _route_of(self, group: Group) -> AccountRoute | None:
        return self._routes.get(group.conversation.channel, group.conversation.account_id)
