"""Any model that pydantic-ai's model layer reaches, such as those of Bedrock, Vertex and Gemini's own API."""

import asyncio
from collections.abc import Callable, Iterator
from typing import Any, cast

import msgspec
from pydantic_ai import exceptions, messages
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import ModelRequestParameters, infer_model
from pydantic_ai.settings import ModelSettings as RequestSettings
from pydantic_ai.tools import ToolDefinition

from ...hooks.models import ChatMessage, FailureKind, ModelError, ModelReply, ModelRequest, ToolCall, Usage
from ...hooks.proxies import Proxies
from ..config.models import ModelSettings
from ..runtime.http import describe
from .failures import for_the_log, response_error
from .forms import NO_IMAGES, in_form
from .http import alternating, safe_arguments, safe_name
from .pydantic_ai_services import service_for
from .stream import add_call

_KINDS: dict[type[Exception], FailureKind] = {
    exceptions.ModelContextWindowExceededError: "overflow",
    exceptions.ModelAuthenticationError: "auth",
    exceptions.ModelQuotaExceededError: "quota",
    exceptions.ModelRateLimitError: "rate_limit",
    exceptions.ModelRequestRejectedError: "rejected",
    exceptions.UserError: "rejected",
}
_SIGNED_FIELDS = ("id", "provider_name", "provider_details")


class PydanticAIProvider:
    def __init__(self, settings: ModelSettings, proxies: Proxies) -> None:
        """Raises `LookupError` if the model cannot be set up."""
        self._settings = settings
        self._key = settings.api_key.get_secret_value() if settings.api_key else ""
        limits = {"max_tokens": settings.max_output_tokens, "temperature": settings.temperature}
        given = {key: value for key, value in limits.items() if value is not None}
        self._request_settings = cast(RequestSettings, given | settings.extra_body)
        if ":" not in settings.name:
            raise LookupError(
                "write the name as SERVICE:MODEL, where SERVICE is one such as bedrock or google"
            )
        try:
            self._model = infer_model(settings.name, lambda id: service_for(id, settings, proxies))
        except Exception as error:  # each service's SDK has its own
            raise LookupError(str(error)) from None

    async def complete(self, request: ModelRequest, on_text: Callable[[str], object]) -> ModelReply:
        shown: list[str] = []

        def show(text: str) -> None:
            shown.append(text)
            on_text(text)

        try:
            response = await self._stream(request, show)
        except Exception as error:
            raise for_the_log(_sorted(error, has_begun=bool(shown)), self._key) from None
        if response.finish_reason in (None, "error"):
            raise ModelError("broken_stream", "the answer ended before the model had finished")
        return _reply(response, "".join(shown), request.model)

    async def _stream(self, request: ModelRequest, show: Callable[[str], None]) -> messages.ModelResponse:
        tools = [
            ToolDefinition(
                name=tool.name, description=tool.description, parameters_json_schema=tool.parameters
            )
            for tool in request.tools
        ]
        silence = self._settings.idle_seconds
        async with (
            asyncio.timeout(silence) as deadline,
            model_request_stream(
                self._model,
                list(_history(request if self._settings.vision else in_form(request, {NO_IMAGES: 1}))),
                model_settings=self._request_settings,
                model_request_parameters=ModelRequestParameters(function_tools=tools),
            ) as stream,
        ):
            async for event in stream:
                deadline.reschedule(asyncio.get_running_loop().time() + silence)
                match event:
                    case messages.PartStartEvent(part=messages.TextPart(content=text)):
                        show(text)
                    case messages.PartDeltaEvent(delta=messages.TextPartDelta(content_delta=text)):
                        show(text)
                    case _:
                        pass
            return stream.get()


def _sorted(error: Exception, *, has_begun: bool) -> ModelError:
    kind: FailureKind | None = next(
        (kind for known, kind in _KINDS.items() if isinstance(error, known)), None
    )
    if isinstance(error, exceptions.ModelHTTPError):
        by_status = response_error(error.status_code, error.headers or {}, str(error.body).encode())
        kind = by_status.kind if kind in (None, "rejected") else kind
        status = None if has_begun else error.status_code
        return ModelError(kind, str(by_status), retry_after=error.retry_after, status=status)
    return ModelError(kind or ("broken_stream" if has_begun else "unavailable"), describe(error))


def _history(request: ModelRequest) -> Iterator[messages.ModelMessage]:
    parts: list[messages.ModelRequestPart] = [messages.SystemPromptPart(request.system_prompt)]
    called: dict[str | None, str] = {}
    for message in alternating(request.messages):
        if message.role == "assistant":
            yield messages.ModelRequest(parts)
            yield messages.ModelResponse(list(_answer(message, request.model)))
            parts = []
            called = {call.id: safe_name(call.name) for call in message.tool_calls}
            continue
        if message.role == "tool":
            name, id = called.get(message.tool_call_id, "_"), safe_name(message.tool_call_id or "")
            parts.append(messages.ToolReturnPart(name, message.content, id))
        elif message.content:
            parts.append(messages.UserPromptPart(message.content))
        if message.images:
            images = [messages.BinaryContent(each.data, media_type=each.mime_type) for each in message.images]
            parts.append(messages.UserPromptPart(images))
    yield messages.ModelRequest(parts)


def _answer(message: ChatMessage, model: str) -> Iterator[messages.ModelResponsePart]:
    """Signatures go back only to the model that made them."""
    for thought in (message.provider_state or {}).get(model, ()):
        yield messages.ThinkingPart(**thought)
    if message.content.strip():
        yield messages.TextPart(message.content)
    for call in message.tool_calls:
        signed = (call.provider_state or {}).get(model, {})
        yield messages.ToolCallPart(
            safe_name(call.name), safe_arguments(call.arguments), safe_name(call.id), **signed
        )


def _reply(response: messages.ModelResponse, text: str, model: str) -> ModelReply:
    stop = {"length": "length", "content_filter": "refusal"}.get(response.finish_reason or "", "end")
    calls: dict[str, ToolCall] = {}
    for part in response.tool_calls if stop == "end" else ():
        signed = {model: _fields(part)}
        add_call(calls, ToolCall(part.tool_call_id, part.tool_name, part.args_as_json_str(), signed))
    thoughts = [
        _fields(part, "content", "signature")
        for part in response.parts
        if isinstance(part, messages.ThinkingPart)
    ]
    state = {model: thoughts} if calls and thoughts else None
    counts = response.usage
    usage = Usage(
        counts.input_tokens, counts.output_tokens, counts.cache_read_tokens, counts.cache_write_tokens
    )
    return ModelReply(
        ChatMessage("assistant", text, tool_calls=tuple(calls.values()), provider_state=state),
        cast(Any, stop),
        usage if usage.total else None,
        response.provider_response_id,
    )


def _fields(part: messages.ModelResponsePart, *more: str) -> dict[str, Any]:
    return msgspec.to_builtins({name: getattr(part, name) for name in (*_SIGNED_FIELDS, *more)})
