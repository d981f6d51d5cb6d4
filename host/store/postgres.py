"""PostgreSQL. A host's every commit first proves that it is still a member, and keeps it one until it ends."""

import asyncio
import contextlib
import hashlib
import re
import time
from collections.abc import AsyncGenerator, Callable
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.conninfo import make_conninfo

from .database import (
    Database,
    Rows,
    Statement,
    StoreError,
    StoreUnavailable,
    Written,
    migrations_after,
    writes,
)
from .postgres_pipeline import Connection, Pipeline
from .postgres_url import PostgresUrl

LEASE_SECONDS = 6
"""A host that does not renew its membership for this long may be expelled, and loses its leases."""
NOW = "extract(epoch FROM clock_timestamp())::float8"
SILENCE_SECONDS = 10

# Made after connecting, since a pooler refuses or drops settings that come with the login.
_SESSION = {
    "application_name": "replylane",
    "default_transaction_isolation": "read committed",
    "idle_in_transaction_session_timeout": "3s",  # frees the locks of a host that is frozen in mid-commit
    "lock_timeout": "4s",
    "statement_timeout": "8s",
    "jit": "off",
}
_SET_ALL = """SELECT pg_backend_pid(), count(set_config(name, value, false))
FROM unnest(%s::text[], %s::text[]) AS wanted (name, value)"""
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

_JOIN = f"""WITH joined AS (
    INSERT INTO hosts (id, expires, commits, takes_work)
    VALUES ($1, {NOW} + {LEASE_SECONDS}, 0, 1) ON CONFLICT DO NOTHING RETURNING id
) INSERT INTO commits (host, count) SELECT id, $2 FROM joined RETURNING 1"""
_IS_MEMBER = "SELECT 1 FROM hosts WHERE id = $1"
# This lock keeps the member from being deleted, and lets its renewals through.
_FENCE = """UPDATE commits SET count = $2
WHERE host = (SELECT id FROM hosts WHERE id = $1 FOR KEY SHARE) AND count < $2 RETURNING 1"""
END_TRANSACTIONS = """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE application_name = 'replylane ' || md5($1) AND usename = current_user AND pid <> pg_backend_pid()"""
"""Ends a member's connections for traffic. No timeout frees the locks of one that is cut off in mid-request."""
_BEGIN: Statement = ("BEGIN", ())
_COMMIT: Statement = ("COMMIT", ())


class Expelled(StoreError):
    """The other hosts gave this one up for dead, and have taken over its work."""


