"""Reads Markdown into visible text and spans."""

import re
from collections.abc import Callable
from typing import Any

import pyromark

from ...hooks.channel import Span, Style
from .fences import mend_fences
from .literal import (
    FORMULA_END,
    FORMULA_START,
    MARKS,
    SPOILER_END,
    SPOILER_START,
    inside_of,
    shield,
    unshield,
)
from .styled import StyledText
from .tables import table
from .tags import tags_to_markdown

CanLink = Callable[[str, str], bool]
"""Whether a label may stand for a URL. If not, both are written out."""

_OPTIONS = pyromark.Options.ENABLE_TABLES | pyromark.Options.ENABLE_STRIKETHROUGH
_PARSER = pyromark.Markdown(options=_OPTIONS)
_STYLES: dict[str, Style] = {
    "Strong": "bold",
    "Heading": "bold",
    "Emphasis": "italic",
    "Strikethrough": "strike",
}
_LANGUAGE = re.compile(r"[A-Za-z0-9_+#.-]{1,32}(?:\s+|\Z)")
_ITEM_MARKER = re.compile(rb"[\s>]*(?:(\d+)([.)])|(\+))?")
_INDENT = re.compile(rb"[ \t]*")
_CITATION = re.compile(rb"\[\d+\]")
_HAS_PIPE = re.compile(rb"[^|\n]*+\|")
_CELL_BREAK = re.compile(r"<br ?/?>", re.I)
_MENTION_SIGN = re.compile(r"(?<![\w<])@")
_MAX_INDENTS = 6
_MAX_LABEL = 1000


def parse(markdown: str, can_link: CanLink, *, plain: bool) -> StyledText:
    """With `plain`, quotes and struck text keep their marks, since no style will say what they are."""
    source = shield(tags_to_markdown(mend_fences(markdown)))
    encoded = source.encode()
    parser = _resolving_parser(markdown, encoded) if "]:" in markdown and "][" in markdown else _PARSER
    reader = (_MarkReader if MARKS.search(source) else _Reader)(encoded, can_link, plain)
    events: Any = parser.events_with_range(source, merge_text=True)
    for event, place in events:
        if type(event) is str:
            reader.mark(event, place["start"], place["end"])
            continue
        ((kind, value),) = event.items()
        if kind == "Start" or kind == "End":
            tag, detail = (value, None) if type(value) is str else value.popitem()
            if kind == "Start":
                reader.start(tag, detail, place["start"])
            else:
                reader.end(tag, place["end"])
        else:
            reader.shielded_text(value, place["start"], is_code=kind == "Code")
    return reader.out


def _resolving_parser(markdown: str, source: bytes) -> pyromark.Markdown:
    """Link definitions are shielded so that they show, which leaves `[label][name]` to be resolved here."""
    targets = {
        name.casefold(): link["dest"] for name, link in _PARSER.reference_definitions(markdown).items()
    }

    def resolve(link: Any) -> tuple[str, str] | None:
        target = targets.get(unshield(link["reference"]).casefold())
        is_citation = link["link_type"].startswith("Shortcut") or _CITATION.match(
            source, link["span"]["start"]
        )
        return (target, "") if target and not is_citation else None

    return pyromark.Markdown(options=_OPTIONS, broken_link_callback=resolve)


