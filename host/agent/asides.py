"""Adds to a chat's history what jobs and plugins said there, so that an answer to it makes sense."""

from functools import partial

from ...hooks.models import ChatMessage
from ..store.recent import ASIDE_SCOPE, Aside
from .stamp import moment
from .state import TurnState
from .transcript import append_entries

HEADING = "[The next message went to this chat in your name on {}, from a scheduled job or a plugin.]"


async def take_asides(turn: TurnState) -> None:
    background = turn.request.background
    if turn.steps or (background and background.session_key):  # resumed, or not in the chat's own session
        return
    for key, aside in turn.asides.items():
        heading = ChatMessage("user", HEADING.format(moment(aside.at, turn.timezone)))
        entries = [heading, ChatMessage("assistant", aside.text)]
        await append_entries(turn, entries, aside.sender, partial(_settle, turn, key, aside))


def _settle(turn: TurnState, key: str, aside: Aside) -> None:
    turn.store.state.delete(ASIDE_SCOPE, key)
    if aside.is_untrusted:
        turn.mark_outside_text()
