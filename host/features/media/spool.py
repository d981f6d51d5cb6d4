"""Voice notes and pictures on their way out. They lie outside the workspace, where no tool reads them."""

import asyncio
import os
import shutil
from pathlib import Path

from ...store.database import Database
from ...store.retention import EVERY_SECONDS, regularly


class Spool:
    """Each file has a folder, whose name is the id of its outbox row, or stands in that row."""

    def __init__(self, folder: Path, db: Database) -> None:
        self._folder = folder
        self._db = db

    def path(self, key: str, name: str) -> Path:
        return self._folder / key / name

    async def write(self, path: Path, data: bytes) -> None:
        await asyncio.to_thread(_write, path, data)

    async def tidy_regularly(self) -> None:
        await regularly(self.tidy)

    async def tidy(self, now: float) -> None:
        sql = "SELECT 1 FROM outbox WHERE CAST(id AS TEXT) = $1 OR letter LIKE '%' || $1 || '%' LIMIT 1"
        for folder in await asyncio.to_thread(self._made_before, now - EVERY_SECONDS):
            if not await self._db.fetch(sql, folder.name):
                await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)

    def _made_before(self, moment: float) -> list[Path]:
        return [each for each in self._folder.glob("*") if each.stat().st_mtime < moment]


def _write(path: Path, data: bytes) -> None:
    """Whole or not at all, since a file that is found after a crash is sent."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    partial = path.with_suffix(".part")
    with partial.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)
