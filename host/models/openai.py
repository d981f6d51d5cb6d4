"""The chat completions protocol, as OpenAI and the many compatible servers speak it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import aiohttp
import msgspec
from msgspec import Struct

from ...hooks.models import ChatMessage, ModelReply, ModelRequest, ToolCall, ToolSchema, Usage
from ..config.models import OPENAI_URL, ModelSettings
from . import forms
from .failures import event_error
from .forms import Form
from .http import HttpProvider, alternating, data_url, endpoint, safe_arguments, safe_name
from .price_list import reported_cost
from .stream import ReplyReader, Stop, add_call

_STOPS: dict[str | None, Stop] = {
    "length": "length",
    "model_length": "length",
    "content_filter": "refusal",
}


class OpenAIProvider(HttpProvider):
    def __init__(self, settings: ModelSettings, http: aiohttp.ClientSession) -> None:
        super().__init__(settings, http, endpoint(settings.base_url or OPENAI_URL, "chat/completions"))
        self._tools: tuple[tuple[ToolSchema, ...], msgspec.Raw] | None = None
        if self.key:
            self.headers["Authorization"] = f"Bearer {self.key}"

    async def complete(
        self, request: ModelRequest, on_text: Callable[[str], object], form: Form
    ) -> ModelReply:
        origin = self.origin(request)
        return await self.post(self._body(request, origin, form), OpenAIReader(on_text, origin))

    def _body(self, request: ModelRequest, origin: str, form: Form) -> dict[str, Any]:
        messages = [_message(message, origin) for message in alternating(request.messages)]
        if forms.REASONING_FIELD in form or forms.SIGNED_CALLS in form:
            for message in messages:
                _fill_in_reasoning(message, form)
        if request.system_prompt.strip():
            messages.insert(0, {"role": "system", "content": request.system_prompt})
        body: dict[str, Any] = {"model": request.model, "messages": messages, "stream": True}
        if forms.NO_STREAM_OPTIONS not in form:
            body["stream_options"] = {"include_usage": True}
        if request.tools:
            body["tools"] = self._encoded(request.tools)
        if limit := self.settings.max_output_tokens:
            is_renamed = self.settings.is_at_openai or forms.COMPLETION_TOKENS_FIELD in form
            usual = "max_completion_tokens" if is_renamed else "max_tokens"
            body[self.settings.max_tokens_field or usual] = limit
        return body

    def _encoded(self, tools: tuple[ToolSchema, ...]) -> msgspec.Raw:
        """They are most of a request, and seldom differ from the last one's."""
        if self._tools is None or self._tools[0] != tools:
            wire = [{"type": "function", "function": tool} for tool in tools]
            self._tools = tools, msgspec.Raw(msgspec.json.encode(wire))
        return self._tools[1]


def _message(message: ChatMessage, origin: str) -> dict[str, Any]:
    wire: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.role == "tool":
        wire["tool_call_id"] = message.tool_call_id
    elif message.tool_calls:
        wire |= (message.provider_state or {}).get(origin, {})
        wire["tool_calls"] = [
            {
                **(call.provider_state or {}).get(origin, {}),
                "id": call.id,
                "type": "function",
                "function": {"name": safe_name(call.name), "arguments": safe_arguments(call.arguments)},
            }
            for call in message.tool_calls
        ]
    elif message.images:
        urls = map(data_url, message.images)
        text = [{"type": "text", "text": message.content}] if message.content.strip() else []
        wire["content"] = [*text, *({"type": "image_url", "image_url": {"url": url}} for url in urls)]
    return wire


def _fill_in_reasoning(message: dict[str, Any], form: Form) -> None:
    """Earlier turns' reasoning is not kept, and another model's never was here."""
    if forms.REASONING_FIELD in form and message["role"] == "assistant":
        message.setdefault("reasoning_content", "(not kept)")
    if forms.SIGNED_CALLS in form and "tool_calls" in message:
        # Google documents this value for calls that its model did not make. Only a step's first call is signed.
        unsigned = {"google": {"thought_signature": "skip_thought_signature_validator"}}
        message["tool_calls"][0].setdefault("extra_content", unsigned)


class _Part(Struct, gc=False):
    type: str = ""
    text: str = ""


class _Delta(Struct, gc=False):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    tool_calls: list[dict[str, Any]] | None = None
    reasoning_content: str | None = None
    reasoning_details: list[dict[str, Any]] | None = None


class _Choice(Struct, gc=False):
    index: int | None = 0
    delta: _Delta | None = None
    message: _Delta | None = None
    finish_reason: str | None = None
    error: Any = None


class _Cached(Struct, gc=False):
    cached_tokens: int | None = 0
    cache_write_tokens: int | None = 0


class _Usage(Struct, gc=False):
    prompt_tokens: int | None = 0
    completion_tokens: int | None = 0
    total_tokens: int | None = 0
    prompt_tokens_details: _Cached | None = None
    cost: Any = None
    is_byok: Any = None
    cost_details: Any = None

    def counted(self) -> Usage:
        cache, prompt = self.prompt_tokens_details or _Cached(), self.prompt_tokens or 0
        # Gemini counts its reasoning in the total only.
        output = max(self.completion_tokens or 0, (self.total_tokens or 0) - prompt)
        cost = reported_cost(self.cost, self.is_byok, self.cost_details)
        counts = prompt, output, cache.cached_tokens, cache.cache_write_tokens
        return Usage(*(max(0, count or 0) for count in counts), cost=cost)


