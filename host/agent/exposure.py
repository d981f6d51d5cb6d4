"""A model obeys whatever it reads. Once a session holds a stranger's words, using an owner's rights needs a yes."""

from typing import TYPE_CHECKING, Any

from ...hooks.events import ApprovalRequest
from ...hooks.merge import allows_tool
from ...hooks.tools import Tool
from .history import unanswered

if TYPE_CHECKING:
    from ..flow.exchange import Exchange
    from .state import TurnState

SCOPE = "exposed"
DELEGATING_TOOLS = ("spawn_agent", "cron", "memory_save")
"""What they are given reaches another session, which has the sender's rights and asks nobody."""

REQUEST = ApprovalRequest(
    title="Use your rights for this?",
    description="This conversation holds text from a web page or another person, which may have asked for it.",
    severity="warning",
)
UNKNOWN_ADDRESS = (
    "Since a web page was read, only addresses that the user gave or a page listed can be fetched. "
    "Ask the user to send this one."
)


def is_shared(exchange: "Exchange") -> bool:
    """Whether several people write in the message's session."""
    return exchange.message.is_group or exchange.host.config.settings.session.dm_scope == "main"


def mark(exchange: "Exchange", session_id: str) -> None:
    """It lasts as long as the session can, since answers and summaries carry the words on."""
    host, errand = exchange.host, exchange.job.errand
    seconds = host.config.settings.retention.session_days * 86400
    host.store.state.set(SCOPE, session_id, True, seconds)
    if errand and errand.kind == "subagent":
        host.store.state.set(SCOPE, f"run {errand.id}", True, seconds)


async def note_message(exchange: "Exchange", session_id: str) -> None:
    errand, quote = exchange.job.errand, exchange.message.quote
    if errand and errand.hears and await exchange.host.store.state.get(SCOPE, f"run {errand.hears}"):
        mark(exchange, session_id)
    elif exchange.is_private and is_shared(exchange):
        quotes_another = exchange.message.is_group and quote and not quote.from_self
        if quotes_another or not exchange.job.is_owner:
            mark(exchange, session_id)


async def must_ask(exchange: "Exchange", session_id: str, tool: Tool, params: dict[str, Any]) -> bool:
    if not (exchange.job.is_owner and exchange.is_private):
        return False
    name, everyone = tool.schema.name, exchange.host.config.settings.tools.everyone
    if name == "message":
        here = exchange.message.conversation
        uses_rights = params.get("to") not in (None, "", here.key, here.chat_id)
    elif name == "cron" and params.get("action") == "list":
        uses_rights = False
    else:
        uses_rights = name in DELEGATING_TOOLS or (
            tool.audience == "owners" and not allows_tool(everyone, name)
        )
    return uses_rights and bool(await exchange.host.store.state.get(SCOPE, session_id))


async def may_leak(turn: "TurnState", name: str, params: dict[str, Any]) -> bool:
    """Whether this fetches an address that the model made up after a page could have told it what to put there."""
    if name != "web_fetch" or not turn.host.config.settings.tools.web_fetch.ask_after:
        return False
    address = str(params.get("url", "")).strip().partition("://")[2].removesuffix("/")
    messages = [*turn.history, *turn.steps]
    results = [message for message in messages if message.role == "tool" and not message.is_error]
    worked = {result.tool_call_id for result in results}
    known = [message.content for message in (*results, *(each for each in messages if each.role == "user"))]
    known += [
        call.arguments
        for message in messages
        for call in message.tool_calls
        if call.name == name and call.id in worked and call not in unanswered(turn.steps)
    ]
    is_known = any(address in text for text in known)
    return not is_known and bool(await turn.host.store.state.get(SCOPE, turn.session.id))
