"""Records thumbs up and down on the bot's answers."""

import time
from collections.abc import Iterable

from ...hooks.messages import Reaction
from ..store import Store
from ..store.feedback import FeedbackTable, Vote
from .active import ActiveMessage

_IS_UP = {"👍": True, "👎": False}


def _thumbs(emojis: Iterable[str]) -> list[bool]:
    """A skin tone follows its emoji."""
    return [_IS_UP[emoji[:1]] for emoji in emojis if emoji[:1] in _IS_UP]


def has_thumb(reaction: Reaction | None) -> bool:
    return bool(reaction and _thumbs((*reaction.added, *reaction.removed)))


async def record_vote(store: Store, active: ActiveMessage) -> None:
    message, identity = active.message, active.request().identity
    assert message.reaction
    table = FeedbackTable(store.db)
    answer = await store.outbox.answer(message.conversation, message.message_id)
    if answer is None:
        return active.trace.note("feedback", "", "ignored: not on an answer of the last 7 days")
    for is_up in _thumbs(message.reaction.removed):
        await table.withdraw(identity, answer, is_up)
    for is_up in _thumbs(message.reaction.added):
        await table.cast(identity, Vote(answer, is_up, active.person, message.conversation, time.time()))
    active.trace.note("feedback", "", f"rated: the answer in trace {answer.trace_id}")
