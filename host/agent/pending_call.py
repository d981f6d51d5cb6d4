"""Knows, through restarts, whether a turn's next tool call has reached its tool, and which question it waits for.

A recorded call with no result counts as started, unless a mark says that it is still at its gate.
"""

import asyncio
from collections.abc import Sequence

from ...hooks.events import ApprovalRequest
from ...hooks.messages import Record
from ...hooks.models import ChatMessage
from ..store.approvals import Question
from ..store.retention import DAY, HELD_DAYS
from ..store.state import StateTable
from .approvals import Approvals
from .history import NO_RESULT, NOT_STARTED, stand_in, unanswered

SCOPE = "gate"


class _Mark(Record, frozen=True):
    steps: int
    """How many steps come before the call's result."""
    question: Question | None = None


class PendingCall:
    def __init__(self, state: StateTable, approvals: Approvals, run_id: str) -> None:
        self.may_have_started = False
        self.question: Question | None = None
        """What the call has asked, until that is resolved."""
        self.request: ApprovalRequest | None = None
        """Set while the call waits for an owner."""
        self._state = state
        self._approvals = approvals
        self._run_id = run_id
        self._mark: _Mark | None = None

    async def resume(self, steps: Sequence[ChatMessage]) -> None:
        if unanswered(steps):
            self.may_have_started = True
            self._mark = await self._state.get(SCOPE, self._run_id, _Mark)
            if self._mark and self._mark.steps == len(steps):
                self.may_have_started = False
                self.question = self._mark.question

    def mark(self, steps: Sequence[ChatMessage]) -> None:
        """Record that the next call has not started."""
        self._save(_Mark(len(steps), self.question))

    async def start(self) -> None:
        """Await it just before the tool, which must not run if this fails."""
        if mark := self._mark:
            try:
                await self._state.delete(SCOPE, self._run_id)
            except asyncio.CancelledError:
                self._save(mark)
                raise
            self._mark = None
        self.may_have_started = True

    def withdraw(self) -> None:
        """The call needs no answer any more."""
        if self.question:
            self._approvals.close(self.question, "cancelled")
        if self.request:
            self._approvals.report(self.request, "cancelled")
        self.question = self.request = None

    def end(self) -> None:
        """The call has its result."""
        self.withdraw()
        self.may_have_started = False

    def end_turn(self, steps: Sequence[ChatMessage]) -> list[ChatMessage]:
        """Gives results for the calls that have none. A turn that a restart will take up has not ended."""
        self.withdraw()
        if self._mark:
            self._state.delete(SCOPE, self._run_id)
        return [
            stand_in(call.id, NO_RESULT if self.may_have_started and position == 0 else NOT_STARTED)
            for position, call in enumerate(unanswered(steps))
        ]

    def _save(self, mark: _Mark) -> None:
        self._mark = mark
        self._state.set(SCOPE, self._run_id, mark, HELD_DAYS * DAY)
