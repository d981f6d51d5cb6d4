"""Reads attachments for the model: a message's own, or those of one that it points at."""

import asyncio
import logging
import zlib
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from ...hooks.attachments import StoredAttachment
from ...hooks.channel import Refused
from ...hooks.language import Text, _, text_of_error
from ...hooks.messages import Attachment, MediaKind
from ...hooks.models import Image
from ...hooks.tracing import note
from ..documents import Document
from ..documents.process import Unreadable, read_document
from ..models.health import TRANSCRIPTION
from ..runtime.text import beginning, one_line_name, tokens_in
from ..store.attachments import KeptFile
from .files import TOOL, NewFile
from .history import IMAGE_TOKENS
from .request import ModelAway
from .retries import with_retries
from .state import TurnState
from .untrusted import ATTACHMENTS

log = logging.getLogger("replylane.agent")

MAX_ATTACHMENTS = 10
MAX_FILE_TOKENS = 100_000
MAX_SCANNED_PAGES = 10
AT_ONCE = 2
"""Of one message, so that an album leaves parsers free for other chats."""
DOWNLOAD_SECONDS = 120
TRANSCRIPTION_RETRIES = 2
_NOT_VIDEO = ("video/mp2t", "video/vnd.dlna.mpeg-tts")  # what platforms call a TypeScript file


class Reading(NamedTuple):
    parts: list[str]
    """Paragraphs for the model, which also name what could not be read."""
    images: list[Image]
    problems: list[Text]
    """Sentences for the chat."""
    has_content: bool
    """Whether any attachment could be read."""


class _Outcome(NamedTuple):
    attachment: Attachment
    data: bytes = b""
    document: Document = Document()
    refusal: str | None = None


