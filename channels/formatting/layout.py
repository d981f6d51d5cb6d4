"""Lays a payload out as platform messages: text, captions, media and buttons."""

import re
from functools import partial
from pathlib import PurePath
from typing import Literal

from msgspec.structs import replace

from ...hooks.channel import Chunk, Span
from ...hooks.messages import Button, Record, ReplyPayload
from . import discord
from .literal import printable
from .parse import parse
from .split import VISIBLE, split
from .styled import EMPHASIS, StyledText, emphasis_around, in_order, mention_spans

# Telegram refuses a message whose text and link targets pass 32 KiB.
_MAX_BYTES = 32_000
_MAX_URL = 2048
# Telegram refuses a whole message over one link to a host without a dot, and a tg:// link can ping.
_WEB_URL = re.compile(
    r"https?://(?:[\w-]+\.)+(?:[^\W\d_][\w-]+|\d{1,3})(?::[1-9]\d{0,3})?(?:[/?#]\S*)?", re.I
)
_NO_TEXT = "…"
# The lowest of the platforms' limits.
_MAX_LABEL = 80
_MAX_BUTTON_URL = 512
_MAX_BUTTON_DATA = 64
_DEAD_BUTTON = "-"
"""No handler has this name, so a press is told that the button does not work."""

Rows = tuple[tuple[Button, ...], ...]


class Formatting(Record, frozen=True):
    """What one message of a platform can hold."""

    markup: Literal["plain", "spans", "discord"] = "plain"
    """`plain`: no styles. `spans`: styles in `Chunk.spans`. `discord`: Discord's Markdown in `Chunk.text`."""
    max_length: int = 4000
    unit: Literal["characters", "utf16", "utf8"] = "characters"
    single_line: bool = False
    """Whether each line must be a message of its own."""
    max_spans: int | None = None
    max_caption: int | None = None
    """`None` if the platform takes no media: its URLs and file names are then written as text."""
    buttons_per_row: int = 0
    """0 if the platform has no buttons: links are then written as text, and the rest are left out."""
    max_button_rows: int = 0
    uncaptioned: tuple[str, ...] = ()
    """The endings of file names that take no caption, so that the text follows."""


def render(payload: ReplyPayload, formatting: Formatting, *, reserve: int = 0) -> list[Chunk]:
    """Every chunk leaves `reserve` units free."""
    presentation = payload.presentation
    source = printable(payload.text or "")
    styled = StyledText(source)
    is_literal = bool(presentation and presentation.plain)
    if not is_literal:
        parsed = parse(source, partial(_can_link, formatting), plain=formatting.markup == "plain")
        if VISIBLE.search(parsed.text):  # else the text is all markup, such as a lone "#"
            styled = parsed

    media, lines = payload.media, list[str]()
    if formatting.max_caption is None:
        media, lines = (), [item if "://" in item else PurePath(item).name for item in media]
    rows = _button_rows(presentation.buttons, formatting, lines) if presentation else ()
    for line in lines:
        styled.write(("\n" if styled.size else "") + printable(line))

    text = styled.text
    spans = _platform_spans(text, styled.spans, formatting)
    room = formatting.max_length - reserve
    build = partial(_build, formatting, room, is_literal)
    chunks = list(split(text, spans, build, longest=max(1, room), single_line=formatting.single_line))

    if media:
        caption_room = (formatting.max_caption or 0) - reserve
        fits = len(chunks) == 1 and _length(chunks[0].text, formatting) <= caption_room
        fits = fits and not media[-1].lower().endswith(formatting.uncaptioned)
        caption = chunks.pop() if fits else Chunk()
        chunks[:0] = [*(Chunk(media=item) for item in media[:-1]), replace(caption, media=media[-1])]
    if rows:
        chunks = chunks or [Chunk(_NO_TEXT)]
        most = formatting.max_button_rows or len(rows)
        chunks[-1] = replace(chunks[-1], buttons=rows[:most])
        chunks += [Chunk(_NO_TEXT, buttons=rows[at : at + most]) for at in range(most, len(rows), most)]
    if chunks and payload.reply_to_id:
        chunks[0] = replace(chunks[0], reply_to_id=payload.reply_to_id)
    return chunks


def _can_link(formatting: Formatting, label: str, url: str) -> bool:
    if formatting.markup == "plain" or len(url) > _MAX_URL or not _WEB_URL.fullmatch(url):
        return False
    return formatting.markup == "spans" or discord.can_link(label, url, formatting.max_length)


def _button_rows(rows: Rows, formatting: Formatting, lines: list[str]) -> Rows:
    """Rewrap the rows. A link that cannot be a button is added to `lines`."""
    size = formatting.buttons_per_row
    result: list[tuple[Button, ...]] = []
    for row in rows:
        kept: list[Button] = []
        for button in row:
            if button.url and not (
                size and len(button.url) <= _MAX_BUTTON_URL and _WEB_URL.fullmatch(button.url)
            ):
                lines.append(f"{button.label}: {button.url}")
            elif size:
                kept.append(_fitted(button))
        result += [tuple(kept[at : at + size]) for at in range(0, len(kept), size or 1)]
    return tuple(result)


def _fitted(button: Button) -> Button:
    """A platform refuses the whole message over one bad button."""
    label = printable(button.label).strip() or _NO_TEXT
    label = label if len(label) <= _MAX_LABEL else label[: _MAX_LABEL - 1] + "…"
    data = None if button.url else button.data or label
    if data and len(data.encode()) > _MAX_BUTTON_DATA:
        data = _DEAD_BUTTON  # cut short, it could name another action
    return Button(label, data, button.url)


def _platform_spans(text: str, spans: list[Span], formatting: Formatting) -> list[Span]:
    if formatting.markup == "plain":
        return [span for span in spans if span.style == "pre"]  # the splitter keeps the spaces in these
    if formatting.markup == "spans" and "@" in text:
        spans = spans + mention_spans(text, spans)
    if len(spans) < 2:
        return spans
    # Telegram allows no other style over code, and Discord would read markers inside it.
    if code := sorted((span.start, span.end) for span in spans if span.style == "code"):
        spans = emphasis_around(code, spans, (*EMPHASIS, "spoiler"))
    return in_order(spans)


def _build(
    formatting: Formatting, room: int, is_literal: bool, text: str, spans: tuple[Span, ...]
) -> tuple[Chunk, float]:
    if formatting.markup == "discord":
        text = discord.write(text, spans, names_members=not is_literal)
    fullness = _length(text, formatting) / max(1, room)
    if formatting.markup != "spans" or not spans:
        return Chunk(text), fullness
    size = len((text + "".join([span.detail for span in spans if span.detail])).encode())
    max_spans = formatting.max_spans or len(spans)
    return Chunk(text, spans), max(fullness, size / _MAX_BYTES, len(spans) / max_spans)


def _length(text: str, formatting: Formatting) -> int:
    if formatting.unit == "characters" or text.isascii():
        return len(text)
    return len(text.encode()) if formatting.unit == "utf8" else len(text.encode("utf-16-le")) // 2
