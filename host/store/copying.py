"""Copies a SQLite store into an empty PostgreSQL one, and reads it all back before committing."""

import graphlib
import hashlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import psycopg

from .database import StoreError
from .postgres import Postgres
from .postgres_pipeline import Connection
from .sqlite import Sqlite

PAGE = 5000
_PAGES = {"attachment_pieces": 20}
_TRANSIENT = ("signals", "hosts", "leases", "commits")

Progress = Callable[[str, str, int, int], None]
"""Takes the phase, the table, the rows done and the rows in all."""


class _Digest:
    """Of a table's rows, in any order."""

    def __init__(self) -> None:
        self.count = self.sum = 0

    def add(self, rows: Iterable[Sequence[Any]]) -> None:
        for row in rows:
            self.count += 1
            self.sum += int.from_bytes(hashlib.sha256(repr(tuple(row)).encode()).digest())


async def copy_store(source: Sqlite, target: Postgres, progress: Progress) -> dict[str, int]:
    """Gives the rows copied, by table. On any failure the target stays empty."""
    tables = [name for name in await _tables(source) if name not in _TRANSIENT]
    try:
        async with await target.connect_apart() as connection, connection.transaction():
            await connection.execute(
                "SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0"
            )
            await connection.execute(f"LOCK TABLE hosts, {', '.join(tables)}".encode())
            for table in ("hosts", *tables):
                if (await connection.execute(f"SELECT 1 FROM {table} LIMIT 1".encode())).rowcount:
                    raise StoreError(
                        f"PostgreSQL at {target.address} is in use ({table} has rows): copy into an empty database"
                    )
            return {table: await _copy_table(source, connection, table, progress) for table in tables}
    except psycopg.Error as error:
        cause = str(error).partition("\n")[0]  # the lines after it can quote the row
        raise StoreError(f"PostgreSQL refused the copy, so nothing was copied: {cause}") from None


async def _tables(source: Sqlite) -> Iterable[str]:
    """Each after those that it refers to. A file that was rebuilt from a dump may list them in any order."""
    sql = """SELECT name, "table" FROM sqlite_master LEFT JOIN pragma_foreign_key_list(name)
    WHERE type = 'table' AND name NOT LIKE 'sqlite%'"""
    order = graphlib.TopologicalSorter[str]()
    for name, parent in await source.fetch(sql):
        order.add(name, *([parent] if parent else ()))
    return order.static_order()


async def _copy_table(source: Sqlite, connection: Connection, table: str, progress: Progress) -> int:
    [(total,)] = await source.fetch(f"SELECT count(*) FROM {table}")
    size = _PAGES.get(table, PAGE)
    written, found = _Digest(), _Digest()
    async with connection.cursor().copy(f"COPY {table} FROM STDIN".encode()) as copy:
        async for page in source.pages(f"SELECT * FROM {table}", size):
            written.add(page)
            progress("copying", table, written.count, total)
            for row in page:
                await copy.write_row(row)
    async with connection.cursor("verifying") as cursor:
        await cursor.execute(f"SELECT * FROM {table}".encode())
        while page := await cursor.fetchmany(size):
            found.add(page)
            progress("verifying", table, found.count, total)
    if (found.count, found.sum) != (total, written.sum):
        raise StoreError(f"the table {table} did not read back the same, so nothing was copied")
    return total
