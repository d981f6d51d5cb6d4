"""PDF pages as text that keeps its columns, and scanned pages as pictures."""

# pyright: reportMissingTypeStubs=false

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import pypdfium2

from .document import DAMAGED, LOCKED, Document, Job, ParseError, Picture

pdfium: Any = pypdfium2  # its annotations are too few for a strict check

COLUMNS = 130
"""The characters across a page on which a table is laid out."""
FEW_CHARACTERS = 200
"""A scanner's stamp or a page number is text too, but not what the page says."""

_WORD = re.compile(r"\S+")
_LINE = re.compile(r"[^\r\n]+")
_SOFT_HYPHEN = "\ufffe"


class _Run(NamedTuple):
    """Words with no wide gap between them."""

    column: int
    text: str


def read_pdf(job: Job) -> Document:
    try:
        pdf = pdfium.PdfDocument(job.data)
    except pdfium.PdfiumError as error:
        is_locked = error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY)
        raise ParseError(LOCKED if is_locked else DAMAGED) from None
    pdf.init_forms()
    if job.picture:
        return Document(pictures=(_render(pdf, job.picture),), picture_count=len(pdf))
    pages: list[str] = []
    scanned: list[int] = []
    has_text = False
    has_graphics = False
    for number in range(1, len(pdf) + 1):
        page = pdf[number - 1]
        letters = page.get_textpage()
        text = "" if _is_garbled(letters) else _page_text(letters, page.get_width())
        has_graphics = has_graphics or _has_graphics(page)
        notes = list(_annotations(pdf, page, letters))
        has_text = has_text or bool(text or notes)
        heading = f"[Page {number}]"
        if _is_scanned(page, text):
            scanned.append(number)
            heading = f"[Page {number}, which is a picture]"
        pages.append("\n".join(filter(None, [heading, text, *notes])))
        page.close()
    pictures = tuple(_render(pdf, number) for number in scanned[: job.max_pictures])
    text = "\n\n".join(pages) if has_text else ""
    count = len(pdf) if has_graphics or scanned else 0
    return Document(text, pictures, count, unseen=len(scanned) - len(pictures), has_pages=True)


def _annotations(pdf: Any, page: Any, letters: Any) -> Iterator[str]:
    """Comments, and what was typed into a form, are no part of a page's text."""
    raw = pdfium.raw
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        kind = raw.FPDFAnnot_GetSubtype(annotation)
        if kind == raw.FPDF_ANNOT_WIDGET and pdf.formenv:
            field = (pdf.formenv, annotation)
            value = _string(raw.FPDFAnnot_GetFormFieldValue, *field)
            is_unchosen = _string(raw.FPDFAnnot_GetStringValue, annotation, b"AS") == "Off"
            if value and not is_unchosen:
                box = raw.FS_RECTF()
                raw.FPDFAnnot_GetRect(annotation, box)
                beside = " ".join(letters.get_text_bounded(bottom=box.bottom, top=box.top).split())[:200]
                name = _string(raw.FPDFAnnot_GetFormFieldName, *field)
                yield f'[Form field {name}, on the line "{beside}": {value}]'
        comment = _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
        if comment and kind not in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP):
            yield f"[Comment: {comment}]"
        raw.FPDFPage_CloseAnnot(annotation)


def _string(getter: Any, *arguments: Any) -> str:
    """PDFium gives a string's size when it is called without a buffer."""
    size = getter(*arguments, None, 0)
    buffer = (pdfium.raw.FPDF_WCHAR * (size // 2))()
    getter(*arguments, buffer, size)
    return bytes(buffer).decode("utf-16-le", "replace").strip("\0 ")


def _is_garbled(letters: Any) -> bool:
    """A font that does not say which letters its shapes are gives nonsense, so its page goes as a picture."""
    count = letters.count_chars()
    sample = range(0, count, count // 100 + 1)
    return sum(pdfium.raw.FPDFText_HasUnicodeMapError(letters, at) == 1 for at in sample) > len(sample) / 2


def _has_graphics(page: Any) -> bool:
    raw = pdfium.raw
    objects = (raw.FPDFPage_GetObject(page, at) for at in range(raw.FPDFPage_CountObjects(page)))
    return any(raw.FPDFPageObj_GetType(each) != raw.FPDF_PAGEOBJ_TEXT for each in objects)


def _is_scanned(page: Any, text: str) -> bool:
    if not text:
        return any(True for _ in page.get_objects())
    if len(text) >= FEW_CHARACTERS:
        return False
    images = (each.get_bounds() for each in page.get_objects([pdfium.raw.FPDF_PAGEOBJ_IMAGE]))
    area = sum((right - left) * (top - bottom) for left, bottom, right, top in images)
    return area > page.get_width() * page.get_height() / 4


def _render(pdf: Any, number: int) -> Picture:
    from .images import MAX_SIDE, encode

    page = pdf[number - 1]
    return encode(page.render(scale=MAX_SIDE / max(page.get_size())).to_pil(), number)


def _page_text(letters: Any, width: float) -> str:
    """On a page with a table, words stand where they do on paper, so that an empty cell shows."""
    text: str = letters.get_text_range(errors="replace")
    # PDFium counts a character outside the basic plane as two.
    indexed = re.sub("[\U00010000-\U0010ffff]", _as_surrogates, text)
    lines = [_runs(letters, indexed, line, width) for line in _LINE.finditer(indexed)]
    if sum(len(runs) > 1 for runs in lines) >= 2:
        margin = min(runs[0].column for runs in lines if runs)
        laid_out = "\n".join(_laid_out(runs, margin) for runs in lines)
        text = laid_out.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text.replace("\r\n", "\n").replace(_SOFT_HYPHEN, "-\n").rstrip()


def _as_surrogates(found: re.Match[str]) -> str:
    high, low = divmod(ord(found[0]) - 0x10000, 0x400)
    return chr(0xD800 + high) + chr(0xDC00 + low)


def _runs(letters: Any, text: str, line: re.Match[str], width: float) -> list[_Run]:
    def box(at: int) -> tuple[float, float, float, float]:
        index = pdfium.raw.FPDFText_GetCharIndexFromTextIndex(letters, at)
        return letters.get_charbox(min(max(index, 0), letters.count_chars() - 1), loose=True)

    runs: list[_Run] = []
    end = 0.0
    for word in _WORD.finditer(text, line.start(), line.end()):
        left, bottom, _, top = box(word.start())
        if runs and left - end < 0.7 * (top - bottom):
            runs[-1] = _Run(runs[-1].column, f"{runs[-1].text} {word[0]}")
        else:
            runs.append(_Run(min(max(round(left / width * COLUMNS), 0), COLUMNS), word[0]))
        end = box(word.end() - 1)[2]
    return runs


def _laid_out(runs: list[_Run], margin: int) -> str:
    line = ""
    for run in runs:
        line = (f"{line}  " if line else "").ljust(run.column - margin) + run.text
    return line
