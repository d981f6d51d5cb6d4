"""Where every layer says what it did with the current message. Never pass message text or a secret."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Protocol

Attributes = dict[str, str | int | float | tuple[str, ...] | None]
Details = Callable[[], Attributes]
"""Gives the attributes of a step's span. It is called only if spans are exported."""


class Trace(Protocol):
    @property
    def id(self) -> int: ...

    def note(
        self, step: str, who: str, outcome: str, ms: float | None = None, details: Details | None = None
    ) -> None:
        """For example `note("message_sending", "redact", "changed", 0.4)`."""


current_trace: ContextVar[Trace | None] = ContextVar("current_trace", default=None)


def note(step: str, who: str, outcome: str, ms: float | None = None, details: Details | None = None) -> None:
    if (trace := current_trace.get()) is not None:
        trace.note(step, who, outcome, ms, details)
