"""The answers that people rated, for the command line and the console."""

from typing import NamedTuple

from ...hooks.models import ChatMessage
from ..store import Store
from ..store.feedback import FeedbackTable, Vote


class RatedAnswer(NamedTuple):
    trace_id: int
    at: float
    """Of its latest vote."""
    conversation: str
    up: int
    down: int
    voters: list[str]
    question: str
    answer: str
    """Both are empty once the session is deleted."""
    session_id: str


class Ratings(NamedTuple):
    up: int
    down: int
    answers: list[RatedAnswer]
    has_more: bool


async def read_ratings(store: Store, limit: int, *, skip: int = 0, only_down: bool = False) -> Ratings:
    """The latest to be rated comes first. The totals are of all votes."""
    table = FeedbackTable(store.db)
    up, down, rated = await table.tally(limit + 1, skip, only_down)
    exchanges = await table.exchanges([votes[0].answer for votes in rated[:limit]])
    return Ratings(up, down, list(map(_rated, rated, exchanges)), len(rated) > limit)


def _rated(votes: list[Vote], entries: list[ChatMessage]) -> RatedAnswer:
    latest, up = votes[0], sum(vote.is_up for vote in votes)
    return RatedAnswer(
        latest.answer.trace_id,
        latest.at,
        latest.conversation.key,
        up,
        len(votes) - up,
        [vote.voter.key for vote in votes],
        next((each.content for each in entries if each.role == "user"), ""),
        next((each.content for each in reversed(entries) if each.role == "assistant"), ""),
        latest.answer.entry[0],
    )
