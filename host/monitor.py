"""Each running host says in the store how it is, so that any command or console can list them all."""

import asyncio
import contextlib
import os
import time
from typing import TYPE_CHECKING

from ..hooks.messages import Record
from ..pairing import full_accounts
from .store import Store, StoreError

if TYPE_CHECKING:
    from .host import Host

SCOPE = "host"
BEAT_SECONDS = 3.0
STARTING_BEAT_SECONDS = 0.25
EXPIRY_SECONDS = 10.0


class AccountStatus(Record, frozen=True):
    key: str
    health: str
    detail: str
    received: int
    last_heard: float | None
    """When a poll last finished, or the gateway last spoke."""
    shards: list[int]
    """Those that this host receives."""

    @property
    def remark(self) -> str:
        """Most accounts have shard 0 alone, which goes without saying."""
        shards = f"shards {', '.join(map(str, self.shards))}" if any(self.shards) else ""
        return "; ".join(filter(None, [self.detail, shards]))


class HostStatus(Record, frozen=True):
    id: str
    pid: int
    version: str
    started: float
    seen: float
    console: str
    accounts: list[AccountStatus]
    conversations: int
    turns: int
    reload_error: str | None


class Queues(Record, frozen=True):
    messages: int
    """Accepted, and not yet answered."""
    replies: int
    """Produced, and not yet delivered."""
    held: int
    pairing_requests: int
    full_accounts: list[str]
    """Their pairing queue takes no further request."""


async def read_hosts(store: Store) -> list[HostStatus]:
    return sorted((await store.state.items(SCOPE, HostStatus)).values(), key=lambda host: host.started)


async def read_queues(store: Store) -> Queues:
    inbox, outbox, pending = await asyncio.gather(
        store.inbox.counts(), store.outbox.counts(), store.pairing.pending(time.time())
    )
    held = inbox.pop("held", 0) + outbox.get("held", 0)
    return Queues(sum(inbox.values()), outbox.get("queued", 0), held, len(pending), full_accounts(pending))


class Monitor:
    def __init__(self, host: "Host") -> None:
        from importlib.metadata import version

        self._host = host
        self._version = version("replylane")
        self._started = time.time()
        self._writing_since: float | None = None

    @property
    def is_store_away(self) -> bool:
        """A store that hangs reports no trouble, but it leaves our own write waiting."""
        waited = time.monotonic() - self._writing_since if self._writing_since else 0
        return self._host.store.db.trouble is not None or waited > EXPIRY_SECONDS

    def status(self) -> HostStatus:
        host = self._host
        queues = host.conversations.active.values()
        return HostStatus(
            id=host.id,
            pid=os.getpid(),
            version=self._version,
            started=self._started,
            seen=time.time(),
            console=host.server.url,
            accounts=[
                AccountStatus(a.key, a.health, a.detail, a.received, a.last_heard, a.shards)
                for a in host.accounts
            ],
            conversations=len(queues),
            turns=sum(queue.turns.running is not None for queue in queues),
            reload_error=host.reload_error and host.secrets.mask(host.reload_error),
        )

    async def run(self) -> None:
        """Runs from start to shutdown, and is cancelled and called again on each reload."""
        host, state = self._host, self._host.store.state
        try:
            if not host.cluster.is_shared:  # the store takes one host, so any other was killed
                host.store.db.write("DELETE FROM state WHERE scope = $1 AND key <> $2", SCOPE, host.id)
            while True:
                status, self._writing_since = self.status(), time.monotonic()
                with contextlib.suppress(StoreError):  # the store has logged it
                    await state.set(SCOPE, host.id, status, EXPIRY_SECONDS)
                self._writing_since = None
                is_starting = any(account.health == "starting" for account in status.accounts)
                await asyncio.sleep(STARTING_BEAT_SECONDS if is_starting else BEAT_SECONDS)
        finally:
            if host.stopping.is_set():
                state.delete(SCOPE, host.id)
