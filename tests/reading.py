"""Renders text for a platform, checks the platform's rules, and says what a reader would see."""

import itertools

from replylane.channels.formatting import Formatting, render
from replylane.channels.telegram import TelegramChannel
from replylane.hooks.messages import Presentation, ReplyPayload
from replylane.host.testing.discord_markdown import visible

TELEGRAM = TelegramChannel.formatting
DISCORD = Formatting("discord", 2000, "utf16", max_caption=2000, buttons_per_row=5, max_button_rows=5)
TERMINAL = Formatting()
IRC = Formatting("plain", 400, "utf8", single_line=True)
FORMATS = {"telegram": TELEGRAM, "discord": DISCORD, "terminal": TERMINAL, "irc": IRC}


def chunks(text, formatting, *, plain=False):
    result = render(ReplyPayload(text, presentation=Presentation(plain=plain)), formatting)
    for chunk in result:
        check(chunk, formatting)
    return result


def shown(text, formatting, *, plain=False):
    texts = [chunk.text for chunk in chunks(text, formatting, plain=plain)]
    return [visible(text) for text in texts] if formatting.markup == "discord" else texts


def check(chunk, formatting):
    text, spans = chunk.text, chunk.spans
    sizes = {"characters": len(text), "utf8": len(text.encode()), "utf16": len(text.encode("utf-16-le")) // 2}
    assert text.strip() and "\0" not in text
    assert sizes[formatting.unit] <= formatting.max_length
    assert not (formatting.single_line and "\n" in text)
    assert len(spans) <= (formatting.max_spans or 0)
    assert sizes["utf8"] + sum(len((span.detail or "").encode()) for span in spans) <= 32768
    assert all(0 <= span.start < span.end <= len(text) for span in spans)
    for a, b in itertools.combinations(spans, 2):
        if a.start < b.end and b.start < a.end:
            assert (a.start - b.start) * (a.end - b.end) <= 0, "crossed spans"
            styles = {a.style, b.style}
            assert len(styles) == 2 and ("quote" in styles or not styles & {"code", "pre"}), styles