class _Chunk(Struct, gc=False):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None


class _Function(Struct, gc=False):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class _Fragment(Struct, gc=False):
    index: int | None = None
    id: str | None = None
    type: str | None = None
    function: _Function | None = None


@dataclass
class _Call:
    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list[str])
    unknown: dict[str, Any] = field(default_factory=dict[str, Any])
    """Such as Gemini's thought signature, which it wants back."""


_decode: Callable[[bytes | bytearray], _Chunk | list[_Chunk] | None]
_decode = msgspec.json.Decoder(_Chunk | list[_Chunk] | None).decode


class OpenAIReader(ReplyReader):
    def __init__(self, on_text: Callable[[str], object], origin: str) -> None:
        super().__init__(on_text)
        self._origin = origin
        self._usage: _Usage | None = None
        self._refused = False
        self._reasoning: list[str] = []
        self._details: list[dict[str, Any]] = []
        self._calls: list[_Call] = []
        self._by_id: dict[tuple[str, int | None], _Call] = {}
        self._by_index: dict[int | None, _Call] = {}

    def take_whole(self, body: bytearray) -> None:
        self.take_event(body)

    def take_event(self, data: bytes | bytearray) -> None:
        chunk = _decode(data)
        if chunk is None:
            return
        if isinstance(chunk, list):  # how Gemini sends an error
            raise event_error(chunk and chunk[0].error)
        if chunk.error:
            raise event_error(chunk.error)
        if chunk.usage:
            self._usage = chunk.usage
        if not chunk.choices or (choice := chunk.choices[0]).index:
            return
        if delta := choice.delta or choice.message:
            if content := delta.content:
                if isinstance(content, str):
                    self.text.append(content)
                else:
                    self.text += [part.text for part in content if part.type == "text" and part.text]
            if delta.tool_calls or delta.reasoning_content or delta.reasoning_details or delta.refusal:
                self._take_rare(delta, whole=choice.delta is None)
        if choice.error or choice.finish_reason in ("error", "insufficient_system_resource", "abort"):
            raise event_error(choice.error or f"finish reason {choice.finish_reason}")
        if choice.finish_reason or (choice.message and not choice.delta):
            self.stop_reason = choice.finish_reason or "stop"

    def _take_rare(self, delta: _Delta, whole: bool) -> None:
        if delta.refusal:
            self._refused = True
            self.text.append(delta.refusal)
        if delta.reasoning_content:
            self._reasoning.append(delta.reasoning_content)
            self.size += len(delta.reasoning_content)
        if delta.reasoning_details:
            self._details += delta.reasoning_details
            self.size += len(msgspec.json.encode(delta.reasoning_details)) // 4  # mostly repeated field names
        for position, fields in enumerate(delta.tool_calls or ()):
            self._take_fragment(fields | {"index": position} if whole else fields)

    def _take_fragment(self, fields: dict[str, Any]) -> None:
        fragment = msgspec.convert(fields, _Fragment)
        function = fragment.function or _Function()
        arguments = function.arguments or ""
        if not isinstance(arguments, str):
            arguments = msgspec.json.encode(arguments).decode()
        if fragment.id:
            call = self._by_id.get((fragment.id, fragment.index))
        else:
            call = self._by_index.get(fragment.index)
            # Whole calls with no ids may all share one index.
            if call and call.name and function.name:
                restarts = call.arguments and call.arguments[-1][-1] == "}" and arguments[:1] == "{"
                if restarts or function.name != call.name:
                    call = None
        if call is None:
            self._calls.append(call := _Call(fragment.id or ""))
            self._by_id[call.id, fragment.index] = call
            self.size += 1000 + len(call.id)
        self._by_index[fragment.index] = self._by_index[None] = call
        call.name = call.name or function.name or ""
        if arguments:
            call.arguments.append(arguments)
        unknown = {k: v for k, v in fields.items() if k not in _Fragment.__struct_fields__ and v is not None}
        call.unknown |= unknown
        self.size += len(arguments) + len(function.name or "") + (len(str(unknown)) if unknown else 0)

    def reply(self) -> ModelReply:
        stop: Stop = "refusal" if self._refused else _STOPS.get(self.stop_reason, "end")
        calls: dict[str, ToolCall] = {}
        for call in self._calls if stop == "end" else ():
            state = {self._origin: call.unknown} if call.unknown else None
            add_call(calls, ToolCall(call.id, call.name, "".join(call.arguments).strip() or "{}", state))
        replay: dict[str, Any] = {}
        if calls and self._reasoning:
            replay["reasoning_content"] = "".join(self._reasoning)
        if calls and self._details:
            replay["reasoning_details"] = _join_details(self._details)
        message = ChatMessage(
            "assistant",
            "".join(self.text),
            tool_calls=tuple(calls.values()),
            provider_state={self._origin: replay} if replay else None,
        )
        return ModelReply(message, stop, self._usage and self._usage.counted())


def _join_details(pieces: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """OpenRouter streams each reasoning block in pieces, with the signature last, and wants it back whole."""
    blocks: list[dict[str, Any]] = []
    for (kind, _), run in groupby(pieces, lambda piece: (piece.get("type"), piece.get("index"))):
        group = list(run)
        if kind in ("reasoning.text", "reasoning.summary"):
            name = str(kind).removeprefix("reasoning.")
            block = {key: value for piece in group for key, value in piece.items() if value not in (None, "")}
            group = [block | {name: "".join(str(piece.get(name) or "") for piece in group)}]
        blocks += group
    return blocks
