"""A host with no others: everything is its own. `SharedCluster` overrides each of these answers."""

import contextlib
from collections.abc import Awaitable, Callable
from typing import Protocol

from ..runtime.tasks import KeyedSlots
from ..store import Store
from ..store.database import Written


class ClusterMember(Protocol):
    """A host, as the cluster sees it."""

    @property
    def id(self) -> str: ...

    def share_with(self, hosts: int) -> None:
        """So many hosts take work now."""

    def abandon_work(self) -> None:
        """Stop at once, as a crash would: other hosts have taken the work over."""

    async def start_over(self, rejoin: Callable[[], Awaitable[None]]) -> None:
        """Let the abandoned work end, call `rejoin`, and take work again."""


class SingleHost:
    is_shared = False
    hosts = 1
    """How many hosts take work."""
    sweep_seconds: float = 30

    def __init__(self, store: Store) -> None:
        self._store = store
        self._locks = KeyedSlots()

    def right_to_send(self) -> Callable[[], bool]:
        """Tells, whenever it is asked, whether the leases that this host has now are sure to hold still."""
        return lambda: True

    async def join(self) -> None:
        pass

    async def resign(self) -> None:
        """Be given no more work."""

    async def leave(self) -> None:
        pass

    def exclusive(
        self, name: str, on_wait: Callable[[], object] = bool
    ) -> contextlib.AbstractAsyncContextManager[None]:
        """Run a block on one host at a time, and once at a time there. `on_wait` hears of another holder."""
        return self._locks.hold(name)

    def claim(self, queue: str) -> Written | None:
        """Take a queue's lease. The result holds a row if it is ours; `None` means that it needs none."""

    def release(self, queue: str) -> None:
        pass

    def hand_over(self, queue: str) -> None:
        """Have the queue's holder look at it, first giving it to the least busy host if it has none."""

    async def unattended(self) -> list[str]:
        """The queues that have work, and that no other host holds."""
        return await self._store.inbox.busy_queues()
