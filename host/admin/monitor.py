"""Keeps this host's status in the store, and says whether the host is ready for traffic."""

import asyncio
import contextlib
import os
import time

from ...dispatcher.secrets import Secrets
from ..cluster import Cluster
from ..inbound.accounts.registry import Account, Accounts
from ..inbound.conversations import Conversations
from ..models.advice import advice
from ..models.health import TROUBLES, Healths
from ..store import Store, StoreError
from .alerts.checks import Findings
from .alerts.watch import OwnerAlerts
from .status import SCOPE, AccountStatus, HostStatus, ModelStatus

BEAT_SECONDS = 3.0
STARTING_BEAT_SECONDS = 0.25
EXPIRY_SECONDS = 10.0


class Monitor:
    def __init__(
        self,
        host_id: str,
        store: Store,
        secrets: Secrets,
        cluster: Cluster,
        accounts: Accounts,
        conversations: Conversations,
        alerts: OwnerAlerts,
        healths: Healths,
        stopping: asyncio.Event,
    ) -> None:
        from importlib.metadata import version

        self.console_url = ""
        self.reload_error: str | None = None
        """Why the config or plugins on disk are not the ones in force."""
        self._id = host_id
        self._store = store
        self._secrets = secrets
        self._cluster = cluster
        self._accounts = accounts
        self._conversations = conversations
        self._healths = healths
        self._alerts = alerts
        self._stopping = stopping
        self._version = version("replylane")
        self._started = time.time()
        self._writing_since: float | None = None

    @property
    def is_store_away(self) -> bool:
        """A store that hangs reports no trouble, but it leaves our own write waiting."""
        waited = time.monotonic() - self._writing_since if self._writing_since else 0
        return self._store.db.trouble is not None or waited > EXPIRY_SECONDS

    def obstacles(self) -> list[str]:
        """Why this host should get no traffic. Anyone may read it, so it gives no detail."""
        found = {
            "the host is stopping": self._stopping.is_set(),
            "the store is away": self.is_store_away,
            "no channel is up": not any(account.health in ("ok", "standby") for account in self._accounts),
        }
        return [obstacle for obstacle, applies in found.items() if applies]

    def status(self) -> HostStatus:
        queues = self._conversations.active.values()
        return HostStatus(
            id=self._id,
            pid=os.getpid(),
            version=self._version,
            started=self._started,
            seen=time.time(),
            console=self.console_url,
            accounts=[self._status_of(account) for account in self._accounts],
            conversations=len(queues),
            turns=sum(queue.turns.running is not None for queue in queues),
            reload_error=self.reload_error and self._secrets.mask(self.reload_error),
            failing=tuple(self._findings().failing),
            plugin_faults=self._alerts.checks.plugin_faults(),
            models=tuple(
                ModelStatus(
                    name=health.name,
                    health=health.failure or "ok",
                    detail=str(TROUBLES[health.failure]) if health.failure else "",
                    down_since=health.since,
                    waiting=len(self._healths.line.waiting_for(health)),
                    last_error=health.last_error[1] if health.last_error else "",
                    fix=advice(*health.last_error) if health.last_error else "",
                )
                for health in self._healths
            ),
        )

    async def run(self) -> None:
        """Runs from start to shutdown, and is cancelled and called again on each reload."""
        state = self._store.state
        try:
            if not self._cluster.is_shared:  # the store takes one host, so any other was killed
                self._store.db.write("DELETE FROM state WHERE scope = $1 AND key <> $2", SCOPE, self._id)
            while True:
                status, self._writing_since = self.status(), time.monotonic()
                with contextlib.suppress(StoreError):  # the store has logged it
                    saved = state.set(SCOPE, self._id, status, EXPIRY_SECONDS)
                    await self._alerts.look(self._id, self._findings)
                    await saved
                self._writing_since = None
                is_starting = any(account.health == "starting" for account in status.accounts)
                await asyncio.sleep(STARTING_BEAT_SECONDS if is_starting else BEAT_SECONDS)
        finally:
            if self._stopping.is_set():
                state.delete(SCOPE, self._id)

    def _findings(self) -> Findings:
        return self._alerts.checks.find(is_reload_refused=self.reload_error is not None)

    def _status_of(self, account: Account) -> AccountStatus:
        health, detail, sending = account.health, account.detail, account.route.send_health
        if sending.failing_since and health in ("ok", "standby"):
            health = "cannot_send"
            detail = self._secrets.mask(sending.reason)
        elif (since := sending.overdue_since) and health in ("ok", "standby"):
            health, detail = "trouble", f"a send has had no answer for {time.time() - since:.0f} s"
        last_heard = account.route.health.last_heard
        return AccountStatus(
            account.key, health, detail, account.received, last_heard, account.supervisor.shards
        )
