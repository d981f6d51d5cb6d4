"""The server's side of the two model protocols. It shares no code with the clients that it tests."""

import base64
import json
import re
import zlib
from typing import Any

import msgspec

from ...hooks.models import ChatMessage, Image, ToolCall, Usage
from .model_script import Answer, Refusal, SeenRequest

Json = dict[str, Any]
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def require(condition: object, message: str) -> None:
    if not condition:
        raise Refusal(400, message)


def checked_name(name: str) -> str:
    require(_NAME.fullmatch(name), f"{name!r} does not match {_NAME.pattern}")
    return name


def tool_names(tools: list[Json] | None, schema_field: str) -> list[str]:
    require(tools != [], "tools must not be an empty array")
    names = [checked_name(tool["name"]) for tool in tools or ()]
    require(len(set(names)) == len(names), "tool names must be unique")
    require(all(tool[schema_field].get("type") == "object" for tool in tools or ()), "a schema is no object")
    return names


def _parts(content: str | list[Json] | None) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _text(content: str | list[Json] | None) -> str:
    if isinstance(content, str):
        return content
    return "\n\n".join(part["text"] for part in content or () if part["type"] == "text")


def usage_of(request: SeenRequest, answer: Answer) -> Usage:
    return answer.usage or Usage(request.tokens, sum(map(len, answer.pieces)) // 4 + 1)


def halves(text: str) -> tuple[str, str]:
    return text[: len(text) // 2], text[len(text) // 2 :]


def sse_data(value: Json) -> bytes:
    return b"data: %b\n\n" % msgspec.json.encode(value)


class OpenAI:
    request_id_header = "x-request-id"

    @staticmethod
    def parse(body: Json) -> SeenRequest:
        require(body["model"] and body["messages"], "model and messages must not be empty")
        system: list[str] = []
        messages: list[ChatMessage] = []
        for message in body["messages"]:
            role, content = message["role"], message.get("content")
            if role in ("system", "developer"):
                system.append(_text(content))
                continue
            require(role in ("user", "assistant", "tool"), f"unknown role {role!r}")
            require(content or message.get("tool_calls"), f"a {role} message must not be empty")
            images: list[Image] = []
            for part in _parts(content):
                if part["type"] == "image_url":
                    mime_type, data = part["image_url"]["url"].removeprefix("data:").split(";base64,")
                    images.append(Image(mime_type, base64.b64decode(data)))
            calls: list[ToolCall] = []
            for made in message.get("tool_calls", ()):
                json.loads(made["function"]["arguments"])
                calls.append(
                    ToolCall(
                        made["id"], checked_name(made["function"]["name"]), made["function"]["arguments"]
                    )
                )
            messages.append(
                ChatMessage(role, _text(content), tuple(images), tuple(calls), message.get("tool_call_id"))
            )
        functions = [tool["function"] for tool in body["tools"]] if "tools" in body else None
        return SeenRequest(
            "openai", body["model"], "\n\n".join(system), messages, tool_names(functions, "parameters"), body
        )

    @staticmethod
    def overflow(tokens: int, window: int) -> Refusal:
        message = f"This model's maximum context length is {window} tokens, but the messages have {tokens}."
        return Refusal(400, message, "context_length_exceeded")

    @staticmethod
    def error(refusal: Refusal) -> Json:
        kind = "server_error" if refusal.status >= 500 else "invalid_request_error"
        return {"error": {"message": refusal.message, "type": kind, "param": None, "code": refusal.code}}

    @staticmethod
    def _ending(request: SeenRequest, answer: Answer) -> tuple[str, Json]:
        usage = usage_of(request, answer)
        usual = "tool_calls" if answer.tool_calls else "stop"
        return {"length": "length", "refusal": "content_filter"}.get(answer.stop, usual), {
            "prompt_tokens": usage.input,
            "completion_tokens": usage.output,
            "total_tokens": usage.total,
            "prompt_tokens_details": {"cached_tokens": usage.cache_read},
            **({} if usage.cost is None else {"cost": usage.cost}),  # as OpenRouter does
        }

    @classmethod
    def whole(cls, request: SeenRequest, answer: Answer) -> Json:
        message: Json = {"role": "assistant", "content": "".join(answer.pieces) or None}
        if answer.reasoning:
            message["reasoning_content"] = answer.reasoning
        if answer.tool_calls:
            message["tool_calls"] = [
                {
                    "id": made.id,
                    "type": "function",
                    "function": {"name": made.name, "arguments": made.arguments},
                }
                for made in answer.tool_calls
            ]
        reason, usage = cls._ending(request, answer)
        head = {"id": "chatcmpl-1", "object": "chat.completion", "created": 0, "model": request.model}
        return head | {"choices": [{"index": 0, "message": message, "finish_reason": reason}], "usage": usage}

    @classmethod
    def events(cls, request: SeenRequest, answer: Answer) -> tuple[bytes, list[bytes], bytes]:
        """What precedes the text, one event for each delta, and what follows."""
        common = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 0, "model": request.model}

        def event(delta: Json, reason: str | None = None) -> bytes:
            return sse_data({**common, "choices": [{"index": 0, "delta": delta, "finish_reason": reason}]})

        head = event({"role": "assistant", "content": ""})
        if answer.reasoning:
            head += b"".join(event({"reasoning_content": half}) for half in halves(answer.reasoning))
        deltas = [event({"content": piece}) for piece in answer.pieces]
        if answer.error:
            return head, deltas, sse_data(cls.error(Refusal(500, answer.error)))
        tail = bytearray()
        for index, made in enumerate(answer.tool_calls):
            opening = {"id": made.id, "type": "function", "function": {"name": made.name, "arguments": ""}}
            opening |= made.provider_state or {}
            for fragment in (
                opening,
                *({"function": {"arguments": half}} for half in halves(made.arguments)),
            ):
                tail += event({"tool_calls": [{"index": index, **fragment}]})
        reason, usage = cls._ending(request, answer)
        tail += event({}, reason)
        if request.raw.get("stream_options", {}).get("include_usage"):
            tail += sse_data({**common, "choices": [], "usage": usage})
        return head, deltas, bytes(tail) + b"data: [DONE]\n\n"


class Anthropic:
    request_id_header = "request-id"

    @staticmethod
    def _sign(body: Json, thinking: str) -> str:
        """Like a real signature, this one is void once the model or the system prompt changes."""
        return f"sig{zlib.crc32(repr((body['model'], _text(body.get('system')), thinking)).encode())}"

    @classmethod
    def parse(cls, body: Json) -> SeenRequest:
        require(body["model"] and body["messages"], "model and messages must not be empty")
        budget = body.get("thinking", {}).get("budget_tokens", 0)
        require(body["max_tokens"] > budget, "max_tokens must be greater than thinking.budget_tokens")
        require(body["messages"][-1]["role"] == "user", "the conversation must end with a user message")
        messages = [found for message in body["messages"] for found in cls._split(body, message)]
        ids = [made.id for message in messages for made in message.tool_calls]
        require(len(set(ids)) == len(ids), "tool_use ids must be unique")
        blocks = _parts(body.get("system")) + [b for m in body["messages"] for b in _parts(m["content"])]
        require(
            all(b["text"].strip() for b in blocks if b["type"] == "text"), "text blocks must not be blank"
        )
        require(sum("cache_control" in block for block in blocks) <= 4, "at most 4 blocks with cache_control")
        tools = tool_names(body.get("tools"), "input_schema")
        return SeenRequest("anthropic", body["model"], _text(body.get("system")), messages, tools, body)

    @classmethod
    def _split(cls, body: Json, message: Json) -> list[ChatMessage]:
        require(message["role"] in ("user", "assistant"), f"unknown role {message['role']!r}")
        require(blocks := _parts(message["content"]), "messages must have content")
        results: list[ChatMessage] = []
        images: list[Image] = []
        calls: list[ToolCall] = []
        for at, block in enumerate(blocks):
            if block["type"] == "tool_result":
                require(at == len(results), "tool_result blocks must come first")
                text, failed = _text(block.get("content")), block.get("is_error", False)
                results.append(ChatMessage("tool", text, tool_call_id=block["tool_use_id"], is_error=failed))
            elif block["type"] == "image":
                images.append(Image(block["source"]["media_type"], base64.b64decode(block["source"]["data"])))
            elif block["type"] == "tool_use":
                require(isinstance(block["input"], dict), "tool_use.input must be an object")
                arguments = msgspec.json.encode(block["input"]).decode()
                calls.append(ToolCall(checked_name(block["id"]), checked_name(block["name"]), arguments))
            elif block["type"] == "thinking":
                signed = block["signature"] == cls._sign(body, block["thinking"])
                require(signed, "Invalid `signature` in `thinking` block")
        if len(results) == len(blocks):
            return results
        return [*results, ChatMessage(message["role"], _text(blocks), tuple(images), tuple(calls))]

    @staticmethod
    def overflow(tokens: int, window: int) -> Refusal:
        return Refusal(400, f"prompt is too long: {tokens} tokens > {window} maximum")

    @staticmethod
    def error(refusal: Refusal) -> Json:
        kinds = {401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}
        kind = kinds.get(refusal.status, "api_error" if refusal.status >= 500 else "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": refusal.message}}

    @classmethod
    def _message(cls, request: SeenRequest, answer: Answer) -> Json:
        usage = usage_of(request, answer)
        usual = "tool_use" if answer.tool_calls else "end_turn"
        return {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": request.model,
            "content": [],
            "stop_reason": {"length": "max_tokens", "refusal": "refusal"}.get(answer.stop, usual),
            "usage": {
                "input_tokens": usage.input - usage.cache_read - usage.cache_write,
                "output_tokens": usage.output,
                "cache_read_input_tokens": usage.cache_read,
                "cache_creation_input_tokens": usage.cache_write,
            },
        }

    @classmethod
    def whole(cls, request: SeenRequest, answer: Answer) -> Json:
        blocks: list[Json] = []
        if thought := answer.reasoning:
            blocks.append(
                {"type": "thinking", "thinking": thought, "signature": cls._sign(request.raw, thought)}
            )
        if answer.pieces:
            blocks.append({"type": "text", "text": "".join(answer.pieces)})
        for made in answer.tool_calls:
            blocks.append(
                {"type": "tool_use", "id": made.id, "name": made.name, "input": json.loads(made.arguments)}
            )
        return cls._message(request, answer) | {"content": blocks}

    @classmethod
    def events(cls, request: SeenRequest, answer: Answer) -> tuple[bytes, list[bytes], bytes]:
        """What precedes the text, one event for each delta, and what follows."""
        index = -1

        def event(kind: str, **fields: Any) -> bytes:
            return b"event: %b\n%b" % (kind.encode(), sse_data({"type": kind, **fields}))

        def start(**block: Any) -> bytes:
            nonlocal index
            index += 1
            return event("content_block_start", index=index, content_block=block)

        def delta(**fields: str) -> bytes:
            return event("content_block_delta", index=index, delta=fields)

        message = cls._message(request, answer)
        opening = message | {"stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
        head = event("message_start", message=opening) + event("ping")
        if answer.reasoning:
            head += start(type="thinking", thinking="", signature="")
            head += b"".join(delta(type="thinking_delta", thinking=half) for half in halves(answer.reasoning))
            head += delta(type="signature_delta", signature=cls._sign(request.raw, answer.reasoning))
            head += event("content_block_stop", index=index)
        if answer.pieces:
            head += start(type="text", text="")
        deltas = [delta(type="text_delta", text=piece) for piece in answer.pieces]
        if answer.error:
            return head, deltas, event("error", error=cls.error(Refusal(529, answer.error))["error"])
        tail = event("content_block_stop", index=index) if deltas else b""
        for made in answer.tool_calls:
            tail += start(type="tool_use", id=made.id, name=made.name, input={})
            tail += b"".join(
                delta(type="input_json_delta", partial_json=half) for half in halves(made.arguments)
            )
            tail += event("content_block_stop", index=index)
        usage = {"output_tokens": message["usage"]["output_tokens"]}
        tail += event("message_delta", delta={"stop_reason": message["stop_reason"]}, usage=usage)
        return head, deltas, tail + event("message_stop")
