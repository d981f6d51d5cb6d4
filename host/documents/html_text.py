"""HTML as text for a model: headings, lists, table rows, code and links, without scripts or menus."""

import re
from contextlib import suppress
from html.parser import HTMLParser
from urllib.parse import urljoin

_HIDDEN = {"script", "style", "noscript", "template", "svg", "nav", "select"}
_BLOCKS = {
    "p", "div", "section", "article", "header", "footer", "main", "aside", "blockquote", "figure",
    "title", "ul", "ol", "dl", "table", "form", "hr", "pre",
}  # fmt: skip
_LINES = {"br", "li", "tr", "dt", "dd", "caption", "figcaption"}
_MARKS = {"li": "- "} | {f"h{level}": "#" * level + " " for level in range(1, 7)}
_SPACE = re.compile(r"\s+")


def html_to_text(html: str, url: str) -> str:
    parser = _Text(url)
    # Older parsers raise on an unknown "<![" section, and their close() takes quadratic time on an
    # unfinished tag. A last tag flushes the text instead.
    parser.feed(html.replace("<![", "<!") + "<p>")
    return "".join(parser.pieces).strip()


class _Text(HTMLParser):
    def __init__(self, url: str) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._url = url
        self._hidden = 0
        self._in_pre = False
        self._link = ""
        # What is owed before the next text, so that empty elements leave nothing.
        self._breaks = 0
        self._mark = ""
        self._columns_owed = 0
        self._in_cell = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._hidden += tag in _HIDDEN
        if self._hidden:
            return
        self._separate(tag)
        if tag in ("table", "tr"):
            self._columns_owed = 0
            self._mark = ""
            self._in_cell = False
        elif tag in ("td", "th"):
            self._start_cell(dict(attrs).get("colspan") or "")
        elif tag in _MARKS:
            self._mark = self._mark + _MARKS[tag] if self._in_cell else _MARKS[tag]
        elif tag == "pre":
            self._in_pre = True
        elif tag == "img":
            self.handle_data(dict(attrs).get("alt") or "")
        elif tag == "a" and (href := dict(attrs).get("href")) and href[0] != "#":
            with suppress(ValueError):
                self._link = urljoin(self._url, href)

    def handle_endtag(self, tag: str) -> None:
        if self._hidden:
            self._hidden -= tag in _HIDDEN
            return
        self._separate(tag)
        if tag in ("table", "tr"):
            self._mark = ""
        elif tag in _MARKS:
            self._mark = self._mark.removesuffix(_MARKS[tag])
        elif tag == "pre":
            self._in_pre = False
        elif tag == "a":
            if self._link.startswith("http") and len(self._link) <= 500:
                self.pieces.append(f" <{self._link}>")
            self._link = ""

    def handle_data(self, data: str) -> None:
        if self._hidden or not data:
            return
        text = data if self._in_pre else _SPACE.sub(" ", data)
        if not self._in_pre and (self._breaks or self._mark or (self.pieces and self.pieces[-1][-1] == " ")):
            text = text.lstrip()
        if text:
            if (self._breaks or self._mark.startswith(" ")) and self.pieces:
                self.pieces[-1] = self.pieces[-1].rstrip(" ")
            self.pieces.append("\n" * self._breaks + self._mark + text)
            self._breaks, self._mark = 0, ""

    def _start_cell(self, span: str) -> None:
        """An empty or a wide cell still takes its bars, so that those after it stay in their columns."""
        self._mark = (self._mark + " | " * self._columns_owed).replace("  ", " ")
        self._columns_owed = int(span) if span.isdecimal() and len(span) < 3 else 1
        self._in_cell = True

    def _separate(self, tag: str) -> None:
        self._in_cell = self._in_cell and tag not in ("td", "th", "tr", "table")
        if self._in_cell and tag in ("p", "br", "div"):  # a row stays on one line
            self.handle_data(" ")
        elif tag in _LINES:
            self._breaks = max(self._breaks, 1)
        elif tag in _BLOCKS or tag in _MARKS:
            self._breaks = 2
