"""Starts and ends sessions, and tells the session hooks."""

import asyncio
import logging
import time
import uuid
from collections import OrderedDict
from typing import NamedTuple

from ....hooks import catalog, events
from ....hooks.events.contexts import identity_fields
from ....hooks.models import ChatMessage
from ....hooks.runner import HookRunner
from ....hooks.tracing import note
from ...config import ConfigSource
from ...store import Store
from ...store.people import is_shared
from ...store.sessions import Session
from ..contexts import turn_context
from ..request import TurnRequest
from .expiry import stale_reason

log = logging.getLogger("replylane.agent")

SHUTDOWN_DRAIN_SECONDS = 2
BEFORE_RESET_SECONDS = 2
MAX_REMEMBERED = 10_000


class Opened(NamedTuple):
    session: Session
    history: list[ChatMessage]
    injections: dict[str, events.Injection]


class Sessions:
    def __init__(self, store: Store, hooks: HookRunner, config: ConfigSource) -> None:
        self._store = store
        self._hooks = hooks
        self._config = config
        self._used: OrderedDict[str, Session] = OrderedDict()
        """Those that `session_end` will hear of at shutdown."""

    async def open(self, request: TurnRequest, *, with_history: bool = True) -> Opened:
        """The message's session, started anew if there is none or it is stale."""
        tables, key = self._store.sessions, request.session_key
        history: list[ChatMessage] = []
        injections: dict[str, events.Injection] = {}
        if with_history:
            session, history, injections = await tables.for_turn(key)
        else:
            session = await tables.current(key)
        reason = self._stale_reason(session, request) if session else None
        if session is None or reason:
            with self._store.db.unsynced():  # the turn's own writes will sync it
                session, history = self._succeed(request, session, reason or "unknown"), []
        self._remember(session)
        return Opened(session, history, injections)

    async def current_id(self, request: TurnRequest) -> str | None:
        """Of the session that the message will join. `None` if its turn will start one."""
        session = await self._store.sessions.current(request.session_key)
        return None if session is None or self._stale_reason(session, request) else session.id

    async def reset(self, request: TurnRequest, reason: events.SessionEndReason) -> None:
        await self._announce_reset(request.session_key, reason, request)
        self._succeed(request, await self._store.sessions.current(request.session_key), reason)

    async def create_child(
        self, key: str, parent_key: str, *, announce: bool, succeeds_parent: bool
    ) -> Session:
        tables = self._store.sessions
        parent = await self._parent_for(key, parent_key, succeeds_parent)
        if announce and self._hooks.has(catalog.BEFORE_RESET):
            await self._announce_reset(parent_key, "new")
            parent = await self._parent_for(key, parent_key, succeeds_parent)  # it may have moved on
        child = _new(key, parent.agent_id)
        child.parent_key, child.conversation = parent_key, parent.conversation
        child.person = parent.person
        with self._store.db.atomic():
            if succeeds_parent:
                self._end(parent, "new", child, announce=announce)
            written = tables.add(child)
        self._remember(child)
        if announce:
            self._announce_start(child, parent, self._context_of(child))
        await written
        return child

    async def archive(self, key: str) -> None:
        """End a session that nobody will write to again. Its transcript stays."""
        if session := await self._store.sessions.current(key):
            self._used.pop(session.id, None)
            self._announce_end(session, "unknown", None)
            await self._store.sessions.end(session)

    def was_deleted(self, session: Session) -> None:
        """Hear of a deletion by the operator."""
        self._store.db.scrub_soon()
        if session.is_current:
            self._used.pop(session.id, None)
            self._announce_end(session, "deleted", None)

    async def close(self, reason: events.SessionEndReason) -> None:
        """All `session_end` handlers share one short wait. The sessions go on after the restart."""
        hooks = self._hooks
        ends = [
            hooks.observe(catalog.SESSION_END, _end_event(s, reason, None), self._context_of(s))
            for s in self._used.values()
        ]
        self._used.clear()
        try:
            async with asyncio.timeout(SHUTDOWN_DRAIN_SECONDS):
                await asyncio.gather(*ends)
        except TimeoutError:
            log.warning("session_end timed out: the drain of %g s cut handlers off", SHUTDOWN_DRAIN_SECONDS)

    async def _parent_for(self, key: str, parent_key: str, succeeds_parent: bool) -> Session:
        parent = await self._store.sessions.current(parent_key)
        if parent is None:
            raise LookupError(f"there is no session {parent_key}")
        if await self._store.sessions.current(key) and not (key == parent_key and succeeds_parent):
            raise ValueError(f"the session {key} exists already")
        return parent

    def _stale_reason(self, session: Session, request: TurnRequest) -> events.SessionEndReason | None:
        if request.is_resumed:
            return None
        return stale_reason(session, request.reset, self._config().settings.timezone, time.time())

    def _succeed(self, request: TurnRequest, old: Session | None, reason: events.SessionEndReason) -> Session:
        session = _new(request.session_key, request.agent_id)
        session.conversation, session.model = request.message.conversation, old and old.model
        session.person = None if is_shared(session.key) else request.person.key
        with self._store.db.atomic():
            if old:
                note("session", "", f"ended: {reason}")
                self._end(old, reason, session, request)
            self._store.sessions.add(session)
        if self._hooks.has(catalog.SESSION_START):
            self._announce_start(session, old, turn_context(request, session.id))
        self._remember(session)
        return session

    def _end(
        self,
        session: Session,
        reason: events.SessionEndReason,
        heir: Session,
        request: TurnRequest | None = None,
        *,
        announce: bool = True,
    ) -> None:
        self._store.sessions.end(session)
        self._used.pop(session.id, None)
        if announce:
            self._announce_end(session, reason, heir, request)

    def _remember(self, session: Session) -> None:
        if self._hooks.has(catalog.SESSION_END):
            self._used[session.id] = session
            self._used.move_to_end(session.id)
            if len(self._used) > MAX_REMEMBERED:
                self._used.popitem(last=False)

    def _announce_start(self, session: Session, before: Session | None, context: events.TurnContext) -> None:
        event = events.SessionStartEvent(
            session_id=session.id, session_key=session.key, resumed_from=before and before.id
        )
        self._hooks.emit(catalog.SESSION_START, event, context)

    def _announce_end(
        self,
        session: Session,
        reason: events.SessionEndReason,
        heir: Session | None,
        request: TurnRequest | None = None,
    ) -> None:
        if self._hooks.has(catalog.SESSION_END):
            self._hooks.emit(
                catalog.SESSION_END, _end_event(session, reason, heir), self._context_of(session, request)
            )

    async def _announce_reset(self, key: str, reason: str, request: TurnRequest | None = None) -> None:
        if not self._hooks.has(catalog.BEFORE_RESET):
            return
        session, history, _ = await self._store.sessions.for_turn(key)
        if session:
            event = events.BeforeResetEvent(reason=reason, messages=tuple(history))
            context = self._context_of(session, request)
            await self._hooks.emit_ahead(catalog.BEFORE_RESET, event, context, BEFORE_RESET_SECONDS)

    def _context_of(self, session: Session, request: TurnRequest | None = None) -> events.TurnContext:
        """`request` is the message that brought the event about, if one did."""
        if request:
            return turn_context(request, session.id)
        to, agent = session.conversation, self._config().agents.get(session.agent_id)
        identity = events.RuntimeIdentity(
            agent_id=session.agent_id,
            agent_name=agent.name if agent else None,
            session_key=session.key,
            session_id=session.id,
            conversation_id=to and to.key,
        )
        return events.TurnContext(
            **identity_fields(identity),
            conversation=to,
            channel=to and to.channel,
            account_id=to and to.account_id,
            chat_id=to and to.chat_id,
        )


def _new(key: str, agent_id: str) -> Session:
    now = time.time()
    return Session(
        f"{int(now * 1000):x}{uuid.uuid4().hex[:6]}", key, agent_id, started=now, updated=now, last_input=now
    )


def _end_event(
    session: Session, reason: events.SessionEndReason, heir: Session | None
) -> events.SessionEndEvent:
    return events.SessionEndEvent(
        session_id=session.id,
        session_key=session.key,
        message_count=session.message_count,
        duration_ms=(time.time() - session.started) * 1000,
        next_session_id=heir and heir.id,
        reason=reason,
    )
