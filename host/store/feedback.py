"""People's thumbs on the bot's answers. It holds no text: that stays in the transcript, and goes when that does."""

from collections import defaultdict
from typing import NamedTuple

from msgspec import Raw, Struct
from msgspec.json import Decoder

from ...hooks.messages import Conversation, Record
from ...hooks.models import ChatMessage
from ...hooks.pairing import Person
from .database import Database
from .outbox import SentAnswer
from .personal import IS_PERSONAL, PersonalState, prefix_of, scope_of
from .state import StateTable

VOTE_SECONDS = 90 * 86400
_NAME = "rated answers"  # it stands where a plugin's id does, and a plugin may well be called "feedback"
_PREFIX = prefix_of(_NAME)
IS_UNRATED = f"""'{_PREFIX}' || CAST(id AS TEXT) NOT IN (SELECT key FROM state WHERE {IS_PERSONAL}
AND substr(key, 1, {len(_PREFIX)}) = '{_PREFIX}')"""
"""A condition on a row of `traces`."""


class Vote(Record, frozen=True):
    answer: SentAnswer
    is_up: bool
    voter: Person
    conversation: Conversation
    at: float


class Tally(NamedTuple):
    up: int
    down: int
    answers: list[list[Vote]]
    """The votes on each, newest first."""


class _Ballot(Struct, gc=False):
    """As much of a `Vote` as counting takes. The rest costs more to read, and few are shown."""

    answer: Raw
    is_up: bool
    at: float


_vote = Decoder(Vote).decode
_ballot = Decoder(_Ballot).decode
_message = Decoder(ChatMessage).decode


class FeedbackTable:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._state = StateTable(db)

    async def cast(self, identity: str, vote: Vote) -> None:
        """Filed under the voter, who has one vote for each answer."""
        await self._state.set(scope_of(identity), f"{_PREFIX}{vote.answer.trace_id}", vote, VOTE_SECONDS)

    async def withdraw(self, identity: str, answer: SentAnswer, is_up: bool) -> None:
        place = scope_of(identity), f"{_PREFIX}{answer.trace_id}"
        if (vote := await self._state.get(*place, Vote)) and vote.is_up == is_up:
            await self._state.delete(*place)

    async def tally(self, limit: int, skip: int, only_down: bool) -> Tally:
        """Of all votes, with a page of the answers. The latest to be rated comes first."""
        values = await PersonalState(self._db).values(_NAME)
        ballots = list(map(_ballot, values))
        by_answer = defaultdict[bytes, list[int]](list)
        for row in sorted(range(len(ballots)), key=lambda row: -ballots[row].at):
            by_answer[bytes(ballots[row].answer)].append(row)
        disliked = {bytes(each.answer) for each in ballots if not each.is_up}
        wanted = [own for answer, own in by_answer.items() if answer in disliked or not only_down]
        page = [[_vote(values[row]) for row in own] for own in wanted[skip : skip + limit]]
        up = sum(each.is_up for each in ballots)
        return Tally(up, len(ballots) - up, page)

    async def exchanges(self, answers: list[SentAnswer]) -> list[list[ChatMessage]]:
        """The entries of each one's turn, which share the time of their commit."""
        sql = """SELECT message FROM transcript WHERE session_id = $1 AND seq >= $2 AND seq < $2 + 500
        AND at = (SELECT at FROM transcript WHERE session_id = $1 AND seq = $2) ORDER BY seq"""
        found = await self._db.run(*((sql, each.entry) for each in answers))
        return [[_message(body) for (body,) in rows] for rows in found]
