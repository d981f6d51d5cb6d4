"""Searches what a person and the bot said in that person's direct chat, before what the model still sees."""

import asyncio
from typing import NamedTuple

from msgspec.json import Decoder
from msgspec.structs import replace

from ....hooks.models import ChatMessage
from ...agent.sessions.keys import session_key
from ...agent.state import TurnState
from ...store.database import Rows
from .ranking import ranked, terms_of

MAX_SEARCHED = 10_000
MAX_FOUND = 5
EXCERPT_CHARACTERS = 600

_LATEST = """SELECT id, at, message FROM sessions JOIN transcript ON session_id = id
WHERE (key = $1 OR (key >= $1 || ':thread:' AND key < $1 || ':thread;')) AND NOT (id = $2 AND seq >= $3)
AND message NOT LIKE $4 ORDER BY at DESC, seq DESC LIMIT $5"""
_message = Decoder(ChatMessage).decode


class Said(NamedTuple):
    session_id: str
    at: float
    role: str
    text: str


class Found(NamedTuple):
    best: list[Said]
    searched_since: float | None
    """Set if there was more than one search reads."""


async def search_earlier(turn: TurnState, query: str) -> Found:
    """Nothing where several people write in one session: their words cannot be told apart."""
    request, session = turn.request, turn.session
    if request.is_shared:
        return Found([], None)
    chat = replace(request.message.conversation, thread_id=None)
    key = session_key(request.agent_id, chat, request.message, turn.config.settings.session)
    tool_result = '{"role":"tool"%'
    rows = await turn.store.db.fetch(
        _LATEST, key, session.id, session.window_start, tool_result, MAX_SEARCHED
    )
    best = await asyncio.to_thread(_best, rows, query)
    return Found(best, min(at for _, at, _ in rows) if len(rows) == MAX_SEARCHED else None)


def _best(rows: Rows, query: str) -> list[Said]:
    entries = [(id, at, _message(body)) for id, at, body in reversed(rows)]
    said = [Said(id, at, message.role, message.content) for id, at, message in entries]
    places = ranked({place: each.text for place, each in enumerate(said)}, query)[:MAX_FOUND]
    # The answer to a question seldom repeats its words.
    answers = [place + 1 for place in places if said[place].role == "user" and place + 1 < len(said)]
    chosen = (said[place] for place in sorted({*places, *answers}))
    return [each._replace(text=_excerpt(each.text, query)) for each in chosen if each.text]


def _excerpt(text: str, query: str) -> str:
    text = " ".join(text.split())
    if len(text) <= EXCERPT_CHARACTERS:
        return text
    folded = text.casefold()
    rarest = min((term for term in terms_of(query) if term in folded), key=folded.count, default="")
    start = max(0, folded.find(rarest) - EXCERPT_CHARACTERS // 3)
    return f"{'…' if start else ''}{text[start : start + EXCERPT_CHARACTERS]}…"
