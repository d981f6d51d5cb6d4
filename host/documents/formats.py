"""Picks the parser for a file by its bytes. Each parser's library is imported only for its own files."""

import contextlib
import io
import re
import zipfile
from pathlib import PurePath

from msgspec.structs import replace

from .document import DAMAGED, UNKNOWN, Cause, Document, Job, ParseError, _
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
_CONTROLS = bytes(code for code in range(32) if code not in b"\t\n\f\r")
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
        return _tidied(data.decode(), name)
    except UnicodeDecodeError:
        return None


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
    encoding = job.charset or _encoding_of(data, job)
    text = _tidied(data.decode(encoding, "replace"), job.name, job.mime_type, job.url)
    if not (job.charset or encoding.lower().startswith("utf") or text.isascii()):
        text += f"\n[The file names no encoding. It was read as {encoding}: say so if letters look wrong.]"
    return text


def _encoding_of(data: bytes, job: Job) -> str:
    """Most text is UTF-8, and need not wait for chardet. A control character hints at UTF-16, ISO-2022 or no text."""
    if data.translate(None, _CONTROLS) == data:
        with contextlib.suppress(UnicodeDecodeError):
            data.decode()
            return "utf-8"
    import chardet

    found = chardet.detect(data, max_bytes=len(data) + 1, prefer_superset=True)
    if not found["encoding"]:
        raise ParseError(_why_not(found["mime_type"], job))
    return found["encoding"]


def _tidied(text: str, name: str, mime_type: str = "", url: str = "") -> str:
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    is_html = "html" in mime_type or PurePath(name).suffix.lower() in (".htm", ".html") or _HTML.match(text)
    return html_to_text(text, url) if is_html else text


def _why_not(mime_type: str | None, job: Job) -> Cause:
    if mime_type and mime_type != "application/octet-stream":
        return _("I do not read files of the type {type}", type=mime_type)
    if job.mime_type in ("application/pdf", "image/jpeg", "image/png"):
        return DAMAGED
    return UNKNOWN
