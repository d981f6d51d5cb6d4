"""Cuts styled text into pieces that fit, at the most natural place that wastes little room."""

import re
from collections.abc import Callable, Iterator

from ...hooks.channel import Chunk, Span

Build = Callable[[str, tuple[Span, ...]], tuple[Chunk, float]]
"""Makes a message of a piece, and says how full it is: more than 1 is too full."""

VISIBLE = re.compile(r"[^\s\u200b-\u200f\u2060\ufeff]")
_CUTS = (
    re.compile(r"(?s:.*)(?=\n\n)"),
    re.compile(r"(?s:.*)(?=\n)"),
    re.compile(r"(?s:.*)(?:(?<!\d)[.!?…][\"'”’)]?(?= )|[。！？][”’」』）]?+(?=\w))"),
    re.compile(r"(?s:.*)(?:(?=[ \t])|[，、；](?=\w))"),
)
_UP_TO_LAST_SPACE = re.compile(r"(?s:.*)(?=\s)")
_SPACE = re.compile(r"\s")
_FLAG = re.compile("[\U0001f1e6-\U0001f1ff]{2}")
_SPACES = re.compile(r"[ \t]*")


def split(text: str, spans: list[Span], build: Build, *, longest: int, single_line: bool) -> Iterator[Chunk]:
    """`spans` are in order. No piece has more than `longest` characters."""
    if len(text) <= longest and not single_line and VISIBLE.match(text) and not text[-1].isspace():
        chunk, fullness = build(text, tuple(spans))
        if fullness <= 1:
            yield chunk
            return
    start = upcoming = visible_at = 0
    carried: list[Span] = []
    window = longest
    while visible := VISIBLE.search(text, max(start, visible_at)):
        visible_at = visible.start()
        start = max(start, text.rfind("\n", start, visible_at) + 1)
        if visible_at - start > longest // 2:
            start = visible_at
        window = min(longest, window * 2)
        while True:
            stop = min(len(text), max(start + window, visible_at + 1))
            if single_line and (line_end := text.find("\n", start, stop + 1)) >= 0:
                stop = line_end
            elif stop < len(text):
                stop = _cut(text, visible_at, stop)
            piece = text[start:stop].rstrip()
            end = start + len(piece)
            last = upcoming
            while last < len(spans) and spans[last].start < end:
                last += 1
            inside = [span for span in (*carried, *spans[upcoming:last]) if span.end > start]
            clipped = [
                Span(s.style, max(s.start - start, 0), min(s.end, end) - start, s.detail) for s in inside
            ]
            chunk, fullness = build(piece, tuple(clipped))
            if fullness <= 1 or len(piece) == 1:
                break
            if end == visible_at + 1:
                start = visible_at
            window = max(1, min(int(len(piece) / fullness), len(piece) - 1 - len(piece) // 50))
        yield chunk
        carried, upcoming, start = [span for span in inside if span.end > end], last, end
        if not any(span.style == "pre" for span in carried) and (spaces := _SPACES.match(text, start)):
            start = spaces.end()


def _cut(text: str, start: int, limit: int) -> int:
    """A position after `start`, and at most `limit`."""
    half = start + (limit - start + 1) // 2
    for pattern in _CUTS:
        if found := pattern.match(text, half, limit + 1):
            return found.end()
    # A long word, such as a URL, moves to the next message if it can stay whole there.
    if (found := _UP_TO_LAST_SPACE.match(text, start + 1, limit + 1)) and (
        len(text) - found.end() <= limit - start or _SPACE.search(text, limit, found.end() + limit - start)
    ):
        return found.end()
    while text[limit] == "@" and limit > half:  # the rest of an e-mail address would be a mention
        limit -= 1
    if text[limit - 1 : limit + 1].isascii():
        return limit
    import regex  # slow to import, and needed only here

    # Pairing flags takes `regex` quadratic time, so each stands in as another cluster of two characters.
    last_cluster = regex.findall(r"\X", _FLAG.sub("a\u0301", text[start : limit + 1]))[-1]
    cut = limit + 1 - len(last_cluster)
    return cut if cut > start else limit
