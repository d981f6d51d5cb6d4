"""What particular services refuse and do, after their documentation and the reports in public trackers."""

import itertools
import json
import re
from typing import Any, ClassVar

from msgspec.structs import replace

from ...hooks.models import Usage
from .model_script import Answer, Refusal, SeenRequest
from .model_wire import Json, OpenAI, require


class Profile:
    """A server with no rules of its own."""

    provider: ClassVar[str] = "openai"
    bad_key: ClassVar[tuple[int, str]] = (401, "Incorrect API key provided: {key}")
    overflow: ClassVar[str | None] = None
    """Its words for a prompt that is too long, where they are not its protocol's usual ones."""
    cuts_prompts: ClassVar[bool] = False
    window_field: ClassVar[str | None] = None
    """Where its list of models gives the window."""

    def check(self, request: SeenRequest) -> None:
        """Raises `Refusal`."""

    def shape(self, request: SeenRequest, answer: Answer, window: int) -> Answer:
        return answer

    def page(self, path: str, name: str, window: int) -> Json | None:
        """What it serves beside the API."""
        return None


class _OpenAI(Profile):
    provider = "openai-responses"

    def check(self, request: SeenRequest) -> None:
        require(
            request.protocol != "openai" or not request.tools,
            f"Function tools with reasoning_effort are not supported for {request.model} in "
            "/v1/chat/completions. To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
        )
        require(
            len(request.tools) <= 128,
            "Invalid 'tools': array too long. Expected an array with maximum length 128, "
            f"but got an array with length {len(request.tools)} instead.",
        )
        for tool in request.raw.get("tools", ()):
            for name, schema in tool["parameters"].get("properties", {}).items():
                require(
                    schema.get("type") != "array" or "items" in schema,
                    f"Invalid schema for function '{tool['name']}': "
                    f"In context=('properties', '{name}'), array schema missing items.",
                )

    def shape(self, request: SeenRequest, answer: Answer, window: int) -> Answer:
        return _thinking(answer)


class _Anthropic(Profile):
    provider = "anthropic"
    window_field = "max_input_tokens"
    _SIGNATURES: ClassVar = {"image/png": b"\x89PNG", "image/jpeg": b"\xff\xd8", "image/gif": b"GIF8"}

    def check(self, request: SeenRequest) -> None:
        for image in (image for message in request.messages for image in message.images):
            require(
                image.data.startswith(self._SIGNATURES.get(image.mime_type, b"RIFF")),
                f"Image does not match the provided media type {image.mime_type}",
            )

    def shape(self, request: SeenRequest, answer: Answer, window: int) -> Answer:
        """It always thinks, here for up to a tenth of the window, and that counts against `max_tokens`."""
        if request.raw["max_tokens"] <= window // 10:
            return Answer(reasoning="Still thinking.", stop="length")
        return _thinking(answer)


class _DeepSeek(Profile):
    def check(self, request: SeenRequest) -> None:
        require(
            not any(message.images for message in request.messages),
            "Failed to deserialize the JSON body: unknown variant `image_url`, expected `text`",
        )
        said = [message for message in request.raw["messages"] if message["role"] == "assistant"]
        require(
            not any("tool_calls" in m for m in said) or all(m.get("reasoning_content") for m in said),
            "The `reasoning_content` in the thinking mode must be passed back to the API.",
        )

    def shape(self, request: SeenRequest, answer: Answer, window: int) -> Answer:
        return _thinking(answer)


class _Mistral(Profile):
    window_field = "max_context_length"

    def check(self, request: SeenRequest) -> None:
        fields = {*request.raw, *(field for message in request.raw["messages"] for field in message)}
        if extra := fields & {"stream_options", "reasoning_content"}:
            raise Refusal(422, f"Extra inputs are not permitted: {min(extra)}")
        for before, message in itertools.pairwise(request.messages):
            require(
                (before.role, message.role) != ("tool", "user"), "Unexpected role 'user' after role 'tool'"
            )
            for made in message.tool_calls:
                require(
                    re.fullmatch("[A-Za-z0-9]{9}", made.id),
                    f"Tool call id was {made.id} but must be a-z, A-Z, 0-9, with a length of 9.",
                )


class _Gemini(Profile):
    bad_key = (400, "API key not valid. Please pass a valid API key.")
    overflow = "The input token count ({tokens}) exceeds the maximum number of tokens allowed ({window})."

    def check(self, request: SeenRequest) -> None:
        """Only the steps since the user's last message are checked, and only the first call of each."""
        for message in itertools.takewhile(lambda m: m["role"] != "user", reversed(request.raw["messages"])):
            for made in message.get("tool_calls", ())[:1]:
                signature = made.get("extra_content", {}).get("google", {}).get("thought_signature")
                require(
                    signature in ("signed", "skip_thought_signature_validator"),
                    "Function call is missing a thought_signature in functionCall parts.",
                )

    def shape(self, request: SeenRequest, answer: Answer, window: int) -> Answer:
        signed = {"extra_content": {"google": {"thought_signature": "signed"}}}
        first = [replace(made, provider_state=signed) for made in answer.tool_calls[:1]]
        return replace(answer, tool_calls=[*first, *answer.tool_calls[1:]])


