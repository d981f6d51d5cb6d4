"""Splits a page at its headings, and long sections at their paragraphs."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

MAX_CHARACTERS = 1200  # about what a small embedding model takes
MAX_HEADING = 200

_FRONT_MATTER = re.compile(r"---\n(?=[\w-]+:)(.*?)\n---\n", re.DOTALL)
_TITLE = re.compile(r"^title:[ \t]*(.+)", re.MULTILINE)
_FENCE = re.compile(r"\s*(`{3,}|~{3,})")
_MARKED = re.compile(r"(#{1,6}|={1,6})[ \t]+(\S.*)")  # Markdown, AsciiDoc
_UNDERLINE = re.compile(r"([=\-~^\"'`*+#])\1{2,}\s*")  # Markdown, reStructuredText
_LINK = re.compile(r"\[([^\]]*)\]\([^)]*\)")
_DECORATION = re.compile(r"\{:? ?#[^}]*\}|<[^>]*>|[`*¶]")


class Passage(NamedTuple):
    heading: str
    """With those above it: `Install > Windows`."""
    text: str


def split(text: str, name: str) -> list[Passage]:
    """The passages hold all of the text, in order."""
    trail: list[tuple[int, str]] = []
    if (front := _FRONT_MATTER.match(text)) and (title := _TITLE.search(front[1])):
        trail.append((0, title[1].strip("\"' ")[:MAX_HEADING]))
    passages: list[Passage] = []
    lines, start = text.split("\n"), 0

    def close(end: int) -> None:
        heading = " > ".join(dict.fromkeys(title for _, title in trail))
        passages.extend(Passage(heading, piece) for piece in _pieces("\n".join(lines[start:end])))

    body = text.count("\n", 0, front.end()) if front else 0
    for first, last, level, title in _headings(lines, body, PurePosixPath(name).suffix.lower()):
        has_body = any(map(str.strip, lines[body:first]))
        # A heading with nothing under it stays with its first subsection.
        if has_body or (trail and level <= trail[-1][0]):
            close(first)
            start = first
        body = last + 1
        trail = [*(each for each in trail if each[0] < level), (level, title)]
    close(len(lines))
    return passages


def _headings(lines: list[str], start: int, suffix: str) -> Iterator[tuple[int, int, int, str]]:
    """The first and last line of each, its level and its title."""
    is_markdown = suffix in (".md", ".mdx", ".markdown")
    styles = ["=", "-"] if is_markdown else []  # reStructuredText ranks them by first use
    fence, taken = "", -1
    for at in range(start, len(lines)):
        line, before = lines[at], lines[at - 1] if at > start else ""
        after = lines[at + 1] if at + 1 < len(lines) else ""
        if fence:
            fence = "" if line.strip().startswith(fence) and not line.strip(f"{fence[0]} \t") else fence
        elif at <= taken or len(line) > 2 * MAX_HEADING:
            continue
        elif is_markdown and (opened := _FENCE.match(line)) and "`" not in line[opened.end() :]:
            fence = opened[1]
        # Elsewhere a comment in code looks the same, but seldom stands alone.
        elif (marked := _MARKED.fullmatch(line)) and (is_markdown or not (before.strip() or after.strip())):
            yield at, at, len(marked[1]), _plain(marked[2].rstrip("# "))
        elif line.strip() and _UNDERLINE.fullmatch(after) and not _UNDERLINE.fullmatch(line):
            has_overline = before == after and at - 1 > taken
            style = after[0] * (1 + has_overline)
            if (has_overline or not before.strip()) and (style in styles or not is_markdown):
                styles += [style] * (style not in styles)
                taken = at + 1
                yield at - has_overline, taken, styles.index(style) + 1, _plain(line)


def _plain(title: str) -> str:
    return _DECORATION.sub("", _LINK.sub(r"\1", title)).strip()[:MAX_HEADING]


def _pieces(text: str) -> Iterator[str]:
    text, start = text.strip("\n"), 0
    while len(text) - start > MAX_CHARACTERS:
        low, high = start + MAX_CHARACTERS // 3, start + MAX_CHARACTERS
        breaks = (text.rfind(mark, low, high) for mark in ("\n\n", "\n", "。", " "))
        end = next((at + 1 for at in breaks if at >= 0), high)
        if piece := text[start:end].strip("\n"):
            yield piece
        start = end
    if text[start:].strip():
        yield text[start:].strip("\n")
