"""Collects what the layers note about each message, and writes it to the store a moment later."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Callable

from ...dispatcher.secrets import Secrets
from ...hooks.messages import Conversation
from ...hooks.tracing import Details
from ..config import ConfigSource
from . import Store
from .traces import TraceStep, sender_key

FLUSH_AFTER_SECONDS = 0.1
MAX_PENDING = 20_000  # reached only while the store is away
MAX_STEPS = 400


class MessageTrace:
    __slots__ = ("_tracer", "conversation", "id", "sender")

    def __init__(self, tracer: "Tracer", id: int, conversation: str, sender: str) -> None:
        self.id = id
        self.conversation = conversation
        self.sender = sender
        self._tracer = tracer

    @property
    def person(self) -> str | None:
        return sender_key(self.conversation, self.sender) if self.sender else None

    def note(
        self, step: str, who: str, outcome: str, ms: float | None = None, details: Details | None = None
    ) -> None:
        self._tracer.add(self, step, who, outcome, ms, details)


class Tracer:
    def __init__(self, store: Store, secrets: Secrets, config: ConfigSource) -> None:
        self.totals = Counter[tuple[str, str]]()
        """By step and the first word of its outcome, since the host started."""
        self.total_ms = defaultdict[tuple[str, str], float](float)
        self.export: Callable[[MessageTrace, TraceStep, Details | None], None] | None = None
        self._store = store
        self._secrets = secrets
        self._config = config
        self._pending: dict[int, tuple[MessageTrace, list[tuple[object, ...]]]] = {}
        self._timer: asyncio.TimerHandle | None = None

    def trace(self, id: int, conversation: Conversation, sender: str | None) -> MessageTrace:
        """Traces with one id add up, across restarts and hosts."""
        return MessageTrace(self, id, conversation.key, sender or "")

    def add(
        self,
        trace: MessageTrace,
        step: str,
        who: str,
        outcome: str,
        ms: float | None,
        details: Details | None,
    ) -> None:
        if self.export:
            self.export(trace, TraceStep(time.time(), step, who, outcome, ms), details)
        kind = (step, outcome.partition(" ")[0].rstrip(":"))
        self.totals[kind] += 1
        self.total_ms[kind] += ms or 0
        if (entry := self._pending.get(trace.id)) is None:
            if len(self._pending) >= MAX_PENDING or not self._config().settings.retention.traces:
                return
            entry = self._pending[trace.id] = (trace, [])
            self._timer = self._timer or asyncio.get_running_loop().call_later(
                FLUSH_AFTER_SECONDS, self._tick
            )
        if len(entry[1]) < MAX_STEPS:
            entry[1].append((time.time(), step, who, self._secrets.mask(outcome)[:300], ms and round(ms, 2)))

    def flush(self) -> None:
        if self._timer:
            self._timer.cancel()
        pending, self._pending, self._timer = self._pending, {}, None
        self._store.traces.append(  # in one order on all hosts, so that they cannot deadlock
            [(id, trace.conversation, trace.sender, steps) for id, (trace, steps) in sorted(pending.items())]
        )

    def _tick(self) -> None:
        if self._store.db.trouble:
            self._timer = asyncio.get_running_loop().call_later(1, self._tick)
        else:
            self.flush()
