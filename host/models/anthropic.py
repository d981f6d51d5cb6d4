"""Anthropic's messages protocol."""

from collections.abc import Callable
from typing import Any

import aiohttp
import msgspec
from msgspec import Struct

from ...hooks.models import ChatMessage, ModelReply, ModelRequest, ToolCall, Usage
from ..config.models import ModelSettings
from .facts import ANSWER_TOKENS
from .failures import event_error
from .forms import NO_REPLAY, Form
from .http import HttpProvider, alternating, endpoint, safe_arguments, safe_name
from .stream import ReplyReader, Stop, add_call

BASE_URL = "https://api.anthropic.com"
VERSION = "2023-06-01"
_CACHE = {"type": "ephemeral"}
_STOPS: dict[str | None, Stop] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refusal",
}


class AnthropicProvider(HttpProvider):
    def __init__(self, settings: ModelSettings, http: aiohttp.ClientSession) -> None:
        base_url = (settings.base_url or BASE_URL).rstrip("/").removesuffix("/v1")
        super().__init__(settings, http, endpoint(base_url, "v1/messages"))
        self.headers["anthropic-version"] = VERSION
        if self.key:
            self.headers["x-api-key"] = self.key

    async def complete(
        self, request: ModelRequest, on_text: Callable[[str], object], form: Form
    ) -> ModelReply:
        origin = self.origin(request)
        return await self.post(self._body(request, origin, form), AnthropicReader(on_text, origin))

    def _body(self, request: ModelRequest, origin: str, form: Form) -> dict[str, Any]:
        messages = _messages(alternating(request.messages), origin)
        # Three cache marks: the fixed prompt, where the last request ended, and where this one ends.
        for message in messages[-3::2] if len(messages) > 1 else messages:
            message["content"][-1]["cache_control"] = _CACHE
        body: dict[str, Any] = {
            "model": request.model,
            "max_tokens": form[ANSWER_TOKENS],
            "messages": messages,
            "stream": True,
        }
        if request.system_prompt.strip():
            body["system"] = [{"type": "text", "text": request.system_prompt, "cache_control": _CACHE}]
        if request.tools:
            body["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
                for tool in request.tools
            ]
        thinking = self.settings.thinking
        if thinking and NO_REPLAY not in form:  # a tool loop that began without thinking must end without
            adaptive = thinking == "adaptive"
            body["thinking"] = (
                {"type": thinking} if adaptive else {"type": "enabled", "budget_tokens": thinking}
            )
        return body


def _messages(history: list[ChatMessage], origin: str) -> list[dict[str, Any]]:
    # Only the running tool loop needs its thinking, and older signatures go stale.
    answers = (
        at for at, message in enumerate(history) if message.role == "assistant" and not message.tool_calls
    )
    loop_start = max(answers, default=0)
    result: list[dict[str, Any]] = []
    ids: dict[str | None, str] = {}
    used: set[str] = set()
    for at, message in enumerate(history):
        blocks: list[dict[str, Any]] = []
        if message.role == "tool":
            blocks.append(
                {
                    "type": "tool_result",
                    "tool_use_id": ids.get(message.tool_call_id, message.tool_call_id),
                    "content": message.content,
                    "is_error": message.is_error,
                }
            )
        else:
            if message.provider_state and at >= loop_start:
                blocks += message.provider_state.get(origin, ())
            for image in message.images:
                source = {"type": "base64", "media_type": image.mime_type, "data": image.data}
                blocks.append({"type": "image", "source": source})
            if message.content.strip():
                blocks.append({"type": "text", "text": message.content})
        for call in message.tool_calls:
            # Other providers reuse ids from turn to turn, which this one refuses.
            call_id = safe_name(call.id)
            if call_id in used:
                call_id = f"call_{at}_{len(used)}"
            ids[call.id] = call_id
            used.add(call_id)
            arguments = msgspec.Raw(safe_arguments(call.arguments))
            blocks.append(
                {"type": "tool_use", "id": call_id, "name": safe_name(call.name), "input": arguments}
            )
        role = "assistant" if message.role == "assistant" else "user"
        if result and result[-1]["role"] == role:
            result[-1]["content"] += blocks
        else:
            result.append({"role": role, "content": blocks})
    return result


