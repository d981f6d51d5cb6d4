"""Finds the smallest change that may get a refused request accepted.

A refusal's words only suggest what to try. A change counts once the server has accepted it.
"""

import re
from collections.abc import Awaitable, Callable, Iterator
from typing import NamedTuple

from ...hooks.models import ChatMessage, ModelRequest, ToolSchema
from ..config.models import PROTOCOLS, ModelSettings
from . import forms
from .facts import ANSWER_TOKENS
from .forms import Form

Accepts = Callable[[ModelRequest], Awaitable[bool]]
"""Sends a small trial request."""


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


def _has_calls(request: ModelRequest) -> bool:
    return any(message.tool_calls for message in request.messages)


def _uses_tools(request: ModelRequest) -> bool:
    return bool(request.tools) or _has_calls(request)


def _has_system_prompt(request: ModelRequest) -> bool:
    return bool(request.system_prompt)


def _has_images(request: ModelRequest) -> bool:
    return any(message.images for message in request.messages)


class Remedy(NamedTuple):
    change: str
    hint: re.Pattern[str]
    applies: Callable[[ModelRequest], object] = bool
    protocols: tuple[str, ...] = PROTOCOLS


_CHAT = ("openai",)
_REMEDIES = (
    Remedy(forms.RESPONSES, _words(r"v1/responses|use the responses api"), protocols=_CHAT),
    Remedy(forms.NO_STREAM_OPTIONS, _words("stream_options"), protocols=_CHAT),
    Remedy(forms.COMPLETION_TOKENS_FIELD, _words("use 'max_completion_tokens'"), protocols=_CHAT),
    Remedy(forms.REASONING_FIELD, _words("reasoning_content"), protocols=_CHAT),
    Remedy(forms.SIGNED_CALLS, _words("thought_?signature"), _has_calls, _CHAT),
    Remedy(
        forms.NO_ENCRYPTED_REASONING,
        _words(r"encrypted content is not supported|\binclude\b"),
        protocols=("openai-responses",),
    ),
    Remedy(forms.PLAIN_SCHEMAS, _words(r"function_?declarations\[\d+\]\.parameters"), _uses_tools),
    Remedy(forms.PLAIN_CALL_IDS, _words(r"call.?ids?\b|tool_calls\S+\.id\b|duplicate.*\bid"), _has_calls),
    Remedy(forms.ANSWERED_RESULTS, _words(r"(after|follow).{0,20}\btool|roles must alternate"), _has_calls),
    Remedy(
        forms.NO_SYSTEM_ROLE,
        _words(
            r"(system|developer)\W{0,2}(message|prompt|instruction)|support.{0,9}system"
            r"|\broles?\b|must alternate"
        ),
        _has_system_prompt,
    ),
    Remedy(forms.NO_REPLAY, _words("thinking|signature|reasoning|encrypted"), _has_calls),
    Remedy(  # as Ollama, OpenRouter, vLLM and llama.cpp put it
        forms.NO_TOOLS,
        _words(r"not support tools|support tool use|tool choice requires|tools param requires|param: tools"),
        _uses_tools,
    ),
    Remedy(
        forms.NO_IMAGES,
        _words(
            r"(support|take) (image input|images|vision)|image input is not supported|required for image input"
            r"|unknown variant .image_url|image_url is only supported|not a multi-?modal"
        ),
        _has_images,
    ),
)
_ABOUT_ANSWER_TOKENS = _words(r"max_tokens\b")
_ABOUT_IMAGES = _words(r"image|vision|multi-?modal|content.{0,20}must be a string")
_ABOUT_TOOLS = _words(r"(?<![a-z])tool|function|schema|grammar|invalid argument|must alternate")
_TOO_MANY_TOOLS = _words(r"tools.*(?:maximum (?:length|number of items is)|at most|more than) (\d+)")
_TOOL_BY_NAME = _words(r"schema for (?:function|tool) ['\"`]([\w-]+)")
_TOOL_BY_PLACE = _words(r"(?:function_declarations|tools(?!\[0\]\.function_decl))[\[.](\d+)")
_QUESTION = (ChatMessage("user", "Reply with OK."),)
_PLAIN_TOOL = ToolSchema(
    "note", "Takes a note.", {"type": "object", "properties": {"text": {"type": "string"}}}
)


