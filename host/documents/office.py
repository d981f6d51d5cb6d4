"""Word, PowerPoint, OpenDocument, RTF and EPUB files as Markdown."""

import contextlib
import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import PurePath
from xml.etree import ElementTree

import anydoc

from .document import DAMAGED, LOCKED, TOO_COMPLEX, UNKNOWN, Document, Job, ParseError, Picture, _

FEW_CHARACTERS = 200
"""With less text than this, a document's pictures are taken for its content."""

_PICTURE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp", "image/bmp", "image/tiff")
_WORD_MARGINS = re.compile(r"word/(header|footer|comment)s?\d*\.xml")
_OLD_WORD = "[In this old format, text boxes and headers are not read, and text marked as deleted may show.]"
_ENCRYPTED_PACKAGE = "EncryptedPackage".encode("utf-16-le")


def read_office(job: Job) -> Document:
    kind = anydoc.format_from_bytes(job.data)
    if _is_locked(job.data):
        raise ParseError(LOCKED)
    if kind in ("xlsx", "ods"):
        from .workbooks import read_workbook

        return Document(read_workbook(job.data))
    if kind is None:
        if anydoc.format_from_extension(PurePath(job.name).suffix):
            raise ParseError(DAMAGED)
        is_zip = job.data.startswith(b"PK")
        raise ParseError(_("it is an archive, so please send the files in it") if is_zip else UNKNOWN)
    try:
        text = anydoc.to_markdown_bytes(job.data, kind, ocr="reject")  # any other `ocr` would upload the file
        assets = anydoc.to_document(job.data, kind).assets
    except anydoc.EncryptedError:
        raise ParseError(LOCKED) from None
    except anydoc.ResourceLimitError:
        raise ParseError(TOO_COMPLEX) from None
    images = [asset.data for asset in assets if asset.media_type in _PICTURE_TYPES]
    if job.picture:
        return Document(pictures=tuple(_pictures(images, [job.picture])), picture_count=len(images))
    needed = len(images) if len(text) < FEW_CHARACTERS else 0
    pictures = tuple(_pictures(images, list(range(1, min(needed, job.max_pictures) + 1))))
    text = "\n".join([text.strip(), *dict.fromkeys(_margins(job.data, kind))]).strip()
    if text and kind == "doc":
        text += f"\n{_OLD_WORD}"
    return Document(text, pictures, len(images), needed - len(pictures))


def _is_locked(data: bytes) -> bool:
    if not data.startswith(b"PK"):
        return _ENCRYPTED_PACKAGE in data
    with contextlib.suppress(KeyError):
        return b"encryption-data" in zipfile.ZipFile(io.BytesIO(data)).read("META-INF/manifest.xml")
    return False


def _pictures(images: list[bytes], numbers: list[int]) -> Iterator[Picture]:
    for number in numbers:
        from .images import picture_from

        with contextlib.suppress(OSError, ParseError):  # it counts as unseen, and the text still serves
            yield picture_from(images[number - 1], number)


def _margins(data: bytes, kind: str) -> Iterator[str]:
    """Headers, footers and comments, which the library leaves out. A letter's sender and account are there."""
    if kind not in ("docx", "odt"):
        return
    package = zipfile.ZipFile(io.BytesIO(data))
    for name in package.namelist():
        if found := _WORD_MARGINS.fullmatch(name):
            for paragraph in ElementTree.fromstring(package.read(name)).iterfind(".//{*}p"):
                runs = paragraph.iterfind(".//{*}r/*")
                words = (
                    run.text or "" if run.tag.endswith("}t") else " " * run.tag.endswith("}tab")
                    for run in runs
                )
                yield from _labelled(found[1], "".join(words))
        elif name in ("styles.xml", "content.xml"):
            root = ElementTree.fromstring(package.read(name))
            for tag, label in (("header", "header"), ("footer", "footer"), ("annotation", "comment")):
                for paragraph in root.iterfind(f".//{{*}}{tag}//{{*}}p"):
                    yield from _labelled(label, "".join(paragraph.itertext()))


def _labelled(label: str, text: str) -> list[str]:
    return [f"[{label.title()}: {text.strip()}]"] if text.strip() else []
