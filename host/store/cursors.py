"""How far each account has read its platform: a cursor for each conversation, and the channel's checkpoints."""

import time
from typing import NamedTuple

from msgspec.json import Decoder

from ...hooks.messages import Conversation
from ...hooks.pairing import Member
from .database import Database, Written
from .values import to_json

CHECKPOINT_SCOPE = "checkpoint"
"""The state scope of what channels keep. Keys are `<account> <name>`."""

_conversation = Decoder(Conversation).decode
_member = Decoder(Member).decode


class People(NamedTuple):
    members: list[Member]
    with_cursor: set[str]
    """The ids of those whose direct chat has a cursor."""


def _account(conversation: Conversation) -> str:
    return f"{conversation.channel}:{conversation.account_id}"


class CursorTable:
    def __init__(self, db: Database) -> None:
        self._db = db

    def advance(self, conversation: Conversation, position: int, person: str | None) -> Written:
        """`person` is the one whose direct chat it is."""
        sql = """INSERT INTO cursors (account, conversation, position, at, person)
        VALUES ($1, $2, $3, $4, $5) ON CONFLICT (account, conversation)
        DO UPDATE SET position = excluded.position, at = excluded.at, person = excluded.person
        WHERE excluded.position > cursors.position"""
        return self._db.write(
            sql, _account(conversation), to_json(conversation), position, time.time(), person
        )

    def skip(self, conversation: Conversation, position: int) -> Written:
        """Move past a message that was not admitted. That gives no conversation a cursor."""
        sql = "UPDATE cursors SET position = $3 WHERE account = $1 AND conversation = $2 AND position < $3"
        return self._db.write(sql, _account(conversation), to_json(conversation), position)

    def forget(self, conversation: Conversation) -> Written:
        sql = "DELETE FROM cursors WHERE account = $1 AND conversation = $2"
        return self._db.write(sql, _account(conversation), to_json(conversation))

    async def of_account(self, account: str) -> dict[Conversation, int]:
        sql = "SELECT conversation, position FROM cursors WHERE account = $1 ORDER BY at DESC"
        return {_conversation(body): position for body, position in await self._db.fetch(sql, account)}

    async def people(self, channel: str, account_id: str) -> People:
        members, with_cursor = await self._db.run(
            ("SELECT body FROM people WHERE channel = $1 AND account_id = $2", (channel, account_id)),
            (
                "SELECT person FROM cursors WHERE account = $1 AND person IS NOT NULL",
                (f"{channel}:{account_id}",),
            ),
        )
        return People([_member(body) for (body,) in members], {person for (person,) in with_cursor})
