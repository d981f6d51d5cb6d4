"""Writes chunks as Bot API requests. Another form is tried only after a 400, when nothing was posted."""

import asyncio
import mimetypes
import sys
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Literal, TypeVar

from msgspec.structs import replace
from telegram import Bot, InlineKeyboardButton, InlineKeyboardMarkup, Message, ReplyParameters

from ...hooks.channel import Chunk, Refused
from ...hooks.messages import Button, Conversation, is_url
from .. import voice
from .api import FILE_SECONDS, TelegramClient
from .errors import BadRequest
from .files import PHOTO_TYPES
from .mentions import mention_spans

T = TypeVar("T")
_Form = Literal["photo", "voice", "document"]
_Entities = list[dict[str, str | int]] | None
"""Plain JSON: a `MessageEntity` for each style would cost more than the rest of a send."""

MAX_TEXT = 4096
MAX_CAPTION = 1024
MAX_ENTITIES = 100
MAX_PHOTO = 10 * 2**20
MAX_UPLOAD = 50 * 2**20

_ENTITY_TYPES = {"strike": "strikethrough", "link": "text_link", "quote": "blockquote"}


def numeric_id(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise Refused(f"{text!r} is not a Telegram id") from None


def topic_id(to: Conversation) -> int | None:
    if to.thread_id is None or to.thread_id == "1":  # Telegram refuses the General topic's id
        return None
    return numeric_id(to.thread_id)


async def send(client: TelegramClient, to: Conversation, chunk: Chunk) -> int:
    if chunk.media:
        try:
            return await _send_media(client, to, chunk, chunk.media)
        except BadRequest:
            if not is_url(chunk.media):
                raise
        chunk = replace(chunk, text=f"{chunk.text}\n{chunk.media}" if chunk.text else chunk.media)

    def send_text(text: str, entities: _Entities) -> Awaitable[dict[str, int]]:
        parameters = {
            "chat_id": to.chat_id,
            "text": text,
            "entities": entities,
            "link_preview_options": _link_previews(chunk),
            "message_thread_id": topic_id(to),
            "reply_parameters": _reply_parameters(chunk),
            "reply_markup": _keyboard(chunk),
        }
        # Every turn sends text, and `Bot.send_message` spends most of its time building a `Message` to return.
        return client.call_unparsed("sendMessage", parameters)

    return (await _styled_or_plain(send_text, chunk, MAX_TEXT))["message_id"]


async def edit(client: TelegramClient, to: Conversation, message_id: str, chunk: Chunk) -> None:
    number = numeric_id(message_id)
    keyboard = _keyboard(chunk)

    def edit_text(text: str, entities: _Entities) -> Awaitable[object]:
        return client.call(
            lambda bot: bot.edit_message_text(
                text,
                to.chat_id,
                number,
                api_kwargs={"entities": entities, "link_preview_options": _link_previews(chunk)},
                reply_markup=keyboard,
            )
        )

    def edit_caption(text: str, entities: _Entities) -> Awaitable[object]:
        return client.call(
            lambda bot: bot.edit_message_caption(
                to.chat_id,
                number,
                caption=text,
                api_kwargs={"caption_entities": entities},
                reply_markup=keyboard,
            )
        )

    try:
        try:
            await _styled_or_plain(edit_text, chunk, MAX_TEXT)
        except BadRequest as error:
            if not error.says("no text in the message"):
                raise
            await _styled_or_plain(edit_caption, chunk, MAX_CAPTION)
    except BadRequest as error:
        if not error.says("message is not modified"):
            raise


async def draft(client: TelegramClient, to: Conversation, draft_id: int, chunk: Chunk) -> None:
    chat_id = numeric_id(to.chat_id)
    topic = topic_id(to)

    def send_draft(text: str, entities: _Entities) -> Awaitable[bool]:
        more = {"entities": entities, "can_stop": bool(text)}
        return client.call(
            lambda bot: bot.send_message_draft(chat_id, draft_id, text, topic, api_kwargs=more)
        )

    await _styled_or_plain(send_draft, chunk, MAX_TEXT)


async def _send_media(client: TelegramClient, to: Conversation, chunk: Chunk, media: str) -> int:
    if is_url(media):
        source = media
        name = None
        mime_type = mimetypes.guess_type(media.partition("?")[0])[0]
        may_be_photo = mime_type is None or mime_type in PHOTO_TYPES  # many image URLs have no extension
        may_be_voice = media.partition("?")[0].lower().endswith(voice.SUFFIXES)
    else:
        source = await asyncio.to_thread(_read_file, Path(media))
        # The name goes into a header, where aiohttp refuses control characters.
        name = "".join(c if c.isprintable() else "_" for c in Path(media).name)
        may_be_photo = mimetypes.guess_type(name)[0] in PHOTO_TYPES and len(source) <= MAX_PHOTO
        may_be_voice = voice.is_voice(source)

    def upload(bot: Bot, text: str, entities: _Entities, form: _Form) -> Awaitable[Message]:
        method = {"photo": bot.send_photo, "voice": bot.send_voice, "document": bot.send_document}[form]
        return method(
            to.chat_id,
            source,
            filename=name,
            caption=text,
            api_kwargs={"caption_entities": entities},
            message_thread_id=topic_id(to),
            reply_parameters=_reply_parameters(chunk),
            reply_markup=_keyboard(chunk),
            read_timeout=FILE_SECONDS,
        )

    async def post(form: _Form) -> int:
        def send_file(text: str, entities: _Entities) -> Awaitable[Message]:
            return client.call(lambda bot: upload(bot, text, entities, form))

        return (await _styled_or_plain(send_file, chunk, MAX_CAPTION)).message_id

    if may_be_voice or may_be_photo:
        with suppress(BadRequest):  # odd dimensions, say, or a person who takes no voice notes
            return await post("voice" if may_be_voice else "photo")
    return await post("document")


def _read_file(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_UPLOAD:
            raise Refused(f"{path.name} is over the {MAX_UPLOAD >> 20} MB that Telegram takes from a bot")
        return path.read_bytes()
    except OSError as error:
        raise Refused(f"{path.name} cannot be read: {error.strerror}") from None


async def _styled_or_plain(write: Callable[[str, _Entities], Awaitable[T]], chunk: Chunk, limit: int) -> T:
    """Try the chunk with its styles and, if Telegram refuses those, as plain text that still pings nobody."""
    try:
        return await write(chunk.text, _entities(chunk))
    except BadRequest as error:
        if not (chunk.spans and error.says("entit")):  # "entity" and "entities" both occur
            raise
    plain = _with_links_written_out(chunk, limit)
    return await write(plain.text, _entities(plain))


def _reply_parameters(chunk: Chunk) -> ReplyParameters | None:
    if chunk.reply_to_id and chunk.reply_to_id.isdecimal():
        return ReplyParameters(int(chunk.reply_to_id), allow_sending_without_reply=True)
    return None


def _link_previews(chunk: Chunk) -> dict[str, bool] | None:
    return None if chunk.link_previews else {"is_disabled": True}


def _keyboard(chunk: Chunk) -> InlineKeyboardMarkup | None:
    rows = [[_button(button) for button in row] for row in chunk.buttons]
    return InlineKeyboardMarkup(rows) if rows else None


def _button(button: Button) -> InlineKeyboardButton:
    if button.url:
        return InlineKeyboardButton(button.label, url=button.url)
    return InlineKeyboardButton(button.label, callback_data=button.data or "")


def _entities(chunk: Chunk) -> _Entities:
    if not chunk.spans:
        return None
    units = _utf16_positions(chunk)
    entities: list[dict[str, str | int]] = []
    for span in chunk.spans:
        entity = {
            "type": _ENTITY_TYPES.get(span.style, span.style),
            "offset": units[span.start],
            "length": units[span.end] - units[span.start],
        }
        if span.detail:
            entity["url" if span.style == "link" else "language"] = span.detail
        entities.append(entity)
    return entities


def _utf16_positions(chunk: Chunk) -> Mapping[int, int] | range:
    """Where each edge of a span lies in UTF-16 units, by its position in code points."""
    if _utf16_length(chunk.text) == len(chunk.text):
        return range(sys.maxsize)
    units = {0: 0}
    edges = {edge for span in chunk.spans for edge in (span.start, span.end)}
    for previous, position in pairwise(sorted(edges | {0})):
        units[position] = units[previous] + _utf16_length(chunk.text[previous:position])
    return units


def _with_links_written_out(chunk: Chunk, limit: int) -> Chunk:
    """Plain text would lose each link's address, so those that fit follow their labels."""
    text = chunk.text
    room = limit - _utf16_length(text)
    for span in sorted(chunk.spans, key=lambda span: -span.end):
        if span.style == "link" and span.detail and span.detail != chunk.text[span.start : span.end]:
            written = f" ({span.detail})"
            length = _utf16_length(written)
            if length <= room:
                text = text[: span.end] + written + text[span.end :]
                room -= length
    return Chunk(text, tuple(mention_spans(text, [])[:MAX_ENTITIES]))


def _utf16_length(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "surrogatepass")) // 2
