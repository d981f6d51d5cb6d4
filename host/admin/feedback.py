"""The answers that people rated, for the command line and the console."""

from collections import defaultdict
from typing import NamedTuple

from ..store import Store
from ..store.feedback import FeedbackTable, Vote
from ..store.outbox import SentAnswer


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
    votes = await table.votes()
    by_answer = defaultdict[SentAnswer, list[Vote]](list)
    for vote in votes:
        by_answer[vote.answer].append(vote)
    wanted = [answer for answer, own in by_answer.items() if not (only_down and _ups(own) == len(own))]
    shown = wanted[skip : skip + limit]
    answers: list[RatedAnswer] = []
    for answer, entries in zip(shown, await table.exchanges(shown), strict=True):
        own = by_answer[answer]
        answers.append(
            RatedAnswer(
                answer.trace_id,
                own[0].at,
                own[0].conversation.key,
                _ups(own),
                len(own) - _ups(own),
                [vote.voter.key for vote in own],
                next((each.content for each in entries if each.role == "user"), ""),
                next((each.content for each in reversed(entries) if each.role == "assistant"), ""),
                answer.entry[0],
            )
        )
    return Ratings(_ups(votes), len(votes) - _ups(votes), answers, len(wanted) > skip + limit)


def _ups(votes: list[Vote]) -> int:
    return sum(vote.is_up for vote in votes)
