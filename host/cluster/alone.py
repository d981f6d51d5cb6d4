"""A host with no others: everything is its own. `Shared` overrides each of these answers."""

import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..store.database import Written
from ..tasks import KeyedSlots

if TYPE_CHECKING:
    from ..host import Host


class Alone:
    is_shared = False
    hosts = 1
    """How many hosts take work."""
    sweep_seconds: float = 30

    def __init__(self, host: "Host") -> None:
        self._host = host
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
        return await self._host.store.inbox.busy_queues()
