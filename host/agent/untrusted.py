"""A model obeys whatever it reads. Once a session holds a stranger's words, using an owner's rights needs a yes."""

from collections.abc import Sequence

from ...hooks.events import ApprovalRequest
from ...hooks.language import _
from ...hooks.models import ChatMessage
from ..config import Config
from ..store.state import StateTable
from .history import unanswered
from .request import TurnRequest

SCOPE = "exposed"
REQUEST = ApprovalRequest(
    title=_("Use your rights for this?"),
    description=_(
        "This conversation holds text from a web page or another person, which may have asked for it."
    ),
    severity="warning",
)
UNKNOWN_ADDRESS = (
    "Since a web page was read, only addresses that the user gave or a page listed can be fetched. "
    "Ask the user to send this one."
)


def mark(state: StateTable, config: Config, request: TurnRequest, session_id: str) -> None:
    """It lasts as long as the session can, since answers and summaries carry the words on."""
    seconds = config.settings.retention.session_days * 86400
    state.set(SCOPE, session_id, True, seconds)
    if request.background:  # its report carries them on too
        state.set(SCOPE, f"run {request.background.id}", True, seconds)


async def is_marked(state: StateTable, session_id: str) -> bool:
    return bool(await state.get(SCOPE, session_id))


async def is_run_marked(state: StateTable, background_id: str) -> bool:
    return bool(await state.get(SCOPE, f"run {background_id}"))


async def note_message(state: StateTable, config: Config, request: TurnRequest, session_id: str) -> None:
    reporter = request.background and request.background.report_from
    message = request.message
    is_outside = request.background and request.background.has_outside_text
    if is_outside or (reporter and await is_run_marked(state, reporter)):
        mark(state, config, request, session_id)
    elif request.is_private and request.is_shared:
        quotes_another = message.is_group and message.quote and not message.quote.from_self
        if quotes_another or not request.is_owner:
            mark(state, config, request, session_id)


def note_others_words(state: StateTable, config: Config, request: TurnRequest, session_id: str) -> None:
    """The turn is shown what was said in its group. That matters only where an owner's rights apply there."""
    if request.is_private:
        mark(state, config, request, session_id)


def is_made_up(url: str, history: Sequence[ChatMessage], steps: Sequence[ChatMessage]) -> bool:
    """Whether the model wrote this address itself, so that a page could have told it what to put there."""
    address = url.strip().partition("://")[2].removesuffix("/")
    messages = [*history, *steps]
    results = [message for message in messages if message.role == "tool" and not message.is_error]
    worked = {result.tool_call_id for result in results}
    known = [message.content for message in (*results, *(each for each in messages if each.role == "user"))]
    known += [
        call.arguments
        for message in messages
        for call in message.tool_calls
        if call.name == "web_fetch" and call.id in worked and call not in unanswered(steps)
    ]
    return not any(address in text for text in known)
