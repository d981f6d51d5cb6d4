"""Picks the parser for a file by its bytes. Each parser's library is imported only for its own files."""

import io
import re
import zipfile
from pathlib import PurePath

from msgspec.structs import replace

from .document import DAMAGED, UNKNOWN, Cause, Document, Job, ParseError, _
from .encodings import encoding_named, encoding_of
from .html_text import html_to_text

MAX_CHARACTERS = 10_000_000
MAX_UNPACKED_BYTES = 400 * 2**20

_IMAGE = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|BM....\0\0\0\0|II\*\0|MM\0\*|....ftypavi[fs]", re.DOTALL
)
_HEIC = re.compile(rb"....ftyp(?:hei[cxms]|hev[cxms]|m[is]f1)", re.DOTALL)
_PDF = re.compile(rb"\A(?:\xef\xbb\xbf)?\s*%PDF-")
_OFFICE = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"{\\rtf")
_HTML = re.compile(r"\s*<(?:!doctype html|html)\b", re.IGNORECASE)
_TERMINAL_COLOURS = re.compile(rb"\x1b\[[0-9;]*[mK]")


def parse(job: Job) -> Document:
    document = _parse(job)
    text = document.text.replace("\0", "")  # PostgreSQL cannot store it
    if len(text) > MAX_CHARACTERS:
        text = f"{text[:MAX_CHARACTERS]}\n[Only the first {MAX_CHARACTERS:,} characters could be read.]"
    return replace(document, text=text.encode(errors="replace").decode())


def utf8_text(data: bytes, name: str) -> str | None:
    """For many trusted files: those that need no parser, and so no process. `None` for any other."""
    if data.startswith(_OFFICE) or _PDF.match(data) or b"\0" in data or len(data) > MAX_CHARACTERS:
        return None
    try:
        text = _tidied(data.decode())
    except UnicodeDecodeError:
        return None
    return html_to_text(text, "") if _is_html(text, name) else text


def _parse(job: Job) -> Document:
    data = job.data
    if not data:
        raise ParseError(_("it is empty"))
    if _IMAGE.match(data) or _HEIC.match(data):
        from .images import add_heic, read_image

        if _HEIC.match(data):
            add_heic()
        return read_image(job)
    if _PDF.match(data) or (job.name.lower().endswith(".pdf") and b"%PDF-" in data[:1024]):
        from .pdf import read_pdf

        return read_pdf(job)
    if data.startswith(_OFFICE):
        from .office import read_office

        if data.startswith(b"PK") and _unpacked_size(data) > MAX_UNPACKED_BYTES:
            raise ParseError(_("it unpacks to more than {size} MB", size=MAX_UNPACKED_BYTES >> 20))
        return read_office(job)
    return Document(_text(job))


def _unpacked_size(data: bytes) -> int:
    return sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(data)).infolist())


def _text(job: Job) -> str:
    data = _TERMINAL_COLOURS.sub(b"", job.data)
    named = job.charset and encoding_named(job.charset)
    if not (encoding := named or encoding_of(data)):
        raise ParseError(_why_not(data, job))
    text = source = _tidied(data.decode(encoding, "replace"))
    if _is_html(source, job.name, job.mime_type):
        text = html_to_text(source, job.url)
        if job.with_source:
            text += f"\n\n[That was the page's text. Its source follows.]\n{source}"
    if not (named or encoding.lower().startswith("utf") or text.isascii()):
        text += f"\n[The file names no encoding. It was read as {encoding}: say so if letters look wrong.]"
    return text


def _tidied(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _is_html(text: str, name: str, mime_type: str = "") -> bool:
    return (
        "html" in mime_type or PurePath(name).suffix.lower() in (".htm", ".html") or bool(_HTML.match(text))
    )


def _why_not(data: bytes, job: Job) -> Cause:
    import chardet

    mime_type = chardet.detect(data)["mime_type"]
    if mime_type and mime_type != "application/octet-stream" and not mime_type.startswith("text/"):
        return _("I do not read files of the type {type}", type=mime_type)
    if job.mime_type in ("application/pdf", "image/jpeg", "image/png"):
        return DAMAGED
    return UNKNOWN
