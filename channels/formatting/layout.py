"""Lays a payload out as platform messages: text, captions, media and buttons."""

from collections.abc import Callable
from functools import partial
from pathlib import PurePath
from typing import Literal

from msgspec.structs import replace

from ...hooks.channel import PRESS_COMMAND, Chunk, Span, press_code
from ...hooks.messages import CHOICE, Button, Record, ReplyPayload
from . import discord, markup
from .links import is_dotted_web_link, is_ordinary_link
from .literal import printable
from .parse import parse
from .split import VISIBLE, split
from .styled import EMPHASIS, StyledText, emphasis_around, in_order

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

    markup: Literal["plain", "spans", "html", "markdown", "discord"] = "plain"
    """`plain`: no styles. `spans`: styles in `Chunk.spans`. The others: that markup in `Chunk.text`."""
    max_length: int = 4000
    unit: Literal["characters", "utf16", "utf8"] = "characters"
    single_line: bool = False
    """Whether each line must be a message of its own."""
    max_spans: int | None = None
    max_caption: int | None = None
    """`None` if the platform takes no media: its URLs and file names are then written as text."""
    buttons_per_row: int = 0
    """0 if the platform has no buttons: they are then written as text, which says what to type."""
    max_button_rows: int = 0
    counts_markup: bool = True
    """False if `max_length` counts only the text that shows."""
    measure: Callable[[Chunk], int] | None = None
    """A message's size against `max_length`, where `unit` cannot say it. At least its number of characters."""
    max_span_bytes: int | None = None
    """For the text and its spans' details together."""
    can_link: Callable[[str], bool] = is_ordinary_link
    """Whether an address may hide behind a label or a button."""
    restyle: Callable[[str, list[Span]], list[Span]] | None = None
    """Changes a reply's spans before it is split, for a rule of the platform's own."""
    sends_data_alone: bool = False
    """Whether a payload with nothing but `channel_data` makes a message."""
    uncaptioned: tuple[str, ...] = ()
    """The endings of file names that take no caption, so that the text follows."""


def render(
    payload: ReplyPayload, formatting: Formatting, *, reserve: int = 0, prefix: str = "/"
) -> list[Chunk]:
    """Every chunk leaves `reserve` units free. `prefix` starts a command."""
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
    typed: tuple[Button, ...] = ()
    if presentation and not formatting.buttons_per_row:
        typed = _write_buttons(presentation.buttons, prefix, lines)
    for line in lines:
        styled.write(("\n" if styled.size else "") + printable(line))

    text = styled.text
    spans = _platform_spans(text, styled.spans, formatting)
    room = formatting.max_length - reserve
    build = partial(_build, formatting, room, is_literal)
    chunks = list(split(text, spans, build, longest=max(1, room), single_line=formatting.single_line))

    if media:
        caption_room = (formatting.max_caption or 0) - reserve
        fits = len(chunks) == 1 and _size(chunks[0], formatting) <= caption_room
        fits = fits and not media[-1].lower().endswith(formatting.uncaptioned)
        caption = chunks.pop() if fits else Chunk()
        chunks[:0] = [*(Chunk(media=item) for item in media[:-1]), replace(caption, media=media[-1])]
    if rows:
        chunks = chunks or [Chunk(_NO_TEXT)]
        most = formatting.max_button_rows or len(rows)
        chunks[-1] = replace(chunks[-1], buttons=rows[:most])
        chunks += [Chunk(_NO_TEXT, buttons=rows[at : at + most]) for at in range(most, len(rows), most)]
    if typed:
        chunks[-1] = replace(chunks[-1], typed_buttons=typed)
    if payload.channel_data and formatting.sends_data_alone:
        chunks = chunks or [Chunk()]
    if chunks and payload.reply_to_id:
        chunks[0] = replace(chunks[0], reply_to_id=payload.reply_to_id)
    return chunks


def _can_link(formatting: Formatting, label: str, url: str) -> bool:
    if formatting.markup == "plain" or not _takes_url(formatting, url):
        return False
    return formatting.markup != "discord" or discord.can_link(label, url, formatting.max_length)


def _takes_url(formatting: Formatting, url: str) -> bool:
    return formatting.can_link(url) and (formatting.markup != "discord" or is_dotted_web_link(url))


def _write_buttons(rows: Rows, prefix: str, lines: list[str]) -> tuple[Button, ...]:
    """Add what to type for each to `lines`, and give those that need a command. A choice is typed as it reads."""
    typed: list[Button] = []
    for button in (button for row in rows for button in row if not button.url):
        data = button.data or button.label
        if data == CHOICE + button.label:
            lines.append(f"• {button.label}")
        else:
            lines.append(f"• {button.label}: {prefix}{PRESS_COMMAND} {press_code(data)}")
            typed.append(Button(button.label, data))
    return tuple(typed)


def _button_rows(rows: Rows, formatting: Formatting, lines: list[str]) -> Rows:
    """Rewrap the rows. A link that cannot be a button is added to `lines`."""
    size = formatting.buttons_per_row
    result: list[tuple[Button, ...]] = []
    for row in rows:
        kept: list[Button] = []
        for button in row:
            if button.url and not (
                size and len(button.url) <= _MAX_BUTTON_URL and _takes_url(formatting, button.url)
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
    if formatting.restyle:
        spans = formatting.restyle(text, spans)
    if len(spans) < 2:
        return spans
    if formatting.markup == "discord":  # it would read markers inside code
        code = sorted((span.start, span.end) for span in spans if span.style == "code")
        spans = emphasis_around(code, spans, (*EMPHASIS, "spoiler"))
    return in_order(spans)


def _build(
    formatting: Formatting, room: int, is_literal: bool, text: str, spans: tuple[Span, ...]
) -> tuple[Chunk, float]:
    if formatting.markup == "discord":
        chunk = Chunk(discord.write(text, spans, names_members=not is_literal))
    elif formatting.markup in ("html", "markdown"):
        write = markup.to_html if formatting.markup == "html" else markup.to_markdown
        chunk = Chunk(write(text, spans), plain=markup.to_plain(text, spans))
    else:
        chunk = Chunk(text, spans if formatting.markup == "spans" else ())
    fullness = _size(chunk if formatting.counts_markup else Chunk(text), formatting) / max(1, room)
    if chunk.spans and formatting.max_span_bytes:
        size = len((text + "".join([span.detail for span in spans if span.detail])).encode())
        fullness = max(fullness, size / formatting.max_span_bytes)
    if chunk.spans and formatting.max_spans:
        fullness = max(fullness, len(spans) / formatting.max_spans)
    return chunk, fullness


def _size(chunk: Chunk, formatting: Formatting) -> int:
    return formatting.measure(chunk) if formatting.measure else _length(chunk.text, formatting)


def _length(text: str, formatting: Formatting) -> int:
    if formatting.unit == "characters" or text.isascii():
        return len(text)
    return len(text.encode()) if formatting.unit == "utf8" else len(text.encode("utf-16-le")) // 2
