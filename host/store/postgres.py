"""PostgreSQL on one connection. A host's every commit first proves that it is still a member."""

import asyncio
import contextlib
import hashlib
import itertools
import re
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

import asyncpg

from .database import Database, Rows, Statement, StoreError, StoreUnavailable, Written, migrations_after

LEASE_SECONDS = 6
"""A host that commits nothing for this long may be expelled, and loses its leases."""
NOW = "extract(epoch FROM clock_timestamp())::float8"

_SESSION = {
    "application_name": "replylane",
    "default_transaction_isolation": "read committed",
    "idle_in_transaction_session_timeout": "3s",  # frees the locks of a host that is frozen in mid-commit
    "lock_timeout": "4s",
    "statement_timeout": "8s",
    "jit": "off",
}
_SILENCE_SECONDS = 10
_MIGRATION_LOCK = 0x7265706C
_TYPES = {
    "BLOB": "BYTEA",
    "INTEGER": "BIGINT",
    "REAL": "DOUBLE PRECISION",
    "TEXT": 'TEXT COLLATE "C"',
    "WITHOUT ROWID": "",
}
_PASSING_STATES = ("08", "25", "40", "53", "55P03", "57", "58")
"""Classes of SQLSTATE: connection, transaction state, deadlock, resources, lock, shutdown or timeout, system."""

_JOIN = f"""INSERT INTO hosts (id, expires, commits, takes_work)
    VALUES ($1, {NOW} + {LEASE_SECONDS}, $2, 1) ON CONFLICT DO NOTHING RETURNING 1"""
_RENEW = f"""UPDATE hosts SET expires = {NOW} + {LEASE_SECONDS}, commits = $2
WHERE id = $1 AND commits < $2 RETURNING 1"""

Connection = Any  # asyncpg's own class is generic only in its stubs


class Expelled(StoreError):
    """The other hosts gave this one up for dead, and have taken over its work."""


