"""Takes a model's reasoning blocks out of its text, and leaves tags that are in code or talked about."""

import re
from bisect import bisect_left

FENCED_CODE = (
    r"(?:^|(?<=>))[ \t]*+(?:(?:[-+*]|\d{1,9}[.)]) ++)?"
    r"(?:(?P<ticks>`{3,}+)[^`\n]*+$|(?P<tildes>~{3,}+).*+)"
    r"(?:(?s:.*?)^[ \t>]*+(?:(?P=ticks)`*+|(?P=tildes)~*+)[ \t\r]*+$|(?P<unclosed>(?s:.*)))"
)
_CODE_SPAN = r"(?<![`\\])(?P<run>`{1,3}+)(?!`).*?(?<!`)(?P=run)(?!`)"
_NAME = r"(?:\w{1,12}:)?(?P<name>think|thinking|thoughts?|reasoning)"
_TAG = rf"<(?P<slash>/?) ?{_NAME}(?:\s[^<>\n]{{0,100}})?(?<!/)>"

_ANY_TAG = re.compile(_TAG, re.I)
_CODE_OR_TAG = re.compile(f"{FENCED_CODE}|{_CODE_SPAN}|{_TAG}", re.I | re.M)
_CLOSING_TAG = re.compile(rf"(?!(?<=`)<[^<>]{{1,30}}>`(?!``))</ ?{_NAME} ?>", re.I)
_OPENING = re.compile(rf"< ?{_NAME}\b|<\|channel>", re.I)
_CODE_OR_CHANNEL = re.compile(rf"{FENCED_CODE}|{_CODE_SPAN}|<\|channel>thought|<channel\|>", re.M)
_AS_TAGS = {"<|channel>thought": "<thought>", "<channel|>": "</thought>"}
_GAP = re.compile(r"\s*\n|[ \t]*")
_ONLY_SPACE = re.compile(r"\s*+\Z")

# The marks of other models' templates. They count only at the start of a reply.
_LEADING_BLOCKS = {
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
    "<|channel>thought": "<channel|>",
}

UNOPENED_END = re.compile(rf"</ ?{_NAME} ?>|<channel\|>", re.I)
"""The marks that can end reasoning which the model's template began."""

# What stands around a tag tells whether it is used or named.
_LIST_MARKER = re.compile(r"\s*\d+\.\s*")
_NOUN = re.compile(r" (?:tag|block|token|element|marker|section)s?\b|\s?(?:标签|標籤|タグ|태그)")
_VERB = re.compile(
    r" (?:is (?:an?|the|how|what|where|used|just|not|one)|marks|opens|starts|begins|closes|ends|means|tells"
    r"|wraps|signals|denotes|indicates|(?:and|or)(?= <)|are)\b"
)
_LONGEST_VERB = 11
_NAMED_START = re.compile(r"[,.;:)\"'”’…、，]|\W{0,20}\Z|\s\w{1,3}\s\Z|[^\0-\x7f]{1,2}\Z")
_NAMED_END = re.compile(r" (?:and|or|an?|the|with|by|to|at|then|until|before|while|closing) \Z")
_ANSWER_START = re.compile(r"[ \t\r]*\n\s*\S| ?[A-Z]")
_WORD = re.compile(r"[A-Za-z0-9]")


def strip_reasoning(text: str, *, unfinished: bool = False) -> str:
    """With `unfinished`, the result stops at the first tag that later text could turn into a block."""
    if not (unfinished or "<" in text or "[THINK" in text or "◁" in text):
        return text
    head = text.lstrip()
    for opening, ending in _LEADING_BLOCKS.items():
        if head.startswith(opening) or (unfinished and opening.startswith(head)):
            text = head.partition(ending)[2].lstrip()
    if "<channel|>" in text or "<|channel>" in text:  # Gemma's may also come unopened, or after a remark
        text = _CODE_OR_CHANNEL.sub(lambda found: _AS_TAGS.get(found[0], found[0]), text)
    return _strip_tagged(text, unfinished) if _ANY_TAG.search(text) else text