class _Block(Struct, gc=False):
    type: str
    text: str = ""
    thinking: str = ""
    signature: str | None = None
    data: str = ""
    id: str | None = None
    name: str = ""
    input: Any = None


class _Delta(Struct, gc=False):
    text: str = ""
    partial_json: str = ""
    thinking: str = ""
    signature: str = ""
    stop_reason: str | None = None


class _Usage(Struct, gc=False):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None


class _Message(Struct, gc=False):
    content: list[_Block] | None = None
    stop_reason: str | None = None
    usage: _Usage | None = None
    error: Any = None


class _Event(Struct, gc=False):
    type: str = ""
    index: int = 0
    delta: _Delta | None = None
    content_block: _Block | None = None
    message: _Message | None = None
    usage: _Usage | None = None
    error: Any = None


_decode = msgspec.json.Decoder(_Event).decode


class AnthropicReader(ReplyReader):
    def __init__(self, on_text: Callable[[str], object], origin: str) -> None:
        super().__init__(on_text)
        self._origin = origin
        self._blocks: dict[int, tuple[_Block, list[str]]] = {}
        self._counts: dict[str, int] = {}

    def take_whole(self, body: bytearray) -> None:
        message = msgspec.json.decode(body, type=_Message)
        if message.error:
            raise event_error(message.error)
        for index, block in enumerate(message.content or ()):
            self._start(index, block)
        self._count(message.usage)
        self.stop_reason = message.stop_reason

    def take_event(self, data: bytes | bytearray) -> None:
        event = _decode(data)
        if event.type == "content_block_delta" and (delta := event.delta):
            if delta.text:
                self.text.append(delta.text)
            elif event.index not in self._blocks:
                raise ValueError(f"block {event.index} never started")
            elif piece := delta.partial_json or delta.thinking:
                self._blocks[event.index][1].append(piece)
                self.size += len(piece)
            elif delta.signature:
                self._blocks[event.index][0].signature = delta.signature
                self.size += len(delta.signature)
        elif event.type == "content_block_start" and event.content_block:
            self._start(event.index, event.content_block)
            self.size += len(data)
        elif event.type == "message_start" and event.message:
            self._count(event.message.usage)
        elif event.type == "message_delta":
            self._count(event.usage)
            self.stop_reason = (event.delta and event.delta.stop_reason) or self.stop_reason
        elif event.type == "message_stop":
            self.ended = True
        elif event.type == "error" or event.error:
            raise event_error(event.error)

    def _start(self, index: int, block: _Block) -> None:
        self._blocks[index] = block, []
        if block.type == "text" and block.text:
            self.text.append(block.text)

    def _count(self, usage: _Usage | None) -> None:
        """Each report is a running total, and may leave fields out."""
        if usage:
            self._counts |= {name: n for name, n in msgspec.structs.asdict(usage).items() if n and n > 0}

    def reply(self) -> ModelReply:
        stop: Stop = _STOPS.get(self.stop_reason, "end")
        calls: dict[str, ToolCall] = {}
        thoughts: list[dict[str, str]] = []
        for block, pieces in self._blocks.values() if stop == "end" else ():
            streamed = "".join(pieces)
            if block.type == "tool_use":
                arguments = streamed.strip() or msgspec.json.encode(block.input or {}).decode()
                add_call(calls, ToolCall(block.id or "", block.name, arguments))
            elif block.type == "thinking":
                thought = block.thinking + streamed
                thoughts.append({"type": block.type, "thinking": thought, "signature": block.signature or ""})
            elif block.type == "redacted_thinking":
                thoughts.append({"type": block.type, "data": block.data})
        state = {self._origin: thoughts} if calls and thoughts else None
        message = ChatMessage(
            "assistant", "".join(self.text), tool_calls=tuple(calls.values()), provider_state=state
        )
        fresh, output, read, written = (self._counts.get(name, 0) for name in _Usage.__struct_fields__)
        usage = Usage(fresh + read + written, output, read, written) if self._counts else None
        return ModelReply(message, stop, usage)
