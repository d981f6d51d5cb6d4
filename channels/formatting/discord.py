"""Writes text and spans as Discord's Markdown, which is not CommonMark."""

import re
from collections.abc import Sequence
from urllib.parse import quote

from ...hooks.channel import Span
from .styled import emphasis_around, in_order

_MARKERS = {
    "bold": ("**", "**"),
    "italic": ("*", "*"),
    "strike": ("~~", "~~"),
    "spoiler": ("||", "||"),
    "quote": ("> ", ""),
}
_TIGHT = ("bold", "italic", "strike", "link")
_URL = re.compile(r"(https?://[^\s<>]+[^\s<>.,:;\"')\]])")
_URL_WITH_MARKERS = re.compile(r"[*~\\]")
_MAYBE_MARKUP = re.compile(r"[\\*_~`|\[<>#/0-9-]")
_INLINE_MARKUP = re.compile(r"[\\*_~`|\[<](?<!<(?![@#:/]|\w{1,16}:|\Z))")
_LINE_MARKUP = re.compile(r"\n[ \t]*+(?:(?=[#>]|-[ #])|[0-9]++(?=\. ))")
_EMOJI = "\u20e3\u231a-\u23ff\u25aa-\u27bf\u2b00-\u2b55\ufe0f\U0001f000-\U0001faff"
_UNSAFE_LABEL = re.compile(rf"[\\*_~`|\[\]<\n@{_EMOJI}]|://")
_ESCAPED_MEMBER = re.compile(r"\\(<@!?[0-9]{1,20}>)")
_FENCE = re.compile(r"`{3,}")


def can_link(label: str, url: str, max_length: int) -> bool:
    """Escapes show inside a link's label, and Discord does not link a label with an emoji or an address."""
    return not _UNSAFE_LABEL.search(label) and len(_target(url)) <= max_length // 2


def write(text: str, spans: Sequence[Span], *, names_members: bool) -> str:
    """With `names_members`, `<@id>` stays markup, which Discord shows as the member's name."""
    out: list[str] = []
    position = 0
    stack: list[tuple[Span, str, int]] = []  # each open span, its closing marker, and its start in `out`
    just_closed = ""
    link_end = 0
    for span in (*_writable(text, spans), None):
        start = span.start if span else len(text)
        while True:
            closes = bool(stack) and stack[-1][0].end <= start
            end = stack[-1][0].end if closes else start
            if position < end:
                words = text[position:end]
                if position >= link_end:
                    words = _escape(words, (bool(span) and not closes) or _hides(stack))
                    words = _ESCAPED_MEMBER.sub(r"\1", words) if names_members and "<@" in words else words
                out.append(words)
                position, just_closed = end, ""
            if not closes:
                break
            closed, just_closed, first = stack.pop()
            out.append(just_closed)
            if closed.style == "quote":
                out[first:] = ["".join(out[first:]).replace("\n", "\n> ")]
        if span is None:
            break
        opening, closing = _MARKERS.get(span.style) or _markers(span, text)
        if opening == just_closed == "||":  # to leave it out would show what it hides
            opening = "\u200b||"
        if opening[0] != just_closed[-1:]:  # two touching markers would read as one
            stack.append((span, closing, len(out)))
            out.append(opening)
            just_closed = ""
            if span.style == "link":
                link_end = span.end
            elif span.style in ("code", "pre"):
                code, position = text[start : span.end], span.end
                out.append(_FENCE.sub(_break_fence, code) if "```" in code else code)
    return "".join(out)


def _writable(text: str, spans: Sequence[Span]) -> list[Span]:
    """Emphasis cannot start or end with a space, and a marker inside a bare URL would end it."""
    result = list(spans)
    if "`" in text:
        result = [span for span in spans if span.style != "code" or _can_be_code(text[span.start : span.end])]
    if "://" in text:
        urls = [url.span() for url in _URL.finditer(text) if _URL_WITH_MARKERS.search(url[0])]
        clear_of_urls = set(emphasis_around(urls, result))
        result = [span for span in result if span in clear_of_urls]
    for index, span in enumerate(result):
        if (text[span.start].isspace() or text[span.end - 1].isspace()) and span.style in _TIGHT:
            words = text[span.start : span.end]
            start, end = span.end - len(words.lstrip()), span.start + len(words.rstrip())
            result[index] = Span(span.style, start, end, span.detail)
    return in_order([span for span in result if span.start < span.end])


def _hides(stack: list[tuple[Span, str, int]]) -> bool:
    """A bare URL would take the closing bars of a spoiler with it."""
    return any(span.style == "spoiler" for span, _, _ in stack)


def _can_be_code(code: str) -> bool:
    return "`" not in code or ("``" not in code and code.strip() == code)


def _markers(span: Span, text: str) -> tuple[str, str]:
    if span.style == "link":
        return "[", f"]({_target(span.detail or '')})"
    if span.style == "pre":
        return f"```{span.detail or ''}\n", "\n```"
    code = text[span.start : span.end]
    if "`" not in code:
        return "`", "`"
    return "`` " if code[0] == "`" else "``", " ``" if code[-1] == "`" else "``"


def _target(url: str) -> str:
    return quote(url, safe=":/?#@!$&+,;=%").replace("~~", "%7E%7E")


def _break_fence(backticks: re.Match[str]) -> str:
    """Nothing can be escaped in a code block, so zero-width spaces keep an inner fence from ending it."""
    return "\u200b".join(backticks[0])


def _escape(text: str, followed: bool) -> str:
    """`followed`: markup comes right after the text."""
    if not _MAYBE_MARKUP.search(text):
        return text
    pieces = _URL.split(text) if "://" in text else [text]
    for index in range(0, len(pieces), 2):
        piece = _INLINE_MARKUP.sub(lambda found: "\\" + found[0], pieces[index])
        pieces[index] = _LINE_MARKUP.sub(lambda found: found[0] + "\\", "\n" + piece)[1:]
        # A bare URL runs to the next space, and would take an escape or a marker with it.
        word = re.split(r"\s", pieces[index], maxsplit=1) if index else ()
        if word and ("\\" in word[0] or (len(word) == 1 and (followed or index + 1 < len(pieces)))):
            pieces[index - 1] = f"<{pieces[index - 1]}>"
    return "".join(pieces)