def starts_in_reasoning(text: str) -> bool:
    """Whether the text ends reasoning that it never opened."""
    end = UNOPENED_END.search(text)
    if end is None or _OPENING.search(text, 0, end.start()) or not text[: end.start()].strip():
        return False
    return not strip_reasoning(text).startswith(text[: end.start()].rstrip())


def _strip_tagged(text: str, unfinished: bool) -> str:
    closing: dict[str, list[tuple[int, int]]] = {"": []}
    for tag in _CLOSING_TAG.finditer(text):
        closing[""].append(tag.span())
        closing.setdefault(tag["name"].lower(), []).append(tag.span())

    def next_closing(name: str, position: int) -> tuple[int, int] | None:
        tags = closing.get(name, [])
        index = bisect_left(tags, (position, 0))
        return tags[index] if index < len(tags) else None

    kept: list[str] = []
    start = position = 0  # text[start:] is neither kept nor dropped yet
    was_named = False  # the last opening tag
    while tag := _CODE_OR_TAG.search(text, position):
        position = tag.end()
        if not tag["name"]:
            continue
        before = text[max(start, tag.start() - 80) : tag.start()].rpartition("\n")[2].lstrip("\ufeff")
        if tag["slash"]:
            if (was_named and _is_named(text, position)) or not _ends_reasoning(before, text, position):
                continue
            if start and _ONLY_SPACE.match(text, position):
                kept.append(text[start : tag.start()])  # a closing tag repeated after the answer
        else:
            close = next_closing(tag["name"].lower(), position)
            if unfinished and (not close or _may_change(text, position, close)):
                if before.strip() and _NOUN.match(text, position):
                    continue
                return "".join(kept) + text[start : tag.start()]
            close = close or next_closing("", position)
            was_named = not _starts_reasoning(before, text, position, close)
            if was_named:
                continue
            kept.append(text[start : tag.start()])
            position = close[1] if close else len(text)
        if not before or before[-1].isspace() or tag["slash"]:
            gap = _GAP.match(text, position)
            if gap and not (before.strip() and "\n" in gap[0] and not tag["slash"]):
                position = gap.end()
        start = position
    rest = text[start:]
    if start and not unfinished and not rest.strip():
        return "".join(kept).rstrip()
    return "".join(kept) + rest


def _between_sentences(before: str) -> bool:
    words = before.rstrip()
    return not words or (words[-1] in ".!?。！？" and not _LIST_MARKER.fullmatch(before))


def _may_change(text: str, after: int, close: tuple[int, int]) -> bool:
    """Whether more text could change what a closed pair is taken for."""
    awaits_verb = len(text) - close[1] <= _LONGEST_VERB and _VERB.match(text, after)
    return bool(awaits_verb or _ANY_TAG.search(text, after, close[0]))


def _is_named(text: str, after: int) -> bool:
    return bool(_NOUN.match(text, after) or _VERB.match(text, after))


def _starts_reasoning(before: str, text: str, after: int, close: tuple[int, int] | None) -> bool:
    if _VERB.match(text, after) and (not close or _is_named(text, close[1])):
        return False  # the tag is its sentence's subject
    if close is None:
        return not _NOUN.match(text, after) and (_between_sentences(before) or bool(_WORD.match(text, after)))
    if not before.strip():
        return True
    if _NOUN.match(text, after) or _NOUN.match(text, close[1]):
        return False
    if _between_sentences(before):
        return True
    if _NAMED_START.match(text, after, close[0]):
        return False
    if text[after] != " ":
        return True
    if _ANY_TAG.search(text, after, close[0]):  # the closing tag belongs to that one
        return False
    return text[close[0] - 1] == "\n" or not (
        text.find("\n", after, close[0]) >= 0 or _NAMED_END.search(text, max(after, close[0] - 10), close[0])
    )


def _ends_reasoning(before: str, text: str, after: int) -> bool:
    """Some models leave the opening tag out, because their prompt template ends with it."""
    if _NOUN.match(text, after) or _ANY_TAG.search(before) or _NAMED_END.search(before):
        return False
    return _between_sentences(before) or bool(_WORD.match(before[-1]) or _ANSWER_START.match(text, after))
