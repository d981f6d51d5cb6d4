"""Reads attachments for the model: a message's own, or those of one that it points at."""

import asyncio
import logging
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from ...hooks.channel import Refused
from ...hooks.messages import Attachment
from ...hooks.models import Image
from ...hooks.tracing import note
from ..models.health import TRANSCRIPTION
from ..runtime.text import one_line_name
from .request import ModelAway
from .retries import with_retries
from .state import TurnState

log = logging.getLogger("replylane.agent")

MAX_ATTACHMENTS = 10
MAX_DOCUMENT_BYTES = 256 * 2**10
DOWNLOAD_SECONDS = 120
TRANSCRIPTION_RETRIES = 2
IMAGE_TYPES = ("image/jpeg", "image/png", "image/webp", "image/gif")


class Reading(NamedTuple):
    parts: list[str]
    """Paragraphs for the model, which also name what could not be read."""
    images: list[Image]
    problems: list[str]
    """Sentences for the chat."""
    has_content: bool
    """Whether any attachment could be read."""


async def read_attachments(turn: TurnState, attachments: Sequence[Attachment]) -> Reading:
    """Raises `ModelAway` while a voice note cannot be transcribed."""
    if not attachments:
        return Reading([], [], [], has_content=False)
    parts: list[str] = []
    images: list[Image] = []
    problems: list[str] = []
    taken = attachments[:MAX_ATTACHMENTS]
    contents = await asyncio.gather(*(_read(turn, attachment) for attachment in taken))
    for attachment, read in zip(taken, contents, strict=True):
        label = one_line_name(attachment.name) or f"the {attachment.kind}"
        if isinstance(read, ModelAway):
            raise read
        if isinstance(read, Refused):
            note("attachment", attachment.kind, f"not read: {read}")
            problems.append(f"I could not read {label}: {read}.")
            parts.append(f"[An attachment, {label}, could not be read.]")
        elif isinstance(read, Image):
            images.append(read)
        else:
            heading = "Voice note" if attachment.kind == "audio" else f"File {label}"
            parts.append(f"[{heading}]\n{read}")
    has_content = len(problems) < len(taken)
    if len(attachments) > MAX_ATTACHMENTS:
        problems.append(f"I read only the first {MAX_ATTACHMENTS} attachments.")
    return Reading(parts, images, problems, has_content)


async def _read(turn: TurnState, attachment: Attachment) -> str | Image | Refused | ModelAway:
    try:
        return await _content(turn, attachment)
    except (Refused, ModelAway) as obstacle:
        return obstacle
    except Exception as error:
        cause = str(error) or type(error).__name__
        log.warning("an attachment of message %s failed: %s", turn.request.run_id, cause)
        return Refused("it did not load, so please send it again")


async def _content(turn: TurnState, attachment: Attachment) -> str | Image:
    settings, mime_type = turn.config.settings, (attachment.mime_type or "").partition(";")[0]

    async def download(limit: int = settings.limits.media_bytes) -> bytes:
        async with asyncio.timeout(DOWNLOAD_SECONDS):
            return await turn.chat.download(attachment, min(limit, settings.limits.media_bytes))

    if mime_type in IMAGE_TYPES or (attachment.kind == "image" and not mime_type):
        if not turn.model.settings.vision:
            raise Refused("this model cannot see images")
        return Image(mime_type or "image/jpeg", await download())
    if attachment.kind == "audio":
        if not turn.models.can_transcribe:
            raise Refused("voice notes are not set up here")
        health = turn.healths.of(TRANSCRIPTION)
        if not health.takes_calls:
            raise ModelAway([health])
        name = attachment.name or "voice.ogg"
        call = partial(turn.models.transcribe, await download(), name, mime_type or "audio/ogg")
        return await with_retries(turn, health, TRANSCRIPTION_RETRIES, call)
    if attachment.kind != "document" or mime_type == "application/pdf":
        raise Refused("I take text, photos and text files")
    try:
        text = (await download(MAX_DOCUMENT_BYTES)).decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise Refused("it is not a UTF-8 text file")
    return text
