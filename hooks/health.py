"""Whether a plugin's function works, judged by its latest calls."""

import time
from contextvars import ContextVar

from .budget import Expired

REPEATED = 3
STREAK_SECONDS = 60
RECOVERY_SECONDS = 10

is_judged: ContextVar[bool] = ContextVar("is_judged", default=True)
"""False while one of the host's notices is sent. What plugins make of an alert must not raise or clear the next."""


class Health:
    def __init__(self) -> None:
        self.has_worked = False
        self._failure = ""
        self._failed_at = 0.0
        self._streak = 0
        """Failures that came less than `STREAK_SECONDS` apart."""

    def worked(self) -> None:
        if not self.has_worked and is_judged.get():
            self.has_worked = True

    def failed(self, error: Exception) -> None:
        if is_judged.get():
            now = time.monotonic()
            self._streak = self._streak + 1 if now - self._failed_at < STREAK_SECONDS else 1
            self._failed_at = now
            self._failure = "timed out" if isinstance(error, Expired) else type(error).__name__
            self.has_worked = False

    @property
    def failure(self) -> str | None:
        """How it fails, if its last call did or several lately. Never the error's words, which may quote anything."""
        is_lately = self._streak >= REPEATED and time.monotonic() - self._failed_at < RECOVERY_SECONDS
        return self._failure if self._streak and (is_lately or not self.has_worked) else None