def named_remedies(refusal: str, sent: ModelRequest, protocol: str) -> Iterator[Remedy]:
    for remedy in _REMEDIES:
        if protocol in remedy.protocols and remedy.hint.search(refusal) and remedy.applies(sent):
            yield remedy


def lower_answer_limit(refusal: str, asked: int, settings: ModelSettings) -> Form:
    """Only the host's own choice is lowered."""
    if settings.provider != "anthropic" or settings.max_output_tokens:
        return {}
    named = [int(number) for number in re.findall(r"(?<![\w-])\d{4,6}\b", refusal) if int(number) < asked]
    if not _ABOUT_ANSWER_TOKENS.search(refusal) or asked <= 4096:
        return {}
    return {ANSWER_TOKENS: max(named, default=asked // 2)}


async def fewer_images(refusal: str, sent: ModelRequest, accepts: Accepts) -> Form:
    images = [image for message in sent.messages for image in message.images]
    if not (images and _ABOUT_IMAGES.search(refusal)):
        return {}
    refused = [
        image
        for image in (images if len(images) > 1 else ())
        if not await accepts(ModelRequest(sent.model, "", (ChatMessage("user", "Reply with OK.", (image,)),)))
    ]
    # If each passes alone, they are too many together.
    return dict.fromkeys(map(forms.without_image, refused or images[:1]), 1)


async def fewer_tools(refusal: str, sent: ModelRequest, accepts: Accepts) -> Form:
    if not _ABOUT_TOOLS.search(refusal):
        return {}
    change = _as_named(refusal, sent.tools)
    if sent.tools and not change:
        change = await _by_trial(
            sent.tools, lambda some: accepts(ModelRequest(sent.model, "", _QUESTION, some))
        )
    return change or ({forms.CALLS_AS_TEXT: 1} if _has_calls(sent) else {})


def _as_named(refusal: str, tools: tuple[ToolSchema, ...]) -> Form:
    limit = _TOO_MANY_TOOLS.search(refusal)
    if limit and 0 < int(limit[1]) < len(tools):
        return {forms.MOST_TOOLS: int(limit[1])}
    names = set(_TOOL_BY_NAME.findall(refusal))
    places = set[int]() if names else set(map(int, _TOOL_BY_PLACE.findall(refusal)))
    named = (tool for at, tool in enumerate(tools) if tool.name in names or at in places)
    return {forms.WITHOUT_TOOL + tool.name: 1 for tool in named}


async def _by_trial(
    tools: tuple[ToolSchema, ...], accepts: Callable[[tuple[ToolSchema, ...]], Awaitable[bool]]
) -> Form:
    if await accepts(tools):
        return {}
    if not await accepts((_PLAIN_TOOL,)):
        return {forms.NO_TOOLS: 1} if await accepts(()) else {}

    async def culprits(refused: tuple[ToolSchema, ...]) -> list[ToolSchema]:
        if len(refused) == 1:
            return list(refused)
        halves = refused[: len(refused) // 2], refused[len(refused) // 2 :]
        return [tool for half in halves if not await accepts(half) for tool in await culprits(half)]

    if found := await culprits(tools):
        return {forms.WITHOUT_TOOL + tool.name: 1 for tool in found}
    most, too_many = 1, len(tools)  # each passes, so it is their number
    while too_many - most > 1:
        middle = (most + too_many) // 2
        if await accepts(tools[-middle:]):
            most = middle
        else:
            too_many = middle
    return {forms.MOST_TOOLS: most}
