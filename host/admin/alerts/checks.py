"""What fails on this host. It opens those alerts, and closes one once it works here and fails on no host."""

import time
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from ....hooks.language import Text, _, join
from ....hooks.pairing import Person
from ...config import ConfigSource
from ...inbound.accounts.registry import Account, Accounts
from ...plugins.registry import Plugin, Registry
from ...store.alerts import CAPPED, AlertTable, cap_cause
from ...tools.mcp import McpServers
from ..plugin_health import faults, watched_parts
from ..status import PluginFault

FAILING = "failing:"
CHANNEL_SECONDS = 30
"""Connections drop and come back all the time. Trouble that lasts this long is told."""
UNPROVEN_SECONDS = 86400
"""After a restart, a function that nothing calls can show neither that it fails nor that it works."""
WHY = _("`replylane status` says why.")


class Findings(NamedTuple):
    failing: dict[str, Text]
    """The text for each cause."""
    unproven: set[str]
    """The causes on which this host has nothing to say yet, so an open alert stays."""


class Checks:
    def __init__(
        self,
        alerts: AlertTable,
        config: ConfigSource,
        accounts: Accounts,
        plugins: Callable[[], Registry],
        mcp: Callable[[], McpServers],
        refused_owners: Callable[[], Iterable[Person]],
    ) -> None:
        self._alerts = alerts
        self._config = config
        self._accounts = accounts
        self._plugins = plugins
        self._mcp = mcp
        self._refused_owners = refused_owners

    def find(self, *, is_reload_refused: bool) -> Findings:
        """No text quotes an error, since that could quote a message or a secret that we do not know."""
        found = Findings({}, set())
        if is_reload_refused:
            found.failing[f"{FAILING}reload"] = _with_why(
                _("A reload was refused. The earlier config still runs.")
            )
        for id in self._plugins().failed:
            text = _(
                "The plugin {id} did not load. The bot runs without it. `replylane doctor` says why.", id=id
            )
            found.failing[f"{FAILING}load:{id}"] = text
        for plugin in self._plugins().plugins.values():
            _check_plugin(plugin, found)
        for name, health in self._mcp().healths().items():
            if health.failure:
                text = _(
                    "The MCP server {name} is unavailable. Its tools do not work. `replylane doctor` says why.",
                    name=name,
                )
                found.failing[f"{FAILING}mcp:{name}"] = text
            elif not health.has_worked:
                found.unproven.add(f"{FAILING}mcp:{name}")
        for account in self._accounts:
            _check_account(account, found)
        for owner in self._refused_owners():
            text = _(
                "Alerts cannot reach the owner {owner}. The platform opens no direct chat with that id.",
                owner=owner.key,
            )
            found.failing[f"{FAILING}owner:{owner.key}"] = text
        return found

    def plugin_faults(self) -> tuple[PluginFault, ...]:
        return faults(self._plugins())

    def record(self, found: Findings, standing: Collection[str], failing_elsewhere: Collection[str]) -> None:
        stays = {*found.failing, *found.unproven, *failing_elsewhere}
        stays |= {cap_cause(key, cap) for key, cap in self._config().settings.limits} if standing else set()
        for cause in sorted({*found.failing, *standing}):  # one order, so that hosts cannot deadlock
            if cause not in standing:
                may_go_unproven = cause.startswith(f"{FAILING}plugin:")
                self._alerts.open(cause, found.failing[cause], seconds=may_go_unproven * UNPROVEN_SECONDS)
            elif cause.startswith((FAILING, CAPPED)) and cause not in stays:
                self._alerts.close(cause)


def _check_plugin(plugin: Plugin, found: Findings) -> None:
    for part, health in watched_parts(plugin):
        cause = f"{FAILING}plugin:{plugin.id}:{part}"
        if failure := health.failure:
            found.failing[cause] = _(
                "The plugin {id} fails in its {part} ({failure}). The log has more.",
                id=plugin.id,
                part=part,
                failure=failure,
            )
        elif not health.has_worked:
            found.unproven.add(cause)


def _check_account(account: Account, found: Findings) -> None:
    receiving, sending = account.route.health, account.route.send_health
    cause = f"{FAILING}receiving:{account.key}"
    if receiving.state == "failed" or _has_lasted(receiving.failing_since):
        found.failing[cause] = _with_why(
            _("The account {account} cannot receive messages.", account=account.key)
        )
    elif receiving.state in ("starting", "trouble"):
        found.unproven.add(cause)

    cause = f"{FAILING}sending:{account.key}"
    if _has_lasted(sending.failing_since) and receiving.failing_since is None:
        found.failing[cause] = _with_why(
            _("The account {account} receives messages but cannot send.", account=account.key)
        )
    elif not sending.has_worked:
        found.unproven.add(cause)


def _with_why(text: Text) -> Text:
    return join(" ", [text, WHY])


def _has_lasted(since: float | None) -> bool:
    return since is not None and time.time() - since >= CHANNEL_SECONDS
