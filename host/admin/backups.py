"""Copies a SQLite store out while it is in use, and back in while it is not."""

import contextlib
import sqlite3
import time
from pathlib import Path
from typing import Any

from ..config import Config
from ..config.loading import dotenv_beside
from ..plugins.discovery import installed_folder
from ..store import Store, StoreError, database_for
from ..store.cursors import CHECKPOINT_SCOPE
from ..store.database import migrations_after
from ..store.sqlite import Sqlite, way_back_from_rescue


async def back_up(config: Config, target: Path) -> None:
    db = _sqlite(config, "pg_dump --format=custom --file=FILE URL")
    if not db.path.exists():
        if way_back := way_back_from_rescue(db.path):
            raise StoreError(f"the store {db.path} is gone. {way_back}")
        raise StoreError(f"there is no store at {db.path} yet")
    try:
        target.touch(mode=0o600, exist_ok=False)
    except FileExistsError:
        raise StoreError(f"{target} exists, and a backup overwrites nothing. Choose another name") from None
    except OSError as error:
        raise StoreError(f"cannot write {target}: {error.strerror}") from None
    try:
        async with Store(db):
            await db.backup(target)
        _replace_cursors(target, None)
    except BaseException as error:
        target.unlink()
        if isinstance(error, sqlite3.Error):
            raise StoreError(f"cannot copy {db.path} to {target}: {error}") from None
        raise


def left_out(config: Config) -> dict[str, Path]:
    """What else a move to another machine needs."""
    files = {"the config": config.file, "its secrets": dotenv_beside(config.file)}
    folders = {"installed plugins": installed_folder(config), "the workspace": config.workspace}
    folders["channels' own files, such as Matrix keys"] = config.state_dir / "channels"
    folders |= {f"the workspace of {name}": config.workspace_of(name) for name in config.settings.agents}
    return {what: path.absolute() for what, path in files.items() if path and path.exists()} | {
        what: path for what, path in folders.items() if any(path.glob("[!.]*"))
    }


def restore(config: Config, backup: Path) -> Path | None:
    """Gives the name under which the replaced store is kept, if there was one."""
    db = _sqlite(config, "pg_restore --clean --dbname=URL FILE")
    if damage := damage_in(backup):
        raise StoreError(damage)
    incoming = db.path.with_name(f"{db.path.name}.incoming")
    kept = (
        db.path.with_name(f"{db.path.name}.replaced-{time.time_ns() // 10**6}") if db.path.exists() else None
    )
    with db.claim_for_host():
        try:
            incoming.unlink(missing_ok=True)
            incoming.touch(mode=0o600)
            with contextlib.closing(_read_only(backup)) as source:
                source.execute("VACUUM INTO ?", (str(incoming),))
            _replace_cursors(incoming, db.path if kept else None)
            for suffix in ("", "-wal", "-shm"):  # a log left in place would be replayed into the copy
                if (old := Path(f"{db.path}{suffix}")).exists():
                    old.rename(f"{kept}{suffix}") if kept else old.unlink()
            incoming.rename(db.path)
        except (OSError, sqlite3.Error) as error:
            raise StoreError(f"cannot restore {backup} to {db.path}: {error}") from None
    return kept


def _replace_cursors(copy: Path, present: Path | None) -> None:
    """From a copy's own cursors, a channel would fetch again all that was answered since the copy was made.

    The present store's are right if it has seen all that the copy has. With none, nothing is fetched.
    """
    columns = "account, conversation, position, at"
    latest = "SELECT coalesce(max(id), 0) FROM inbox"
    cursors: list[Any] = []
    checkpoints: list[Any] = []
    with contextlib.closing(sqlite3.connect(copy)) as target, target:
        if present:
            with contextlib.suppress(sqlite3.Error), contextlib.closing(_read_only(present)) as source:
                if source.execute(latest).fetchone() >= target.execute(latest).fetchone():
                    cursors = source.execute(f"SELECT {columns} FROM cursors").fetchall()
                    sql = "SELECT scope, key, expires, value FROM state WHERE scope = ?"
                    checkpoints = source.execute(sql, (CHECKPOINT_SCOPE,)).fetchall()
        target.execute("DELETE FROM cursors")
        target.execute("DELETE FROM state WHERE scope = ?", (CHECKPOINT_SCOPE,))
        target.executemany(f"INSERT INTO cursors ({columns}) VALUES (?, ?, ?, ?)", cursors)
        target.executemany("INSERT INTO state (scope, key, expires, value) VALUES (?, ?, ?, ?)", checkpoints)


def damage_in(file: Path) -> str | None:
    """Why the file cannot serve as a store, if it cannot."""
    try:
        with contextlib.closing(_read_only(file)) as connection:
            if (verdict := connection.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                return f"{file} is damaged: {verdict}"
            connection.execute("SELECT 1 FROM inbox, outbox, people LIMIT 0")
            migrations_after(connection.execute("PRAGMA user_version").fetchone()[0])
    except sqlite3.Error as error:
        return f"{file} is not a replylane store: {error}"
    return None


def _read_only(file: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{file.absolute().as_uri()}?mode=ro", uri=True)


def _sqlite(config: Config, instead: str) -> Sqlite:
    if not isinstance(db := database_for(config), Sqlite):
        raise StoreError(f"the store is in PostgreSQL, which has a tool for this: {instead}")
    return db
