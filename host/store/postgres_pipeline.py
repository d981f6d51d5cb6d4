"""A PostgreSQL connection in libpq's pipeline mode: any number of statements cost one round trip.

psycopg's own pipeline hears notifications only while it runs a query, and waits for a dead server when it is
cancelled. So this drives psycopg's libpq wrapper itself.
"""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

import psycopg
from psycopg.adapt import Transformer
from psycopg.errors import error_from_result
from psycopg.pq import ConnStatus, ExecStatus, Format
from psycopg.pq.abc import PGresult

from .database import Rows, Statement

MAX_PREPARED = 500

Connection = psycopg.AsyncConnection[Any]


class QueryTooSlow(Exception):
    """A read met `statement_timeout`. Trying it for ever would hold up all behind it."""


class Pipeline:
    """One `run` at a time. If that is cancelled, or the server is silent for too long, it closes."""

    def __init__(
        self, connection: Connection, silence_seconds: float, on_notify: Callable[[str], None] | None = None
    ) -> None:
        self.is_closed = False
        self._connection = connection
        self._libpq = connection.pgconn
        self._socket = self._libpq.socket
        self._loader = Transformer(connection)
        self._silence_seconds = silence_seconds
        self._on_notify = on_notify
        self._prepared: dict[str, bytes] = {}
        self._names = 0
        self._exchanges = 0
        self._results: list[PGresult] = []
        self._answered: asyncio.Future[None] | None = None
        self._loop = asyncio.get_running_loop()
        self._libpq.enter_pipeline_mode()
        self._loop.add_reader(self._socket, self._exchange)

    async def run(self, statements: Sequence[Statement]) -> list[Rows]:
        """Without BEGIN, they are a transaction of their own. The first error is raised, and skips the rest."""
        encoded = [(sql, *_encode(params)) for sql, params in statements]
        self._results = []
        self._answered = self._loop.create_future()
        try:
            sent = self._send(encoded)
            await self._wait(self._answered)
        except BaseException:
            self._answered = None
            self.close()
            raise
        finally:
            self._answered = None
        rows: list[Rows] = []
        for (sql, new_name), result in zip(sent, self._results, strict=True):
            if result.status == ExecStatus.FATAL_ERROR:
                error = error_from_result(result)
                if isinstance(error, psycopg.errors.QueryCanceled) and sql.startswith("SELECT"):
                    raise QueryTooSlow("the query took too long")
                raise error
            if new_name:
                self._prepared[sql] = new_name
            else:
                rows.append(self._rows(result))
        return rows

    def close(self, cause: Exception | None = None) -> None:
        if not self.is_closed:
            self.is_closed = True
            self._loop.remove_reader(self._socket)
            self._loop.remove_writer(self._socket)
            self._libpq.finish()
            if self._answered and not self._answered.done():
                self._answered.set_exception(cause or psycopg.OperationalError("the connection was closed"))

    async def _wait(self, answered: asyncio.Future[None]) -> None:
        """A large request may take any time, as long as its bytes move."""
        while not answered.done():
            before = self._exchanges
            await asyncio.wait([answered], timeout=self._silence_seconds)
            if self._exchanges == before and not answered.done():
                raise TimeoutError
        answered.result()

    def _send(
        self, statements: list[tuple[str, list[bytes | None], list[int]]]
    ) -> list[tuple[str, bytes | None]]:
        """Gives the SQL behind each result to come, with a name where that result is of preparing it."""
        sent: list[tuple[str, bytes | None]] = []
        new: dict[str, bytes] = {}
        for sql, params, formats in statements:
            name = self._prepared.get(sql) or new.get(sql)
            if name is None and len(self._prepared) < MAX_PREPARED:
                self._names += 1
                name = new[sql] = b"s%d" % self._names
                self._libpq.send_prepare(name, sql.encode())
                sent.append((sql, name))
            if name:
                self._libpq.send_query_prepared(name, params, formats)
            else:
                self._libpq.send_query_params(sql.encode(), params, None, formats)
            sent.append((sql, None))
        self._libpq.pipeline_sync()
        if self._libpq.flush():
            self._loop.add_writer(self._socket, self._write)
        return sent

    def _write(self) -> None:
        self._loop.remove_writer(self._socket)
        self._exchange()

    def _exchange(self) -> None:
        answered = self._answered
        self._exchanges += 1
        try:
            self._libpq.consume_input()
            if self._libpq.flush():
                self._loop.add_writer(self._socket, self._write)
            while answered and not answered.done() and not self._libpq.is_busy():
                result = self._libpq.get_result()
                if result and result.status == ExecStatus.PIPELINE_SYNC:
                    answered.set_result(None)
                elif result:
                    self._results.append(result)
                elif self._libpq.status == ConnStatus.BAD:
                    raise psycopg.OperationalError("the connection was lost")
        except psycopg.Error as error:
            self.close(error)
            return
        while notification := self._libpq.notifies():
            if self._on_notify:
                self._loop.call_soon(self._on_notify, notification.extra.decode())

    def _rows(self, result: PGresult) -> Rows:
        if not result.ntuples:
            return ()
        self._loader.set_pgresult(result)
        return self._loader.load_rows(0, result.ntuples, tuple)


def _encode(params: Sequence[object]) -> tuple[list[bytes | None], list[int]]:
    """With no types of their own, so that the server infers them from the query, once."""
    formats: list[int] = [Format.BINARY if isinstance(value, bytes) else Format.TEXT for value in params]
    return [_as_bytes(value) for value in params], formats


def _as_bytes(value: object) -> bytes | None:
    if value is None or isinstance(value, bytes):
        return value
    text = str(int(value) if isinstance(value, bool) else value)
    if "\0" in text:  # libpq would end the text there
        raise ValueError("PostgreSQL cannot store the character NUL")
    return text.encode()
