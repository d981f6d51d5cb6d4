"""Pure operations on a list of messages: measure it, mend it, make it fit."""

from collections.abc import Iterable, Iterator, Sequence

import msgspec
from msgspec.structs import replace

from ...hooks.models import ChatMessage, ModelRequest, ToolCall
from ..runtime.text import BYTES_PER_TOKEN, shorten, tokens_in

IMAGE_TOKENS = 1000
NO_RESULT = "This call was cut off before it gave a result. It may or may not have taken effect."
NOT_STARTED = "Not run: the turn ended before this call could start."
NOT_RUN = "Not run: the user sent a new message first."
WITHDRAWN = "This call ran, but its result is left out: the model's provider refused it."
STAND_INS = (NO_RESULT, NOT_STARTED, NOT_RUN, WITHDRAWN)


def size_of(messages: Iterable[ChatMessage]) -> int:
    total = 0
    for message in messages:
        total += 4 + tokens_in(message.content) + IMAGE_TOKENS * len(message.images)
        if message.stamp:
            total += tokens_in(message.stamp)
        for call in message.tool_calls:
            total += 10 + tokens_in(call.arguments)
    return total


def request_size(request: ModelRequest) -> int:
    tools = len(msgspec.json.encode(request.tools)) // BYTES_PER_TOKEN if request.tools else 0
    return tokens_in(request.system_prompt) + tools + size_of(request.messages)


def stand_in(call_id: str, text: str = NO_RESULT) -> ChatMessage:
    return ChatMessage("tool", text, tool_call_id=call_id, is_error=True)


def with_calls(messages: Iterable[ChatMessage]) -> Iterator[tuple[ChatMessage, ToolCall | None]]:
    """Each message, with the call that it answers. Some providers use the same ids at every step."""
    calls: dict[str | None, ToolCall] = {}
    for message in messages:
        calls |= {call.id: call for call in message.tool_calls}
        yield message, calls.get(message.tool_call_id)


def without_unanswered(steps: Sequence[ChatMessage]) -> list[ChatMessage]:
    """Take back what came after the model's last message."""
    end = max((at + 1 for at, step in enumerate(steps) if step.role == "assistant"), default=0)
    results = (step for step in steps[end:] if step.role == "tool")
    return [*steps[:end], *(stand_in(step.tool_call_id or "", WITHDRAWN) for step in results)]


def mend(messages: Iterable[ChatMessage]) -> list[ChatMessage]:
    """Give each tool call exactly one result, right after it. Providers refuse anything else."""
    mended: list[ChatMessage] = []
    owed: list[str] = []
    for message in messages:
        if message.role == "tool":
            if message.tool_call_id in owed:
                owed.remove(message.tool_call_id)
                mended.append(message)
            continue
        if owed or message.tool_calls:
            mended += map(stand_in, owed)
            owed = [call.id for call in message.tool_calls]
        mended.append(message)
    return mended + [stand_in(call_id) for call_id in owed]


def start_of_last(messages: Sequence[ChatMessage], tokens: float) -> int:
    """Where the longest tail of whole turns that fits in `tokens` begins."""
    start = len(messages)
    for index in reversed(range(len(messages))):
        if (tokens := tokens - size_of([messages[index]])) < 0:
            break
        if messages[index].role == "user":
            start = index
    return start


def start_of_count(messages: Sequence[ChatMessage], count: int) -> int:
    """Where the last `count` messages begin, moved back so that no result loses its call."""
    start = max(0, len(messages) - count)
    while 0 < start < len(messages) and messages[start].role == "tool":
        start -= 1
    return start


def fit(history: Sequence[ChatMessage], turn: Sequence[ChatMessage], tokens: int) -> list[ChatMessage]:
    """The last resort: leave out old turns, then shorten this turn's tool results, oldest first."""
    excess = size_of(turn) - tokens
    if size_of(history) + excess <= 0:
        return [*history, *turn]
    fitted = list(history[start_of_last(history, -excess) :])
    for message in turn:
        if excess > 0 and message.role == "tool" and (size := tokens_in(message.content)) > 100:
            kept = max(50, size - excess - 20)
            excess -= size - kept - 20
            message = replace(message, content=shorten(message.content, len(message.content) * kept // size))
        fitted.append(message)
    return fitted


def shortened(messages: Sequence[ChatMessage], tokens: int) -> list[ChatMessage]:
    """The longest lose their middle, until all fit in about `tokens`."""
    sizes = [tokens_in(each.content) for each in messages]
    room = tokens - (size_of(messages) - sum(sizes))
    fitted = list(messages)
    for done, at in enumerate(sorted(range(len(sizes)), key=sizes.__getitem__)):
        share = max(50, room // (len(sizes) - done))
        if sizes[at] > share:
            text = fitted[at].content
            fitted[at] = replace(fitted[at], content=shorten(text, len(text) * share // sizes[at]))
        room -= min(sizes[at], share)
    return fitted


def unanswered(steps: Sequence[ChatMessage]) -> Sequence[ToolCall]:
    """The latest calls that have no result yet. Calls run in order, so these are the last of their message."""
    for answered, step in enumerate(reversed(steps)):
        if step.role != "tool":
            return step.tool_calls[answered:]
    return ()
