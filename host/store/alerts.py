"""What needs an owner. Any part opens an alert under the name of its cause, and closes it when that is over."""

import time

from msgspec import Struct

from ...dispatcher.secrets import Secrets
from .database import Database, Written
from .state import StateTable
from .values import to_json

SCOPE = "alert"


class Alert(Struct, omit_defaults=True):
    text: str
    """One or two plain sentences: what is wrong, and what to do. It holds no message text."""
    since: float


class AlertTable:
    def __init__(self, db: Database, secrets: Secrets) -> None:
        self._db = db
        self._secrets = secrets

    def open(self, cause: str, text: str, *, seconds: float | None = None) -> Written:
        """It changes nothing while that cause is open, on any host. With `seconds`, it lapses by itself."""
        now = time.time()
        sql = """INSERT INTO state (scope, key, expires, value) VALUES ($1, $2, $3, $4) ON CONFLICT (scope, key)
        DO UPDATE SET expires = excluded.expires, value = excluded.value WHERE state.expires < $5"""
        alert = to_json(Alert(self._secrets.mask(text), now))
        return self._db.write(sql, SCOPE, cause, seconds and now + seconds, alert, now)

    def close(self, cause: str) -> Written:
        return self._db.write("DELETE FROM state WHERE scope = $1 AND key = $2", SCOPE, cause)

    async def current(self) -> dict[str, Alert]:
        return await StateTable(self._db).items(SCOPE, Alert)
