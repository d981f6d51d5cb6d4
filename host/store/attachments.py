"""The files that people sent, each with its session."""

import time
from collections.abc import Iterable, Mapping
from typing import Literal

from msgspec import Struct
from msgspec.json import Decoder

from ...hooks.attachments import StoredAttachment
from .database import Database, Written
from .sessions import Session
from .values import Ids

PIECE_BYTES = 2**20
MIN_SIZE = 50_000
"""What a file counts against a quota at least, which bounds the number of rows."""

Part = Literal["original", "text", "pictures"]


class KeptFile(Struct, omit_defaults=True):
    attachment: StoredAttachment
    run_id: str
    turn: int
    """How many turns its session had before it."""
    heading: str = ""
    """The line that stands for it in its message. An image has none."""
    characters: int = 0
    shown: int = 0
    """How many of the characters its message holds."""
    checksums: tuple[int, ...] = ()
    """Of the pictures that its message holds."""
    picture_count: int = 0
    is_unread: bool = False
    has_secret: bool = False
    sender: str = ""
    """The key of the person whose turn read it."""
    quoted_from: str = ""
    """The name of its author, if it came with a quote."""

    @property
    def number(self) -> int:
        return self.attachment.number


_kept_file = Decoder(KeptFile).decode

_OVER_QUOTA = """DELETE FROM attachments WHERE id IN (
    SELECT id FROM (
        SELECT id, sum(size) OVER (ORDER BY id DESC) AS total FROM attachments WHERE is_kept = 1 {only}
    ) AS newer WHERE total > CAST($1 AS BIGINT)
)"""


class AttachmentTables:
    def __init__(self, db: Database, ids: Ids) -> None:
        self._db = db
        self._ids = ids

    async def add(self, session: Session, file: KeptFile, parts: Mapping[Part, bytes]) -> None:
        """It stays only if `keep` follows. Nothing is written for a session that was deleted meanwhile."""
        id = self._ids.next()
        size = max(MIN_SIZE, sum(map(len, parts.values())))
        left_by_a_crash = "DELETE FROM attachments WHERE session_id = $1 AND number = $2"
        insert = """INSERT INTO attachments (id, session_id, session_key, number, at, size, is_kept, about)
        SELECT $2, id, key, $3, $4, $5, 0, $6 FROM sessions WHERE id = $1"""
        await self._db.run(
            (left_by_a_crash, (session.id, file.number)),
            (insert, (session.id, id, file.number, time.time(), size, self._db.erasable(file))),
        )
        insert = """INSERT INTO attachment_pieces (id, part, seq, padding, data)
        SELECT id, $2, $3, $4, $5 FROM attachments WHERE id = $1"""
        for part, data in parts.items():
            # The last piece is always short, if need be empty, which tells `read` that it has them all.
            for seq, start in enumerate(range(0, len(data) + 1, PIECE_BYTES)):
                piece = data[start : start + PIECE_BYTES]
                await self._db.write(insert, id, part, seq, self._db.erasable(None), piece)

    def keep(self, session: Session, numbers: Iterable[int], quota: int, total_quota: int) -> Written:
        """Delete the rest of the turn's files, and then the oldest that are over a quota."""
        keep = "UPDATE attachments SET is_kept = 1 WHERE session_id = $1 AND number = $2"
        return self._db.run(
            *((keep, (session.id, number)) for number in numbers),
            ("DELETE FROM attachments WHERE session_id = $1 AND is_kept = 0", (session.id,)),
            (_OVER_QUOTA.format(only="AND session_key = $2"), (quota, session.key)),
            (_OVER_QUOTA.format(only=""), (total_quota,)),
        )

    async def of_session(self, session_id: str, run_id: str | None = None) -> list[KeptFile]:
        """Oldest first. With `run_id`, a file of any other unfinished turn is left out."""
        sql = "SELECT about, is_kept FROM attachments WHERE session_id = $1 ORDER BY number"
        files = ((_kept_file(about), is_kept) for about, is_kept in await self._db.fetch(sql, session_id))
        return [file for file, is_kept in files if is_kept or run_id in (None, file.run_id)]

    async def read(self, session_id: str, number: int, part: Part) -> bytes | None:
        """`None` if the file is gone, or has no such part."""
        sql = """SELECT data FROM attachments JOIN attachment_pieces USING (id)
        WHERE session_id = $1 AND number = $2 AND part = $3 AND seq = $4"""
        pieces: list[bytes] = []
        while not pieces or len(pieces[-1]) == PIECE_BYTES:
            rows = await self._db.fetch(sql, session_id, number, part, len(pieces))
            if not rows:
                return None
            [(piece,)] = rows
            pieces.append(piece)
        return b"".join(pieces)
