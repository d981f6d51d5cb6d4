"""What a tool did without asking is shown in the host's own words, with a button that takes it back."""

from collections.abc import Sequence
from typing import TypeVar

from msgspec.structs import replace

from ...hooks.language import Text, _
from ...hooks.messages import Button, Presentation, ReplyPayload
from ...hooks.tools import ToolContext, ToolError
from ..agent.ports import Poster
from ..agent.state import TurnState
from ..inbound.active import ActiveMessage
from ..store import Store
from ..store.database import Written
from ..store.personal import prefix_of, scope_of

T = TypeVar("T")

REMOVED_SECONDS = 86400
NOTHING_TO_UNDO = _("There is nothing of yours to undo here any more.")


def check_can_show(turn: TurnState, ctx: ToolContext) -> None:
    if turn.request.is_mute and ctx.has_outside_text:
        raise ToolError(
            "This run has read outside text and can show the user nothing, so it changes nothing."
        )


def show_with_undo(
    turn: TurnState, poster: Poster, text: Text, data: str, more: Sequence[Button] = ()
) -> None:
    buttons = (Button(_("Undo"), data), *more)
    payload = ReplyPayload(text, presentation=Presentation((buttons,), plain=True))
    if turn.request.shows_progress:
        turn.chat.dispatcher.send_tool_result(payload)
    elif not turn.request.is_mute:
        poster.post(turn.request.message.conversation, payload, kind="tool", origin=turn.chat.origin)


def answer_press(active: ActiveMessage, text: Text) -> ReplyPayload:
    """The answer joins the history, where the tool's result would otherwise still stand. It must quote nobody."""
    active.dispatcher.origin = replace(active.dispatcher.origin, aside="trusted")
    return ReplyPayload(text, presentation=Presentation(plain=True))


class Removed:
    """What a tool removed, for as long as Undo can bring it back. It is filed under whoever may press that."""

    def __init__(self, store: Store, identity: str, kind: str) -> None:
        self._state = store.state
        self._scope = scope_of(identity)
        self._prefix = prefix_of(f"removed {kind}")

    def keep(self, id: str, value: object) -> Written:
        return self._state.set(self._scope, self._prefix + id, value, REMOVED_SECONDS)

    async def get(self, id: str, type: type[T]) -> T | None:
        return await self._state.get(self._scope, self._prefix + id, type)

    def drop(self, id: str) -> Written:
        return self._state.delete(self._scope, self._prefix + id)
