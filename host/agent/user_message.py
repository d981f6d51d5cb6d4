"""Turns a chat message, with its quote and attachments, into what the model reads."""

import asyncio
import logging

from ...hooks.channel import Refused
from ...hooks.messages import Attachment
from ...hooks.models import ChatMessage, Image
from ...hooks.tracing import note
from ..runtime.text import shorten
from .request import TurnFailed, TurnRequest
from .state import TurnState

log = logging.getLogger("replylane.agent")

MAX_ATTACHMENTS = 10
MAX_DOCUMENT_BYTES = 256 * 2**10
MAX_QUOTE_CHARACTERS = 4000
DOWNLOAD_SECONDS = 120
IMAGE_TYPES = ("image/jpeg", "image/png", "image/webp", "image/gif")


def _one_line(name: str | None) -> str:
    """A name cannot start a line of its own and pass for another speaker."""
    return " ".join((name or "").replace("[", "(").replace("]", ")").split())[:100]


async def user_message(turn: TurnState, request: TurnRequest) -> ChatMessage:
    """What cannot be read is told to the chat. Raises `TurnFailed` if that was all of the message."""
    message = request.message
    parts = _written_parts(request)
    images: list[Image] = []
    problems: list[str] = []
    if message.attachments:
        taken = message.attachments[:MAX_ATTACHMENTS]
        contents = await asyncio.gather(*(_read(turn, attachment) for attachment in taken))
        for attachment, read in zip(taken, contents, strict=True):
            label = _one_line(attachment.name) or f"the {attachment.kind}"
            if isinstance(read, Refused):
                note("attachment", attachment.kind, f"not read: {read}")
                problems.append(f"I could not read {label}: {read}.")
                parts.append(f"[An attachment, {label}, could not be read.]")
            elif isinstance(read, Image):
                images.append(read)
            else:
                heading = "Voice note" if attachment.kind == "audio" else f"File {label}"
                parts.append(f"[{heading}]\n{read}")
        if len(message.attachments) > MAX_ATTACHMENTS:
            problems.append(f"I read only the first {MAX_ATTACHMENTS} attachments.")
    only_quotes = message.quote and message.quote.text and not message.attachments
    if not (message.text.strip() or only_quotes) and len(problems) >= len(message.attachments):
        raise TurnFailed(
            "unreadable",
            "\n".join(problems) or "That message looks empty to me.",
            "nothing in the message could be read",
        )
    if problems:
        turn.chat.dispatcher.send_tool_result({"text": "\n".join(problems), "presentation": {"plain": True}})
    return ChatMessage("user", "\n\n".join(parts), tuple(images))


def _written_parts(request: TurnRequest) -> list[str]:
    message, parts = request.message, list[str]()
    if message.quote and message.quote.text:
        author = "you" if message.quote.from_self else _one_line(message.quote.author) or "someone"
        quoted = shorten(message.quote.text, MAX_QUOTE_CHARACTERS).replace("\n", "\n> ")
        parts.append(f"[In reply to {author}]\n> {quoted}")
    speaker = _one_line(message.sender.name or message.sender.username or message.sender.id)
    if message.is_group and not request.background:
        parts.append(f"{speaker}: {message.text}")
    elif message.text:
        parts.append(message.text)
    return parts


async def _read(turn: TurnState, attachment: Attachment) -> str | Image | Refused:
    try:
        async with asyncio.timeout(DOWNLOAD_SECONDS):
            return await _content(turn, attachment)
    except Refused as refusal:
        return refusal
    except Exception as error:
        cause = str(error) or type(error).__name__
        log.warning("an attachment of message %s failed: %s", turn.request.run_id, cause)
        return Refused("it did not load, so please send it again")


async def _content(turn: TurnState, attachment: Attachment) -> str | Image:
    settings, mime_type = turn.config.settings, (attachment.mime_type or "").partition(";")[0]

    async def download(limit: int = settings.limits.media_bytes) -> bytes:
        return await turn.chat.download(attachment, min(limit, settings.limits.media_bytes))

    if mime_type in IMAGE_TYPES or (attachment.kind == "image" and not mime_type):
        if not turn.model.settings.vision:
            raise Refused("this model cannot see images")
        return Image(mime_type or "image/jpeg", await download())
    if attachment.kind == "audio":
        if not turn.models.can_transcribe:
            raise Refused("voice notes are not set up here")
        return await turn.models.transcribe(
            await download(), attachment.name or "voice.ogg", mime_type or "audio/ogg"
        )
    if attachment.kind != "document" or mime_type == "application/pdf":
        raise Refused("I take text, photos and text files")
    try:
        text = (await download(MAX_DOCUMENT_BYTES)).decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise Refused("it is not a UTF-8 text file")
    return text
