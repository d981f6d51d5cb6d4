"""Writes a finished turn to its session, through the transcript hooks."""

import time
from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from ...dispatcher.visible import without_reasoning
from ...hooks import catalog, events
from ...hooks.dispatch import PayloadLike
from ...hooks.models import ChatMessage
from ...hooks.runner import HookFailed
from ..store.sessions import INJECTION_SCOPE
from .history import STAND_INS, mend, with_calls
from .state import TurnState


async def commit(turn: TurnState, reply: PayloadLike | None, *, used_injections: bool = False) -> None:
    exchange, session, store = turn.exchange, turn.session, turn.host.store
    entries, first = list(_entries(turn)), session.message_count + 1

    def write() -> None:
        if exchange.job.errand is None:
            session.last_input = time.time()
        session.turns += bool(entries)
        turn.save_usage()
        store.sessions.save(session, entries)
        for key in turn.injections if used_injections else ():
            store.state.delete(INJECTION_SCOPE, key)

    await exchange.conclude(reply, write)
    for cursor, entry in enumerate(entries, first):
        turn.tell(catalog.STORAGE_AFTER_APPEND, partial(events.StorageAfterAppendEvent, entry, cursor))
    if turn.must_scrub:
        turn.host.tasks.spawn(_scrub(turn), "scrubbing the store")


async def _scrub(turn: TurnState) -> None:
    turn.host.store.db.scrub_soon()
    await turn.exchange.dispatcher.wait_for_idle()  # the reply itself stays in the outbox until it is sent
    turn.host.store.db.scrub_soon()


def _entries(turn: TurnState) -> Iterator[ChatMessage]:
    for step, call in with_calls(mend(turn.steps)):
        plain = _storable(step, turn)
        try:
            entry = _through_hooks(turn, plain, call and call.name)
        except HookFailed:
            entry = None
        turn.must_scrub |= entry != plain
        if entry:
            yield entry


def _storable(step: ChatMessage, turn: TurnState) -> ChatMessage:
    """No reasoning, no secret, and no image: images would be paid for again in every later turn."""
    mask = turn.host.secrets.mask
    text = without_reasoning(step.content) if step.role == "assistant" else step.content
    masked = mask(text)
    turn.must_scrub |= masked != text
    text = masked + "\n[An image, no longer shown]" * len(step.images)
    calls = tuple(replace(call, arguments=mask(call.arguments)) for call in step.tool_calls)
    return replace(step, content=text, images=(), tool_calls=calls, provider_state=None)


def _through_hooks(turn: TurnState, entry: ChatMessage, tool_name: str | None) -> ChatMessage | None:
    hooks = turn.host.hooks
    if entry.role == "tool" and hooks.has(catalog.TOOL_RESULT_PERSIST):
        event = events.ToolResultPersistEvent(
            message=entry,
            tool_name=tool_name,
            tool_call_id=entry.tool_call_id,
            is_synthetic=entry.content in STAND_INS,
        )
        persisted = hooks.run_sync(catalog.TOOL_RESULT_PERSIST, event, turn.context)
        if persisted and persisted.message:  # a handler that builds a fresh message need not repeat the id
            entry = replace(persisted.message, tool_call_id=entry.tool_call_id)
    if hooks.has(catalog.BEFORE_MESSAGE_WRITE):
        event = events.BeforeMessageWriteEvent(
            message=entry, session_key=turn.session.key, agent_id=turn.exchange.agent_id
        )
        written = hooks.run_sync(catalog.BEFORE_MESSAGE_WRITE, event, turn.context)
        if written and written.block:
            return None
        if written and written.message:
            entry = replace(written.message, tool_call_id=entry.tool_call_id)
    return entry
