"""Writes a finished turn to its session, through the transcript hooks."""

import time
from collections.abc import Callable, Iterator
from functools import partial

from msgspec.structs import replace

from ...dispatcher.visible import without_reasoning
from ...hooks import catalog, events
from ...hooks.models import ChatMessage
from ...hooks.runner import HookFailed
from ..runtime.tasks import Tasks
from ..store.sessions import INJECTION_SCOPE
from .history import STAND_INS, mend, with_calls
from .state import TurnState


class Transcript:
    """A finished turn's entries, past the hooks and ready for the commit that ends its message."""

    def __init__(self, turn: TurnState, tasks: Tasks, *, used_injections: bool) -> None:
        self._turn = turn
        self._tasks = tasks
        self._used_injections = used_injections
        self._entries = list(_entries(turn, turn.steps))
        guard = partial(_passes_unchanged, turn) if turn.hooks.has(catalog.BEFORE_MESSAGE_WRITE) else None
        self._files = turn.files.fit_to_keep(self._entries, guard)
        self._first_cursor = turn.session.message_count + 1

    @property
    def start(self) -> tuple[str, int] | None:
        """The session's id, and the position of its first entry."""
        return (self._turn.session.id, self._first_cursor - 1) if self._entries else None

    def write(self) -> None:
        turn = self._turn
        if turn.request.background is None:
            turn.session.last_input = time.time()
        turn.session.turns += bool(self._entries)
        turn.save_usage()
        turn.store.sessions.save(turn.session, self._entries, turn.request.person.key)
        turn.must_scrub |= turn.files.settle(self._files, turn.config.settings.retention)
        for key in turn.injections if self._used_injections else ():
            turn.store.state.delete(INJECTION_SCOPE, key)

    def announce(self) -> None:
        """Call once that commit is on disk."""
        for cursor, entry in enumerate(self._entries, self._first_cursor):
            self._turn.tell(
                catalog.STORAGE_AFTER_APPEND, partial(events.StorageAfterAppendEvent, entry, cursor)
            )
        if self._turn.must_scrub:
            self._tasks.spawn(self._scrub(), "scrubbing the store")

    async def _scrub(self) -> None:
        self._turn.store.db.scrub_soon()
        await (
            self._turn.chat.dispatcher.wait_for_idle()
        )  # the reply itself stays in the outbox until it is sent
        self._turn.store.db.scrub_soon()


async def append_entries(
    turn: TurnState, messages: list[ChatMessage], sender: str | None, also: Callable[[], None]
) -> None:
    """Add to the history ahead of the turn's own entries, in one commit with whatever `also` writes."""
    entries = list(_entries(turn, messages))
    first_cursor = turn.session.message_count + 1
    with turn.store.db.atomic():
        also()
        written = turn.store.sessions.save(turn.session, entries, sender)
    turn.history = [*turn.history, *entries]
    await written
    for cursor, entry in enumerate(entries, first_cursor):
        turn.tell(catalog.STORAGE_AFTER_APPEND, partial(events.StorageAfterAppendEvent, entry, cursor))


def _entries(turn: TurnState, steps: list[ChatMessage]) -> Iterator[ChatMessage]:
    for step, call in with_calls(mend(steps)):
        plain = _storable(step, turn)
        try:
            entry = _through_hooks(turn, plain, call and call.name)
        except HookFailed:
            entry = None
        turn.must_scrub |= entry != plain
        if entry:
            yield entry


def _passes_unchanged(turn: TurnState, text: str) -> bool:
    try:
        entry = _through_hooks(turn, ChatMessage("user", text), None)
    except HookFailed:
        return False
    return entry is not None and text in entry.content


def _storable(step: ChatMessage, turn: TurnState) -> ChatMessage:
    """No reasoning, no secret, and no image: those are kept apart, and shown only while recent."""
    mask = turn.secrets.mask
    text = without_reasoning(step.content) if step.role == "assistant" else step.content
    masked = mask(text)
    turn.must_scrub |= masked != text
    text = "\n".join([masked, *turn.files.marks_for(step)]) if step.images else masked
    calls = tuple(replace(call, arguments=mask(call.arguments)) for call in step.tool_calls)
    return replace(step, content=text, images=(), tool_calls=calls, provider_state=None)


def _through_hooks(turn: TurnState, entry: ChatMessage, tool_name: str | None) -> ChatMessage | None:
    hooks = turn.hooks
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
            message=entry, session_key=turn.session.key, agent_id=turn.request.agent_id
        )
        written = hooks.run_sync(catalog.BEFORE_MESSAGE_WRITE, event, turn.context)
        if written and written.block:
            return None
        if written and written.message:
            entry = replace(written.message, tool_call_id=entry.tool_call_id)
    return entry
