"""Sessions and their transcripts."""

import time
from collections.abc import Sequence

from msgspec import Struct
from msgspec.json import Decoder

from ...hooks.events import Injection
from ...hooks.messages import Conversation
from ...hooks.models import ChatMessage
from .database import Database, Statement, Written
from .values import to_json

INJECTION_SCOPE = "injection"
"""The state scope of text queued for a next turn. Keys are `<session key> <id>`."""


class Session(Struct, omit_defaults=True):
    id: str
    key: str
    agent_id: str
    started: float
    updated: float
    last_input: float
    """When a person last wrote. Schedules and heartbeats do not keep a session fresh."""
    conversation: Conversation | None = None
    message_count: int = 0
    """Also the next entry's number."""
    window_start: int = 0
    """Earlier entries stay stored, but reach the model only through `summary`."""
    gaps: list[int] = []
    """The numbers in the window whose entries were removed with their sender."""
    summary: str | None = None
    model: str | None = None
    """Chosen with `/model`."""
    turns: int = 0
    tokens: int = 0
    priced_tokens: int = 0
    """Those whose price was known, which make up `cost`."""
    cost: float = 0
    has_estimates: bool = False
    parent_key: str | None = None
    person: str | None = None
    """The key of the person whose it is. `None` if people share it."""
    is_current: bool = True
    attachments: int = 0
    """The number of its latest attachment."""
    attached_at: float = 0
    """When that came. Long after, a turn need not look for any."""
    has_outside_text: bool = False
    first_speaker: str | None = None
    """In a shared session: a digest that tells who began it from everyone else."""

    def leave_out(self, count: int) -> None:
        """Move the window past so many entries."""
        self.window_start += count
        while self.gaps and self.gaps[0] < self.window_start:
            del self.gaps[0]
            self.window_start += 1


_session = Decoder(Session).decode
_message = Decoder(ChatMessage).decode
_injection = Decoder(Injection).decode

_CURRENT = "FROM sessions WHERE key = $1 AND is_current = 1"
_INJECTIONS = f"scope = '{INJECTION_SCOPE}' AND key >= $1 || ' ' AND key < $1 || '!'"
_FOR_TURN = f"""SELECT -1, key, body {_CURRENT}
UNION ALL SELECT seq, '', message FROM sessions JOIN transcript ON session_id = id
WHERE key = $1 AND is_current = 1 AND seq >= window_start
UNION ALL SELECT -2, key, value FROM state
WHERE {_INJECTIONS} AND expires > $2"""


def _listed(body: str, is_current: int) -> Session:
    session = _session(body)
    session.is_current = bool(is_current)
    return session


class SessionTables:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def current(self, key: str) -> Session | None:
        rows = await self._db.fetch(f"SELECT body {_CURRENT}", key)
        return _session(rows[0][0]) if rows else None

    async def for_turn(self, key: str) -> tuple[Session | None, list[ChatMessage], dict[str, Injection]]:
        """The current session, its entries from `window_start` on, and the injections that wait for it."""
        session: Session | None = None
        window: list[ChatMessage] = []
        injections: dict[str, Injection] = {}
        for seq, name, body in sorted(map(tuple, await self._db.fetch(_FOR_TURN, key, time.time()))):
            if seq >= 0:
                window.append(_message(body))
            elif seq == -1:
                session = _session(body)
            else:
                injections[name] = _injection(body)
        return session, window, injections

    def add(self, session: Session) -> Written:
        sql = """INSERT INTO sessions (id, key, is_current, updated, window_start, body, person)
        VALUES ($1, $2, 1, $3, 0, $4, $5)"""
        return self._db.write(sql, session.id, session.key, session.updated, to_json(session), session.person)

    def end(self, session: Session) -> Written:
        return self._db.write("UPDATE sessions SET is_current = 0 WHERE id = $1", session.id)

    def save(
        self, session: Session, new_entries: Sequence[ChatMessage] = (), sender: str | None = None
    ) -> Written:
        """Writes nothing for a session that was deleted meanwhile. `sender` is a person's key."""
        session.updated = now = time.time()
        statements: list[Statement] = [
            (
                """INSERT INTO transcript (session_id, seq, at, message, sender)
                SELECT id, $2, $3, $4, nullif($5, person) FROM sessions WHERE id = $1""",
                (session.id, seq, now, to_json(entry), sender),
            )
            for seq, entry in enumerate(new_entries, session.message_count)
        ]
        session.message_count += len(new_entries)
        sql = "UPDATE sessions SET updated = $2, window_start = $3, body = $4 WHERE id = $1"
        return self._db.run(*statements, (sql, (session.id, now, session.window_start, to_json(session))))

    async def latest(self, limit: int, before: float | None = None) -> list[Session]:
        sql = "SELECT body, is_current FROM sessions WHERE updated < $1 ORDER BY updated DESC LIMIT $2"
        return [_listed(*row) for row in await self._db.fetch(sql, before or float("inf"), limit)]

    async def find(self, id_or_key: str) -> list[Session]:
        """The session with this id, or all that ever had this key, newest first."""
        sql = "SELECT body, is_current FROM sessions WHERE id = $1 OR key = $1 ORDER BY updated DESC"
        return [_listed(*row) for row in await self._db.fetch(sql, id_or_key)]

    async def under(self, key: str, limit: int) -> list[Session]:
        """With this key, or in its threads and chains. Newest first."""
        sql = """SELECT body, is_current FROM sessions WHERE key = $1 OR key > $1 || ':' AND key < $1 || ';'
        ORDER BY updated DESC LIMIT $2"""
        return [_listed(*row) for row in await self._db.fetch(sql, key, limit)]

    async def of_person(self, key: str, limit: int) -> list[Session]:
        """Their own, and those in which they have written. Newest first."""
        sql = """SELECT body, is_current FROM sessions WHERE id IN (
            SELECT id FROM sessions WHERE person = $1 UNION SELECT session_id FROM transcript WHERE sender = $1
        ) ORDER BY updated DESC LIMIT $2"""
        return [_listed(*row) for row in await self._db.fetch(sql, key, limit)]

    async def entries(self, session_id: str, start: int, limit: int) -> list[tuple[int, float, ChatMessage]]:
        """Fewer than `limit` where a forgotten person's entries have left gaps."""
        sql = "SELECT seq, at, message FROM transcript WHERE session_id = $1 AND seq >= $2 AND seq < $3 ORDER BY seq"
        return [
            (seq, at, _message(body))
            for seq, at, body in await self._db.fetch(sql, session_id, start, start + limit)
        ]

    def delete(self, session: Session) -> Written:
        return self._db.run(
            ("DELETE FROM transcript WHERE session_id = $1", (session.id,)),
            ("DELETE FROM sessions WHERE id = $1", (session.id,)),
            (f"DELETE FROM state WHERE {_INJECTIONS}", (session.key if session.is_current else "",)),
        )
