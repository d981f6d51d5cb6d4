"""One look at what needs an owner, on each of the monitor's beats."""

from collections.abc import Callable

from ...cluster import Cluster
from ...config import Config, ConfigSource
from ...features.interface import FeatureSpec
from ...inbound.accounts.registry import Accounts
from ...inbound.accounts.routes import Routes
from ...inbound.conversations import Conversations
from ...plugins.registry import Registry
from ...runtime.tasks import Tasks
from ...store import Store
from ...tools.mcp import McpServers
from ..operator import Operator
from ..status import read_hosts
from .announcer import Announcer
from .checks import Checks, Findings
from .wording import BUTTON


class OwnerAlerts:
    def __init__(
        self,
        store: Store,
        config: ConfigSource,
        cluster: Cluster,
        accounts: Accounts,
        routes: Routes,
        conversations: Conversations,
        plugins: Callable[[], Registry],
        mcp: Callable[[], McpServers],
        tasks: Tasks,
    ) -> None:
        self._store = store
        self._announcer = Announcer(Operator(config, store), cluster, routes, conversations, tasks)
        self.checks = Checks(store.alerts, config, accounts, plugins, mcp, self._announcer.refused_owners)

    def register(self, config: Config) -> FeatureSpec:
        return FeatureSpec(buttons={BUTTON: self._announcer.press})

    async def look(self, host_id: str, find: Callable[[], Findings]) -> None:
        """While all is well it reads one statement, in the commit that holds the host's status."""
        situation = await self._store.alerts.situation()
        hosts = await read_hosts(self._store) if situation.alerts else []
        elsewhere = {cause for host in hosts if host.id != host_id for cause in host.failing}
        self.checks.record(find(), situation.alerts, elsewhere)
        await self._announcer.look(situation)
