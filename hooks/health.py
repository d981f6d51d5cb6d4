"""Whether a plugin's function works, judged by its latest calls."""

import contextlib
import time
import traceback
from collections.abc import Generator
from contextvars import ContextVar
from typing import NamedTuple

from .budget import Expired
from .tracing import current_trace

REPEATED = 3
STREAK_SECONDS = 60
RECOVERY_SECONDS = 10

is_judged: ContextVar[bool] = ContextVar("is_judged", default=True)
"""False while one of the host's notices is sent. What plugins make of an alert must not raise or clear the next."""


class LastError(NamedTuple):
    at: float
    kind: str
    words: str
    """Like `traceback`, they may quote anything: mask them, and store them nowhere."""
    traceback: str
    trace_id: int | None


class Health:
    def __init__(self) -> None:
        self.calls = 0
        self.failures = 0
        self.total_ms = 0.0
        self.slowest_ms = 0.0
        self.last_error: LastError | None = None
        self.has_worked = False
        self._failure = ""
        self._failed_at = 0.0
        self._streak = 0
        """Failures that came less than `STREAK_SECONDS` apart."""

    def count(self, ms: float) -> None:
        self.calls += 1
        self.total_ms += ms
        if ms > self.slowest_ms:
            self.slowest_ms = ms

    @contextlib.contextmanager
    def counting(self) -> Generator[None]:
        began = time.perf_counter()
        try:
            yield
        finally:
            self.count((time.perf_counter() - began) * 1000)

    def worked(self) -> None:
        if not self.has_worked and is_judged.get():
            self.has_worked = True

    def failed(self, error: Exception) -> None:
        kind = "timed out" if isinstance(error, Expired) else type(error).__name__
        report, trace = traceback.TracebackException.from_exception(error), current_trace.get()
        words = "".join(report.format_exception_only()).strip()
        self.failures += 1
        self.last_error = LastError(
            time.time(), kind, words, "".join(report.format()), trace.id if trace else None
        )
        if is_judged.get():
            now = time.monotonic()
            self._streak = self._streak + 1 if now - self._failed_at < STREAK_SECONDS else 1
            self._failed_at = now
            self._failure = kind
            self.has_worked = False

    @property
    def failure(self) -> str | None:
        """How it fails, if its last call did or several lately. Never the error's words, which may quote anything."""
        is_lately = self._streak >= REPEATED and time.monotonic() - self._failed_at < RECOVERY_SECONDS
        return self._failure if self._streak and (is_lately or not self.has_worked) else None
