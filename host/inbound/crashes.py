"""Finds a message that kills the host, without blaming those that only happened to be running.

Work on a message is marked before it begins, so a mark that is still there at a restart is a strike. From then on the
mark is lifted while the message waits for its model. The last strike must be its own: before that, it runs alone.
"""

import asyncio
import contextlib
import logging
from collections.abc import AsyncGenerator, Callable, Generator

from ...hooks.language import _
from ..runtime.tasks import is_cancelled
from ..store.database import Written
from ..store.inbox import InboxItem, InboxTable
from .active import FAILED, ActiveMessage, notice

MAX_STRIKES = 3
CROWD_STRIKES = 5
"""In a crowd, some suspect is running at nearly any crash, so one crash alone proves little."""
FEW = 3
MAX_STARTS = 20
ALONE_SECONDS = 30
SET_ASIDE = _("I could not process that message, and have set it aside for the bot's operator.")

log = logging.getLogger("replylane.flow")


def crash_reason(item: InboxItem) -> str:
    return f"it was running at each of {item.starts} crashes"


def _may_kill_by_its_answer(item: InboxItem) -> bool:
    """So many crashes, and so few strikes: they come while a model answers."""
    return item.starts >= MAX_STARTS // 2


def _is_suspect(item: InboxItem) -> bool:
    _, strikes = item.marked_from or (item.starts, item.strikes)
    return strikes >= MAX_STRIKES - 1 or _may_kill_by_its_answer(item)


class CrashWatch:
    def __init__(self, inbox: InboxTable, count_busy: Callable[[], int]) -> None:
        self._count_busy = count_busy
        self._inbox = inbox
        self._one_by_one = asyncio.Lock()
        self._sole: tuple[InboxItem, asyncio.TimerHandle] | None = None

    def resume(self, active: ActiveMessage) -> None:
        """Call it as the message is read from the store. By its turn, the crowd that it came in may have gone."""
        active.came_in_crowd = self._count_busy() > FEW

    def is_deadly(self, active: ActiveMessage) -> bool:
        allowed = CROWD_STRIKES if active.came_in_crowd or self._count_busy() > FEW else MAX_STRIKES
        return active.item.strikes >= allowed or active.item.starts >= MAX_STARTS

    async def begin(self, active: ActiveMessage, *, reads_next: bool = False) -> bool:
        """Await it before running anything that could crash the host. False if the message is set aside.

        A caller that `reads_next` from the store waits for the mark with that, which saves a round trip.
        """
        if active.item.marked_from is not None:
            return True
        if self.is_deadly(active):
            reason = crash_reason(active.item)
            log.error("message %d is set aside: %s", active.item.id, reason)
            active.trace.note("queue", "", f"held: {reason}")
            await active.conclude(notice(SET_ASIDE), held_because=reason)
            return False
        marked = self._mark(active.item)
        if not reads_next:
            await marked
        return True

    @contextlib.contextmanager
    def never_stranded(self, active: ActiveMessage) -> Generator[None]:
        """Whatever goes wrong in the block, the message ends with a notice or is taken up again."""
        try:
            yield
        except (Exception, asyncio.CancelledError) as error:
            active.abort_signal.set()
            if is_cancelled():
                self.unmark(active.item)
                active.release()
                raise
            log.exception("message %d failed", active.item.id)
            active.trace.note("queue", "", f"failed ({type(error).__name__})")
            if active.is_concluded or active.item.background:
                active.release()
                active.queue.start_again(active.item)
            else:
                active.conclude(notice(FAILED))

    def _mark(self, item: InboxItem) -> Written:
        item.marked_from = item.starts, item.strikes
        item.starts += 1
        item.strikes += 1
        return self._inbox.mark(item)

    def unmark(self, item: InboxItem) -> None:
        """Work on it stops in good order: at a shutdown, or to wait out an outage."""
        if item.marked_from and item.phase != "held":
            item.starts, item.strikes = item.marked_from
            item.marked_from = None
            self._inbox.save_phase(item)

    @contextlib.asynccontextmanager
    async def waiting_for_model(self, item: InboxItem) -> AsyncGenerator[None]:
        """Answers are slow, so a crash from elsewhere mostly falls here. It is no strike, and others may go on."""
        if item.starts <= 1:  # a first mark is not worth two commits, as it alone sets nothing aside
            yield
            return
        item.strikes -= 1
        try:
            await self._inbox.save_phase(item)
            if not _may_kill_by_its_answer(item):
                self._let_others_on(item)
            yield
        finally:
            item.strikes += 1
        if _is_suspect(item):
            await self._become_sole(item)
        await self._inbox.save_phase(item)

    @contextlib.asynccontextmanager
    async def waiting_for_owner(self, item: InboxItem) -> AsyncGenerator[None]:
        """Nothing of it runs meanwhile, so no number of crashes counts against it."""
        self.unmark(item)
        self._let_others_on(item)
        yield
        if _is_suspect(item):
            await self._become_sole(item)
        await self._mark(item)

    def pass_intake(self, item: InboxItem) -> None:
        """Its turn starts with a clean record. If nothing was marked, the turn's own mark saves that."""
        item.phase = "turn"
        item.starts = item.strikes = 0
        if item.marked_from:
            item.marked_from = None
            self._inbox.save_phase(item)

    @contextlib.asynccontextmanager
    async def trial(self, item: InboxItem) -> AsyncGenerator[None]:
        """Held around work on the item. A suspect keeps other suspects waiting, though not for a whole long turn."""
        if _is_suspect(item):
            await self._become_sole(item)
        try:
            yield
        finally:
            self._let_others_on(item)

    async def _become_sole(self, item: InboxItem) -> None:
        if not (self._sole and self._sole[0] is item):
            await self._one_by_one.acquire()
            self._sole = item, asyncio.get_running_loop().call_later(ALONE_SECONDS, self._let_others_on, item)

    def _let_others_on(self, item: InboxItem) -> None:
        if self._sole and self._sole[0] is item:
            self._sole[1].cancel()
            self._sole = None
            self._one_by_one.release()