class Postgres(Database):
    keeps_dead_rows = True

    def __init__(self, url: str) -> None:
        super().__init__()
        self.member: str | None = None
        self.is_expelled = False
        self.on_expelled: Callable[[], object] = lambda: None
        self._url = PostgresUrl(url)
        self._pipeline: Pipeline | None = None
        self._backend = 0
        self._channel = ""
        self._commits = 0
        self._in_doubt: list[Rows] | None = None
        """The results of a transaction whose COMMIT got no answer."""
        self._on_signal: Callable[[str, str], None] = lambda topic, body: None
        self._heard_as: str | None = None
        self._last_success = time.monotonic()

    @property
    def address(self) -> str:
        return self._url.address

    @property
    def seconds_since_success(self) -> float:
        return time.monotonic() - self._last_success

    async def open(self) -> None:
        try:
            await self._connect_for_traffic(migrate=True)
        except (OSError, psycopg.Error) as error:
            raise self.translated(error, StoreError) from None

    def claim_for_host(self) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()

    def enroll(self, member: str) -> None:
        """From the next commit on, act as this member, which that commit adds."""
        self.member = member
        self.is_expelled = False
        self._commits = 0
        self._in_doubt = None

    def expelled(self) -> Expelled:
        """Drops the host's work, and gives the error to raise."""
        self.is_expelled = True
        self.on_expelled()
        return Expelled("this host was silent for too long, and others have taken over its work")

    def signal(self, topic: str, body: str = "") -> Written:
        return self.write(
            "WITH sent AS (SELECT pg_notify($1, $2)) SELECT 1 FROM sent", self._channel, f"{topic} {body}"
        )

    async def listen(self, on_signal: Callable[[str, str], None]) -> None:
        """Also gives the signal `reconnected`, after which others may have been missed."""
        self._on_signal = on_signal
        await asyncio.Event().wait()

    async def connect_apart(self) -> Connection:
        """A further connection, which waits behind no request and is not fenced."""
        connection, backend = await self._connect()
        if backend == self._backend and self._pipeline and not self._pipeline.is_closed:
            await connection.close()
            raise StoreError(
                f"PostgreSQL at {self.address} is behind a pooler in transaction mode, which drops a host's "
                "timeouts and signals. Use the direct address, or the pooler's session mode"
            )
        return connection

    def translated(self, error: Exception, kind: type[StoreError]) -> StoreError:
        cause = " ".join(str(error).split()) or "it does not answer"
        return kind(f"cannot use PostgreSQL at {self.address}: {cause}")

    async def _connect(self) -> tuple[Connection, int]:
        """Also gives the id of the server's process."""
        connection = await Connection.connect(
            make_conninfo("", **self._url.options), autocommit=True, prepare_threshold=None
        )
        connection.adapters.register_loader("numeric", _NumberLoader)
        settings = self._url.settings | _SESSION
        async with _closed_on_error(connection), asyncio.timeout(SILENCE_SECONDS):
            cursor = await connection.execute(_SET_ALL, (list(settings), list(settings.values())))
            [(backend, _)] = await cursor.fetchall()
        return connection, backend

    async def _connect_for_traffic(self, *, migrate: bool) -> Pipeline:
        connection, self._backend = await self._connect()
        async with _closed_on_error(connection):
            if migrate:
                await _migrate(connection)
                self._channel = f"replylane {_digest(await _value(connection, 'SELECT current_schema()'))}"
            self._pipeline = Pipeline(connection, SILENCE_SECONDS, self._notified)
        self._heard_as = None
        return self._pipeline

    async def _ready(self) -> Pipeline:
        """Connected, and under the name by which a member is signalled and cut off."""
        pipeline = self._pipeline
        is_new = pipeline is None or pipeline.is_closed
        if pipeline is None or is_new:
            pipeline = await self._connect_for_traffic(migrate=False)
        member = self.member or ""
        if self._heard_as != member:
            statements: list[Statement] = [(f'LISTEN "{self._channel}"', ())]
            if member:
                statements += [
                    (f'LISTEN "{_digest(member)}"', ()),
                    ("SELECT set_config('application_name', 'replylane ' || md5($1), false)", (member,)),
                    (END_TRANSACTIONS, (member,)),
                ]
            await pipeline.run(statements)
            self._heard_as = member
        if is_new:
            self._on_signal("reconnected", "")
        return pipeline

    async def _execute(self, statements: list[Statement], must_sync: bool) -> list[Rows]:
        try:
            pipeline = await self._ready()
        except (OSError, psycopg.Error) as error:
            await self._disconnect()
            raise self.translated(error, StoreUnavailable) from None
        try:
            if statements and not writes(statements):
                results = await pipeline.run(statements)
            else:
                results = await self._transact(pipeline, statements)
        except Exception as error:
            if pipeline.is_closed or str(getattr(error, "sqlstate", "")).startswith(_PASSING_STATES):
                pipeline.close()
                if self._in_doubt is not None and self.member is None:
                    self._in_doubt = None
                    doubt = OSError("the connection broke during a commit, which may have taken effect")
                    raise self.translated(doubt, StoreError) from None
                raise self.translated(error, StoreUnavailable) from None
            self._in_doubt = None
            try:
                _, is_member = await pipeline.run([("ROLLBACK", ()), (_IS_MEMBER, (self.member,))])
            except (OSError, psycopg.Error):
                pipeline.close()
                raise error from None
            # The statements travel with the fence, so an expelled host's can fail before its answer is read.
            if self.member and self._commits and not is_member and not isinstance(error, StoreError):
                raise self.expelled() from None
            raise
        self._last_success = time.monotonic()
        return results

    async def _transact(self, pipeline: Pipeline, statements: list[Statement]) -> list[Rows]:
        """Two round trips. COMMIT goes alone, so that the results are known even if its answer is lost."""
        member = self.member
        if member is None:
            results = (await pipeline.run([_BEGIN, *statements]))[1:]
        else:
            fence = (_FENCE if self._commits else _JOIN, (member, self._commits + 1))
            results = await self._run_fenced(pipeline, fence, statements)
        self._in_doubt = results
        await pipeline.run([_COMMIT])
        self._in_doubt = None
        if member == self.member:
            self._commits += 1
        return results

    async def _run_fenced(
        self, pipeline: Pipeline, fence: Statement, statements: list[Statement]
    ) -> list[Rows]:
        if self._in_doubt is None:
            _, is_member, *results = await pipeline.run([_BEGIN, fence, *statements])
            if not is_member:
                raise self.expelled()
            return results
        _, was_lost, is_member = await pipeline.run([_BEGIN, fence, (_IS_MEMBER, (self.member,))])
        if not is_member:
            raise self.expelled()
        if was_lost:
            self._in_doubt = None
            return await pipeline.run(statements)
        return self._in_doubt

    def _notified(self, payload: str) -> None:
        topic, _, body = payload.partition(" ")
        self._on_signal(topic, body)

    async def _disconnect(self) -> None:
        if self._pipeline:
            self._pipeline.close()


class _NumberLoader(Loader):
    """`sum` gives PostgreSQL's `numeric`, where SQLite gives a plain number."""

    def load(self, data: Buffer) -> float:
        text = bytes(data)
        return float(text) if b"." in text else int(text)


@contextlib.asynccontextmanager
async def _closed_on_error(connection: Connection) -> AsyncGenerator[None]:
    try:
        yield
    except BaseException:
        await connection.close()
        raise


async def _value(connection: Connection, sql: str) -> Any:
    row = await (await connection.execute(sql.encode())).fetchone()
    return row and row[0]


async def _migrate(connection: Connection) -> None:
    """Hosts that start together take turns, and all but the first find nothing to do."""

    async def due() -> list[tuple[int, str]]:
        exists = (
            "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'schema_version'"
        )
        if not await _value(connection, exists):
            return migrations_after(0)
        return migrations_after(await _value(connection, "SELECT max(version) FROM schema_version"))

    if await due():
        async with connection.transaction():
            await connection.execute("SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = 0")
            await connection.execute("SELECT pg_advisory_xact_lock(%s)", (_MIGRATION_LOCK,))
            for version, script in await due():
                script = re.sub(rf"\b(?:{'|'.join(_TYPES)})\b", lambda word: _TYPES[word[0]], script)
                await connection.execute(script.encode())
                await connection.execute("CREATE TABLE IF NOT EXISTS schema_version (version BIGINT)")
                await connection.execute("INSERT INTO schema_version (version) VALUES (%s)", (version,))


def _digest(name: str) -> str:
    """The same as `md5(name)` in SQL. The names of channels and applications are short."""
    return hashlib.md5(name.encode(), usedforsecurity=False).hexdigest()
