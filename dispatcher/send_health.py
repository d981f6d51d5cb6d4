"""Whether an account can send, judged by its latest attempts."""

import time

from ..hooks.channel import NotSent, Refused

IN_A_ROW = 3
LONG_PAUSE_SECONDS = 60
OVERDUE_SECONDS = 5


class SendHealth:
    def __init__(self) -> None:
        self.has_worked = False
        self.failing_since: float | None = None
        self.reason = ""
        self.unanswered: dict[int, float] = {}
        """When each send that is under way began, of those since the latest that worked."""
        self._failures = 0
        self._refusing: set[str] = set()

    @property
    def overdue_since(self) -> float | None:
        """A platform that hangs fails no send until its deadline, long after anyone can tell."""
        since = min(self.unanswered.values(), default=None)
        return since if since and time.time() - since >= OVERDUE_SECONDS else None

    def worked(self) -> None:
        self.unanswered.clear()
        if not self.has_worked:
            self.has_worked = True
            self.failing_since = None
            self._failures = 0
            self._refusing.clear()

    def failed(self, chat_id: str, error: Exception) -> None:
        """A refusal may be about one message or one chat, so those count only from different chats."""
        self.has_worked = False
        self.reason = str(error) or type(error).__name__
        if not isinstance(error, Refused):
            self._failures += 1
        elif len(self._refusing) < IN_A_ROW:
            self._refusing.add(chat_id)
        is_paused = isinstance(error, NotSent) and (error.retry_after or 0) >= LONG_PAUSE_SECONDS
        if is_paused or max(self._failures, len(self._refusing)) >= IN_A_ROW:
            self.failing_since = self.failing_since or time.time()
