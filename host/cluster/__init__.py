"""Who does which work. On SQLite one host does it all; on PostgreSQL, hosts share it through leases."""

from ..store import Store
from ..store.sqlite import Sqlite
from .single import ClusterMember, SingleHost

Cluster = SingleHost


def cluster_for(store: Store, member: ClusterMember) -> Cluster:
    if isinstance(store.db, Sqlite):
        return SingleHost(store)
    from .shared import SharedCluster

    return SharedCluster(store, member)
