"""Subagents that are at work, or whose requester has yet to hear from them."""

from typing import Literal

from msgspec import Struct
from msgspec.json import Decoder

from ....hooks.events import RuntimeIdentity
from ....hooks.messages import Conversation
from ...store.database import Database, Rows, Written
from ...store.inbox import BackgroundTurn
from ...store.values import to_json

Outcome = Literal["ok", "error", "timeout", "killed"]


class Child(Struct, kw_only=True):
    id: str
    """Also the id of its first turn, and of that turn's trace."""
    label: str
    session_key: str
    ancestors: tuple[str, ...]
    conversation: Conversation
    chat: str
    """The queue in which its family was asked for."""
    requester_queue: str
    announcement: BackgroundTurn
    """The requester's turn that will hear its result."""
    outcome: Outcome | None = None
    result: str = ""
    requester: RuntimeIdentity | None = None


_child = Decoder(Child).decode


def children_in(rows: Rows) -> list[Child]:
    return [_child(body) for (body,) in rows]


def _path(ids: tuple[str, ...]) -> str:
    return "".join(f"{id}/" for id in ids)


class SubagentTable:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, child: Child, sender: str, per_session: int, per_sender: int) -> Written:
        """Gives no row past a limit, or if the parent has just been stopped."""
        sql = """INSERT INTO subagents (id, ancestors, requester_session, chat, sender, body)
        SELECT $1, $2, $3, $4, $5, $6
        WHERE (SELECT count(*) FROM subagents WHERE requester_session = $3) < $7
        AND (SELECT count(*) FROM subagents WHERE sender = $5) < $8
        AND ($9 = '' OR EXISTS (SELECT 1 FROM subagents WHERE id = $9)) RETURNING 1"""
        columns = (child.id, _path(child.ancestors), child.announcement.session_key, child.chat, sender)
        parent = child.ancestors[-1] if child.ancestors else ""
        return self._db.write(sql, *columns, to_json(child), per_session, per_sender, parent)

    async def get(self, id: str) -> Child | None:
        return next(
            iter(children_in(await self._db.fetch("SELECT body FROM subagents WHERE id = $1", id))), None
        )

    async def unheard(self, requester_session: str) -> set[str]:
        rows = await self._db.fetch(
            "SELECT id FROM subagents WHERE requester_session = $1", requester_session
        )
        return {id for (id,) in rows}

    def end(self, child: Child) -> Written:
        """Gives no row if it was stopped first."""
        sql = "UPDATE subagents SET body = $2 WHERE id = $1 RETURNING 1"
        return self._db.write(sql, child.id, to_json(child))

    def delete(self, id: str) -> Written:
        return self._db.write("DELETE FROM subagents WHERE id = $1 RETURNING 1", id)

    def delete_below(self, child: Child) -> Written:
        """Gives rows for `children_in`."""
        below = _path((*child.ancestors, child.id)) + "%"
        return self._db.write("DELETE FROM subagents WHERE ancestors LIKE $1 RETURNING body", below)

    async def delete_in(self, chat: str, sender: str | None) -> list[Child]:
        """One sender's, or everyone's."""
        sql = "DELETE FROM subagents WHERE chat = $1 AND (sender = $2 OR $2 = '') RETURNING body"
        return children_in(await self._db.fetch(sql, chat, sender or ""))