class _GeminiGateway(Profile):
    """It hands tool schemas on as they are, to fields that take only a part of JSON Schema."""

    def check(self, request: SeenRequest) -> None:
        for at, tool in enumerate(request.raw.get("tools", ())):
            if found := re.search(r'"(type": \[|\$ref"|const"|additionalProperties")', json.dumps(tool)):
                name = found[1].partition('"')[0]
                place = f"tools[0].function_declarations[{at}].parameters"
                raise Refusal(400, f"Invalid JSON payload received. Unknown name \"{name}\" at '{place}'")


class _Gemma(Profile):
    def check(self, request: SeenRequest) -> None:
        require(not request.system, f"Developer instruction is not enabled for models/{request.model}")

    def shape(self, request: SeenRequest, answer: Answer, window: int) -> Answer:
        thought = ["<|channel>", f"thought\n{_thinking(answer).reasoning}", "<channel|>"]
        return replace(answer, reasoning="", deltas=[*thought, *answer.pieces])


class _Snowflake(Profile):
    """No finish reason, and a delta for each UTF-16 code unit."""

    def shape(self, request: SeenRequest, answer: Answer, window: int) -> Answer:
        head, _, tail = OpenAI.events(request, answer)
        text = "".join(answer.pieces).encode("utf-16-be")
        units = (chr(int.from_bytes(text[at : at + 2])) for at in range(0, len(text), 2))
        deltas = "".join(f"data: {json.dumps({'choices': [{'delta': {'content': u}}]})}\n\n" for u in units)
        tail = re.sub(rb'"finish_reason":"\w+"', b'"finish_reason":null', tail)
        return replace(answer, raw=head + deltas.encode() + tail)


class _OllamaBehindProxy(Profile):
    """It drops what does not fit, and counts what it kept. Only /v1 can be reached."""

    cuts_prompts = True

    def shape(self, request: SeenRequest, answer: Answer, window: int) -> Answer:
        return replace(answer, usage=answer.usage or Usage(min(request.tokens, window), 1))


class _Ollama(_OllamaBehindProxy):
    """It gives a model's window only once a request has loaded the model."""

    _is_loaded = False

    def check(self, request: SeenRequest) -> None:
        self._is_loaded = True

    def page(self, path: str, name: str, window: int) -> Json | None:
        running: list[Any] = [{"name": f"{name}:latest", "context_length": window}] if self._is_loaded else []
        shown = {"model_info": {"llama.context_length": 131_072}}
        return {"/api/ps": {"models": running}, "/api/show": shown}.get(path)


class _LlamaCpp(Profile):
    overflow = "request ({tokens} tokens) exceeds the available context size ({window} tokens)"

    def page(self, path: str, name: str, window: int) -> Json | None:
        return {"default_generation_settings": {"n_ctx": window}} if path == "/props" else None


class _LmStudio(Profile):
    overflow = (
        "Trying to keep the first {tokens} tokens when context the overflows. However, the model is loaded "
        "with context length of only {window} tokens, which is not enough."
    )

    def page(self, path: str, name: str, window: int) -> Json | None:
        loaded = [{"id": name, "config": {"context_length": window}}]
        model = {"key": name, "max_context_length": 131_072, "loaded_instances": loaded}
        return {"models": [model]} if path == "/api/v1/models" else None


class _Vllm(Profile):
    window_field = "max_model_len"


class _OpenRouter(Profile):
    window_field = "context_length"


class _Sglang(Profile):
    overflow = "The input ({tokens} tokens) is longer than the model's context length ({window} tokens)."


class _DashScope(Profile):
    overflow = "InternalError.Algo.InvalidParameter: Range of input length should be [1, {window}]"


class _Glm(Profile):
    overflow = "Prompt 超长"


class _Copilot(Profile):
    overflow = "prompt token count of {tokens} exceeds the limit of {window}"


def _thinking(answer: Answer) -> Answer:
    return replace(answer, reasoning=answer.reasoning or "A private thought.")


PROFILES: dict[str, type[Profile]] = {
    "plain": Profile,
    "openai": _OpenAI,
    "anthropic": _Anthropic,
    "deepseek": _DeepSeek,
    "mistral": _Mistral,
    "gemini": _Gemini,
    "gemini-gateway": _GeminiGateway,
    "gemma": _Gemma,
    "snowflake": _Snowflake,
    "ollama": _Ollama,
    "ollama-behind-proxy": _OllamaBehindProxy,
    "llama.cpp": _LlamaCpp,
    "lm-studio": _LmStudio,
    "vllm": _Vllm,
    "openrouter": _OpenRouter,
    "sglang": _Sglang,
    "dashscope": _DashScope,
    "glm": _Glm,
    "copilot": _Copilot,
}