class _Reader:
    """Takes the parser's events. Every `at` is a byte offset in the source."""

    def __init__(self, source: bytes, can_link: CanLink, plain: bool) -> None:
        self.source = source
        self.can_link = can_link
        self.plain = plain
        self.out = self.document = StyledText()
        self.margin = ""  # indentation and list markers, written once the line has content
        self.line_is_new = True
        self.gap_start = 0  # where the line breaks before a new line begin
        self.block_ended = False
        self.open: dict[Style, tuple[int, int]] = {}  # start and depth: a style inside itself is one span
        self.lists: list[list[int]] = []  # first and latest number
        self.links: list[tuple[Any, int, int]] = []  # detail, start, and the number of spans before it
        self.label = ""
        self.code: list[str] | None = None
        self.language: str | None = None
        self.rows: list[list[StyledText]] = []
        self.cell_end = 0
        self.prose_rows = 0  # the parser takes the lines right under a table for rows

    def shielded_text(self, text: str, at: int, *, is_code: bool) -> None:
        self.text(unshield(text), at, is_code=is_code)

    def text(self, text: str, at: int, *, is_code: bool = False) -> None:
        if self.code is not None:
            self.code.append(text)
            return
        if self.rows and not is_code:
            text = _CELL_BREAK.sub("; ", text)
        start = self._content_at(at)
        self.out.write(text)
        if self.links:
            self.label = (self.label + text)[: _MAX_LABEL + 1]
        if is_code and text.strip():
            self.out.spans.append(Span("code", start, self.out.size))

    def mark(self, kind: str, at: int, end: int) -> None:
        if kind == "Rule":
            self._start_block(at)
            self.text("———", at)
            self.block_ended = True
        else:
            indent = _INDENT.match(self.source, end)
            self.text("\n" + self._quote_mark() + (indent[0].decode() if indent else ""), at)

    def start(self, tag: str, detail: Any, at: int) -> None:
        if style := _STYLES.get(tag):
            if tag == "Heading":
                self._start_block(at)
            if style == "strike" and self.plain:
                self.text("~~", at)
            self._open(style, self._content_at(at))
        elif tag in ("Paragraph", "HtmlBlock", "Table"):
            self._start_block(at)
        elif tag in ("Link", "Image"):
            if not self.links:
                self.label = ""
            self.links.append((detail, self._content_at(at), len(self.out.spans)))
        elif tag == "List":
            self._start_block(at)
            self.lists.append([detail or 0, -1])
        elif tag == "Item":
            self._start_block(at, outdent=1)
            self.margin += self._item_marker(at)
        elif tag == "BlockQuote":
            self._start_block(at)
            if self.plain and "quote" not in self.open:
                self.margin = "> " + self.margin
            self._open("quote", self.out.size)
        elif tag == "CodeBlock":
            self._start_block(at)
            header = "" if detail == "Indented" else unshield(detail["Fenced"])
            language = _LANGUAGE.match(header)
            self.language = language[0].strip() if language else None
            rest = header[language.end() :] if language else header
            self.code = [rest, "\n"]
        elif tag in ("TableHead", "TableRow"):
            if tag == "TableHead":
                self._leave_margin()
            self.rows.append([])
            self.prose_rows = (
                0 if _HAS_PIPE.match(self.source, at) or tag == "TableHead" else self.prose_rows + 1
            )
        elif tag == "TableCell":
            self.out = StyledText()
            self.rows[-1].append(self.out)

    def end(self, tag: str, at: int) -> None:
        if style := _STYLES.get(tag):
            self._close(style)
            if style == "strike" and self.plain:
                self.text("~~", at)
            self.block_ended = tag == "Heading"
        elif tag in ("Link", "Image"):
            self._end_link(at)
        elif tag == "TableCell":
            self.cell_end = at
        elif tag in ("TableHead", "TableRow"):
            # The parser drops cells past the last heading.
            extra = unshield(self.source[self.cell_end : at].decode()).strip("| \t\n")
            self.rows[-1] += [StyledText(cell.strip()) for cell in extra.split("|") if extra]
        else:
            if tag == "Item" and self.margin.strip("> "):
                self._content_at(at)
            elif tag == "List":
                self.lists.pop()
            elif tag == "BlockQuote":
                self._close("quote")
            elif tag == "CodeBlock":
                self._end_code()
            elif tag == "Table":
                self._end_table()
            self.block_ended = True

    def _start_block(self, at: int, outdent: int = 0) -> None:
        """Blocks are one line apart, or two if they are in the source."""
        self.block_ended = False
        if self.line_is_new:
            return
        line_end = max(0, self.source.rfind(b"\n", 0, at))
        line_before = self.source[self.source.rfind(b"\n", 0, line_end) + 1 : line_end]
        self.gap_start = self.out.size
        self.out.write("\n" if line_before.strip(b" \t>") else "\n\n")
        self.margin = self._quote_mark() + "   " * min(len(self.lists) - outdent, _MAX_INDENTS)
        self.line_is_new = True

    def _content_at(self, at: int) -> int:
        """Get the line ready for content, and return where that will start."""
        if self.block_ended:  # a tight list item has no paragraphs
            self._start_block(at)
        if self.margin:
            self.out.write(self.margin)
            self.margin = ""
        self.line_is_new = False
        return self.out.size

    def _leave_margin(self) -> None:
        """Code and tables start at the line's edge."""
        if self.margin.strip("> "):
            self.out.write(self.margin.rstrip() + "\n")
        self.margin = ""

    def _quote_mark(self) -> str:
        return "> " if self.plain and "quote" in self.open else ""

    def _item_marker(self, at: int) -> str:
        found = _ITEM_MARKER.match(self.source, at)
        if not found or not found[1]:
            return "+ " if found and found[3] else "• "
        numbers = self.lists[-1]
        # A list written as 1. 1. 1. counts up. Any other number is the writer's choice.
        repeated = int(found[1]) == numbers[0] == 1 and numbers[1] > 0
        numbers[1] = numbers[1] + 1 if repeated else int(found[1])
        return f"{numbers[1] if repeated else found[1].decode()}{found[2].decode()} "

    def _open(self, style: Style, position: int) -> None:
        start, depth = self.open.get(style, (position, 0))
        self.open[style] = (start, depth + 1)

    def _close(self, style: Style) -> None:
        start, depth = self.open.pop(style)
        if depth > 1:
            self.open[style] = (start, depth - 1)
        elif start < (end := self.gap_start if self.line_is_new else self.out.size):
            self.out.spans.append(Span(style, start, end))

    def _end_code(self) -> None:
        code = "".join(self.code or ()).lstrip("\n").rstrip()
        self.code = None
        if not code:  # as in ```word```, broken over two lines
            code, self.language = self.language or "", None
        if code:
            self._leave_margin()
            self.out.spans.append(Span("pre", self.out.size, self.out.size + len(code), self.language))
            self.out.write(code)
            self.line_is_new = False

    def _end_table(self) -> None:
        end = len(self.rows) - self.prose_rows
        self.out = self.document
        self.out.extend(table(self.rows[:end]))
        for row in self.rows[end:]:
            self.out.write("\n")
            self.out.extend(row[0])
        self.rows = []
        self.line_is_new = False

    def _end_link(self, at: int) -> None:
        link, start, spans_before = self.links.pop()
        url, title, spans = unshield(link["dest_url"]), unshield(link["title"]), self.out.spans
        if start == self.out.size or not self.label.strip():
            self.text(url, at)
        elif self.label in (url, url.removeprefix("mailto:")) or link["link_type"] in ("Autolink", "Email"):
            pass
        elif not self.links and len(self.label) <= _MAX_LABEL and self.can_link(self.label, url):
            spans[spans_before:] = [span for span in spans[spans_before:] if span.style != "code"]
            spans.append(Span("link", start, self.out.size, url))
        elif url:
            self.text(f" ({url})", at)
        if title:
            self.text(f" ({title})", at)


