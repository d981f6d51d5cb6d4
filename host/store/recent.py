"""What was said in a conversation outside its turns, and people's time zones and notes. All of it lives in `state`."""

import time
from collections.abc import Awaitable
from typing import NamedTuple

from msgspec.json import Decoder

from ...hooks.messages import InboundMessage, Record
from .database import Database, Written
from .values import to_json

CHATTER_SCOPE = "chatter"
CHATTER_SECONDS = 3600
ASIDE_SCOPE = "aside"
ASIDE_SECONDS = 7 * 86400
MAX_ASIDES = 10
TIMEZONE_SCOPE = "timezone"
"""Its keys are identities. Those of the other two scopes are `<queue> <id>`, and for chatter then its message's id."""
NOTE_PREFIX = "memory\n"
"""Starts a note's key, in its person's scope or in a household's."""
END_OF_NOTES = "memory\v"

_IN_QUEUE = "key >= $1 || ' ' AND key < $1 || '!'"
_FOR_TURN = f"""SELECT scope, key, value FROM state WHERE scope = '{ASIDE_SCOPE}' AND {_IN_QUEUE} AND expires > $2
UNION ALL SELECT scope, key, value FROM state WHERE scope = '{TIMEZONE_SCOPE}' AND key = $3
UNION ALL SELECT scope, key, value FROM state WHERE scope = $4 AND key >= $6 AND key < $7
UNION ALL SELECT scope, key, value FROM state WHERE scope = $5 AND key >= $6 AND key < $7"""


class Aside(Record, frozen=True):
    """What a job or a plugin said in a chat. It waits for the chat's next turn, which adds it to the history."""

    text: str
    at: float
    is_untrusted: bool = False
    sender: str | None = None
    """The key of the person whose job or message it came from."""


class Waiting(NamedTuple):
    asides: dict[str, Aside]
    """By key, oldest first."""
    timezone: str | None
    notes: dict[str, str]
    """As JSON, by key: the sender's and the household's."""


def household_scope(agent_id: str) -> str:
    """Each agent has its own, since another may serve the public."""
    return f"household:{agent_id}"


_aside = Decoder(Aside).decode
_message = Decoder(InboundMessage).decode
_zone = Decoder(str).decode


class RecentTable:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add_chatter(self, queue: str, id: int, message: InboundMessage, keep: int) -> Written:
        said_at = min(time.time(), message.timestamp or time.time())
        key = f"{_key(queue, id)} {message.message_id}"
        return self._add(CHATTER_SCOPE, queue, key, to_json(message), said_at + CHATTER_SECONDS, keep)

    def remove_chatter(self, queue: str, message_id: str) -> Written:
        """With its edits."""
        sql = f"""DELETE FROM state
        WHERE scope = '{CHATTER_SCOPE}' AND {_IN_QUEUE} AND substr(key, length($2) + 2) = $3"""
        return self._db.write(sql, queue, _key(queue, 0), message_id)

    async def chatter(self, queue: str, before: int) -> list[InboundMessage]:
        sql = f"""SELECT value FROM state
        WHERE scope = '{CHATTER_SCOPE}' AND {_IN_QUEUE} AND key < $2 AND expires > $3 ORDER BY key"""
        rows = await self._db.fetch(sql, queue, _key(queue, before), time.time())
        return [_message(value) for (value,) in rows]

    def add_aside(self, queue: str, id: int, aside: Aside) -> Written:
        return self._add(
            ASIDE_SCOPE, queue, _key(queue, id), to_json(aside), aside.at + ASIDE_SECONDS, MAX_ASIDES
        )

    def remove_aside(self, queue: str, id: int) -> Written:
        return self._db.write("DELETE FROM state WHERE scope = $1 AND key = $2", ASIDE_SCOPE, _key(queue, id))

    def for_turn(self, queue: str, identity: str, own_scope: str, agent_id: str) -> Written:
        """Pass the result to `waiting`. Asked just before the session is read, it shares that round trip."""
        notes = (own_scope, household_scope(agent_id), NOTE_PREFIX, END_OF_NOTES)
        return self._db.write(_FOR_TURN, queue, time.time(), identity, *notes)

    @staticmethod
    def waiting(loaded: Written) -> Waiting:
        asides: dict[str, Aside] = {}
        notes: dict[str, str] = {}
        zone = None
        for scope, key, value in sorted(map(tuple, loaded.result()[0])):
            if scope == ASIDE_SCOPE:
                asides[key] = _aside(value)
            elif scope == TIMEZONE_SCOPE:
                zone = _zone(value)
            else:
                notes[key] = value
        return Waiting(asides, zone, notes)

    def clear(self, queue: str) -> Awaitable[object]:
        scopes = f"scope IN ('{CHATTER_SCOPE}', '{ASIDE_SCOPE}')"
        return self._db.write(f"DELETE FROM state WHERE {scopes} AND {_IN_QUEUE}", queue)

    def _add(self, scope: str, queue: str, key: str, value: str, expires: float, keep: int) -> Written:
        add = "INSERT INTO state (scope, key, expires, value) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING"
        here = f"FROM state WHERE scope = $2 AND {_IN_QUEUE}"
        trim = f"DELETE {here} AND key NOT IN (SELECT key {here} ORDER BY key DESC LIMIT $3)"
        return self._db.run((add, (scope, key, expires, value)), (trim, (queue, scope, keep)))


def _key(queue: str, id: int) -> str:
    return f"{queue} {id:020d}"
