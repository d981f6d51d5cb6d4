"""One run of a scheduled job, and what becomes of the job afterwards."""

import logging
import time
from typing import TYPE_CHECKING, Any, Literal

from ...dispatcher.normalize import clean
from ...dispatcher.payloads import as_payload
from ...hooks import catalog, events
from ...hooks.dispatch import PayloadLike
from ...hooks.messages import Presentation, ReplyPayload
from ..flow.contexts import turn_context
from ..flow.duty import Duty
from ..store.database import Written
from ..store.schedules import Schedule, ScheduleTable
from .timing import next_run

if TYPE_CHECKING:
    from ..host import Host

log = logging.getLogger("replylane.schedules")

BACKOFF_SECONDS = (30, 60, 300, 900, 3600)
MAX_FAILURES = 10

Action = Literal["added", "updated", "removed", "started", "finished", "scheduled"]


def described(schedule: Schedule) -> events.CronJob:
    return events.CronJob(
        id=schedule.id,
        name=schedule.name,
        kind=schedule.kind,
        schedule=schedule.when,
        prompt=schedule.prompt,
        enabled=schedule.state != "disabled",
        timezone=schedule.timezone,
        conversation=schedule.conversation,
        next_run_at_ms=int(schedule.next_run * 1000) if schedule.next_run else None,
    )


def tell(host: "Host", action: Action, id: str, schedule: Schedule | None, **details: Any) -> None:
    if host.hooks.has(catalog.CRON_CHANGED):
        job = schedule and described(schedule)
        event = events.CronChangedEvent(action, id, job, job and job.next_run_at_ms, **details)
        host.hooks.emit(catalog.CRON_CHANGED, event, host.gateway_context())


def tell_moved(host: "Host", schedule: Schedule) -> None:
    if schedule.disabled_because:
        log.warning("the job %s is disabled: %s", schedule.id, schedule.disabled_because)
    tell(host, "updated" if schedule.disabled_because else "scheduled", schedule.id, schedule)


def back_off(schedule: Schedule, error: str, usual: float | None) -> None:
    """Count a failure. The job runs next at its `usual` time, if it has one and that is late enough."""
    schedule.failures, schedule.last_status, schedule.last_error = schedule.failures + 1, "error", error
    wait = BACKOFF_SECONDS[min(schedule.failures, len(BACKOFF_SECONDS)) - 1]
    schedule.due = max(usual or 0, time.time() + wait)
    if schedule.failures >= MAX_FAILURES:
        schedule.disabled_because = f"{MAX_FAILURES} runs in a row failed, the last because {error}"


class JobRun(Duty):
    _schedule: Schedule
    _written: Written

    @property
    def _table(self) -> ScheduleTable:
        return ScheduleTable(self.host.store.db)

    async def begin(self) -> bool:
        exchange, self._began = self.exchange, time.perf_counter()
        schedule = await self._table.get(self.errand.id)
        if schedule is None or schedule.run_id != exchange.job.id:
            return False
        self._schedule, self._apology = schedule, None
        if reason := await exchange.lost_access():
            schedule.disabled_because = f"its creator has no access: {reason}"
        elif not self.host.config.settings.cron.enabled:
            exchange.stop("cron.enabled is false")
        elif schedule.tools is not None and "cron" not in self.host.tools.available_to(exchange):
            schedule.disabled_because = "its creator may no longer use the cron tool"
            self._apology = "is turned off, because you may no longer schedule jobs here."
        if schedule.disabled_because:
            exchange.stop(schedule.disabled_because)
        elif not exchange.job.has_steps:
            tell(self.host, "started", schedule.id, schedule)
            if schedule.session == "fresh":  # only the latest run's transcript is kept
                for session in await self.host.store.sessions.find(exchange.session_key):
                    self.host.store.sessions.delete(session)
        return True

    async def decide(self, reply: PayloadLike | None) -> PayloadLike | None:
        exchange, schedule, now = self.exchange, self._schedule, time.time()
        usual = next_run(schedule, max(now, schedule.due or 0))  # the clock may have been set back
        schedule.run_id, schedule.last_run = None, now
        if exchange.error and not exchange.stopped_because:
            back_off(schedule, exchange.error, usual)
            reply = None
            if schedule.disabled_because:
                self._apology = f"failed {MAX_FAILURES} times in a row, and is turned off."
            elif schedule.failures == 1:
                self._apology = f"did not finish ({exchange.error}). I will try again."
        else:
            schedule.last_status = "skipped" if exchange.stopped_because else "ok"
            schedule.last_error, schedule.failures = exchange.stopped_because, 0
            is_off = schedule.disabled_because or not self.host.config.settings.cron.enabled
            is_postponed = exchange.stopped_because and is_off  # so an `at` job is kept
            schedule.due = usual or (schedule.due if is_postponed else None)
        if self._apology:
            text = f'The scheduled job "{schedule.name}" {self._apology}'
            reply = ReplyPayload(text, is_error=True, presentation=Presentation(plain=True))
        self._has_reply = reply is not None and not clean(as_payload(reply)).skip
        exchange.is_forgettable = schedule.session == "main" and not (self._has_reply or exchange.error)
        return reply

    def write(self) -> None:
        schedule = self._schedule
        self._written = self._table.save(schedule) if schedule.due else self._table.delete(schedule.id)

    async def report(self) -> None:
        host, exchange, schedule = self.host, self.exchange, self._schedule
        if (await self._written)[0]:  # otherwise it was removed while it ran
            if schedule.due:
                tell_moved(host, schedule)
            else:
                tell(host, "removed", schedule.id, schedule)
        host.scheduler.wake()
        status = schedule.last_status
        outcome = "completed" if status == "ok" else "failed" if status == "error" else "cancelled"
        event = events.TaskOutcomeEvent(
            "task", outcome, exchange.run_id, exchange.agent_id, {"job_id": schedule.id}
        )
        host.hooks.emit(catalog.TASK_OUTCOME, event, turn_context(exchange, None))
        if schedule.session == "fresh":
            await host.sessions.archive(exchange.session_key)
        ms = (time.perf_counter() - self._began) * 1000
        host.tasks.spawn(self._report_delivery(ms), f"the delivery of job {schedule.id}")

    async def _report_delivery(self, ms: float) -> None:
        schedule, delivery = self._schedule, "not-requested"
        if self._has_reply:
            receipt = await self.exchange.dispatcher.wait_for_idle()
            if receipt.has_pending_delivery:
                delivery = "unknown"
            elif receipt.any_visible_delivered:
                delivery = "delivered"
                if schedule.undelivered:
                    await self._count_undelivered(0)
            else:
                delivery = "not-delivered"
                await self._count_undelivered(schedule.undelivered + 1)
        details = {"duration_ms": ms, "status": schedule.last_status, "error": schedule.last_error}
        tell(self.host, "finished", schedule.id, schedule, delivery_status=delivery, **details)

    async def _count_undelivered(self, count: int) -> None:
        """A job whose reader has blocked the bot would otherwise spend money for ever."""
        schedule = await self._table.get(self.errand.id)
        if schedule and schedule.state == "waiting":
            schedule.undelivered = count
            if count >= MAX_FAILURES:
                schedule.disabled_because = f"{MAX_FAILURES} answers in a row were not delivered"
            if (await self._table.save(schedule))[0] and schedule.disabled_because:
                tell_moved(self.host, schedule)
