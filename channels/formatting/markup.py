"""Writes text and spans as HTML, as CommonMark, or as text that loses no address."""

import html
import re
from collections.abc import Callable, Sequence
from urllib.parse import quote

from ...hooks.channel import Span

_TAGS = {"bold": "strong", "italic": "em", "strike": "del", "quote": "blockquote"}
_INDENT = re.compile(r"(?<=\n) +")
_BREAK_AT_BLOCK = re.compile(r"<br>(?=<(?:pre|blockquote)>)|(?:(?<=</pre>)|(?<=</blockquote>))<br>")
_MARKERS = {"bold": "**", "italic": "*", "strike": "~~"}
_URL = re.compile(r"(https?://[^\s<>*`\[\]]+)")
_INLINE_MARKUP = re.compile(r"[\\*`~\[\]<]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)")
_LINE_MARKUP = re.compile(r"^( *)(?=[#>]|[-=]+ *$)", re.M)
_BACKTICKS = re.compile(r"`+")


def to_html(text: str, spans: Sequence[Span]) -> str:
    return _BREAK_AT_BLOCK.sub("", _write(text, spans, _escape_html, _html_element))


def to_markdown(text: str, spans: Sequence[Span]) -> str:
    return _write(text, spans, _escape_markdown, _markdown_element)


def to_plain(text: str, spans: Sequence[Span]) -> str:
    links = [span for span in spans if span.style == "link"]
    return _write(text, links, str, lambda span, inner, words: f"{inner} ({span.detail})")


def _write(
    text: str, spans: Sequence[Span], escape: Callable[[str], str], element: Callable[[Span, str, str], str]
) -> str:
    """`spans` are in order, and nest. `element` gets a span, what is written inside it, and its bare words."""
    upcoming = list(reversed(spans))

    def between(position: int, end: int) -> str:
        out: list[str] = []
        while upcoming and upcoming[-1].start < end:
            span = upcoming.pop()
            stop = min(span.end, end)
            out.append(escape(text[position : span.start]))
            out.append(element(span, between(span.start, stop), text[span.start : stop]))
            position = stop
        return "".join(out) + escape(text[position:end])

    return between(0, len(text))


def _escape_html(text: str) -> str:
    indented = _INDENT.sub(lambda spaces: "&nbsp;" * len(spaces[0]), html.escape(text, quote=False))
    return indented.replace("\n", "<br>")


def _html_element(span: Span, inner: str, words: str) -> str:
    detail = html.escape(span.detail or "")
    if span.style == "link":
        return f'<a href="{detail}">{inner}</a>'
    if span.style == "code":
        return f"<code>{html.escape(words, quote=False)}</code>"
    if span.style == "pre":
        language = f' class="language-{detail}"' if detail else ""
        return f"<pre><code{language}>{html.escape(words, quote=False)}</code></pre>"
    tag = _TAGS.get(span.style)
    return f"<{tag}>{inner}</{tag}>" if tag else inner


def _escape_markdown(text: str) -> str:
    pieces = _URL.split(text)  # an escape inside a bare address would break it
    pieces[::2] = [_INLINE_MARKUP.sub(r"\\\g<0>", piece) for piece in pieces[::2]]
    return _LINE_MARKUP.sub(r"\1\\", "".join(pieces))


def _markdown_element(span: Span, inner: str, words: str) -> str:
    if span.style == "link":
        return f"[{inner}]({quote(span.detail or '', safe=':/?#@!$&+,;=%')})"
    if span.style == "quote":
        return "> " + inner.replace("\n", "\n> ")
    if span.style in ("code", "pre"):
        ticks = "`" * (1 + max(map(len, _BACKTICKS.findall(words)), default=0))
        if span.style == "pre":
            fence = ticks.ljust(3, "`")
            return f"{fence}{span.detail or ''}\n{words}\n{fence}"
        padding = " " if "`" in words else ""
        return f"{ticks}{padding}{words}{padding}{ticks}"
    marker = _MARKERS.get(span.style, "")
    core = inner.strip()  # a marker beside a space would show
    return inner.replace(core, f"{marker}{core}{marker}", 1) if core else inner
