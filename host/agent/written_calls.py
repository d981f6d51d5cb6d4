"""Tool calls that a model wrote into its text, because its server did not pick them out.

Each model's template has tags of its own, so a call is known by what they hold: a tool's name and its arguments.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import msgspec

from ...dispatcher.reasoning import UNOPENED_END, strip_reasoning
from ...hooks.models import ToolCall
from ...hooks.tools import Tool
from ..models.failures import MALFORMED
from ..models.stream import new_call_id

Offered = Mapping[str, Tool]

# These say that a call follows, even after a remark.
_MARK = re.compile(
    r"<[|｜]?(?:\w{1,12}:|DSML[|｜])?(?:tools?[_▁]?(?:call|use|code)"
    r"|(?:start_)?function(?:_call|=| name=)|invoke name=|python_tag)"
    r"|\[TOOL_(?:CALLS|REQUEST)|\[Called |```tool_|<\|channel\|>commentary",
    re.IGNORECASE,
)
_PHI_LABEL = "functools"
_WRAPPER = rf"```\w*|`|<[^<>=]{{1,30}}>|\[(?:END_)?TOOL_\w+\]|{_PHI_LABEL}"
_OPENING = re.compile(rf"(?:\s|{_WRAPPER})*+")
_CLOSING = re.compile(rf"(?:\s|{_WRAPPER})*+\Z")
_BETWEEN_CALLS = re.compile(rf"(?<=\}})(?:[\s;]|{_WRAPPER})*+(?=\{{)")
_JSON_START = re.compile(r"\[?\s*\{")
_NAME_FIELD = re.compile(
    r"""["'](?:name|tool|tool_name|function|action)["']\s*:\s*["'](?:functions\.)?([\w-]+)"""
)
_ARGUMENTS_FIELD = re.compile(r"""["'](?:arguments|args|parameters|params|\w*input)["']\s*:""")
# As in `NAME(`, `<NAME>` and `{"NAME": {`, or after a label, as in `call:NAME{` and `<use name="NAME">`.
_CALLEES = [
    re.compile(rf'[\[{{<"\s]*+{label}(?:functions\.)?(?P<name>[\w-]+)')
    for label in ("", r'(?:\w+ )?\w+[:=] ?"?')
]
_FIRST_ARGUMENT = re.compile(
    r"""(?:(?:\s+Action Input)?[\s"'>:]*+[({<][\s"'{]*+|\s+(?=\w+=["']))(?P<name>\w+)["']?\s*[:=>]"""
)
_ONLY_BRACKETS = re.compile(r"\(.*\)\]?\Z", re.DOTALL)
_AFTER_NAME = re.compile(r"""\s*[({>"]|\s+\w+=""")
_WORD = re.compile(r"[\w-]+")
_DECIDED_AFTER = 32
"""Characters, by which a text's start shows whether it may be a call."""


class _Written(msgspec.Struct, forbid_unknown_fields=True):
    name: str = ""
    tool: str = ""
    function: "_Written | str" = ""
    arguments: dict[str, Any] | str | None = None
    parameters: dict[str, Any] | str | None = None
    args: dict[str, Any] | str | None = None
    type: str = ""
    id: str | int = ""


def written_calls(text: str, offered: Offered) -> tuple[ToolCall, ...] | None:
    """`None` for an ordinary answer. No calls, if it is an attempt at one that cannot be run as it stands."""
    text = text.strip()
    if not offered or not any(character in text for character in "<[{(`"):
        return None
    if not (_holds_mark(text) or any(name in text for name in offered)):
        return None
    body = _without_closing(_without_opening(text))
    if _JSON_START.match(body):
        calls = _parse(body)
        if calls and all(call.name in offered for call in calls):
            return calls
    is_attempt = (
        _is_json_call(body, offered)
        or _is_name_and_arguments(text, offered)
        or _has_marked_call(text, offered)
    )
    return () if is_attempt else None


def _without_opening(text: str) -> str:
    return _OPENING.sub("", text, count=1)


def _without_closing(text: str) -> str:
    return text[:-100] + _CLOSING.sub("", text[-100:], count=1)


def _parse(text: str) -> tuple[ToolCall, ...]:
    calls: list[ToolCall] = []
    for piece in _BETWEEN_CALLS.split(text):
        try:
            found: _Written | list[_Written] = msgspec.json.decode(piece, type=_Written | list[_Written])
        except MALFORMED:
            return ()
        calls += map(_as_call, found if isinstance(found, list) else [found])
    return tuple(calls)


def _as_call(written: _Written) -> ToolCall:
    if isinstance(written.function, _Written):
        return _as_call(written.function)
    given = written.arguments or written.parameters or written.args or {}
    arguments = given if isinstance(given, str) else msgspec.json.encode(given).decode()
    return ToolCall(new_call_id(), written.name or written.tool or written.function, arguments)


def _is_json_call(body: str, offered: Offered) -> bool:
    """In fields of any name and depth, and perhaps broken. With `properties`, it is a tool's definition."""
    if not _JSON_START.match(body) or '"properties"' in body:
        return False
    return bool(_ARGUMENTS_FIELD.search(body)) and any(name in offered for name in _NAME_FIELD.findall(body))


def _is_name_and_arguments(text: str, offered: Offered) -> bool:
    """A tool's name can be a plain word, so brackets or one of its own parameters must follow."""
    for name, after in _callees(text, offered):
        if _ONLY_BRACKETS.match(_without_closing(after)):
            return True
        first = _FIRST_ARGUMENT.match(after)
        if first and first["name"] in offered[name].schema.parameters.get("properties", ()):
            return text.endswith(("}", "]", ">", ")", "`"))
    return False


def _callees(text: str, offered: Offered) -> Iterator[tuple[str, str]]:
    """Each offered tool that the text may begin by calling, with what follows its name."""
    for start in dict.fromkeys((text, _without_opening(text))):
        for pattern in _CALLEES:
            found = pattern.match(start)
            if found and found["name"] in offered:
                yield found["name"], start[found.end() :]


def _has_marked_call(text: str, offered: Offered) -> bool:
    mark = _MARK.search(text)
    if mark is None:
        return False
    before, rest = text[: mark.start()], text[mark.start() :]
    names_a_tool = any(word in offered for word in _WORD.findall(rest))
    ends_as_a_call = text.endswith(("}", "]", ">", "`"))
    if _without_opening(before) in ("", "assistant"):
        return names_a_tool or ends_as_a_call
    if before.count("`") % 2:  # in code it is an example
        return False
    return names_a_tool and (ends_as_a_call or before.rstrip(" \t").endswith("\n"))


class PreviewGate:
    """Passes a stream on once its start is neither a written call nor unmarked reasoning, and up to any call."""

    def __init__(self, show: Callable[[str], object], offered: Offered, *, starts_in_reasoning: bool) -> None:
        self._show = show
        self._offered = offered
        self._is_in_reasoning = starts_in_reasoning
        self._held = ""
        self._tail = ""
        self._is_open: bool | None = None
        self._next_look = 0

    def __call__(self, delta: str) -> None:
        newest = self._tail + delta
        self._tail = newest[-_DECIDED_AFTER:]
        if self._is_open is None:
            self._held += delta
            self._is_open = self._decide(newest)
            if self._is_open:
                self._show(self._held)
        elif self._is_open:
            self._is_open = not _holds_mark(newest)
            if self._is_open:
                self._show(delta)

    def _decide(self, newest: str) -> bool | None:
        if self._is_in_reasoning:
            if not UNOPENED_END.search(newest):
                return None
            self._is_in_reasoning = False
        if len(self._held) < self._next_look:
            return None
        head = strip_reasoning(self._held, unfinished=True).lstrip()
        body = _without_opening(head)
        is_named = any(_AFTER_NAME.match(after) for _, after in _callees(head, self._offered))
        if is_named or _JSON_START.match(body) or _holds_mark(head):
            return False
        may_be_a_name = any(name.startswith(body.rstrip()) for name in (*self._offered, _PHI_LABEL))
        is_unclear = may_be_a_name or head.startswith(("<", "[", "`", _PHI_LABEL))
        if len(head) >= _DECIDED_AFTER or not is_unclear:
            return True
        self._next_look = len(self._held) * 51 // 50  # or long reasoning would take quadratic time
        return None


def _holds_mark(text: str) -> bool:
    return ("<" in text or "[" in text or "`" in text) and bool(_MARK.search(text))
