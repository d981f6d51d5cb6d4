"""Who does which work. On SQLite one host does it all; on PostgreSQL, hosts share it through leases."""

from typing import TYPE_CHECKING

from ..store.sqlite import Sqlite
from .alone import Alone

if TYPE_CHECKING:
    from ..host import Host


def cluster_for(host: "Host") -> Alone:
    if isinstance(host.store.db, Sqlite):
        return Alone(host)
    from .shared import Shared

    return Shared(host)
