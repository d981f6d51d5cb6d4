"""A message that no model can answer now. It stays in the store, and keeps its place but no turn slot."""

import asyncio
import contextlib
import time
from collections.abc import Sequence
from itertools import takewhile

from ...hooks.language import _
from ..models.health import Health, Waiter, WaitingLine
from ..store.inbox import InboxTable
from ..store.values import time_of
from .active import ActiveMessage, notice

NOTICE_AFTER_SECONDS = 15
WAIT_SECONDS = 24 * 3600
LOOK_SECONDS = 5
MAX_REPEATS = 20
LONGEST_BACKOFF_SECONDS = 30
WAITING = _(
    "My model is not available right now. I have your message and will answer when it is back. /stop cancels it."
)
GAVE_UP = _("My model could not answer that message, so I have set it aside for the bot's operator.")
NEW_LATER = _(
    "I will start a new conversation after the messages that wait for my model. /stop cancels yours."
)
TOO_LATE = "no model could answer it for 24 hours"
CHOKES = "the model keeps failing on it, though it answers other requests"


def reason_to_give_up(active: ActiveMessage, healths: Sequence[Health]) -> str | None:
    since = active.item.waiting_since
    if since and time.time() - since >= WAIT_SECONDS:
        return TOO_LATE
    is_limited = any(health.failure == "rate_limit" for health in healths)  # that strikes anyone
    return CHOKES if active.setbacks.repeats >= MAX_REPEATS and not is_limited else None


def may_pass(active: ActiveMessage) -> bool:
    """Commands pass a parked message. A reset would take the history from those before it, so it keeps its place."""
    if active.command not in ("new", "reset"):
        return active.command is not None
    turns = active.queue.turns
    ahead = (turns.parked, *takewhile(lambda each: each is not active, turns.waiting))
    return not any(each and not each.command and each.session_key == active.session_key for each in ahead)


def tell_if_delayed(active: ActiveMessage) -> None:
    """Every command gets a word at once, even one that has to wait."""
    if active.queue.turns.parked and active.command and not (active.item.was_told or may_pass(active)):
        active.item.was_told = True
        active.tell_meanwhile(notice(NEW_LATER))


class OutageWaits:
    def __init__(self, inbox: InboxTable, line: WaitingLine) -> None:
        self._inbox = inbox
        self._line = line

    def begin(self, active: ActiveMessage) -> None:
        active.pause()
        if active.item.waiting_since is None:
            active.item.waiting_since = time.time() - active.clock.excused
            self._inbox.rewrite(active.item)

    async def wait(self, active: ActiveMessage, healths: Sequence[Health]) -> None:
        """Until it is worth another try, it is stopped, or its time is up."""
        since, repeats = active.item.waiting_since or time.time(), active.setbacks.repeats
        waiter = Waiter(healths, active.setbacks, active.wake)
        backoff = min(2**repeats - 1, LONGEST_BACKOFF_SECONDS)
        joining = asyncio.get_running_loop().call_later(backoff, self._line.add, waiter)
        try:
            while not active.wake_signal.is_set() and time.time() - since < WAIT_SECONDS:
                pause = min(self._tell_when_due(active), since + WAIT_SECONDS - time.time())
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(pause):
                        await active.wake_signal.wait()
        finally:
            joining.cancel()
            self._line.remove(waiter)

    async def hold(self, active: ActiveMessage, reason: str) -> None:
        """Those behind it have waited too. If the operator retries it, its wait starts afresh."""
        item, waiting = active.item, active.queue.turns.waiting
        for each in waiting if reason == TOO_LATE else ():
            each.item.waiting_since = max(item.waiting_since or 0, time_of(each.item.id))
            each.item.was_told = item.was_told
            self._inbox.rewrite(each.item)
        item.waiting_since = None
        item.was_told = False
        active.trace.note("queue", "", f"held: {reason}")
        await active.conclude(notice(GAVE_UP), held_because=reason)

    def _tell_when_due(self, active: ActiveMessage) -> float:
        """Gives the seconds until the next look. Nobody is told of a job, but someone may write behind it."""
        typed = (each for each in (active, *active.queue.turns.waiting) if not each.item.background)
        first = next((each for each in typed if not each.command), None)
        if first is None or first.item.was_told:
            return LOOK_SECONDS
        since = first.item.waiting_since or max(time_of(first.item.id), active.item.waiting_since or 0)
        if (left := since + NOTICE_AFTER_SECONDS - time.time()) > 0:
            return min(left, LOOK_SECONDS)
        first.item.was_told = True
        first.tell_meanwhile(notice(WAITING))
        return LOOK_SECONDS
