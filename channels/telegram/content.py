"""What a Telegram message holds besides its typed text: files, places, polls, links and the like."""

import logging
from collections.abc import Callable
from typing import Any, NamedTuple

from telegram import ExternalReplyInfo, Message

from ...hooks.messages import Attachment
from ..wording import labelled, lines, poll
from .decoding import field_json, has_field
from .files import FILE_FIELDS, attachment_of, unreadable
from .rich import RichMessage

log = logging.getLogger(__name__)

Json = dict[str, Any]


class Content(NamedTuple):
    text: str = ""
    attachments: tuple[Attachment, ...] = ()
    mentions: frozenset[str] = frozenset()


def _name(person: Json) -> str:
    return f"{person.get('first_name', '')} {person.get('last_name', '')}".strip()


def _location(place: Json) -> str:
    kind = "Live location, as first shared" if place.get("live_period") else "Location"
    return labelled(kind, place["latitude"], place["longitude"])


def _poll(asked: Json) -> str:
    return poll(asked["question"], ((each["text"], each.get("voter_count")) for each in asked["options"]))


def _checklist(checklist: Json) -> str:
    tasks = (f"- [{'x' if t.get('completion_date') else ' '}] {t['text']}" for t in checklist["tasks"])
    return lines(labelled("Checklist", checklist["title"]), *tasks)


def _venue(venue: Json) -> str:
    return lines(labelled("Venue", venue["title"], venue.get("address")), _location(venue["location"]))


_IN_WORDS: dict[str, Callable[[Json], str]] = {
    "venue": _venue,  # before `location`, which it also fills
    "location": _location,
    "contact": lambda who: lines(labelled("Contact", _name(who), who["phone_number"]), who.get("vcard")),
    "poll": _poll,
    "checklist": _checklist,
    "sticker": lambda sticker: labelled("Sticker", sticker.get("emoji")),
    "dice": lambda dice: labelled("Dice", dice["emoji"], dice["value"]),
    "game": lambda game: labelled("Game", game["title"], game.get("description")),
    "invoice": lambda invoice: labelled("Invoice", invoice["title"], invoice.get("description")),
}
_UNREADABLE = ("paid_media", "story", "giveaway", "giveaway_winners")
_FIELDS = ("rich_message", *_IN_WORDS, *FILE_FIELDS, *_UNREADABLE)


def content_of(message: Message | ExternalReplyInfo) -> Content:
    """Empty for a service message, such as someone joining."""
    field = next((name for name in _FIELDS if has_field(message, name)), None)
    if field is None:
        return Content()
    try:
        content = _read(field, field_json(message, field))
    except (LookupError, TypeError, AttributeError, ValueError):
        log.warning("The %s of a Telegram message has a form that is not known", field)
        content = Content()
    return content if content.text or content.attachments else Content(attachments=(unreadable(field),))


def _read(field: str, data: Any) -> Content:
    if field == "rich_message":
        rich = RichMessage(data)
        return Content(rich.text, tuple(rich.attachments), frozenset(rich.mentions))
    if field in _IN_WORDS:
        return Content(_IN_WORDS[field](data))
    if field in ("animation", "video") and (still := data.get("thumbnail")):
        words = labelled("GIF" if field == "animation" else "Video", "only a still of it is shown")
        return Content(words, (attachment_of("photo", [still]),))
    return Content(attachments=(attachment_of(field, data),)) if field in FILE_FIELDS else Content()


def source_of(origin: Json) -> str | None:
    """Who first wrote a forwarded message, or one that is quoted from another chat."""
    who = origin.get("sender_user") or origin.get("sender_chat") or origin.get("chat") or Json()
    name = origin.get("sender_user_name") or who.get("title") or _name(who)
    return f"{name} (@{who['username']})" if who.get("username") else name or None


def links_of(message: Message) -> list[str]:
    """The addresses that its text does not spell out: behind words, in its preview and on its buttons."""
    found: list[str] = []
    for entity in message.entities or message.caption_entities:
        if entity.url:
            words = message.parse_entity(entity) if message.text else message.parse_caption_entity(entity)
            found.append(labelled("Link", f'"{words}"', entity.url))
    preview = message.link_preview_options
    if preview and isinstance(preview.url, str) and preview.url not in lines(message.text, *found):
        found.append(labelled("Link", preview.url))
    for row in message.reply_markup.inline_keyboard if message.reply_markup else ():
        found += (labelled("Button", button.text, button.url) for button in row)
    return found
