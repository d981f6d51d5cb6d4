"""Each message's way, as steps with times. No message text is ever in them."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.json import Decoder, Encoder

from .database import Database, Rows, Statement
from .people import Contact
from .values import time_of


class TraceStep(NamedTuple):
    at: float
    step: str
    who: str
    outcome: str
    ms: float | None


class StoredTrace(NamedTuple):
    id: int
    conversation: str
    sender: str
    steps: list[TraceStep]

    @property
    def at(self) -> float:
        return time_of(self.id)

    @property
    def person(self) -> str:
        """Its sender's key."""
        return sender_key(self.conversation, self.sender)


def sender_key(conversation: str, sender_id: str) -> str:
    """The key of a person who writes in the conversation with that key."""
    return ":".join([*conversation.split(":")[:2], sender_id])


_decode = Decoder(TraceStep).decode_lines
_encode = Encoder().encode_lines
_ROWS_A_STATEMENT = 16


@functools.cache
def _appending(rows: int) -> str:
    values = ", ".join(f"(${at + 1}, ${at + 2}, ${at + 3}, ${at + 4})" for at in range(0, 4 * rows, 4))
    return f"""INSERT INTO traces (id, conversation, sender, steps) VALUES {values}
    ON CONFLICT (id) DO UPDATE SET steps = traces.steps || excluded.steps WHERE length(traces.steps) < 100000"""


class TraceTable:
    def __init__(self, db: Database) -> None:
        self._db = db

    def append(self, traces: Sequence[tuple[int, str, str, list[tuple[object, ...]]]]) -> None:
        """Each is an id, a conversation, a sender and new steps. No id may come twice."""
        for start in range(0, len(traces), _ROWS_A_STATEMENT):
            rows = traces[start : start + _ROWS_A_STATEMENT]
            values = [value for *about, steps in rows for value in (*about, _encode(steps).decode())]
            self._db.write(_appending(len(rows)), *values)

    async def find(
        self,
        limit: int,
        *,
        id: int | None = None,
        before: int | None = None,
        chat: str = "",
        sender: str = "",
    ) -> list[StoredTrace]:
        """Newest first. `chat` is a chat id or a conversation's key."""
        sql = f"""SELECT id, conversation, sender, steps FROM traces
        WHERE id >= $1 AND id <= $2 AND $3 = {"sender" if sender else "''"}
        AND ($4 = '' OR conversation LIKE '%' || $4 || '%'
            AND replace(':' || conversation || ':', ':' || $4 || ':', '') <> ':' || conversation || ':')
        ORDER BY id DESC LIMIT $5"""
        low, high = (id, id) if id is not None else (0, (before or 2**63) - 1)
        return _traces(await self._db.fetch(sql, low, high, sender, chat, limit))

    async def of(
        self, contacts: Sequence[Contact], limit: int, before: int | None = None
    ) -> list[StoredTrace]:
        """From these people, and in these chats or their threads. Newest first."""
        sql = """SELECT id, conversation, sender, steps FROM traces WHERE id < $1 AND ({})
        ORDER BY id DESC LIMIT $2"""
        page = (before or 2**63 - 1, limit)
        from_person = sql.format("sender = $3 AND substr(conversation, 1, length($4)) = $4")
        statements: list[Statement] = [
            (from_person, (*page, each.id, f"{each.channel}:{each.account_id}:"))
            for each in contacts
            if each.kind == "person"
        ]
        if chats := [each.key for each in contacts if each.kind == "chat"]:  # they have no index, so one pass
            in_chat = "conversation BETWEEN ${0} AND ${1} AND substr(conversation, length(${0}) + 1, 1) IN ('', ':')"
            in_any = " OR ".join(in_chat.format(at, at + 1) for at in range(3, 3 + 2 * len(chats), 2))
            bounds = (bound for key in chats for bound in (key, f"{key};"))
            statements.append((sql.format(in_any), (*page, *bounds)))
        rows = {row[0]: row for found in await self._db.run(*statements) for row in found}
        return _traces([rows[id] for id in sorted(rows, reverse=True)[:limit]])


def _traces(rows: Rows) -> list[StoredTrace]:
    return [
        StoredTrace(id, key, sender, sorted(_decode(steps), key=_time)) for id, key, sender, steps in rows
    ]


def _time(step: TraceStep) -> float:
    return step.at
