"""What of a model's text, finished or still streaming, a reader may see: no reasoning, no control tokens."""

import re
from typing import Literal

from ..hooks.messages import Record
from .reasoning import FENCED_CODE, strip_reasoning

SILENT = "NO_REPLY"
HEARTBEAT = "HEARTBEAT_OK"

# Removing one thing can uncover another. Text that needs more passes than this was built to, and is dropped.
_MAX_PASSES = 8
# Patterns anchored at the end look only this far back, which keeps their time constant.
_TAIL = 120

_BLANK = re.compile(r"[\s\u200b-\u200f\u2060\ufeff]*+\Z")
_PUNCTUATION = r"[\s!-/:-@\[-`{-~“”‘’«»「」【】（）。！…—–\u200b\ufeff]"
_TOKEN = f"(?:{SILENT}|{HEARTBEAT})"
_ONLY_TOKENS = re.compile(
    rf"{_PUNCTUATION}*+(?:(?:json\s*+\{{\s*+\")?action\"\s*+:\s*+\")?"
    rf"(?:(?:(?i:{SILENT})|{HEARTBEAT}){_PUNCTUATION}*+)++\Z|\s*+─{{3,}}+\s*+\Z"
)
_TEMPLATE = r"<[|｜][\w▁]{1,40}[|｜]>|<(?:end_of_turn|start_of_turn|eos|bos)>"
_OPEN, _CLOSE = "*_~\"'“«「【([<{", "*_~\"'”»」】)]>}"
_MIRROR = str.maketrans(_OPEN, _CLOSE)
_OPENING, _CLOSING = f"[{re.escape(_OPEN)}]{{0,4}}", f"[{re.escape(_CLOSE)}]{{0,4}}"
_WRAPPED = rf"(?P<open>{_OPENING})(?P<token>{_TOKEN})[.!]?(?P<close>{_CLOSING})"
_LEADING = re.compile(rf"[\s\ufeff]*+(?:(?:{_TEMPLATE})(?:(?:assistant|model)\n)?|{_WRAPPED})")
_AFTER_SILENT = re.compile(rf"[ \t\r]*+(?:\n|\Z|{_TOKEN})|(?<=Y)[^\W_]")
_AFTER_HEARTBEAT = re.compile(r"[.!:,;]?[ \t]++[-–—](?= )|[.!:,;]?(?![A-Za-z0-9_])")
_TRAILING = re.compile(rf"(?:{_TEMPLATE}|</s>|(?<![A-Za-z0-9_=/\\$@#`-]){_WRAPPED}[.!]?)\Z")
_GAP = re.compile(r"\s*\n|[ \t]*")
_FENCED_CODE = re.compile(FENCED_CODE, re.M)

_PREFIXES = "|".join(token[:size] for token in (SILENT, HEARTBEAT) for size in range(1, len(token)))
_PARTIAL_TOKEN = re.compile(
    rf"(?:(?<![A-Za-z0-9]){_OPENING}(?:{_PREFIXES}|{_TOKEN}[.!]?{_CLOSING})|(?<=\s){_OPENING})\Z"
)
_OPEN_SPOILER = re.compile(r"(?:(?<![A-Za-z0-9|)\]])\|\|(?!\s)|(?:^|(?<=: ))\|\| )[^|]{0,2000}+\|?\Z", re.M)
_PARTIAL_TAG = re.compile(r"<(?:/? ?|/? ?[\w:]++(?:(?<=[kgtsKGTS])\s[^<>\n]*+)?|[|｜][\w▁|｜]*+)\Z")
_PUNCTUATION_RUNS = re.compile(f"{_PUNCTUATION}+")
_SILENT_FORMS = ("NOREPLY" * 20, "ACTIONNOREPLY", "JSONACTIONNOREPLY", "───")

_PEM_BLOCK = re.compile(r"-----BEGIN (?s:.*?)(?:-----END [^\n]{0,80}?-----|\Z)")
_CODE = re.compile(
    rf"{FENCED_CODE}|(?<![`\\])(?P<run>`++)(?s:.*?)(?:(?<!`)(?P=run)(?!`)|(?=\n[ \t\r]*\n|\n *```)|\Z)", re.M
)
_UP_TO_LAST_STOP = re.compile(r"(?s:.*)(?:\n|[.!?…؟।][\"'”’)*_]{0,4}(?=\s)|[。！？][”’」』）*]{0,4})")


class Visible(Record, frozen=True):
    text: str
    skip: Literal["empty", "silent", "heartbeat"] | None = None
    """Why nothing is left; `text` is then empty."""
    had_heartbeat: bool = False


