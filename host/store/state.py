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
        found = await self.raw(scope, key)
        return None if found is None else msgspec.json.decode(found, type=type)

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

    async def raw(self, scope: str, key: str) -> str | None:
        """The value's JSON, for `swap`."""
        sql = f"SELECT value FROM state WHERE scope = $1 AND {_LIVE} AND key = $3"
        rows = await self._db.fetch(sql, scope, time.time(), key)
        return rows[0][0] if rows else None

    async def swap(self, scope: str, key: str, old: str | None, new: object, seconds: float | None) -> bool:
        """Write `new`, or with `None` delete, only if `raw` would still give `old`."""
        now = time.time()
        row = (scope, key, None if seconds is None else now + seconds, to_json(new))
        if new is None:
            sql = "DELETE FROM state WHERE scope = $1 AND key = $2 AND value = $3 RETURNING 1"
            return old is None or bool(await self._db.fetch(sql, scope, key, old))
        if old is None:
            sql = """INSERT INTO state (scope, key, expires, value) VALUES ($1, $2, $3, $4) ON CONFLICT (scope, key)
            DO UPDATE SET expires = excluded.expires, value = excluded.value WHERE state.expires <= $5 RETURNING 1"""
            return bool(await self._db.fetch(sql, *row, now))
        sql = "UPDATE state SET expires = $3, value = $4 WHERE scope = $1 AND key = $2 AND value = $5 RETURNING 1"
        return bool(await self._db.fetch(sql, *row, old))
