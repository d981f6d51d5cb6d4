"""Voice notes and pictures on their way out. They lie outside the workspace, where no tool reads them."""

import asyncio
import hashlib
import math
import os
import shutil
import uuid
from collections.abc import Sequence
from pathlib import Path

from ...store import Store
from ...store.database import Database
from ...store.personal import PersonalData, Subject
from ...store.retention import EVERY_SECONDS, regularly

FOLDER = "outgoing"


def new_key(identity: str) -> str:
    return _tag(identity) + uuid.uuid4().hex


def _tag(identity: str) -> str:
    return f"{hashlib.sha256(identity.encode()).hexdigest()[:12]}-"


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
        await self._delete_sent(await asyncio.to_thread(self._made_before, now - EVERY_SECONDS))

    async def drawn_for(self, identities: Sequence[str]) -> list[Path]:
        tags = tuple(map(_tag, identities))
        return [each for each in await self._all() if each.name.startswith(tags)]

    async def forget(self, identities: Sequence[str]) -> int:
        """With everyone's sent voice notes, which no longer say whose they were."""
        await self._delete_sent([each for each in await self._all() if each.name.isdigit()])
        return await self._delete_sent(await self.drawn_for(identities))

    async def _all(self) -> list[Path]:
        return await asyncio.to_thread(self._made_before, math.inf)

    async def _delete_sent(self, folders: list[Path]) -> int:
        sql = "SELECT 1 FROM outbox WHERE CAST(id AS TEXT) = $1 OR letter LIKE '%' || $1 || '%' LIMIT 1"
        sent = [folder for folder in folders if not await self._db.fetch(sql, folder.name)]
        for folder in sent:
            await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)
        return len(sent)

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


async def _export(store: Store, subject: Subject) -> list[str]:
    return list(map(str, await Spool(subject.state_dir / FOLDER, store.db).drawn_for(subject.identities)))


async def _forget(store: Store, subject: Subject) -> int:
    return await Spool(subject.state_dir / FOLDER, store.db).forget(subject.identities)


DRAWINGS = PersonalData("drawings", _export, _forget)
