"""Finds the chat that the `message` tool's `to` means: by a person's or a group's name, or by its address."""

import re

from ...hooks.merge import allows_tool
from ...hooks.messages import Conversation, InboundMessage, Sender
from ...hooks.tools import ToolError
from ...pairing import judge
from ..runtime.text import one_line_name
from ..store.people import Contact
from .ports import Directory
from .sessions.keys import identity_of
from .state import TurnState

MAX_MATCHES = 500
MAX_LISTED = 10


def may_message_others(turn: TurnState) -> bool:
    request = turn.request
    is_named = allows_tool(turn.config.settings.tools.may_message, request.identity)
    return request.is_private and (request.is_owner or is_named)


async def find_chat(turn: TurnState, accounts: Directory, to: str) -> Conversation:
    """Raises `ToolError`. A name only ever means someone who is let in, as a stranger can take any."""
    if not may_message_others(turn):
        raise ToolError("For this user, messages can only go to the current conversation. Leave `to` out.")
    here, keys = turn.request.message.conversation, accounts.account_keys()
    address, _, thread = to.strip().partition(":thread:")
    found = (
        [] if thread else await _admitted(turn, keys, await turn.store.people.resolve(to, limit=MAX_MATCHES))
    )
    if found:
        contact = _only_one(turn, found, to)
        return contact.conversation or await accounts.direct_chat(contact.person)
    if not turn.request.is_owner:
        raise ToolError(
            f"Nothing was sent: nobody with access is called {to[:100]!r}. Ask the user whom they mean."
        )
    if re.fullmatch(r"-?\d+", address):
        return Conversation(here.channel, here.account_id, address, thread or None)
    parts = address.split(":", 2)
    if len(parts) == 3 and f"{parts[0]}:{parts[1]}" in keys:
        return Conversation(parts[0], parts[1], parts[2], thread or None)
    known = await _admitted(turn, keys, await turn.store.people.search("", limit=MAX_MATCHES))
    raise ToolError(
        f"Nothing was sent: no person or group with access is called {to[:100]!r}. Ask the user whom they mean. "
        f"These wrote last: {_listed(turn, known)}. An address is channel:account:chat_id, on {', '.join(keys)}."
    )


async def _admitted(turn: TurnState, accounts: list[str], contacts: list[Contact]) -> list[Contact]:
    contacts = [each for each in contacts if f"{each.channel}:{each.account_id}" in accounts]
    standings = await turn.store.pairing.standings(
        [each.person for each in contacts if each.kind == "person"]
    )
    access = turn.config.access

    def is_let_in(contact: Contact) -> bool:
        if contact.kind == "chat":
            return contact.is_admitted and turn.request.is_owner  # the sender may not be in that group
        chat = Conversation(contact.channel, contact.account_id, contact.id)
        message = InboundMessage(chat, Sender(contact.id), "", "")
        rules = access.get((contact.channel, contact.account_id))
        return bool(rules and judge(rules, message, standings.get(contact.person), None).allowed)

    return list(filter(is_let_in, contacts))


def _only_one(turn: TurnState, found: list[Contact], to: str) -> Contact:
    """One person on several accounts is reached where they wrote last, and a group outside its threads."""
    session = turn.config.settings.session
    if len({identity_of(each.person, session) for each in found}) > 1:
        raise ToolError(
            f"Nothing was sent: {to[:100]!r} could be {_listed(turn, found)}. Ask the user, and give that address."
        )
    return min(found, key=lambda each: ":thread:" in each.key)


def _listed(turn: TurnState, contacts: list[Contact]) -> str:
    if any(each.key != turn.request.person.key for each in contacts):
        turn.mark_outside_text()  # people write their own names
    return (
        "; ".join(f"{one_line_name(each.label)} at {each.key}" for each in contacts[:MAX_LISTED]) or "nobody"
    )
