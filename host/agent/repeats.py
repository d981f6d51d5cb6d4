"""Notices a model that goes round in circles."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from ...dispatcher.visible import visible_text
from ...hooks.models import ChatMessage, ToolCall
from ..models.failures import MALFORMED
from ..tools.arguments import parse_arguments
from .history import with_calls

TIMES = 3
STOP_REPEATING = "You have done or said the same thing three times. Do not repeat it. Give your answer now."


class Repeats:
    """What a turn's steps hold three times: a remark, a call with one result, or a call in a row."""

    def __init__(self, steps: Sequence[ChatMessage]) -> None:
        rounds = [step for step in steps if step.tool_calls]
        results = Counter((_key(call), step.content) for step, call in with_calls(steps) if call)
        latest = Counter(key for step in rounds[-TIMES:] for key in set(map(_key, step.tool_calls)))
        self._said = Counter(remark for step in rounds for remark in _remarks(step))
        self._calls = {key for (key, _), count in results.items() if count >= TIMES}
        self._calls |= {key for key, count in latest.items() if count >= TIMES}

    def go_on_in(self, message: ChatMessage) -> bool:
        remarks = Counter(_remarks(without_floods(message)))
        says_again = any(self._said[remark] + count > TIMES for remark, count in remarks.items())
        return says_again or not self._calls.isdisjoint(map(_key, message.tool_calls))


def without_floods(message: ChatMessage) -> ChatMessage:
    """One message can hold the same call many times."""
    seen = Counter[bytes]()
    kept: list[ToolCall] = []
    for call in message.tool_calls:
        key = _key(call)
        seen[key] += 1
        if seen[key] <= TIMES:
            kept.append(call)
    return replace(message, tool_calls=tuple(kept))


def _remarks(message: ChatMessage) -> list[str]:
    """What it says in its own chat. One caption may well go with many files."""
    sends = (_arguments(call) for call in message.tool_calls if call.name == "message")
    texts = [str(send.get("text") or "") for send in sends if not (send.get("files") or send.get("to"))]
    return [text.strip() for text in (visible_text(message.content).text, *texts) if text.strip()]


def _key(call: ToolCall) -> bytes:
    return msgspec.json.encode((call.name, _arguments(call)), order="sorted")


def _arguments(call: ToolCall) -> dict[str, Any]:
    try:
        return parse_arguments(call.arguments)
    except MALFORMED:
        return {"": call.arguments}
