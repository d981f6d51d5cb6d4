"""Hosts on one PostgreSQL. A lease belongs to a membership, and ends when another host expels that member."""

import asyncio
import contextlib
import itertools
import logging
import time
from collections.abc import AsyncGenerator, Callable
from functools import partial
from typing import cast

from ..store import Store, StoreError
from ..store.cursors import CHECKPOINT_SCOPE
from ..store.database import Written
from ..store.inbox import BUSY_QUEUES
from ..store.postgres import LEASE_SECONDS, NOW, Expelled, Postgres
from .membership import Membership
from .single import ClusterMember, SingleHost

log = logging.getLogger("replylane.cluster")

BEAT_SECONDS = 0.5
RETRY_SECONDS = 0.25
LOCK = "lock "
"""Starts the lease names that are not queues."""

_CLAIM = """WITH taken AS (INSERT INTO leases (name, host) VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING 1)
SELECT 1 FROM taken UNION ALL SELECT 1 FROM leases WHERE name = $1 AND host = $2"""
_HAND_OVER = f"""WITH given AS (
    INSERT INTO leases (name, host) SELECT $1, id FROM hosts WHERE takes_work = 1 AND expires > {NOW}
    ORDER BY expires < {NOW} + {LEASE_SECONDS - 3 * BEAT_SECONDS}, (SELECT count(*) FROM leases WHERE host = id)
    LIMIT 1 ON CONFLICT DO NOTHING RETURNING host
), holder AS (SELECT host FROM given UNION ALL SELECT host FROM leases WHERE name = $1 LIMIT 1)
SELECT pg_notify(md5(host), 'take ' || $1) FROM holder"""
# The row holds the id of the transaction that wrote it. A dump is loaded by another one, which `xmin` then names.
_WAS_RESTORED = (
    "EXISTS (SELECT 1 FROM state WHERE scope = 'store' AND key = 'origin' AND value <> xmin::text)"
)
_MARK_ORIGIN = """INSERT INTO state (scope, key, value) VALUES ('store', 'origin', (txid_current() % 4294967296)::text)
ON CONFLICT (scope, key) DO UPDATE SET value = excluded.value"""


class SharedCluster(SingleHost):
    is_shared = True
    sweep_seconds = 0.5

    def __init__(self, store: Store, member: ClusterMember) -> None:
        super().__init__(store)
        self._host = member
        self._db = cast(Postgres, store.db)
        self._membership = Membership(self._db)
        self._terms = itertools.count(1)
        self._beating: asyncio.Task[None] | None = None

    def right_to_send(self) -> Callable[[], bool]:
        return partial(self._membership.is_certain, self._db.member)

    async def join(self) -> None:
        await self._notice_restore()
        await self._enroll()
        await self._beat()
        self._beating = asyncio.create_task(self._keep_membership(), name="membership")

    async def resign(self) -> None:
        self._db.write("UPDATE hosts SET takes_work = 0 WHERE id = $1", self._db.member)

    async def leave(self) -> None:
        if self._beating:
            self._beating.cancel()
            await asyncio.wait([self._beating])
        self._membership.close()
        if self._db.member:
            self._db.on_expelled = lambda: None
            await asyncio.wait(
                [self._db.write("DELETE FROM hosts WHERE id = $1", self._db.member)], timeout=2
            )

    @contextlib.asynccontextmanager
    async def exclusive(self, name: str, on_wait: Callable[[], object] = bool) -> AsyncGenerator[None]:
        if self._db.member is None:
            raise RuntimeError("only a running host can hold a lease")
        async with self._locks.hold(name):
            try:
                while not (await self.claim(LOCK + name))[0]:
                    on_wait()
                    await asyncio.sleep(RETRY_SECONDS)
                yield
            finally:
                self.release(LOCK + name)

    def claim(self, queue: str) -> Written:
        return self._db.write(_CLAIM, queue, self._db.member)

    def release(self, queue: str) -> None:
        self._db.write("DELETE FROM leases WHERE name = $1 AND host = $2", queue, self._db.member)

    def hand_over(self, queue: str) -> None:
        self._db.write(_HAND_OVER, queue)

    async def unattended(self) -> list[str]:
        sql = f"""SELECT queue FROM ({BUSY_QUEUES}) AS busy WHERE NOT EXISTS (SELECT 1 FROM leases WHERE name = queue)
        UNION SELECT name FROM leases WHERE host = $1 AND name NOT LIKE '{LOCK}%'"""
        return [queue for (queue,) in await self._db.fetch(sql, self._db.member)]

    async def _notice_restore(self) -> None:
        """From a dump's cursors, a channel would fetch again all that was answered since the dump was made."""
        was_restored, *_ = await self._db.run(
            (f"SELECT 1 WHERE {_WAS_RESTORED}", ()),
            (f"DELETE FROM cursors WHERE {_WAS_RESTORED}", ()),
            (f"DELETE FROM state WHERE scope = $1 AND {_WAS_RESTORED}", (CHECKPOINT_SCOPE,)),
            (_MARK_ORIGIN, ()),
        )
        if was_restored:
            log.warning("the database was restored from a dump: no channel's history from before now is read")

    async def _enroll(self) -> None:
        self._db.enroll(f"{self._host.id}/{next(self._terms)}")
        self._db.on_expelled = self._host.abandon_work
        await self._db.run()

    async def _keep_membership(self) -> None:
        problem = ""
        while True:
            await asyncio.sleep(BEAT_SECONDS)
            try:
                await self._beat()
                problem = ""
            except Expelled as error:
                log.warning("%s; it drops that work and joins again", error)
                await self._host.start_over(self._rejoin)
            except StoreError as error:
                if not problem:
                    log.warning("the membership was not renewed: %s", error)
                problem = str(error)
            except Exception:
                log.exception("the membership was not renewed")

    async def _rejoin(self) -> None:
        with contextlib.suppress(Expelled):
            await self._db.run()  # whatever the old term still has queued fails before the new one begins
        await self._enroll()
        with contextlib.suppress(StoreError):  # the next beat reports it
            await self._beat()

    async def _beat(self) -> None:
        asked = time.monotonic()
        census = await self._membership.beat()
        if time.monotonic() - asked < BEAT_SECONDS:  # a late answer tells a time that is past
            self._store.ids.follow_clock(census.now)
        self.hosts = max(1, census.hosts)
        self._host.share_with(self.hosts)
