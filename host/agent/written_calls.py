"""Tool calls that a model wrote into its text, because its server did not pick them out."""

import re
from collections.abc import Callable, Collection
from typing import Any

import msgspec

from ...dispatcher.reasoning import UNOPENED_END, strip_reasoning
from ...hooks.models import ToolCall
from ..models.failures import MALFORMED
from ..models.stream import new_call_id

# How the templates of Hermes and Qwen, Gemma, Llama, Mistral, DeepSeek, Kimi and others begin a call.
_MARK = (
    r"<[|｜]?(?:\w{1,12}:|DSML[|｜])?(?:tools?[_▁]?(?:call|use|code)"
    r"|function(?:_call|=| name=)|invoke name=|python_tag)"
    r"|\[TOOL_(?:CALLS|REQUEST)|\[Called |```tool_|<\|channel\|>commentary"
)
_MARKED = re.compile(rf"^[ \t]*(?:{_MARK})", re.IGNORECASE | re.MULTILINE)
_MAY_BE_CALL = re.compile(rf"{_MARK}|(?:```(?:json)?\s*)?\[?\s*\{{|<tools>|\[\w+\(", re.IGNORECASE)
_WRAPPING = re.compile(
    r"\A(?:```\w*|<[^<>=]{1,30}>|\[TOOL_\w+\])|(?:```|<[^<>=]{1,30}>|\[END_TOOL_\w+\])\Z", re.IGNORECASE
)
_BETWEEN_CALLS = re.compile(r"(?<=\})\s*</tool_call>\s*<tool_call>|(?<=\})[ \t;]*\n(?=\{)")
_NAMED_FIRST = re.compile(
    r'\[?(\w+)\(.*\)\]?\Z|\[?\s*\{\s*"(?:name|tool)"\s*:\s*"([\w-]+)"\s*,\s*"(?:arg|param)', re.S
)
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


def written_calls(text: str, offered: Collection[str]) -> tuple[ToolCall, ...] | None:
    """`None` for an ordinary answer. No calls, if it is an attempt at one that cannot be run as it stands."""
    text = text.strip()
    if not offered:
        return None
    if _MAY_BE_CALL.match(text):
        calls = _parse(_WRAPPING.sub("", text))
        if calls and all(call.name in offered for call in calls):
            return calls
    named = _NAMED_FIRST.match(_WRAPPING.sub("", text).strip() if text.startswith("```") else text)
    if named and (named[1] or named[2]) in offered:
        return ()
    mark = _MARKED.search(text) if "<" in text or "[" in text or "`" in text else None
    if mark is None or text.count("```", 0, mark.start()) % 2:  # in code it is an example
        return None
    words = set(re.findall(r"[\w-]+", text[mark.start() :]))
    is_all_call = mark.start() == 0 and text.endswith(("}", "]", ">", "`"))
    return () if is_all_call or not words.isdisjoint(offered) else None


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


class PreviewGate:
    """Passes a stream on, once its start is known to be neither a written call nor unmarked reasoning."""

    def __init__(self, show: Callable[[str], object], *, starts_in_reasoning: bool) -> None:
        self._show = show
        self._is_in_reasoning = starts_in_reasoning
        self._held = ""
        self._is_open: bool | None = None
        self._next_look = 0

    def __call__(self, delta: str) -> None:
        if self._is_open:
            self._show(delta)
        elif self._is_open is None:
            self._held += delta
            self._is_open = self._decide(self._held[-len(delta) - _DECIDED_AFTER :])
            if self._is_open:
                self._show(self._held)

    def _decide(self, newest: str) -> bool | None:
        if self._is_in_reasoning:
            if not UNOPENED_END.search(newest):
                return None
            self._is_in_reasoning = False
        if self._held[:1].isalnum():
            return True
        if len(self._held) < self._next_look:
            return None
        head = strip_reasoning(self._held, unfinished=True).lstrip()
        if _MAY_BE_CALL.match(head):
            return False
        if head and (head[0] not in "<[`" or len(head) >= _DECIDED_AFTER):
            return True
        self._next_look = len(self._held) * 51 // 50  # or long reasoning would take quadratic time
        return None
