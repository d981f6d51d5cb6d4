"""Puts due jobs into the inbox. Waiting jobs are rows in the store, and cost no memory and no timer."""

import asyncio
import contextlib
import logging
import time
from typing import TYPE_CHECKING, cast

from ...hooks import catalog, events
from ...hooks.messages import Conversation, Sender
from ..config import Config
from ..flow.duty import errand_job
from ..flow.errand import Errand
from ..store.schedules import Schedule, ScheduleTable
from ..tools.function import FunctionTool
from .heartbeat import beat_regularly
from .idleness import Idleness
from .job_run import Action, back_off, described, tell, tell_moved
from .timetable import SIGNAL, Timetable
from .timing import shown
from .tool import cron

if TYPE_CHECKING:
    from ..host import Host

log = logging.getLogger("replylane.schedules")

LOOK_SECONDS = 5  # in case a signal was missed, the clock was set, or the machine was suspended
FIND_CHAT_SECONDS = 10
BATCH = 100
MAX_RUNNING = 1000
LATE_SECONDS = 120
FRAME = (
    "[The job {id}, scheduled earlier, is due. It is now {now}.{late} Carry it out now. "
    "Your answer is sent to the chat; answer NO_REPLY to send nothing.]\n\n{prompt}"
)


class Scheduler:
    def __init__(self, host: "Host") -> None:
        self.idleness = Idleness(host)
        self._host = host
        self._table = ScheduleTable(host.store.db)
        self._woken = asyncio.Event()
        self._has_started = False

    async def run(self) -> None:
        """Runs from start to shutdown, and is cancelled and called again on each reload."""
        host, settings = self._host, self._host.config.settings
        host.signals[SIGNAL] = self._hear
        if host.hooks.has(catalog.CRON_RECONCILED):
            reason = "reload" if self._has_started else "startup"
            event = events.CronReconciledEvent(reason, settings.cron.enabled)
            host.hooks.emit(catalog.CRON_RECONCILED, event, host.gateway_context())
        self._has_started = True
        async with asyncio.TaskGroup() as loops:
            if settings.cron.enabled:
                loops.create_task(self._watch_jobs())
            if settings.heartbeat.every_minutes:
                loops.create_task(beat_regularly(host))
            if host.hooks.has(catalog.AGENT_IDLE):
                loops.create_task(self.idleness.watch())

    def tools(self, config: Config) -> list[FunctionTool]:
        return [FunctionTool(cron, audience="owners")] if config.settings.cron.enabled else []

    async def jobs(self) -> list[events.CronJob]:
        return [described(job) for job in await Timetable(self._host.store, self._host.config).jobs()]

    def wake(self) -> None:
        self._woken.set()

    def _hear(self, body: str) -> None:
        """Of a change by a `Timetable`, in any process."""
        action, _, id = body.partition(" ")

        async def pass_on() -> None:
            tell(self._host, cast(Action, action), id, await self._table.get(id))

        self.wake()
        if self._host.hooks.has(catalog.CRON_CHANGED):
            self._host.tasks.spawn(pass_on(), "cron_changed")

    async def _watch_jobs(self) -> None:
        while True:
            self._woken.clear()
            try:
                wait = await self._start_due()
            except Exception:  # one faulty job must not end the watch for all
                log.exception("a due job was not started")
                wait = LOOK_SECONDS
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(wait, LOOK_SECONDS)):
                    await self._woken.wait()

    async def _start_due(self) -> float:
        """Gives the seconds until there may be more."""
        (soonest, running), now = await self._table.outlook(), time.time()
        if soonest is None or running >= MAX_RUNNING:
            return LOOK_SECONDS
        if soonest <= now:
            due = await self._table.due(now, min(BATCH, MAX_RUNNING - running))
            await asyncio.gather(*map(self._start, due))
        return soonest - now

    async def _start(self, schedule: Schedule) -> None:
        host = self._host
        try:
            to = schedule.conversation = await self._chat_of(schedule)
        except Exception as error:
            cause = host.secrets.mask(str(error) or type(error).__name__)
            back_off(schedule, f"its chat was not found: {cause}", None)
            if (await self._table.save(schedule))[0]:
                tell_moved(host, schedule)
            return
        agent_id = host.config.agent_for(to, host.accounts.of(to).home(to))
        own_session = f"agent:{agent_id}:cron:{schedule.id}" if schedule.session == "fresh" else None
        job = errand_job(
            host,
            Errand("cron", schedule.id, agent_id, own_session, schedule.tools),
            _prompt(schedule),
            run=str(schedule.version),
            to=to,
            sender=Sender(schedule.creator.sender_id),
            chat_type=schedule.chat_type,
        )
        schedule.run_id = job.id
        with host.store.db.atomic():  # if another write came first, `JobRun.begin` drops the job
            self._table.save(schedule)
            written = host.conversations.enqueue(job)
        await written

    async def _chat_of(self, schedule: Schedule) -> Conversation:
        """Raises if its account is gone."""
        if to := schedule.conversation:
            self._host.accounts.of(to)
            return to
        async with asyncio.timeout(FIND_CHAT_SECONDS):
            return await self._host.accounts.direct_chat(schedule.creator)


def _prompt(schedule: Schedule) -> str:
    now, due, zone = time.time(), schedule.due or 0, schedule.timezone
    late = f" It is late: it was due on {shown(due, zone)}." if now - due > LATE_SECONDS else ""
    return FRAME.format(id=schedule.id, now=shown(now, zone), late=late, prompt=schedule.prompt)
