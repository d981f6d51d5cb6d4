"""The questions put to owners. The first resolution that is written counts, on whichever host."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import msgspec

from ...hooks.events import ApprovalDecision, ApprovalResolution
from ...hooks.messages import Conversation, Record
from .database import Database, Written
from .values import to_json

Ending = ApprovalResolution | Literal["unshown"]
"""`unshown`: the guards hid part of the question in every chat that was asked."""


class Question(Record, frozen=True):
    """It holds none of the question's text."""

    id: str
    choices: tuple[ApprovalDecision, ...]
    places: tuple[Conversation, ...]
    expires: float
    message_id: int | None = None
    """The inbox item whose turn asks, and will take the question up again after a restart."""
    subject: str = ""
    """A digest of the tool call."""
    decider: str | None = None
    """The key of a person who may answer though they are no owner."""


class QuestionState(NamedTuple):
    question: Question
    ending: Ending | None
    is_abandoned: bool
    """Its message has ended, or is held."""


_SELECT = """SELECT body, ending, job_id IS NOT NULL AND NOT EXISTS (
    SELECT 1 FROM inbox WHERE inbox.id = job_id AND job IS NOT NULL AND phase <> 'held'
) FROM approvals"""


def _state(columns: Sequence[Any]) -> QuestionState:
    body, ending, is_abandoned = columns
    return QuestionState(msgspec.json.decode(body, type=Question), ending, bool(is_abandoned))


class ApprovalTable:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, question: Question) -> Written:
        sql = "INSERT INTO approvals (id, job_id, body) VALUES ($1, $2, $3)"
        return self._db.write(sql, question.id, question.message_id, to_json(question))

    def end(self, id: str, ending: Ending) -> Written:
        """Gives a row if the question was still open."""
        sql = "UPDATE approvals SET ending = $2 WHERE id = $1 AND ending IS NULL RETURNING 1"
        return self._db.write(sql, id, ending)

    def remove(self, id: str) -> Written:
        return self._db.write("DELETE FROM approvals WHERE id = $1", id)

    async def get(self, id: str) -> QuestionState | None:
        rows = await self._db.fetch(f"{_SELECT} WHERE id = $1", id)
        return _state(rows[0]) if rows else None

    async def all(self) -> list[QuestionState]:
        return [_state(columns) for columns in await self._db.fetch(_SELECT)]
