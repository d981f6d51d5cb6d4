"""What plugins keep about a person. It is filed under the person, so no plugin's help is needed to find it."""

import time
from collections.abc import Iterable
from typing import Any

from .database import Database
from .state import StateTable

_SCOPE = "person:"
_END_OF_SCOPES = "person;"


def scope_of(identity: str) -> str:
    return _SCOPE + identity


def prefix_of(plugin_id: str) -> str:
    return f"{plugin_id}\n"


class PersonalState:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def identities(self, plugin_id: str) -> list[str]:
        sql = """SELECT DISTINCT scope FROM state WHERE scope >= $1 AND scope < $2 AND key >= $3 AND key < $4
        AND (expires IS NULL OR expires > $5) ORDER BY scope"""
        prefix = prefix_of(plugin_id)
        rows = await self._db.fetch(sql, _SCOPE, _END_OF_SCOPES, prefix, prefix + "\U0010ffff", time.time())
        return [scope.removeprefix(_SCOPE) for (scope,) in rows]

    async def export(self, identities: Iterable[str]) -> dict[str, dict[str, dict[str, Any]]]:
        """By identity, plugin and key."""
        found: dict[str, dict[str, dict[str, Any]]] = {}
        for identity in identities:
            values: dict[str, Any] = await StateTable(self._db).items(scope_of(identity))
            for name, value in values.items():
                plugin_id, _, key = name.partition("\n")
                found.setdefault(identity, {}).setdefault(plugin_id, {})[key] = value
        return found

    async def forget(self, identities: Iterable[str]) -> int:
        """Gives the number of values. `Database.rebuild` then takes their bytes out of the files."""
        sql = "DELETE FROM state WHERE scope = $1 RETURNING 1"
        return sum(map(len, await self._db.run(*((sql, (scope_of(each),)) for each in identities))))