class Postgres(Database):
    def __init__(self, url: str) -> None:
        super().__init__()
        self.member: str | None = None
        self.on_expelled: Callable[[], object] = lambda: None
        self.connected_at = 0.0
        self.confirmed_at = float("-inf")
        """When the last commit that renewed the membership began, by this machine's monotonic clock."""
        self._url = url
        self._connection: Connection = None
        self._channel = ""
        self._commits = 0
        self._in_doubt: list[Rows] | None = None
        """The results of a transaction whose COMMIT got no answer."""
        self._on_signal: Callable[[str, str], None] = lambda topic, body: None
        self._heard_as: str | None = None

    @property
    def address(self) -> str:
        """The server and database, with no credentials."""
        return re.sub(r"^.*@", "", self._url.partition("://")[2]).partition("?")[0] or "the local server"

    async def open(self) -> None:
        try:
            _ = urlsplit(self._url).port
        except ValueError:
            raise StoreError(
                "store.url is not a valid URL. In a password, write @ : / # as %40 %3A %2F %23"
            ) from None
        try:
            await self._connect()
            await self._migrate()
        except (OSError, ValueError, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
            self._drop_connection()
            raise self._translated(error, StoreError) from None
        except StoreError:
            self._drop_connection()
            raise

    def claim_for_host(self) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()

    def enroll(self, member: str | None) -> None:
        """From the next commit on, act as this member, which that commit adds."""
        self.member, self._commits, self._in_doubt, self.confirmed_at = member, 0, None, float("-inf")

    def signal(self, topic: str, body: str = "") -> Written:
        return self.write(
            "WITH sent AS (SELECT pg_notify($1, $2)) SELECT 1 FROM sent", self._channel, f"{topic} {body}"
        )

    async def listen(self, on_signal: Callable[[str, str], None]) -> None:
        """Also gives the signal `reconnected`, after which others may have been missed."""
        self._on_signal = on_signal
        await asyncio.Event().wait()

    def direct(self) -> Connection:
        """The connection itself, for bulk work while nothing else uses the store."""
        return self._connection

    async def _connect(self) -> None:
        connection: Connection = await asyncpg.connect(
            self._url,
            timeout=5,
            command_timeout=_SILENCE_SECONDS,
            server_settings=_SESSION,
            statement_cache_size=500,
        )
        self._connection, self._heard_as, self.connected_at = connection, None, time.monotonic()
        await connection.set_type_codec("numeric", schema="pg_catalog", encoder=str, decoder=_number)
        self._channel = f"replylane {_channel_of(await connection.fetchval('SELECT current_schema()') or '')}"
        await connection.add_listener(self._channel, self._notified)

    async def _migrate(self) -> None:
        """Hosts that start together take turns, and all but the first find nothing to do."""
        connection = self._connection

        async def due() -> list[tuple[int, str]]:
            is_new = not await connection.fetchval(
                "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'schema_version'"
            )
            return migrations_after(
                0 if is_new else await connection.fetchval("SELECT max(version) FROM schema_version")
            )

        if await due():
            async with connection.transaction():
                await connection.execute("SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = 0")
                await connection.execute(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})", timeout=3600)
                for version, script in await due():
                    script = re.sub(rf"\b(?:{'|'.join(_TYPES)})\b", lambda word: _TYPES[word[0]], script)
                    await connection.execute(script, timeout=3600)
                    await connection.execute("CREATE TABLE IF NOT EXISTS schema_version (version BIGINT)")
                    await connection.execute("INSERT INTO schema_version (version) VALUES ($1)", version)

    async def _execute(self, statements: list[Statement]) -> list[Rows]:
        try:
            if self._connection.is_closed():
                await self._connect()
                self._on_signal("reconnected", "")
        except Exception as error:
            self._drop_connection()
            raise self._translated(error, StoreUnavailable) from None
        try:
            if all(sql.startswith("SELECT") for sql, _ in statements) and statements:
                return await self._fetch_all(statements)
            return await self._transact(statements)
        except Exception as error:
            is_gone = self._connection.is_closed() or isinstance(error, OSError)
            if is_gone or str(getattr(error, "sqlstate", "")).startswith(_PASSING_STATES):
                self._drop_connection()
                if self._in_doubt is not None and self.member is None:
                    self._in_doubt = None
                    raise StoreError(
                        "the connection broke during the commit: check whether it took effect"
                    ) from None
                raise self._translated(error, StoreUnavailable) from None
            self._in_doubt = None
            try:
                await self._connection.execute("ROLLBACK")
            except Exception:
                self._drop_connection()
            raise

    async def _transact(self, statements: list[Statement]) -> list[Rows]:
        connection, member, began = self._connection, self.member, time.monotonic()
        if member and self._heard_as != member:
            await connection.add_listener(_channel_of(member), self._notified)
            self._heard_as = member
        await connection.execute("BEGIN")
        if not member or await connection.fetchval(
            _RENEW if self._commits else _JOIN, member, self._commits + 1
        ):
            self._in_doubt = None
            self._in_doubt = await self._fetch_all(statements)
        elif self._in_doubt is None or not await connection.fetchval(
            "SELECT 1 FROM hosts WHERE id = $1", member
        ):
            self.confirmed_at = float("-inf")
            self.on_expelled()
            raise Expelled("this host was silent for too long, and others have taken over its work")
        else:
            began = self.confirmed_at  # the commit in doubt had worked, and this one renews nothing
        await connection.execute("COMMIT")
        results, self._in_doubt = self._in_doubt, None
        if member == self.member:
            self._commits, self.confirmed_at = self._commits + 1, began
        return results

    async def _fetch_all(self, statements: list[Statement]) -> list[Rows]:
        results: list[Rows] = []
        for sql, run in itertools.groupby(statements, key=lambda statement: statement[0]):
            arguments = [params for _, params in run]
            if (
                len(arguments) > 1
                and sql.startswith(("INSERT", "UPDATE", "DELETE"))
                and "RETURNING" not in sql
            ):
                await self._connection.executemany(sql, arguments)  # one round trip for all
                results += [()] * len(arguments)
            else:
                results += [await self._fetch(sql, params) for params in arguments]
        return results

    async def _fetch(self, sql: str, params: tuple[Any, ...]) -> Rows:
        try:
            return await self._connection.fetch(sql, *params)
        except asyncpg.QueryCanceledError:
            if sql.startswith("SELECT"):  # trying a slow query for ever would hold up all behind it
                raise RuntimeError("the query took too long") from None
            raise

    def _notified(self, connection: object, pid: int, channel: str, payload: object) -> None:
        topic, _, body = str(payload).partition(" ")
        self._on_signal(topic, body)

    def _translated(self, error: Exception, kind: type[StoreError]) -> StoreError:
        cause = (
            "the URL is not valid" if isinstance(error, ValueError) else str(error) or type(error).__name__
        )
        return kind(f"cannot use PostgreSQL at {self.address}: {cause}")

    def _drop_connection(self) -> None:
        if self._connection:
            self._connection.terminate()

    async def _disconnect(self) -> None:
        with contextlib.suppress(Exception):
            await self._connection.close(timeout=2)


def _channel_of(name: str) -> str:
    """The same as `md5(name)` in SQL. Channel names are short."""
    return hashlib.md5(name.encode(), usedforsecurity=False).hexdigest()


def _number(text: str) -> float:
    """`sum` gives PostgreSQL's `numeric`, where SQLite gives a plain number."""
    return float(text) if "." in text else int(text)