def room_for_files(turn: TurnState) -> int:
    """In tokens: half of what the model's window has for messages. The rest is for history and tools."""
    toolbox, request = turn.toolbox, turn.request
    fixed = tokens_in(turn.system_prompt) + toolbox.tokens_of(toolbox.available_to(request))
    free = turn.model.facts.room - fixed - tokens_in(request.message.text)
    return max(0, min(free // 2, MAX_FILE_TOKENS))


async def read_attachments(
    turn: TurnState, attachments: Sequence[Attachment], *, keep: bool = True
) -> Reading:
    """Without `keep`, they are for this turn alone. Raises `ModelAway` while a voice note cannot be transcribed."""
    if not attachments:
        return Reading([], [], [], has_content=False)
    taken = attachments[:MAX_ATTACHMENTS]
    room = max(0, room_for_files(turn) - turn.files.tokens_taken)
    pages = max(1, min(MAX_SCANNED_PAGES, room // 2 // IMAGE_TOKENS) // len(taken))
    slots = asyncio.Semaphore(AT_ONCE)
    outcomes: list[_Outcome] = []
    for outcome in await asyncio.gather(*(_read(turn, each, pages, slots) for each in taken)):
        if isinstance(outcome, ModelAway):
            raise outcome
        outcomes.append(outcome)
    if not all(map(_is_voice_note, taken)):
        turn.mark_outside_text(ATTACHMENTS)
    reading = Reading([], [], [], has_content=any(each.refusal is None for each in outcomes))
    room -= IMAGE_TOKENS * sum(len(each.document.pictures) for each in outcomes)
    share = _fair_share([tokens_in(each.document.text) + 1 for each in outcomes], room)
    for place, outcome in enumerate(outcomes, 1):
        kind = outcome.attachment.kind
        label = one_line_name(outcome.attachment.name) or _label(kind, place if taken[1:] else None)
        _add(turn, reading, outcome if keep else outcome._replace(data=b""), label, share)
    if len(attachments) > MAX_ATTACHMENTS:
        reading.problems.append(_("I read only the first {limit} attachments.", limit=MAX_ATTACHMENTS))
    return reading


def _is_voice_note(attachment: Attachment) -> bool:
    """The sender's own words, unlike a recording. Platforms give these a fixed name."""
    return attachment.kind == "audio" and (attachment.name or "").lower().startswith(("voice", "video_note."))


def _label(kind: MediaKind, place: int | None) -> Text:
    """For an attachment with no name. `place` tells it from the others of its message."""
    alone, among_others = {
        "image": (_("the image"), _("image {place}", place=place or 0)),
        "audio": (_("the audio"), _("audio {place}", place=place or 0)),
        "video": (_("the video"), _("video {place}", place=place or 0)),
        "document": (_("the document"), _("document {place}", place=place or 0)),
        "other": (_("the other"), _("other {place}", place=place or 0)),
    }[kind]
    return among_others if place else alone


def _fair_share(sizes: list[int], room: int) -> int:
    """The most that one file may take, if those that need less take only that."""
    for done, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - done) > room:
            return max(0, room // (len(sizes) - done))
        room -= size
    return max(sizes)


def _add(turn: TurnState, reading: Reading, outcome: _Outcome, label: str, tokens: int) -> None:
    attachment, document = outcome.attachment, outcome.document
    excerpt = beginning(document.text, tokens)
    images = [Image(picture.mime_type, picture.data) for picture in document.pictures]
    number = turn.files.next_number() if outcome.data else 0
    if outcome.refusal:
        note("attachment", attachment.kind, f"not read: {outcome.refusal}")
        reading.problems.append(_("I could not read {file}: {cause}.", file=label, cause=outcome.refusal))
        heading = f"[An attachment, {label}, could not be read.]"
    elif document.is_image and not document.unseen:
        heading = ""
    elif attachment.kind == "audio":
        is_video = (attachment.mime_type or "").startswith("video/")
        heading = "[The speech in a video note, whose picture is not shown]" if is_video else "[Voice note]"
    else:
        heading = f"[File {label}]"
    has_tool = bool(outcome.data) and TOOL in turn.toolbox.available_to(turn.request)
    missing = _left_out(document, len(excerpt))
    if missing and has_tool:
        missing.append(f"For more, call {TOOL} with attachment={number}.")
    elif len(excerpt) < len(document.text) or document.unseen:
        reading.problems.append(_("I could read only a part of {file}.", file=label))
    if heading:
        remark = f"[{' '.join(missing)}]" if missing else ""
        reading.parts.append("\n".join(filter(None, [heading, excerpt, remark])))
    reading.images.extend(images)
    turn.files.tokens_taken += tokens_in(excerpt) + IMAGE_TOKENS * len(images)
    if not outcome.data:
        return
    is_its_own_picture = document.is_image and document.pictures[0].data == outcome.data
    mime_type = images[0].mime_type if is_its_own_picture else attachment.mime_type
    about = KeptFile(
        StoredAttachment(number, attachment.kind, attachment.name, mime_type, len(outcome.data)),
        turn.request.run_id,
        turn.session.turns,
        heading=heading,
        characters=len(document.text),
        shown=len(excerpt),
        checksums=tuple(zlib.crc32(image.data) for image in images),
        picture_count=document.picture_count,
        is_unread=outcome.refusal is not None,
        has_secret=turn.secrets.mask(document.text) != document.text,
        sender=turn.request.person.key,
    )
    turn.files.unchecked.append(NewFile(about, outcome.data, document.text, images))


def _left_out(document: Document, shown: int) -> list[str]:
    sentences: list[str] = []
    if shown < len(document.text):
        sentences.append(f"This is only the beginning: {shown} of {len(document.text)} characters.")
    if document.unseen:
        attached = ", ".join(str(picture.number) for picture in document.pictures) or "none"
        sentences.append(f"Pages or pictures attached: {attached}. Another {document.unseen} are not shown.")
    elif document.picture_count and not document.pictures:
        what = "Drawings and pictures on its pages" if document.has_pages else "The pictures in it"
        sentences.append(f"{what} are not shown.")
    return sentences


async def _read(
    turn: TurnState, attachment: Attachment, pages: int, slots: asyncio.Semaphore
) -> _Outcome | ModelAway:
    data = b""
    try:
        _check_kind(turn, attachment)
        async with slots:
            data = await _download(turn, attachment)
            if attachment.kind == "audio":
                return _Outcome(attachment, data, Document(await _transcribe(turn, attachment, data)))
            return _Outcome(attachment, data, await _parse(turn, attachment, data, pages))
    except ModelAway as away:
        return away
    except (Refused, Unreadable) as refusal:
        return _Outcome(attachment, data, refusal=text_of_error(refusal))
    except Exception as error:
        cause = str(error) or type(error).__name__
        log.warning("an attachment of message %s failed: %s", turn.request.run_id, cause)
        return _Outcome(attachment, refusal=_("it did not load, so please send it again"))


def _check_kind(turn: TurnState, attachment: Attachment) -> None:
    """What will not be read is not downloaded."""
    mime_type = (attachment.mime_type or "").partition(";")[0].lower()
    if attachment.kind == "audio":
        if not turn.models.can_transcribe:
            raise Refused(_("voice notes are not set up here"))
        if not (health := turn.healths.of(TRANSCRIPTION)).takes_calls:
            raise ModelAway([health])
    elif attachment.kind == "image" or mime_type.startswith("image/"):
        if not turn.model.settings.vision and mime_type != "image/svg+xml":
            raise Refused(_("this model cannot see images"))
    elif attachment.kind != "document" and mime_type not in _NOT_VIDEO:
        raise Refused(_("I take text, photos and documents"))


async def _download(turn: TurnState, attachment: Attachment) -> bytes:
    limits, files = turn.config.settings.limits, turn.files

    def take(size: int) -> None:
        if files.bytes_taken + size > limits.turn_media_bytes:
            raise Refused(
                _("together the files are larger than {size:.3g} MB", size=limits.turn_media_bytes / 2**20)
            )
        files.bytes_taken += size

    # The channel refuses one that is too large by itself, and names that limit.
    expected = attachment.size if attachment.size and attachment.size <= limits.media_bytes else 0
    take(expected)
    try:
        async with asyncio.timeout(DOWNLOAD_SECONDS):
            data = await turn.chat.download(attachment, limits.media_bytes)
    finally:
        files.bytes_taken -= expected
    take(len(data))
    return data


async def _transcribe(turn: TurnState, attachment: Attachment, data: bytes) -> str:
    mime_type = (attachment.mime_type or "audio/ogg").partition(";")[0]
    call = partial(turn.models.transcribe, data, attachment.name or "voice.ogg", mime_type)
    return await with_retries(turn.control, turn.healths.of(TRANSCRIPTION), TRANSCRIPTION_RETRIES, call)


async def _parse(turn: TurnState, attachment: Attachment, data: bytes, pages: int) -> Document:
    can_see = turn.model.settings.vision
    name, mime_type = attachment.name or "", attachment.mime_type or ""
    document = await read_document(
        data, name, mime_type, max_pictures=pages if can_see else 0, with_source=True
    )
    if document.text.strip() or document.pictures:
        return document
    if document.unseen and not can_see:
        raise Refused(
            _("this model cannot see images")
            if document.is_image
            else _("it is a scan, and this model cannot see images")
        )
    raise Refused(_("there is no text in it"))
