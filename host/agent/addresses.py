"""Tells an address that the model was given from one that it made up, in which it could carry data away."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from yarl import URL

from ...hooks.messages import is_url
from ...hooks.models import ChatMessage, ToolCall
from ...hooks.tools import Tool
from ..tools.arguments import parse_arguments

FETCH = "web_fetch"
MAX_HANDED_ON = 20
_READERS = ("read", "read_attachment", "read_docs", "read_skill", "search_docs")
_SCHEME = re.compile(r"\Ahttps?://", re.IGNORECASE)
_IN_TEXT = re.compile(r"https?://[^\s<>]+", re.IGNORECASE)


def addresses_in(tool: str, params: dict[str, Any]) -> list[str]:
    """Those that the host or a platform would request."""
    if tool == FETCH:
        return [str(params["url"]).strip()] if params.get("url") else []
    files: list[object] = params["files"] if isinstance(params.get("files"), list) else []
    media = [each for each in map(str, files) if is_url(each)] if tool == "message" else []
    # Discord cannot show the file and hide the previews of its caption's links.
    return media and [*media, *_IN_TEXT.findall(str(params.get("text", "")))]


def addresses_like(text: str) -> list[str]:
    """The first words that could be one. People leave the scheme out."""
    words = (word.strip("<>()[]\"'`.,;:!?") for word in text.split())
    return list(dict.fromkeys(word for word in words if "." in word))[:MAX_HANDED_ON]


def site_of(url: str) -> str:
    """With any port and user name, so that an address which parsers read differently is no allowed site's."""
    try:
        return URL(url).raw_authority.lower() or url
    except ValueError:
        return url


def is_made_up(url: str, messages: Sequence[ChatMessage], tools: Mapping[str, Tool]) -> bool:
    address = _SCHEME.sub("", url).removesuffix("/")
    return not any(address in text for text in _given(address, site_of(url), messages, tools))


def _given(
    address: str, site: str, messages: Sequence[ChatMessage], tools: Mapping[str, Tool]
) -> Iterator[str]:
    """The texts that cannot be an echo of the model's own words."""
    calls: dict[str | None, ToolCall] = {}
    was_said = was_passed = False
    for message in messages:
        if message.role == "assistant":
            calls |= {call.id: call for call in message.tool_calls}
            was_said |= address in message.content
            passed = (_arguments(call) for call in message.tool_calls if call.name != FETCH)
            was_passed |= any(site in text.lower() for text in passed)
        elif message.role == "user" and not message.is_relayed:
            may_echo = was_said or was_passed
            yield from (line for line in message.content.split("\n") if not (may_echo and line[:1] == ">"))
        elif (call := calls.get(message.tool_call_id)) and not message.is_error:
            if call.name == FETCH:
                yield from (message.content, _arguments(call))
            elif not was_passed and _only_finds(tools.get(call.name)):
                yield message.content


def _only_finds(tool: Tool | None) -> bool:
    """Notes, jobs and a command's output can give back what the model put there, in another session or form."""
    return tool is not None and (not tool.trusted or tool.schema.name in _READERS)


def _arguments(call: ToolCall) -> str:
    """With JSON's escapes undone."""
    try:
        return str(parse_arguments(call.arguments))
    except (ValueError, RecursionError):
        return call.arguments
