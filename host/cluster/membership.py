"""Renews this host's membership and expels the silent, on a connection that carries no traffic."""

import asyncio
import logging
import time
from typing import NamedTuple

import psycopg

from ..store.database import StoreUnavailable
from ..store.postgres import END_TRANSACTIONS, LEASE_SECONDS, NOW, SILENCE_SECONDS, Postgres
from ..store.postgres_pipeline import Pipeline, QueryTooSlow

log = logging.getLogger("replylane.cluster")

STALL_SECONDS = 1.5 * SILENCE_SECONDS
"""A host whose traffic has not moved for this long stops renewing, so that others take its work."""

_RENEW = f"""UPDATE hosts SET expires = CASE WHEN $2 = 1 THEN {NOW} + {LEASE_SECONDS} ELSE expires END
WHERE id = $1 RETURNING 1"""
_SILENT = f"SELECT id FROM hosts WHERE expires < {NOW} AND id <> $1 AND $2 = 1"
_EXPEL = f"DELETE FROM hosts WHERE id IN ({_SILENT} FOR UPDATE SKIP LOCKED) RETURNING id"
_CENSUS = f"SELECT count(*), {NOW} FROM hosts WHERE takes_work = 1"


class Census(NamedTuple):
    hosts: int
    """How many take work."""
    now: float
    """By the database's clock."""


class Membership:
    def __init__(self, db: Postgres) -> None:
        self._db = db
        self._pipeline: Pipeline | None = None
        self._connected_at = 0.0
        self._renewed: tuple[str | None, float] = (None, float("-inf"))
        """The member, and when its last renewal was asked for, by this machine's monotonic clock."""

    def is_certain(self, member: str | None) -> bool:
        """Whether nobody can have expelled this member yet."""
        renewed, at = self._renewed
        is_current = member == renewed == self._db.member and not self._db.is_expelled
        return is_current and time.monotonic() - at < LEASE_SECONDS - 1

    async def beat(self) -> Census:
        """Raises `Expelled`, or another `StoreError` if the database cannot be reached."""
        try:
            if self._pipeline is None or self._pipeline.is_closed:
                self._pipeline = Pipeline(await self._db.connect_apart(), LEASE_SECONDS / 2)
                self._connected_at = time.monotonic()
            return await self._beat(self._pipeline)
        except (OSError, psycopg.Error, QueryTooSlow) as error:
            self.close()
            raise self._db.translated(error, StoreUnavailable) from None

    def close(self) -> None:
        if self._pipeline:
            self._pipeline.close()

    async def _beat(self, pipeline: Pipeline) -> Census:
        member = self._db.member
        asked = time.monotonic()
        renews = self._db.seconds_since_success < STALL_SECONDS
        may_expel = asked - self._connected_at > LEASE_SECONDS / 2  # after an outage, others renew first
        is_member, expelled, in_a_transaction, [(hosts, now)] = await pipeline.run(
            [
                (_RENEW, (member, renews)),
                (_EXPEL, (member, may_expel)),
                (_SILENT, (member, may_expel)),
                (_CENSUS, ()),
            ]
        )
        if self._db.is_expelled or not is_member:
            raise self._db.expelled()
        if renews:
            self._renewed = (member, asked)
        if in_a_transaction:
            await pipeline.run([(END_TRANSACTIONS, (other,)) for (other,) in in_a_transaction])
            await asyncio.sleep(0.05)  # for them to end, and too short for their host to begin another
            expelled = [*expelled, *(await pipeline.run([(_EXPEL, (member, may_expel))]))[0]]
        for (other,) in expelled:
            log.warning("host %s has been silent for %d s: its work is taken over", other, LEASE_SECONDS)
        return Census(hosts, now)