class _MarkReader(_Reader):
    """Also reads the spoilers and formulas that `shield` has marked, where they are not in code."""

    def __init__(self, source: bytes, can_link: CanLink, plain: bool) -> None:
        super().__init__(source, can_link, plain)
        self.formula: str | None = None  # as far as it has come: it can span lines
        self.depth = 0
        self.hides = False
        self.spoiler: tuple[int, int] | None = None  # the open span's start and depth

    def shielded_text(self, text: str, at: int, *, is_code: bool) -> None:
        if is_code or self.code is not None:
            self._write_formula(at)
            return self.text(unshield(text), at, is_code=is_code)
        for piece in filter(None, MARKS.split(text)):
            if piece == FORMULA_START:
                self._write_formula(at)
                self.formula = ""
            elif piece == FORMULA_END and self.formula:
                from .tex import to_unicode  # slow to import

                self.formula = to_unicode(inside_of(self.formula)) or self.formula
                self._write_formula(at)
            elif self.formula is not None:
                self.formula += unshield(piece)
            elif piece == (SPOILER_END if self.hides else SPOILER_START) and not self.plain:
                self.hides = not self.hides
                self._end_spoiler()
            else:
                self.text(unshield(piece), at)

    def text(self, text: str, at: int, *, is_code: bool = False) -> None:
        if self.hides and self.code is None:
            self.spoiler = self.spoiler or (self._content_at(at), self.depth)
            # Telegram hides no code, and it is as code that an @name is kept from pinging.
            text = _MENTION_SIGN.sub("@\u2060", text)
            is_code = False
        super().text(text, at, is_code=is_code)

    def mark(self, kind: str, at: int, end: int) -> None:
        if self.formula is not None and kind != "Rule":
            self.formula += "\n"
        else:
            self._write_formula(at)
            super().mark(kind, at, end)

    def start(self, tag: str, detail: Any, at: int) -> None:
        self._write_formula(at)
        if tag in ("Strong", "Emphasis", "Strikethrough", "Link", "Image"):
            if self.hides:
                self.text("", at)
        else:
            self._end_spoiler()
        self.depth += 1
        super().start(tag, detail, at)

    def end(self, tag: str, at: int) -> None:
        self._write_formula(at)
        self._end_spoiler()  # spans must nest, so one that began in here goes on in another
        super().end(tag, at)
        self.depth -= 1
        if not self.hides:
            self._end_spoiler()

    def _write_formula(self, at: int) -> None:
        if self.formula:
            self.text(self.formula, at)
        self.formula = None

    def _end_spoiler(self) -> None:
        if self.spoiler and self.spoiler[1] == self.depth:
            start, _ = self.spoiler
            self.spoiler = None
            if start < self.out.size:
                self.out.spans.append(Span("spoiler", start, self.out.size))
