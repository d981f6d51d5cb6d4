"""How the running hosts and the queues are, as any command or console can read it from the store."""

import asyncio
import time

from ...hooks.messages import Record
from ...pairing import full_accounts
from ..store import Store
from ..store.groups import GroupTable

SCOPE = "host"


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


class ModelStatus(Record, frozen=True):
    name: str
    """Its id in the config, or "voice transcription"."""
    health: str
    """`ok`, or why it is down: `auth`, `quota`, `rate_limit`, `unavailable` or `broken_stream`."""
    detail: str
    down_since: float | None
    waiting: int
    """The conversations that wait for it."""
    last_error: str = ""
    """What its provider said, if its latest call failed."""
    fix: str = ""


class PluginFault(Record, frozen=True):
    """A part of a plugin that has failed since the last start or reload."""

    plugin: str
    part: str
    calls: int
    failures: int
    slowest_ms: float
    last_error: str
    at: float
    trace_id: str | None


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
    models: tuple[ModelStatus, ...] = ()
    failing: tuple[str, ...] = ()
    """The causes of the alerts that this host keeps open."""
    plugin_faults: tuple[PluginFault, ...] = ()


class Queues(Record, frozen=True):
    messages: int
    """Accepted, and not yet answered."""
    replies: int
    """Produced, and not yet delivered."""
    held: int
    pairing_requests: int
    full_accounts: list[str]
    """Their pairing queue takes no further request."""
    group_requests: int = 0


async def read_hosts(store: Store) -> list[HostStatus]:
    return sorted((await store.state.items(SCOPE, HostStatus)).values(), key=lambda host: host.started)


async def read_queues(store: Store) -> Queues:
    inbox, outbox, pending, groups = await asyncio.gather(
        store.inbox.counts(),
        store.outbox.counts(),
        store.pairing.pending(time.time()),
        GroupTable(store.db).groups(),
    )
    held = inbox.pop("held", 0) + outbox.get("held", 0)
    waiting = sum(group.standing == "pending" for group in groups)
    return Queues(
        sum(inbox.values()), outbox.get("queued", 0), held, len(pending), full_accounts(pending), waiting
    )
