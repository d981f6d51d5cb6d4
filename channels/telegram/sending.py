"""Writes chunks as Bot API requests. Another form is tried only after a 400, when nothing was posted."""

import asyncio
import mimetypes
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from ...hooks.channel import Chunk, Refused
from ...hooks.messages import Button, Conversation, is_url
from ..formatting.styled import mention_spans
from .api import Api
from .errors import BadRequest
from .updates import PHOTO_TYPES

T = TypeVar("T")

MAX_TEXT = 4096
MAX_CAPTION = 1024
MAX_ENTITIES = 100
MAX_PHOTO = 10 * 2**20
MAX_UPLOAD = 50 * 2**20

_ENTITY_TYPES = {"strike": "strikethrough", "link": "text_link", "quote": "blockquote"}


class _Sent(msgspec.Struct):
    message_id: int


_decode_sent = msgspec.json.Decoder(_Sent).decode


def address(to: Conversation) -> dict[str, Any]:
    if to.thread_id is None or to.thread_id == "1":  # Telegram refuses the General topic's id
        return {"chat_id": to.chat_id}
    return {"chat_id": to.chat_id, "message_thread_id": to.thread_id}


async def send(api: Api, to: Conversation, chunk: Chunk) -> int:
    request = address(to)
    if chunk.reply_to_id and chunk.reply_to_id.isdecimal():
        request["reply_parameters"] = {
            "message_id": int(chunk.reply_to_id),
            "allow_sending_without_reply": True,
        }
    if chunk.media:
        try:
            return await _send_media(api, request, chunk, chunk.media)
        except BadRequest:
            if not is_url(chunk.media):
                raise
        chunk = replace(chunk, text=f"{chunk.text}\n{chunk.media}" if chunk.text else chunk.media)
    return _decode_sent(await write(api, "sendMessage", request, chunk)).message_id


async def edit(api: Api, to: Conversation, message_id: str, chunk: Chunk) -> None:
    request = {"chat_id": to.chat_id, "message_id": message_id}
    try:
        try:
            await write(api, "editMessageText", request, chunk)
        except BadRequest as error:
            if not error.says("no text in the message"):
                raise
            await _styled(lambda body: api.call("editMessageCaption", request | body), chunk, caption=True)
    except BadRequest as error:
        if not error.says("message is not modified"):
            raise


async def write(api: Api, method: str, request: dict[str, Any], chunk: Chunk) -> msgspec.Raw:
    return await _styled(lambda body: api.call(method, request | body), chunk, caption=False)


async def _send_media(api: Api, request: dict[str, Any], chunk: Chunk, media: str) -> int:
    source = media if is_url(media) else await asyncio.to_thread(_read_file, Path(media))
    # The name goes into a header, where aiohttp refuses control characters.
    name = None if is_url(media) else "".join(c if c.isprintable() else "_" for c in Path(media).name)

    async def post(*, as_photo: bool) -> int:
        def attempt(body: dict[str, Any]) -> Awaitable[Any]:
            chat, extra = request["chat_id"], request | body
            if as_photo:
                return api.ask(lambda bot: bot.send_photo(chat, source, filename=name, api_kwargs=extra))
            return api.ask(lambda bot: bot.send_document(chat, source, filename=name, api_kwargs=extra))

        return (await _styled(attempt, chunk, caption=True)).message_id

    mime_type = mimetypes.guess_type(media.partition("?")[0] if name is None else name)[0]
    # Many image URLs have no extension.
    if (mime_type in PHOTO_TYPES or not (mime_type or name)) and len(source) <= MAX_PHOTO:
        try:
            return await post(as_photo=True)
        except BadRequest:
            pass  # odd dimensions, say, or not an image after all
    return await post(as_photo=False)


def _read_file(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_UPLOAD:
            raise Refused(f"{path.name} is over the {MAX_UPLOAD >> 20} MB that Telegram takes from a bot")
        return path.read_bytes()
    except OSError as error:
        raise Refused(f"{path.name} cannot be read: {error.strerror}") from None


async def _styled(attempt: Callable[[dict[str, Any]], Awaitable[T]], chunk: Chunk, *, caption: bool) -> T:
    """Try the chunk with its styles and, if Telegram refuses those, as plain text that still pings nobody."""
    text_key, entities_key = ("caption", "caption_entities") if caption else ("text", "entities")
    body: dict[str, Any] = {text_key: chunk.text}
    if chunk.buttons:
        body["reply_markup"] = {"inline_keyboard": [[_button(b) for b in row] for row in chunk.buttons]}
    if chunk.spans:
        try:
            return await attempt(body | {entities_key: _entities(chunk)})
        except BadRequest as error:
            if not error.says("entit"):  # "entity" and "entities" both occur
                raise
        plain = _with_links_written_out(chunk, MAX_CAPTION if caption else MAX_TEXT)
        body[text_key] = plain.text
        if plain.spans:
            body[entities_key] = _entities(plain)
    return await attempt(body)


def _button(button: Button) -> dict[str, str]:
    if button.url:
        return {"text": button.label, "url": button.url}
    return {"text": button.label, "callback_data": button.data or ""}


def _entities(chunk: Chunk) -> list[dict[str, Any]]:
    units: dict[int, int] = {}  # position in code points -> in UTF-16 units
    previous = total = 0
    for position in sorted({edge for span in chunk.spans for edge in (span.start, span.end)}):
        units[position] = total = total + _utf16_length(chunk.text[previous:position])
        previous = position
    entities: list[dict[str, Any]] = []
    for span in chunk.spans:
        start = units[span.start]
        entity = {
            "type": _ENTITY_TYPES.get(span.style, span.style),
            "offset": start,
            "length": units[span.end] - start,
        }
        if span.detail:
            entity["url" if span.style == "link" else "language"] = span.detail
        entities.append(entity)
    return entities


def _with_links_written_out(chunk: Chunk, limit: int) -> Chunk:
    """Plain text would lose each link's address, so those that fit follow their labels."""
    text = chunk.text
    room = limit - _utf16_length(text)
    for span in sorted(chunk.spans, key=lambda span: -span.end):
        if span.style == "link" and span.detail and span.detail != chunk.text[span.start : span.end]:
            written = f" ({span.detail})"
            if (length := _utf16_length(written)) <= room:
                text = text[: span.end] + written + text[span.end :]
                room -= length
    return Chunk(text, tuple(mention_spans(text, [])[:MAX_ENTITIES]))


def _utf16_length(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "surrogatepass")) // 2
