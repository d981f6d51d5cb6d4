"""What needs an owner. Any part opens an alert under the name of its cause, and closes it when that is over."""

import time
from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct
from msgspec.json import Decoder

from ...dispatcher.secrets import Secrets
from ...hooks.language import Phrase, Text, _
from .database import Database, Written
from .state import StateTable
from .usage import day_of
from .values import to_json

SCOPE = "alert"
TOLD_SCOPE = "told"
CAPPED = "capped:"


class Alert(Struct, omit_defaults=True):
    text: str
    """Plain sentences with no message text. The first says what is wrong, and the all-clear quotes it."""
    since: float
    until: float | None = None
    """When it lapses, with no all-clear."""
    phrase: Phrase | None = None

    @property
    def words(self) -> str:
        """Its text, ready to be translated."""
        return Text(self.phrase) if self.phrase else self.text


class Situation(NamedTuple):
    alerts: dict[str, Alert]
    held: dict[str, int]
    """The ids of the held items, under keys that change when a reply is held anew."""
    told: dict[str, str]
    """By owner, as JSON: what they know already."""


_alert = Decoder(Alert).decode

_SITUATION = f"""SELECT scope, key, value FROM state
WHERE scope IN ('{SCOPE}', '{TOLD_SCOPE}') AND (expires IS NULL OR expires > $1)
UNION ALL SELECT 'held', CAST(id AS TEXT), CAST(CAST(since * 1000 AS BIGINT) AS TEXT) FROM outbox
WHERE state = 'held'
UNION ALL SELECT 'held', CAST(id AS TEXT), '' FROM inbox WHERE job IS NOT NULL AND phase = 'held'"""


def cap_cause(key: str, cap: object) -> str:
    """It names the day and the cap, so the cause is over when either changes."""
    return f"{CAPPED}{key}:{cap}:{day_of(time.time())}"


class AlertTable:
    def __init__(self, db: Database, secrets: Secrets) -> None:
        self._db = db
        self._secrets = secrets

    def open(self, cause: str, text: str, *, seconds: float | None = None) -> Written:
        """It changes nothing while that cause is open, on any host. With `seconds`, it lapses by itself."""
        now = time.time()
        until = now + seconds if seconds else None
        sql = """INSERT INTO state (scope, key, expires, value) VALUES ($1, $2, $3, $4) ON CONFLICT (scope, key)
        DO UPDATE SET expires = excluded.expires, value = excluded.value WHERE state.expires < $5"""
        masked = self._secrets.mask(str(text))
        phrase = text.phrase if isinstance(text, Text) and masked == text else None
        alert = to_json(Alert(masked, now, until, phrase))
        return self._db.write(sql, SCOPE, cause, until, alert, now)

    def close(self, cause: str) -> Written:
        return self._db.write("DELETE FROM state WHERE scope = $1 AND key = $2", SCOPE, cause)

    def cap_reached(self, key: str, cap: float, whose: Text) -> Written:
        """For a daily cap under `[limits]`."""
        text = _(
            "{whose} has reached limits.{key} ({cap:,}). "
            "Messages past it are refused until midnight UTC, unless you raise it.",
            whose=whose,
            key=key,
            cap=cap,
        )
        return self.open(cap_cause(key, cap), text)

    async def keep_only(self, prefix: str, wanted: Mapping[str, str]) -> None:
        """Of the causes with this prefix, have just these open, with these texts."""
        standing = await StateTable(self._db).items(SCOPE, Alert, prefix)
        for cause in sorted(standing.keys() ^ wanted.keys()):  # one order, so that hosts cannot deadlock
            if cause in wanted:
                self.open(cause, wanted[cause])
            else:
                self.close(cause)

    async def current(self) -> dict[str, Alert]:
        return await StateTable(self._db).items(SCOPE, Alert)

    async def situation(self) -> Situation:
        found = Situation({}, {}, {})
        for kind, key, value in await self._db.fetch(_SITUATION, time.time()):
            if kind == SCOPE:
                found.alerts[key] = _alert(value)
            elif kind == TOLD_SCOPE:
                found.told[key] = value
            else:
                found.held[f"{key} {value}"] = int(key)
        return found
