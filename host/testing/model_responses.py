"""The server's side of OpenAI's Responses protocol."""

import base64
import json
from typing import Any

from ...hooks.models import ChatMessage, Image, ToolCall
from .model_script import Answer, Refusal, SeenRequest
from .model_wire import Json, OpenAI, checked_name, halves, require, sse_data, tool_names, usage_of


class Responses:
    request_id_header = "x-request-id"
    error = staticmethod(OpenAI.error)

    @classmethod
    def parse(cls, body: Json) -> SeenRequest:
        require(body["model"] and body["input"], "model and input must not be empty")
        require("reasoning_effort" not in body, "Unsupported parameter: 'reasoning_effort'.")
        items = body["input"]
        items = [{"role": "user", "content": items}] if isinstance(items, str) else items
        messages: list[ChatMessage] = []
        for at, item in enumerate(items):
            kind = item.get("type", "message")
            if kind == "reasoning":
                cls._check_reasoning(body, item, items[at + 1 : at + 2])
            elif kind == "function_call_output":
                messages.append(ChatMessage("tool", item["output"], tool_call_id=item["call_id"]))
            elif kind == "function_call":
                json.loads(item["arguments"])
                made = ToolCall(item["call_id"], checked_name(item["name"]), item["arguments"])
                said = messages.pop() if messages[-1].role == "assistant" else ChatMessage("assistant")
                messages.append(ChatMessage("assistant", said.content, tool_calls=(*said.tool_calls, made)))
            else:
                messages.append(cls._message(item))
        tools = tool_names(body.get("tools"), "parameters")
        return SeenRequest(
            "openai-responses", body["model"], body.get("instructions", ""), messages, tools, body
        )

    @staticmethod
    def _check_reasoning(body: Json, item: Json, following: list[Json]) -> None:
        if not item.get("encrypted_content"):
            raise Refusal(404, f"Item with id '{item['id']}' not found. Items are not persisted.")
        require("summary" in item, "Missing required parameter: 'summary'.")
        require(
            item["encrypted_content"].startswith(f"{body['model']}:"),
            f"The encrypted content for item {item['id']} could not be verified.",
        )
        require(
            following and following[0].get("id"),
            f"Item '{item['id']}' of type 'reasoning' was provided without its required following item.",
        )

    @staticmethod
    def _message(item: Json) -> ChatMessage:
        role, content = item["role"], item["content"]
        require(role in ("user", "assistant") and content, f"an empty message, or the unknown role {role!r}")
        if isinstance(content, str):
            return ChatMessage(role, content)
        texts: list[str] = []
        images: list[Image] = []
        for part in content:
            if part["type"] == "input_image":
                mime_type, data = part["image_url"].removeprefix("data:").split(";base64,")
                images.append(Image(mime_type, base64.b64decode(data)))
            else:
                expected = "input_text" if role == "user" else "output_text"
                require(part["type"] == expected, f"Invalid value: '{part['type']}'.")
                texts.append(part["text"])
        return ChatMessage(role, "\n\n".join(texts), tuple(images))

    @staticmethod
    def overflow(tokens: int, window: int) -> Refusal:
        return Refusal(400, "Your input exceeds the context window of this model.", "context_length_exceeded")

    @staticmethod
    def whole(request: SeenRequest, answer: Answer) -> Json:
        output: list[Json] = []
        if answer.reasoning:
            output.append({"type": "reasoning", "id": "rs_1", "summary": []})
            if "reasoning.encrypted_content" in request.raw.get("include", ()):
                output[0]["encrypted_content"] = f"{request.model}:{answer.reasoning}"
        done = {"status": "completed"}
        if answer.pieces:
            part: Json = {"type": "output_text", "text": "".join(answer.pieces), "annotations": []}
            output.append({"type": "message", "id": "msg_1", "role": "assistant", "content": [part], **done})
        for made in answer.tool_calls:
            function = {"call_id": made.id, "name": made.name, "arguments": made.arguments}
            output.append({"type": "function_call", "id": f"fc_{made.id}", **function, **done})
        usage = usage_of(request, answer)
        reason = {"length": "max_output_tokens", "refusal": "content_filter"}.get(answer.stop)
        return {
            "id": "resp_1",
            "object": "response",
            "created_at": 0,
            "model": request.model,
            "instructions": request.system,
            "tools": request.raw.get("tools", []),
            "status": "incomplete" if reason else "completed",
            "incomplete_details": reason and {"reason": reason},
            "error": None,
            "output": output,
            "usage": {
                "input_tokens": usage.input,
                "input_tokens_details": {"cached_tokens": usage.cache_read},
                "output_tokens": usage.output,
                "total_tokens": usage.total,
            },
        }

    @classmethod
    def events(cls, request: SeenRequest, answer: Answer) -> tuple[bytes, list[bytes], bytes]:
        """What precedes the text, one event for each delta, and what follows."""

        def event(kind: str, **fields: Any) -> bytes:
            return b"event: response.%b\n%b" % (
                kind.encode(),
                sse_data({"type": f"response.{kind}", **fields}),
            )

        response = cls.whole(request, answer)
        opening: Json = response | {"status": "in_progress", "output": [], "usage": None}
        head = event("created", response=opening) + event("in_progress", response=opening)
        deltas: list[bytes] = []
        tail = b""
        for index, item in enumerate(response["output"]):
            place = {"item_id": item["id"], "output_index": index}
            done = event("output_item.done", output_index=index, item=item)
            if item["type"] == "reasoning":
                head += event("output_item.added", output_index=index, item=item) + done
            elif item["type"] == "message":
                [part] = item["content"]
                place["content_index"] = 0
                head += event("output_item.added", output_index=index, item=item | {"content": []})
                head += event("content_part.added", **place, part=part | {"text": ""})
                deltas = [event("output_text.delta", **place, delta=piece) for piece in answer.pieces]
                tail += event("output_text.done", **place, text=part["text"])
                tail += event("content_part.done", **place, part=part) + done
            else:
                tail += event("output_item.added", output_index=index, item=item | {"arguments": ""})
                for half in halves(item["arguments"]):
                    tail += event("function_call_arguments.delta", **place, delta=half)
                tail += done
        if answer.error:
            error = {"code": "server_error", "message": answer.error}
            return head, deltas, event("failed", response=opening | {"status": "failed", "error": error})
        return head, deltas, tail + event(response["status"], response=response)
