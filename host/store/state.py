"""Small JSON values by scope and key, some of which expire."""

import time
from typing import Any, TypeVar

import msgspec

from .database import Database, Written
from .values import to_json

T = TypeVar("T")

_LIVE = "(expires IS NULL OR expires > $2)"


class StateTable:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def get(self, scope: str, key: str, type: type[T] | Any = Any) -> T | None:
        sql = f"SELECT value FROM state WHERE scope = $1 AND {_LIVE} AND key = $3"
        rows = await self._db.fetch(sql, scope, time.time(), key)
        return msgspec.json.decode(rows[0][0], type=type) if rows else None

    async def items(self, scope: str, type: type[T] | Any = Any, prefix: str = "") -> dict[str, T]:
        # Keys compare by code point, so this range is every key with the prefix.
        sql = f"SELECT key, value FROM state WHERE scope = $1 AND {_LIVE} AND key >= $3 AND key < $4 ORDER BY key"
        rows = await self._db.fetch(sql, scope, time.time(), prefix, prefix + "\U0010ffff")
        return {key: msgspec.json.decode(value, type=type) for key, value in rows}

    def set(self, scope: str, key: str, value: object, seconds: float | None = None) -> Written:
        sql = """INSERT INTO state (scope, key, expires, value) VALUES ($1, $2, $3, $4)
        ON CONFLICT (scope, key) DO UPDATE SET expires = excluded.expires, value = excluded.value"""
        return self._db.write(
            sql, scope, key, None if seconds is None else time.time() + seconds, to_json(value)
        )

    def delete(self, scope: str, key: str) -> Written:
        return self._db.write("DELETE FROM state WHERE scope = $1 AND key = $2", scope, key)
