"""The ways in which a request can be put differently, for a server that refuses the usual one."""

import zlib
from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from ...hooks.models import ChatMessage, Image, ModelRequest, ToolSchema
from .schemas import plain_schema

Form = Mapping[str, int]
"""The changes to make, by name. Most have the value 1; a limit has its number."""

# These lose nothing.
RESPONSES = "responses protocol"
NO_STREAM_OPTIONS = "no stream options"
NO_ENCRYPTED_REASONING = "no encrypted reasoning"
COMPLETION_TOKENS_FIELD = "max_completion_tokens"
REASONING_FIELD = "reasoning in every message"
SIGNED_CALLS = "signed calls"
NO_SYSTEM_ROLE = "no system role"
PLAIN_CALL_IDS = "plain call ids"
ANSWERED_RESULTS = "answered tool results"
PLAIN_SCHEMAS = "plain tool schemas"

# These hold for one request.
NO_REPLAY = "without earlier reasoning"
CALLS_AS_TEXT = "earlier tool calls as text"

# With these the model gets less.
NO_TOOLS = "tools"
MOST_TOOLS = "number of tools"
NO_IMAGES = "images"
WITHOUT_TOOL = "tool "
"""Followed by the tool's name."""
WITHOUT_IMAGE = "image "

_NO_IMAGE = "[An image was attached, but this model cannot see it.]"


def without_image(image: Image) -> str:
    return f"{WITHOUT_IMAGE}{zlib.crc32(image.data):08x}"


def tools_in(form: Form, tools: tuple[ToolSchema, ...]) -> tuple[ToolSchema, ...]:
    """Over a limit the last stay, since MCP servers' tools come before the host's own."""
    if NO_TOOLS in form:
        return ()
    kept = tuple(tool for tool in tools if WITHOUT_TOOL + tool.name not in form)
    return kept[-form.get(MOST_TOOLS, len(kept)) :]


def in_form(request: ModelRequest, form: Form) -> ModelRequest:
    """Makes the changes that are the same in every protocol. The clients make the rest."""
    system = request.system_prompt
    messages: Iterable[ChatMessage] = (_with_images_in(form, message) for message in request.messages)
    if NO_REPLAY in form:
        messages = (replace(message, provider_state=None) for message in messages)
    if NO_TOOLS in form or CALLS_AS_TEXT in form:
        messages = map(_as_text, messages)
    if PLAIN_CALL_IDS in form:
        messages = _with_plain_ids(messages)
    if ANSWERED_RESULTS in form:
        messages = _with_results_answered(messages)
    if NO_SYSTEM_ROLE in form and system.strip():
        messages = [ChatMessage("user", system), *messages]
        system = ""
    tools = tools_in(form, request.tools)
    if PLAIN_SCHEMAS in form:
        tools = tuple(replace(tool, parameters=plain_schema(tool.parameters)) for tool in tools)
    return replace(request, system_prompt=system, messages=tuple(messages), tools=tools)


def _with_images_in(form: Form, message: ChatMessage) -> ChatMessage:
    if not message.images:
        return message
    kept = tuple(i for i in message.images if NO_IMAGES not in form and without_image(i) not in form)
    if kept == message.images:
        return message
    return replace(message, content=f"{message.content}\n{_NO_IMAGE}".lstrip(), images=kept)


def _as_text(message: ChatMessage) -> ChatMessage:
    if message.role == "tool":
        return ChatMessage("user", f"[The tool's result]\n{message.content}")
    calls = "".join(f"\n[Called {call.name} {call.arguments}]" for call in message.tool_calls)
    return ChatMessage("assistant", message.content + calls) if calls else message


def _with_plain_ids(messages: Iterable[ChatMessage]) -> Iterator[ChatMessage]:
    """Nine letters and digits, each used once, and the same from one request to the next."""
    ids: dict[str | None, str] = {}
    count = 0
    for message in messages:
        for call in message.tool_calls:
            count += 1
            ids[call.id] = f"call{count:05d}"
        calls = tuple(replace(call, id=ids[call.id]) for call in message.tool_calls)
        yield replace(message, tool_calls=calls, tool_call_id=ids.get(message.tool_call_id))


def _with_results_answered(messages: Iterable[ChatMessage]) -> Iterator[ChatMessage]:
    """A user's message follows a tool's result after /stop, or when it steers the turn."""
    last_role = None
    for message in messages:
        if message.role == "assistant" and not (message.content.strip() or message.tool_calls):
            continue  # it would not be sent
        if last_role == "tool" and message.role == "user":
            yield ChatMessage("assistant", "(interrupted)")
        last_role = message.role
        yield message
