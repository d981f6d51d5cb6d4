"""One request to the turn's model: the caps, the retries, and the hooks around each call."""

import asyncio
import hashlib
import logging
import time
import uuid
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Literal

from msgspec.structs import replace

from ...dispatcher.reasoning import starts_in_reasoning
from ...hooks import catalog, events
from ...hooks.models import ChatMessage, FailureKind, ModelError, ModelReply, ModelRequest, Usage
from ...hooks.tracing import note
from ..models.advice import without_quotes
from ..models.facts import STARTS_IN_REASONING
from ..models.health import TEST_PROMPT
from .history import request_size, size_of
from .retries import with_retries
from .span_attributes import of_model_call
from .spending import check_caps, count_call
from .state import TurnState
from .written_calls import PreviewGate

log = logging.getLogger("replylane.agent")

_Ending = FailureKind | Literal["aborted"] | None


async def transform_input(turn: TurnState, messages: tuple[ChatMessage, ...]) -> tuple[ChatMessage, ...]:
    """For all history that leaves the host, to be summarized too: the hook may be hiding something."""
    settings = turn.model.settings
    result = await turn.ask(
        catalog.TRANSFORM_LLM_INPUT,
        lambda: events.TransformLlmInputEvent(
            messages=messages, provider=settings.provider, model=settings.name
        ),
    )
    return messages if result is None or result.messages is None else result.messages


async def call_model(
    turn: TurnState,
    request: ModelRequest,
    *,
    streams: bool = False,
    may_be_too_long: Callable[[], bool] = lambda: False,
) -> ModelReply:
    """Raises `ModelAway` if the model is down, and `ModelError` if it turns the request down."""
    await check_caps(turn)
    dispatcher = turn.chat.dispatcher

    def call() -> Awaitable[ModelReply]:
        if not streams:
            return _call_once(turn, request, lambda text: None)
        dispatcher.restart_stream()
        is_in_reasoning = bool(turn.model.facts.get(STARTS_IN_REASONING))
        gate = PreviewGate(dispatcher.stream, turn.tools, starts_in_reasoning=is_in_reasoning)
        return _call_once(turn, request, gate)

    async def answers_a_short_one() -> bool:
        if not may_be_too_long():
            return False
        try:
            await _call_once(turn, ModelRequest(request.model, "", (ChatMessage("user", TEST_PROMPT),)), len)
        except ModelError:
            return False
        return True

    health = turn.healths.of(turn.model.id)
    return await with_retries(turn.control, health, turn.model.settings.retries, call, answers_a_short_one)


async def _call_once(turn: TurnState, request: ModelRequest, on_text: Callable[[str], object]) -> ModelReply:
    model, began = turn.model, time.perf_counter()
    hooks = turn.hooks
    is_watched = hooks.has(catalog.MODEL_CALL_STARTED) or hooks.has(catalog.MODEL_CALL_ENDED)
    ids = {
        "run_id": turn.request.run_id,
        "call_id": uuid.uuid4().hex if is_watched else "",
        "provider": model.settings.provider,
        "model": request.model,
    }

    def ended(reply: ModelReply | None, failure: _Ending, words: str = "") -> None:
        ms = (time.perf_counter() - began) * 1000
        usage = reply and reply.usage
        mark = ", estimated" if usage and usage.is_estimate else ""
        outcome = failure or f"answered ({usage and usage.total} tokens{mark})"
        details = partial(of_model_call, model.settings, reply, turn.session.id)
        note("model", model.label, f"{outcome}: {words}" if words else outcome, ms, details)
        if failure != "aborted":
            turn.healths.of(model.id).last_error = failure and (failure, words)
        request_id = reply and reply.request_id
        turn.tell(
            catalog.MODEL_CALL_ENDED,
            lambda: events.ModelCallEndedEvent(
                **ids,
                duration_ms=ms,
                outcome="error" if failure else "completed",
                failure_kind=failure,
                time_to_first_byte_ms=reply and reply.time_to_first_byte_ms,
                upstream_request_id_hash=request_id and hashlib.sha256(request_id.encode()).hexdigest()[:16],
                usage=usage,
            ),
        )

    turn.tell(catalog.MODEL_CALL_STARTED, lambda: events.ModelCallStartedEvent(**ids))
    try:
        reply = await model.provider.complete(request, on_text)
    except asyncio.CancelledError:
        count_call(turn, estimate(request))  # or /stop would get round the caps
        ended(None, "aborted")
        raise
    except ModelError as error:
        log.warning("model %s failed: %s", model.id, error)
        ended(None, error.kind, without_quotes(turn.secrets.mask(str(error)), request))
        raise
    except Exception as error:  # a plugin's provider
        log.exception("model %s failed", model.id)
        ended(None, "rejected", type(error).__name__)
        raise ModelError("rejected", type(error).__name__) from None
    usage = count_call(turn, usage_of(request, reply))
    if reply.usage is not usage:
        reply = replace(reply, usage=usage)
    if starts_in_reasoning(reply.message.content):
        model.facts.learn(STARTS_IN_REASONING)
    ended(reply, None)
    return reply


def usage_of(request: ModelRequest, reply: ModelReply) -> Usage:
    is_counted = reply.usage and (reply.usage.total or reply.usage.cost)  # some servers always count 0
    return reply.usage if reply.usage and is_counted else estimate(request, reply.message)


def estimate(request: ModelRequest, *answers: ChatMessage) -> Usage:
    return Usage(request_size(request), size_of(answers), is_estimate=True)
