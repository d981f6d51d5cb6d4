"""Reads an update's JSON as python-telegram-bot's `Update`, even where Telegram has outgrown the library."""

import logging
from datetime import UTC, datetime
from typing import Any

from telegram import Chat, ExternalReplyInfo, Message, TelegramObject, Update, User

log = logging.getLogger(__name__)

DRAFT_STOPPED = "stopped_message_generation"
"""Newer than the library, so it arrives in `api_kwargs`."""
ALLOWED_UPDATES = (
    Update.MESSAGE,
    Update.EDITED_MESSAGE,
    Update.CALLBACK_QUERY,
    Update.MESSAGE_REACTION,
    DRAFT_STOPPED,
    Update.MY_CHAT_MEMBER,
)

_ESSENTIAL = ("message_id", "date", "chat", "from", "sender_chat")
"""Who wrote, and where. A message is skipped rather than read without these."""
_PLAIN_TEXT = {"message_id", "date", "chat", "from", "text"}
_UNPARSED = "unparsed_fields"


class _PlainMessage(Message):
    """The library checks for a frozen object as it sets each of a hundred fields. Nothing here changes one."""

    __slots__ = ()
    __setattr__ = object.__setattr__  # pyright: ignore[reportAssignmentType]


class _PlainUpdate(Update):
    __slots__ = ()
    __setattr__ = object.__setattr__  # pyright: ignore[reportAssignmentType]


def decode_update(data: dict[str, Any]) -> Update:
    """The library refuses a whole message if any part, such as a sticker, lacks a field that it expects."""
    try:
        return _plain_update(data) or Update.de_json(data)
    except Exception:
        return Update.de_json(_with_parsable_messages(data))


def _plain_update(data: dict[str, Any]) -> Update | None:
    """Most updates are a bare text, in which `de_json` would look for a hundred other fields."""
    message = data.get("message")
    if len(data) != 2 or not message or message.keys() != _PLAIN_TEXT:
        return None
    date = datetime.fromtimestamp(message["date"], UTC)
    chat, sender = Chat.de_json(message["chat"]), User.de_json(message["from"])
    plain = _PlainMessage(message["message_id"], date, chat, sender, text=message["text"])
    return _PlainUpdate(data["update_id"], plain)


def has_field(message: Message | ExternalReplyInfo, name: str) -> bool:
    """Also true of a field that is newer than the library, or that it could not parse."""
    unknown = message.api_kwargs
    return bool(getattr(message, name, None)) or name in unknown or name in unknown.get(_UNPARSED, ())


def field_json(message: Message | ExternalReplyInfo, name: str) -> Any:
    """A field as Telegram sent it, whether or not the library could parse it."""
    unknown = message.api_kwargs
    match getattr(message, name, None):
        case TelegramObject() as parsed:
            return parsed.to_dict()
        case [_, *_] as sizes:
            return [size.to_dict() for size in sizes]
        case _:
            return unknown.get(name) or unknown.get(_UNPARSED, {}).get(name)


def _with_parsable_messages(parent: dict[str, Any]) -> dict[str, Any]:
    repaired = dict(parent)
    for key in parent.keys() & {"message", "edited_message", "reply_to_message"}:
        repaired[key] = _without_unparsable_fields(_with_parsable_messages(parent[key]))
    if "callback_query" in parent:
        repaired["callback_query"] = _with_parsable_messages(parent["callback_query"])
    return repaired


def _without_unparsable_fields(message: dict[str, Any]) -> dict[str, Any]:
    """The fields that are left out arrive in `api_kwargs`, for `has_field` and `field_json`."""
    essential = {name: message[name] for name in _ESSENTIAL if name in message}
    if not _parses(essential):
        return message
    unparsed = [name for name, value in message.items() if not _parses(essential | {name: value})]
    if unparsed:
        log.warning("python-telegram-bot cannot parse these parts of a Telegram message: %s", unparsed)
    parsable = {name: value for name, value in message.items() if name not in unparsed}
    return parsable | {_UNPARSED: {name: message[name] for name in unparsed}}


def _parses(message: dict[str, Any]) -> bool:
    try:
        Message.de_json(message)
    except Exception:
        return False
    return True
