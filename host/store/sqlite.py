"""SQLite on a thread of its own: WAL, with commits synced unless a request says that it can wait."""

import asyncio
import contextlib
import functools
import os
import sqlite3
import time
from collections.abc import AsyncIterator, Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from .database import (
    Database,
    Rows,
    Statement,
    StoreError,
    StoreInUse,
    StoreUnavailable,
    Written,
    migrations_after,
    writes,
)

T = TypeVar("T")

PAGE_BYTES = 4096
PRAGMAS = (
    "journal_mode = WAL",
    "synchronous = FULL",
    "secure_delete = ON",
    "foreign_keys = ON",
)
SIGNAL_POLL_SECONDS = 0.2
SCRUB_AFTER_SECONDS = 0.05
PASSING_FAULTS = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY)
DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
RESCUED = "rescued-{}.db"
"""Beside the store. The number is the time."""
WAY_BACK = (
    "Stop the host and run `replylane backup FILE --restore`. With no backup, salvage it with the sqlite3 "
    "program's `.recover`, or move it away to start empty"
)


@functools.cache
def _translate(sql: str) -> str:
    return sql.replace("$", "?")


def _code_of(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _connect_privately(path: Path, timeout: float) -> sqlite3.Connection:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():
        path.touch(mode=0o600)  # SQLite gives its side files the same mode
    return sqlite3.connect(path, isolation_level=None, timeout=timeout)


def way_back_from_rescue(path: Path) -> str | None:
    """For a store that is gone, if a host saved a copy when it noticed."""
    copy = max(path.parent.glob(RESCUED.format("*")), default=None)
    return copy and _restore_advice(copy)


def _restore_advice(copy: Path) -> str:
    return f"All that it held is saved: stop the host and run `replylane backup {copy} --restore`"


class Sqlite(Database):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        self._scrub: asyncio.TimerHandle | None = None
        self._inodes: dict[str, int] = {}
        """Of the files that are open. SQLite goes on writing to one that is deleted or replaced."""
        self._written_at = 0
        self._syncs = True
        self._damage: str | None = None
        """Once set, it stays, and nothing more is read or written."""
        self._thread = ThreadPoolExecutor(1, "replylane-store")

    async def open(self) -> None:
        try:
            self._connection = await self._on_thread(self._connect)
        except (OSError, sqlite3.Error) as error:
            self._thread.shutdown()
            if _code_of(error) in DAMAGE:
                raise StoreError(self._damaged(error)) from None
            raise StoreError(f"cannot open the store {self.path}: {error}") from None

    def signal(self, topic: str, body: str = "") -> Written:
        return self.write("INSERT INTO signals (topic, body) VALUES ($1, $2)", topic, body)

    async def listen(self, on_signal: Callable[[str, str], None]) -> None:
        while True:
            if await self.fetch("SELECT 1 FROM signals LIMIT 1"):
                for topic, body in await self.fetch("DELETE FROM signals RETURNING topic, body"):
                    on_signal(topic, body)
            await asyncio.sleep(SIGNAL_POLL_SECONDS)

    @contextlib.contextmanager
    def claim_for_host(self) -> Generator[None]:
        """SQLite's own file lock, on a file beside the store. The system frees it when a host is killed."""
        try:
            lock = _connect_privately(self.path.with_suffix(".lock"), timeout=0)
        except (OSError, sqlite3.Error) as error:
            raise StoreError(f"cannot open the store {self.path}: {error}") from None
        with contextlib.closing(lock):
            try:
                lock.execute("BEGIN EXCLUSIVE")
            except sqlite3.OperationalError:
                raise StoreInUse(self.path) from None
            yield

    def erasable(self, value: object) -> str:
        """Moving a row can leave a copy of its first page's worth. What lies past that is zeroed when freed."""
        return (" " * PAGE_BYTES if self.may_redact else "") + super().erasable(value)

    async def rebuild(self) -> None:
        try:
            await self._on_thread(self._connection.execute, "VACUUM")
        except sqlite3.OperationalError as error:
            raise StoreError(
                f"the rows are deleted, but {self.path} may still hold traces of them: {error}"
            ) from None
        await self._scrub_now()

    def scrub_soon(self) -> None:
        """Deleted rows are zeroed in the database itself, but their old pages stay in the log until it is cut."""
        self._scrub = self._scrub or asyncio.get_running_loop().call_later(
            SCRUB_AFTER_SECONDS, self._scrub_now
        )

    def _scrub_now(self) -> asyncio.Future[None]:
        def cut_log() -> None:
            if self._damage:
                return
            with contextlib.suppress(sqlite3.DatabaseError):  # the next commit reports a full disk, or damage
                self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

        self._scrub = None
        return self._on_thread(cut_log)

    async def backup(self, target: Path) -> None:
        """Write a consistent copy, while a host may be running."""
        await self._on_thread(lambda: self._connection.execute("VACUUM INTO ?", (str(target),)).fetchall())

    async def pages(self, sql: str, size: int) -> AsyncIterator[Rows]:
        cursor = await self._on_thread(self._connection.execute, sql)
        while page := await self._on_thread(cursor.fetchmany, size):
            yield page

    def _on_thread(self, function: Callable[..., T], *args: Any) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._thread, function, *args)

    async def _execute(self, statements: list[Statement], must_sync: bool) -> list[Rows]:
        return await self._on_thread(self._transact, statements, must_sync)

    async def _disconnect(self) -> None:
        if self._scrub:
            self._scrub.cancel()
            await self._scrub_now()
        await self._on_thread(self._connection.close)
        self._thread.shutdown()

    def _connect(self) -> sqlite3.Connection:
        connection = _connect_privately(self.path, timeout=5)
        for pragma in PRAGMAS:
            connection.execute(f"PRAGMA {pragma}").fetchall()

        def due() -> list[tuple[int, str]]:
            return migrations_after(connection.execute("PRAGMA user_version").fetchone()[0])

        if due():
            connection.execute("BEGIN IMMEDIATE")  # another process may be migrating too
            for version, script in due():
                for statement in script.split(";\n"):
                    connection.execute(statement)
                connection.execute(f"PRAGMA user_version = {version}")
            connection.execute("COMMIT")
        files = (Path(f"{self.path.resolve()}{suffix}") for suffix in ("", "-wal", "-shm"))
        self._inodes = {str(file): file.stat().st_ino for file in files if file.exists()}
        return connection

    def _transact(self, statements: list[Statement], must_sync: bool) -> list[Rows]:
        if self._damage:
            raise StoreUnavailable(self._damage)
        execute, is_writing = self._connection.execute, writes(statements)
        try:
            if is_writing and must_sync != self._syncs:
                execute(f"PRAGMA synchronous = {'FULL' if must_sync else 'NORMAL'}")
                self._syncs = must_sync
            execute("BEGIN IMMEDIATE" if is_writing else "BEGIN")
            if must_sync and self._has_unsynced:
                execute("PRAGMA application_id = 0")  # a commit that changes no page syncs nothing
            results: list[Rows] = [execute(_translate(sql), params).fetchall() for sql, params in statements]
            execute("COMMIT")
        except Exception as error:
            self._connection.rollback()
            if _code_of(error) in DAMAGE:
                self._damage = self._damaged(error)
                raise StoreUnavailable(self._damage) from None
            if _code_of(error) in PASSING_FAULTS:
                self._check_files()
                raise StoreUnavailable(f"cannot write to {self.path}: {error}") from None
            raise
        if must_sync or not is_writing:  # what is unsynced is checked by the sync that follows it
            self._check_files()
        if is_writing:
            self._has_unsynced = not must_sync
        return results

    def _check_files(self) -> None:
        """After the commit, so that none is reported that the next start would not find."""
        for number, (file, inode) in enumerate(self._inodes.items()):
            try:
                found = os.stat(file)  # noqa: PTH116 (a Path costs more than the call)
            except OSError:
                found = None
            if found is None or found.st_ino != inode:
                self._damage = f"{file} was deleted or replaced while in use. {self._rescue()}"
                raise StoreUnavailable(self._damage)
            if number == 0 and found.st_mtime_ns != self._written_at:
                self._written_at = found.st_mtime_ns
                # The cache would hide what another program wrote over the file.
                self._connection.execute("PRAGMA shrink_memory")

    def _rescue(self) -> str:
        """The open files are whole until they are closed. Gives the way back."""
        copy = self.path.with_name(RESCUED.format(time.time_ns() // 10**6))
        try:
            copy.touch(mode=0o600)
            self._connection.execute("VACUUM INTO ?", (str(copy),))
        except (OSError, sqlite3.Error):
            with contextlib.suppress(OSError):
                copy.unlink()
            return "Stop the host and run `replylane backup FILE --restore`, or start again with what is left"
        return _restore_advice(copy)

    def _damaged(self, error: Exception) -> str:
        return f"the store {self.path} is damaged ({error}). {WAY_BACK}"
