"""What may be done without a question, because somebody pressed Always. Each is filed under its person."""

import hashlib
import time
from collections.abc import Sequence
from typing import Literal

from msgspec.json import Decoder
from msgspec.structs import replace

from ...hooks.messages import Record
from .database import Database, Written
from .personal import IS_PERSONAL, prefix_of, scope_of
from .state import StateTable

OFFER_SECONDS = 30 * 86400
_GRANTED = prefix_of("(permissions)")  # no plugin can have such an id
_OFFERED = prefix_of("(offered permissions)")
_ANYONES = f"{IS_PERSONAL} AND (expires IS NULL OR expires > $1)"


class Permission(Record, frozen=True):
    identity: str
    """Whose turns it is for."""
    kind: Literal["site", "chat", "tool", "command"]
    subject: str
    within: str = ""
    """The one job or session in which it holds, if not in all."""
    question: str = ""
    """The plugin and title, where it answers a plugin's question."""
    since: float = 0

    @property
    def id(self) -> str:
        values = (self.identity, self.kind, self.subject, self.within, self.question)
        return hashlib.sha256(ascii(values).encode()).hexdigest()[:16]


class Offer(Record, frozen=True):
    """What an unattended run left out, until a press grants it."""

    permissions: tuple[Permission, ...]
    decider: str | None
    """The person who may press, beside the owners."""
    at: float


_permission = Decoder(Permission).decode
_offer = Decoder(Offer).decode


class PermissionTable:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._state = StateTable(db)

    async def has(self, permission: Permission) -> bool:
        return bool(await self._state.raw(scope_of(permission.identity), _GRANTED + permission.id))

    async def grant(self, permissions: Sequence[Permission], seconds: float | None = None) -> None:
        for each in permissions:
            granted = replace(each, since=time.time())
            await self._state.set(scope_of(each.identity), _GRANTED + each.id, granted, seconds)

    def revoke(self, permission: Permission) -> Written:
        return self._state.delete(scope_of(permission.identity), _GRANTED + permission.id)

    async def all(self) -> list[Permission]:
        """Oldest first."""
        sql = f"SELECT value FROM state WHERE {_ANYONES} AND key >= $2 AND key < $3"
        rows = await self._db.fetch(sql, time.time(), _GRANTED, _GRANTED + "\U0010ffff")
        return sorted((_permission(value) for (value,) in rows), key=lambda each: each.since)

    def offer(self, id: str, offer: Offer) -> Written:
        return self._state.set(scope_of(offer.permissions[0].identity), _OFFERED + id, offer, OFFER_SECONDS)

    async def offered(self, id: str) -> Offer | None:
        sql = f"SELECT value FROM state WHERE {_ANYONES} AND key = $2"
        rows = await self._db.fetch(sql, time.time(), _OFFERED + id)
        return _offer(rows[0][0]) if rows else None

    async def accept(self, id: str, offer: Offer) -> None:
        await self.grant(offer.permissions)
        await self._state.delete(scope_of(offer.permissions[0].identity), _OFFERED + id)
