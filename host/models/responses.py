"""OpenAI's Responses protocol, used without state: the server is asked to store nothing."""

from collections.abc import Callable, Iterator
from typing import Any

import aiohttp
import msgspec
from msgspec import Raw, Struct

from ...hooks.models import ChatMessage, ModelReply, ModelRequest, ToolCall, Usage
from ..config.models import OPENAI_URL, ModelSettings
from .failures import event_error
from .forms import NO_ENCRYPTED_REASONING, Form
from .http import HttpProvider, alternating, data_url, endpoint, safe_arguments, safe_name
from .price_list import reported_cost
from .stream import ReplyReader, Stop, add_call

_TEXT = ""
"""In `provider_state`, the key of the message's text. A tool call's key is its id."""
_STOPS: dict[str | None, Stop] = {"completed": "end", "content_filter": "refusal"}


class ResponsesProvider(HttpProvider):
    def __init__(self, settings: ModelSettings, http: aiohttp.ClientSession) -> None:
        super().__init__(settings, http, endpoint(settings.base_url or OPENAI_URL, "responses"))
        if self.key:
            self.headers["Authorization"] = f"Bearer {self.key}"
        if effort := self.extra_body.pop("reasoning_effort", None):  # its name in chat completions
            self.extra_body.setdefault("reasoning", {"effort": effort})

    async def complete(
        self, request: ModelRequest, on_text: Callable[[str], object], form: Form
    ) -> ModelReply:
        origin = self.origin(request)
        return await self.post(self._body(request, origin, form), ResponsesReader(on_text, origin))

    def _body(self, request: ModelRequest, origin: str, form: Form) -> dict[str, Any]:
        body: dict[str, Any] = {
            "model": request.model,
            "input": [item for message in alternating(request.messages) for item in _items(message, origin)],
            "stream": True,
            "store": False,
        }
        if NO_ENCRYPTED_REASONING not in form:
            body["include"] = ["reasoning.encrypted_content"]
        if request.system_prompt.strip():
            body["instructions"] = request.system_prompt
        if request.tools:
            # Strict is the default here, and would make every optional parameter a required one.
            body["tools"] = [
                {"type": "function", "strict": False, **msgspec.structs.asdict(tool)}
                for tool in request.tools
            ]
        if limit := self.settings.max_output_tokens:
            body["max_output_tokens"] = limit
        return body


def _items(message: ChatMessage, origin: str) -> Iterator[dict[str, Any]]:
    if message.role == "tool":
        yield {"type": "function_call_output", "call_id": message.tool_call_id, "output": message.content}
    elif message.role == "user":
        text = [{"type": "input_text", "text": message.content}] if message.content.strip() else []
        images = ({"type": "input_image", "image_url": data_url(i), "detail": "auto"} for i in message.images)
        yield {"type": "message", "role": "user", "content": [*text, *images]}
    else:
        state = (message.provider_state or {}).get(origin, {})
        for key, item in _assistant_items(message):
            # A reasoning item is taken only just before the item that followed it, under that one's id.
            kept = state.get(key, {})
            yield from kept.get("reasoning", ())
            yield item | kept.get("fields", {})


def _assistant_items(message: ChatMessage) -> Iterator[tuple[str, dict[str, Any]]]:
    if message.content.strip():
        content = [{"type": "output_text", "text": message.content, "annotations": list[Any]()}]
        yield _TEXT, {"type": "message", "role": "assistant", "status": "completed", "content": content}
    for call in message.tool_calls:
        function = {"name": safe_name(call.name), "arguments": safe_arguments(call.arguments)}
        yield call.id, {"type": "function_call", "call_id": call.id, **function}


class _Item(Struct, gc=False):
    type: str = ""
    id: str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: str | None = None
    phase: str | None = None
    encrypted_content: str | None = None
    summary: Raw = Raw(b"null")
    content: Raw = Raw(b"null")


class _Part(Struct, gc=False):
    text: str = ""
    refusal: str = ""


class _Cached(Struct, gc=False):
    cached_tokens: int | None = 0
    cache_write_tokens: int | None = 0


class _Usage(Struct, gc=False):
    input_tokens: int | None = 0
    output_tokens: int | None = 0
    input_tokens_details: _Cached | None = None
    cost: Any = None
    is_byok: Any = None
    cost_details: Any = None

    def counted(self) -> Usage:
        cache = self.input_tokens_details or _Cached()
        cost = reported_cost(self.cost, self.is_byok, self.cost_details)
        counts = self.input_tokens, self.output_tokens, cache.cached_tokens, cache.cache_write_tokens
        return Usage(*(max(0, count or 0) for count in counts), cost=cost)


