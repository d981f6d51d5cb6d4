"""Copies a SQLite store into an empty PostgreSQL one, and reads it all back before committing."""

import hashlib
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from typing import Any

from .database import StoreError
from .postgres import Connection, Postgres
from .sqlite import Sqlite

PAGE = 5000
_PAGES = {"attachment_pieces": 20}
_TRANSIENT = ("signals", "hosts", "leases")
_NO_LIMIT = 7 * 86400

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
    names = await source.fetch(
        "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
    )
    tables = [name for (name,) in names if name not in _TRANSIENT]
    connection, counts = target.direct(), dict[str, int]()
    async with connection.transaction():
        await connection.execute(
            "SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0"
        )
        await connection.execute(f"LOCK TABLE hosts, {', '.join(tables)}")
        for table in ("hosts", *tables):
            if await connection.fetchval(f"SELECT 1 FROM {table} LIMIT 1"):
                raise StoreError(
                    f"PostgreSQL at {target.address} is in use ({table} has rows): copy into an empty database"
                )
        for table in tables:
            counts[table] = await _copy_table(source, connection, table, progress)
    return counts


async def _copy_table(source: Sqlite, connection: Connection, table: str, progress: Progress) -> int:
    [(total,)] = await source.fetch(f"SELECT count(*) FROM {table}")
    size = _PAGES.get(table, PAGE)
    written, found = _Digest(), _Digest()

    async def records() -> AsyncIterator[Sequence[Any]]:
        async for page in source.pages(f"SELECT * FROM {table}", size):
            written.add(page)
            progress("copying", table, written.count, total)
            for row in page:
                yield row

    await connection.copy_records_to_table(table, records=records(), timeout=_NO_LIMIT)
    cursor = await connection.cursor(f"SELECT * FROM {table}")
    while page := await cursor.fetch(size):
        found.add(page)
        progress("verifying", table, found.count, total)
    if (found.count, found.sum) != (total, written.sum):
        raise StoreError(f"the table {table} did not read back the same, so nothing was copied")
    return total