def visible_text(text: str) -> Visible:
    """Text with nothing to hide comes back as it is, and so does any result."""
    had_heartbeat = had_silent = False
    for _ in range(_MAX_PASSES):
        shown = strip_reasoning(text)
        if "_" in shown or "<" in shown or "─" in shown:
            shown, removed = _strip_tokens(shown)
            had_heartbeat |= HEARTBEAT in removed
            had_silent |= SILENT in removed
        if _BLANK.match(shown):
            break
        if shown == text:
            return Visible(text, None, had_heartbeat)
        text = shown
    return Visible("", "silent" if had_silent else "heartbeat" if had_heartbeat else "empty", had_heartbeat)


def without_reasoning(text: str) -> str:
    """The text for the transcript, where control tokens stay: they are what the model answered."""
    for _ in range(_MAX_PASSES):
        if (shown := strip_reasoning(text)) == text:
            return text
        text = shown
    return ""


def preview_text(text_so_far: str, *, filtered: bool) -> str:
    """The part of an unfinished stream that is safe to show.

    With `filtered` it ends at a finished sentence or line, so that a filter never meets half a secret.
    """
    text = _without_tail(_PARTIAL_TAG, strip_reasoning(text_so_far, unfinished=True))
    if _may_become_silent(text):
        return ""
    text = _finished_part(text) if filtered else _without_tail(_PARTIAL_TOKEN, text)
    if text.count("||") % 2:  # half a spoiler would show what it hides
        text = _OPEN_SPOILER.sub("", text)
    return visible_text(text).text


def _strip_tokens(text: str) -> tuple[str, set[str]]:
    """The text without the control tokens at its edges, and the tokens that went."""
    if _ONLY_TOKENS.match(text):
        silent = HEARTBEAT not in text or SILENT in text.upper()
        return "", {token for token, found in ((SILENT, silent), (HEARTBEAT, HEARTBEAT in text)) if found}
    text, leading = _strip_leading(text)
    text, trailing = _strip_trailing(text)
    return text, leading | trailing


def _strip_leading(text: str) -> tuple[str, set[str]]:
    removed: set[str] = set()
    start = 0
    while (found := _LEADING.match(text, start)) and _is_balanced(found):
        end = found.end()
        if found["token"] == SILENT and not _AFTER_SILENT.match(text, end):
            break
        if found["token"] == HEARTBEAT:
            if not (after := _AFTER_HEARTBEAT.match(text, end)):
                break
            end = after.end()
        removed.add(found["token"])
        start = gap.end() if (gap := _GAP.match(text, end)) else end
    return text[start:], removed


def _strip_trailing(text: str) -> tuple[str, set[str]]:
    removed: set[str] = set()
    end = len(text)
    has_struck_html = "<s>" in text
    while True:
        while end and text[end - 1].isspace():
            end -= 1
        tail = text[max(0, end - 50) : end]
        found = ("_" in tail or ">" in tail) and _TRAILING.search(text, end - len(tail), end)
        if not found or _ends_a_sentence(found) or (found[0] == "</s>" and has_struck_html):
            break
        if _is_balanced(found):
            end = found.start()
        elif not found["close"]:  # the marks belong to the text before, as in **Done.**NO_REPLY
            end = found.start("token")
        else:
            break
        removed.add(found["token"])
    if not removed or any(code["unclosed"] is not None for code in _FENCED_CODE.finditer(text, 0, end)):
        return text, set()
    return text[:end], removed


def _is_balanced(found: re.Match[str]) -> bool:
    return not found["token"] or found["open"].translate(_MIRROR)[::-1] == found["close"]


def _ends_a_sentence(found: re.Match[str]) -> bool:
    """As in "To stay quiet I answer NO_REPLY.", where the token is the topic."""
    before = found.string[max(0, found.start() - 2) : found.start()]
    return found["token"] == SILENT and found[0][-1] in ".!" and before[:1].isalpha() and before[1:] == " "


def _without_tail(pattern: re.Pattern[str], text: str) -> str:
    found = pattern.search(text, max(0, len(text) - _TAIL))
    return text[: found.start()] if found else text


def _may_become_silent(text: str) -> bool:
    if len(text) > _TAIL:
        return False
    letters = _PUNCTUATION_RUNS.sub("", text).upper()
    return any(form.startswith(letters) for form in _SILENT_FORMS)


def _finished_part(text: str) -> str:
    def blank_out(block: re.Match[str]) -> str:
        return "x" * len(block[0])

    prose = _PEM_BLOCK.sub(blank_out, text)
    if "`" in prose or "~~~" in prose:
        prose = _CODE.sub(blank_out, prose)
    stop = _UP_TO_LAST_STOP.match(prose)
    return text[: stop.end()] if stop else ""
