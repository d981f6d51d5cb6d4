"""Tests whether a request was too long, where the server does not say so."""

import re
import secrets
from collections.abc import Sequence
from typing import Literal

from msgspec.structs import replace

from ...hooks.language import _
from ...hooks.models import ChatMessage, ModelError, ModelReply, ModelRequest
from ...hooks.tracing import note
from ..models.facts import CUTS_AT, DAY, HOUR, PROMPT_LIMIT
from ..runtime.text import BYTES_PER_TOKEN, shorten
from .history import IMAGE_TOKENS, mend, request_size, size_of
from .model_calls import call_model
from .request import TurnFailed
from .state import TurnState

LONG = 1000
"""Tokens. No window is smaller."""
_TAKES_WHOLE = "takes whole"
_TWO_BYTES = re.compile("[\x80-\u07ff]")


def can_be_shortened(request: ModelRequest, own: int) -> bool:
    """`own` is how many of the messages are this turn's."""
    return size_of(request.messages) - size_of(_brief(mend(request.messages[-own:]))) >= LONG


def _brief(messages: Sequence[ChatMessage]) -> list[ChatMessage]:
    return [replace(m, content=shorten(m.content, 600)) if m.role == "tool" else m for m in messages]


async def cause_of_refusal(
    turn: TurnState, request: ModelRequest, own: int
) -> Literal["length", "history"] | None:
    """`history` means something in it, not its size."""
    if not can_be_shortened(request, own):
        return None
    current = mend(request.messages[-own:])
    brief = _brief(current)

    async def takes(*messages: ChatMessage, is_long: bool = False) -> bool:
        try:
            await call_model(turn, replace(request, messages=messages), may_be_too_long=lambda: is_long)
        except ModelError:
            return False
        return True

    note("context", "", "testing whether a shorter request is taken")
    if not await takes(*brief):
        return None
    if not await takes(_filler("is ", size_of(request.messages)), is_long=True):
        return "length"
    return "history" if brief == current or await takes(*current) else None


def remember_shrinking(turn: TurnState, refused: ModelRequest, *, was_length: bool) -> None:
    """Call once a shorter request was taken. Images count for too much or too little to go by."""
    facts, size = turn.model.facts, request_size(refused)
    if not was_length or size_of(refused.messages) < 2 * LONG or any(m.images for m in refused.messages):
        facts.report("a history", _("refused a chat's history, and took a shorter one."), seconds=HOUR)
        return
    facts.learn(PROMPT_LIMIT, size * 3 // 4, seconds=DAY, is_loss=True)
    text = _(
        "refused a prompt of about {size:,} tokens as too long, so histories are summarized sooner.",
        size=size,
    )
    facts.report(PROMPT_LIMIT, text, seconds=DAY)


async def was_cut(turn: TurnState, request: ModelRequest, reply: ModelReply) -> bool:
    """Whether the server dropped part of the prompt, as Ollama does. If so, the model's window is now known.

    A low count is only a hint, since some languages take few tokens. The proof is a count that stops growing.
    """
    facts, counted = turn.model.facts, reply.usage.input if reply.usage else 0
    if counted < LONG or facts.window_source not in ("assumed", "configured"):
        return False
    size = request_size(request)
    is_round = counted % 1024 in (0, 1023)
    if counted > size * (0.75 if is_round else 0.55) or size < (facts.get(_TAKES_WHOLE) or 0):
        return False
    if not is_round and counted > (size - _overcounted(request)) * 0.55:
        return False

    async def count(words: int) -> int:
        trial = ModelRequest(request.model, "", (_filler(" the", words),))
        usage = (await call_model(turn, trial)).usage
        return usage.input if usage else words

    note("context", "", f"testing for a silent cut: {counted} tokens counted of about {size}")
    words = size * BYTES_PER_TOKEN // 2  # twice as long
    try:
        kept = await count(words)
        is_cut = kept < 0.9 * words and await count(2 * words) < 1.2 * kept
    except ModelError:  # a server that refuses does not cut
        kept, is_cut = 0, False
    except TurnFailed:  # the answer in hand is better than none
        return False
    window = max(kept, counted)
    if not is_cut or window >= facts.window:
        facts.learn(_TAKES_WHOLE, 2 * size, seconds=DAY)
        return False
    facts.learn(CUTS_AT, window, seconds=DAY, is_loss=True)
    text = _(
        "silently cuts prompts at about {window:,} tokens, so histories are summarized to fit. "
        "Give it a larger window on its server (OLLAMA_CONTEXT_LENGTH for Ollama), and reload.",
        window=window,
    )
    facts.report(CUTS_AT, text, seconds=DAY)
    return size > facts.room


def _overcounted(request: ModelRequest) -> int:
    """Sizes go by bytes, yet a Russian or Greek letter takes about as few tokens as an English one.

    A picture may take next to none.
    """
    texts = [request.system_prompt]
    for message in request.messages:
        texts += [message.content, *(call.arguments for call in message.tool_calls)]
    pictures = sum(len(message.images) for message in request.messages) * IMAGE_TOKENS
    return pictures + sum(len(_TWO_BYTES.findall(text)) for text in texts) // BYTES_PER_TOKEN


def _filler(word: str, count: int) -> ChatMessage:
    """Each word is one token. The start is new each time, since some servers do not count what they cached."""
    return ChatMessage("user", f"{secrets.token_hex(4)} {word * count}\nThat was a test. Reply with OK.")
