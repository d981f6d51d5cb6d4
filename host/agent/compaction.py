"""Replaces old history with a summary. The stored entries stay as they are."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

from ...dispatcher.visible import without_reasoning
from ...hooks import catalog, events
from ...hooks.language import _
from ...hooks.models import ChatMessage, ModelError, ModelRequest, Usage
from ...hooks.tracing import note
from ..models.facts import HOUR
from ..models.health import Health
from ..runtime.text import shorten, tokens_in
from .history import size_of, start_of_count, start_of_last
from .model_calls import call_model, transform_input
from .request import ModelAway
from .state import TurnState

log = logging.getLogger("replylane.agent")

TRIES = 2
INSTRUCTIONS = (
    "Summarize this conversation for the assistant that will continue it. Keep facts, names, decisions, "
    "preferences and open tasks. Be brief. Reply with the summary alone."
)
TRIMMED = _("I could not summarize our earlier conversation, so I have left its oldest part out.")


class Compaction(NamedTuple):
    removed: int = 0
    """How many messages left the window."""
    is_summarized: bool = False
    shown: Sequence[ChatMessage] | None = None
    """A plugin's own choice of history for this turn."""
    contributions: tuple[events.Contribution, ...] = ()


def with_summary(turn: TurnState) -> list[ChatMessage]:
    if not turn.session.summary:
        return turn.history
    return [
        ChatMessage("user", f"[A summary of the earlier conversation]\n{turn.session.summary}"),
        *turn.history,
    ]


async def compact(
    turn: TurnState, budget: int, *, keep_tokens: int, instructions: str = "", may_trim: bool = True
) -> Compaction:
    """If no good summary comes, the old messages are left out all the same, unless `may_trim` is false.

    An outage only puts it off: until a later turn, each request is cut to fit, and the history stays whole.
    """
    if turn.passed_over or turn.control.setbacks.repeats:  # the summary may be what the model chokes on
        note("compaction", "", "put off: the model is failing")
        return Compaction()
    session, history, size = turn.session, turn.history, size_of(with_summary(turn))
    planned = await turn.ask(
        catalog.COMPACTION_PLAN,
        lambda: events.CompactionPlanEvent(
            messages=tuple(history),
            token_window=budget,
            usage=Usage(size),
            storage_cursor=session.message_count,
        ),
    )
    plan = (planned and planned.plan) or events.CompactionPlan()
    result = Compaction(
        shown=planned and planned.messages, contributions=planned.contributions if planned else ()
    )
    count = plan.keep_last
    cut = start_of_last(history, keep_tokens) if count is None else start_of_count(history, count)
    hooks = turn.hooks
    event = events.BeforeCompactionEvent(
        message_count=len(history), compacting_count=cut, token_count=size, messages=tuple(history)
    )
    await hooks.observe(catalog.BEFORE_COMPACTION, event, turn.context)
    summary = session.summary
    if cut:
        old = with_summary(turn)[: cut + bool(session.summary)]
        wishes = " ".join(filter(None, [INSTRUCTIONS, plan.instructions, instructions]))
        try:
            summary = plan.summary or await _summarize_along_chain(turn, old, wishes, budget)
        except ModelAway:
            if not may_trim:
                raise
            note("compaction", "", "put off: no model can summarize now")
            return result
    is_summarized = not cut or summary is not None
    if is_summarized:
        session.summary = summary and turn.secrets.mask(summary)
    elif not may_trim:
        return result
    elif turn.request.shows_progress:
        turn.chat.dispatcher.send_tool_result({"text": TRIMMED, "presentation": {"plain": True}})
    if not is_summarized:
        text = _("gave no usable summary, so the oldest part of a chat's history was left out.")
        turn.model.facts.report("a summary", text, seconds=HOUR)
    session.leave_out(cut)
    turn.history = history[cut:]
    await turn.store.sessions.save(session)
    note("compaction", "", f"{'summarized' if is_summarized else 'trimmed'} {cut} messages")
    if is_summarized:
        done = events.AfterCompactionEvent(
            message_count=len(turn.history), compacted_count=cut, token_count=size_of(with_summary(turn))
        )
        await hooks.observe(catalog.AFTER_COMPACTION, done, turn.context)
    return result._replace(removed=cut, is_summarized=is_summarized)


async def _summarize_along_chain(
    turn: TurnState, old: Sequence[ChatMessage], instructions: str, budget: int
) -> str | None:
    """Raises `ModelAway` if none came, and a model that is down might have given one."""
    first, down = turn.model, list[Health]()
    try:
        for model in (first, *turn.models.fallbacks_of(first)):
            await model.window_finder.find()
            room = model.facts.room
            if down and room < min(budget, size_of(old)):
                continue  # it would see only a part
            turn.use(model)
            try:
                summary = await _summarize(turn, old, instructions, min(budget, room), stands_in=bool(down))
            except ModelAway as away:
                down += away.healths
                continue
            if summary is not None:
                return summary
    finally:
        turn.use(first)
    if down:
        raise ModelAway(down)
    return None


async def _summarize(
    turn: TurnState, old: Sequence[ChatMessage], instructions: str, budget: int, *, stands_in: bool
) -> str | None:
    """A model that `stands_in` for one that is down must do it well, or leave it to that one."""
    text = "\n\n".join(_as_line(message) for message in await transform_input(turn, tuple(old)))
    room = budget
    for _try in range(TRIES):
        shown = shorten(text, len(text) * room // max(1, tokens_in(text)))
        request = ModelRequest(turn.model.settings.name, instructions, (ChatMessage("user", shown),))
        try:
            reply = await call_model(turn, request)
        except ModelError as error:
            log.warning("a summary failed: %s", error)
            room = room // 2 if error.kind == "overflow" and not stands_in else room
            continue
        summary = without_reasoning(reply.message.content).strip()
        if stands_in and any(summary == message.content.strip() for message in old):
            continue  # it has only repeated a message
        if summary and tokens_in(summary) < min(size_of(old), budget // 2):
            return summary
    return None


def _as_line(message: ChatMessage) -> str:
    calls = "".join(f"\n(called {call.name} {shorten(call.arguments, 300)})" for call in message.tool_calls)
    text = shorten(message.content, 2000) if message.role == "tool" else message.content
    speaker = f"{message.role} {message.stamp}" if message.stamp else message.role
    return f"{speaker}: {text}{calls}"