class _Incomplete(Struct, gc=False):
    reason: str | None = None


class _Response(Struct, gc=False):
    status: str | None = None
    output: list[_Item] | None = None
    incomplete_details: _Incomplete | None = None
    usage: _Usage | None = None
    error: Any = None


class _Event(Struct, gc=False):
    type: str = ""
    delta: Any = None
    item: _Item | None = None
    response: _Response | None = None
    error: Any = None


_decode = msgspec.json.Decoder(_Event).decode
_decode_parts: Callable[[Raw], list[_Part] | None] = msgspec.json.Decoder(list[_Part] | None).decode


class ResponsesReader(ReplyReader):
    def __init__(self, on_text: Callable[[str], object], origin: str) -> None:
        super().__init__(on_text)
        self._origin = origin
        self._items: list[_Item] = []
        self._usage: _Usage | None = None
        self._refused = False
        self._message_start = 0
        """Where in `text` the message that is being streamed began."""

    def take_whole(self, body: bytearray) -> None:
        response = msgspec.json.decode(body, type=_Response)
        if response.error or response.output is not None:
            self._end(response, response.status or "completed")

    def take_event(self, data: bytes | bytearray) -> None:
        event = _decode(data)
        if event.type in ("response.output_text.delta", "response.refusal.delta"):
            if not isinstance(event.delta, str):
                raise ValueError("a delta is no text")
            self.text.append(event.delta)
        elif event.type == "response.output_item.added" and event.item and event.item.type == "message":
            self._begin_message()
        elif event.type == "response.output_item.done" and event.item:
            self._take_item(event.item)
        elif event.type in ("response.completed", "response.incomplete", "response.failed"):
            self._end(event.response or _Response(), event.type.removeprefix("response."))
        elif event.type == "error" or event.error:
            raise event_error(event.error or msgspec.json.decode(data))

    def _begin_message(self) -> None:
        if len(self.text) > self._message_start:
            self.text.append("\n\n")
        self._message_start = len(self.text)

    def _take_item(self, item: _Item) -> None:
        self._items.append(item)
        if item.type != "message":
            kept = (item.arguments or "", item.encrypted_content or "", item.summary, item.content)
            self.size += 100 + sum(map(len, kept))
            return
        parts = _decode_parts(item.content) or ()
        self._refused |= any(part.refusal for part in parts)
        if len(self.text) == self._message_start:  # it came with no deltas
            self.text += [part.text or part.refusal for part in parts]

    def _end(self, response: _Response, status: str) -> None:
        if response.error or status == "failed":
            raise event_error(response.error or "the response failed")
        streamed = bool(self.text)
        for item in () if self._items else response.output or ():
            if item.type == "message" and not streamed:
                self._begin_message()
            self._take_item(item)
        self._usage = response.usage
        self.stop_reason = (response.incomplete_details and response.incomplete_details.reason) or status
        self.ended = True

    def reply(self) -> ModelReply:
        stop: Stop = "refusal" if self._refused else _STOPS.get(self.stop_reason or "completed", "length")
        calls: dict[str, ToolCall] = {}
        state: dict[str, Any] = {}
        reasoning: list[dict[str, Any]] = []
        for item in self._items if stop == "end" else ():
            if item.type == "reasoning":
                reasoning += _replayable(item)
                continue
            if item.type == "function_call":
                arguments = (item.arguments or "").strip() or "{}"
                key = add_call(calls, ToolCall(item.call_id or "", item.name or "", arguments))
                if key in state:  # a repeat must not replace the reasoning that came with the first
                    continue
            elif item.type == "message":
                key = _TEXT
            else:
                continue
            if reasoning or state:
                state[key] = {"reasoning": reasoning, "fields": _given(id=item.id, phase=item.phase)}
                reasoning = []
        message = ChatMessage(
            "assistant",
            "".join(self.text),
            tool_calls=tuple(calls.values()),
            provider_state={self._origin: state} if calls and state else None,
        )
        return ModelReply(message, stop, self._usage and self._usage.counted())


def _replayable(item: _Item) -> list[dict[str, Any]]:
    """Nothing, if the item is only an id: the server has stored nothing under it."""
    content = msgspec.json.decode(item.content)
    if not (content or item.encrypted_content):
        return []
    fields = _given(id=item.id, content=content, encrypted_content=item.encrypted_content)
    return [{"type": "reasoning", "summary": msgspec.json.decode(item.summary) or [], **fields}]


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}
