"""Reads an update's JSON as python-telegram-bot's `Update`, even where Telegram has outgrown the library."""

import logging
from typing import Any

from telegram import Message, Update

log = logging.getLogger(__name__)

ALLOWED_UPDATES = (Update.MESSAGE, Update.EDITED_MESSAGE, Update.CALLBACK_QUERY)

_ESSENTIAL = ("message_id", "date", "chat", "from", "sender_chat")
"""Who wrote, and where. A message is skipped rather than read without these."""
_UNPARSED = "unparsed_fields"


def decode_update(data: dict[str, Any]) -> Update:
    """The library refuses a whole message if any part, such as a sticker, lacks a field that it expects."""
    try:
        return Update.de_json(data)
    except Exception:
        return Update.de_json(_with_parsable_messages(data))


def has_field(message: Message, name: str) -> bool:
    """Also true of a field that is newer than the library, or that it could not parse."""
    unknown = message.api_kwargs
    return bool(getattr(message, name, None)) or name in unknown or name in unknown.get(_UNPARSED, ())


def _with_parsable_messages(parent: dict[str, Any]) -> dict[str, Any]:
    repaired = dict(parent)
    for key in parent.keys() & {"message", "edited_message", "reply_to_message"}:
        repaired[key] = _without_unparsable_fields(_with_parsable_messages(parent[key]))
    if "callback_query" in parent:
        repaired["callback_query"] = _with_parsable_messages(parent["callback_query"])
    return repaired


def _without_unparsable_fields(message: dict[str, Any]) -> dict[str, Any]:
    """The names of the fields that are left out arrive in `api_kwargs`, for `has_field`."""
    essential = {name: message[name] for name in _ESSENTIAL if name in message}
    if not _parses(essential):
        return message
    unparsed = [name for name, value in message.items() if not _parses(essential | {name: value})]
    if unparsed:
        log.warning("Read a Telegram message without what python-telegram-bot cannot parse: %s", unparsed)
    return {name: value for name, value in message.items() if name not in unparsed} | {_UNPARSED: unparsed}


def _parses(message: dict[str, Any]) -> bool:
    try:
        Message.de_json(message)
    except Exception:
        return False
    return True
