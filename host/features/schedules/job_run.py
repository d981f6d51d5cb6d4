"""One run of a scheduled job, and what becomes of the job afterwards."""

import time
from collections.abc import Callable
from typing import Literal

from msgspec.structs import replace

from ....dispatcher.normalize import clean
from ....dispatcher.payloads import as_payload
from ....hooks import catalog, events
from ....hooks.language import Text, _, ngettext
from ....hooks.messages import Presentation, ReplyPayload
from ...agent import untrusted
from ...agent.contexts import turn_context
from ...agent.request import TurnResult
from ...agent.state import TurnServices
from ...inbound.active import ActiveMessage
from ...inbound.background import BackgroundHandler
from ...store.database import Written
from .events import JobEvents
from .table import Job, JobTable
from .timing import next_run

BACKOFF_SECONDS = (30, 60, 300, 900, 3600)
MAX_FAILURES = 10
WITHOUT_ERROR = {
    "delayed": "the answer could not be sent at once, and was kept for a retry",
    "not delivered": "a plugin stopped the answer",
}


def back_off(job: Job, error: str, usual: float | None) -> None:
    """Count a failure. The job runs next at its `usual` time, if it has one and that is late enough."""
    job.failures += 1
    job.last_status = "error"
    job.last_error = error
    wait = BACKOFF_SECONDS[min(job.failures, len(BACKOFF_SECONDS)) - 1]
    job.due = max(usual or 0, time.time() + wait)
    if job.failures >= MAX_FAILURES:
        job.disabled_because = f"{MAX_FAILURES} runs in a row failed, the last because {error}"


class JobRun(BackgroundHandler):
    _job: Job
    _written: Written

    def __init__(
        self, agent: TurnServices, job_events: JobEvents, wake: Callable[[], None], active: ActiveMessage
    ) -> None:
        super().__init__(active)
        self._agent = agent
        self._events = job_events
        self._wake = wake
        self._table = JobTable(agent.store.db)
        self._began = time.perf_counter()
        self._apology: Text | None = None
        self._has_reply = False

    @property
    def _is_enabled(self) -> bool:
        return self._agent.setup().config.settings.cron.enabled

    @property
    def _is_fresh(self) -> bool:
        """As it was when the run began."""
        return self.background.session_key is not None

    async def begin(self) -> bool:
        active = self.active
        job = await self._table.get(self.background.id)
        if job is None or job.run_id != active.item.id:
            return False
        self._job = job
        refusal = await active.recheck_access()
        if refusal:
            job.disabled_because = f"its creator has no access: {refusal}"
        elif not self._is_enabled:
            active.stop("cron.enabled is false")
        elif job.tools is not None and "cron" not in self._agent.setup().toolbox.available_to(
            active.request()
        ):
            job.disabled_because = "its creator may no longer use the cron tool"
            self._apology = _("is turned off, because you may no longer schedule jobs here.")
        if job.disabled_because:
            active.stop(job.disabled_because)
        elif not active.item.has_steps:
            self._events.tell("started", job.id, job)
            if self._is_fresh:  # only the latest run's transcript is kept
                for session in await self._agent.store.sessions.find(active.session_key):
                    self._agent.store.sessions.delete(session)
        return True

    async def decide(self, result: TurnResult) -> TurnResult:
        job = await self._table.end_run(self._job)
        job.disabled_because = self._job.disabled_because
        self._job = job
        stopped, reply = self.active.stopped, result.reply
        job.last_run_id = job.run_id
        job.run_id = None
        job.last_run = time.time()
        usual = next_run(job, max(job.last_run, job.due or 0))  # the clock may have been set back
        job.is_trial = False
        if result.failure and not stopped:
            back_off(job, result.failure.reason, usual)
            reply = None
            if job.disabled_because:
                self._apology = ngettext(
                    "failed {count} time in a row, and is turned off.",
                    "failed {count} times in a row, and is turned off.",
                    MAX_FAILURES,
                )
            elif job.failures == 1:
                self._apology = _(
                    "did not finish ({reason}). I will try again.", reason=result.failure.reason
                )
        else:
            job.last_status = "skipped" if stopped else "ok"
            job.last_error = stopped and stopped.reason
            job.failures = 0
            is_postponed = stopped and (
                job.disabled_because or not self._is_enabled
            )  # so an `at` job is kept
            job.due = usual or (job.due if is_postponed else None)
        if self._apology:
            text = _('The scheduled job "{name}" {ending}', name=job.name, ending=self._apology)
            reply = ReplyPayload(text, is_error=True, presentation=Presentation(plain=True))
        self._has_reply = reply is not None and not clean(as_payload(reply)).skip
        # With no tool call it has neither checked a condition nor sent anything, and there is no later run.
        if reply and not (self._has_reply or self.active.item.has_steps) and job.kind == "at":
            reply = ReplyPayload(
                _("Reminder: {text}", text=job.prompt), presentation=Presentation(plain=True)
            )
            self._has_reply = True
        if self._has_reply and self._is_fresh:
            dispatcher = self.active.dispatcher
            dispatcher.origin = replace(dispatcher.origin, aside=await self._trust())
        is_forgettable = not (self._is_fresh or self._has_reply or result.failure)
        return replace(result, reply=reply, is_forgettable=is_forgettable)

    async def _trust(self) -> Literal["trusted", "untrusted"]:
        is_exposed = await untrusted.is_run_marked(self._agent.store.state, self.background.id)
        return "untrusted" if is_exposed else "trusted"

    def write(self) -> None:
        job = self._job
        self._written = self._table.save(job) if job.due else self._table.delete(job.id)

    async def report(self) -> None:
        request, job = self.active.request(), self._job
        [was_there] = await self._written  # unless it was removed while it ran
        if was_there and job.due:
            self._events.tell_moved(job)
        elif was_there:
            self._events.tell("removed", job.id, job)
        self._wake()
        outcome = (
            "completed"
            if job.last_status == "ok"
            else "failed"
            if job.last_status == "error"
            else "cancelled"
        )
        event = events.TaskOutcomeEvent("task", outcome, request.run_id, request.agent_id, {"job_id": job.id})
        model = self.active.model
        self._agent.hooks.emit(
            catalog.TASK_OUTCOME,
            event,
            turn_context(request, self.active.session_id, model_id=model and model.name),
        )
        if self._is_fresh:
            await self._agent.sessions.archive(request.session_key)
        ms = (time.perf_counter() - self._began) * 1000
        self._agent.tasks.spawn(self._report_delivery(ms), f"the delivery of job {job.id}")

    async def _report_delivery(self, ms: float) -> None:
        job, delivery = self._job, "not-requested"
        if self._has_reply:
            receipt = await self.active.dispatcher.wait_for_idle()
            if receipt.has_pending_delivery:
                delivery = "unknown"
                await self._note_delivery("delayed", job.undelivered)
            elif receipt.any_visible_delivered:
                delivery = "delivered"
                if job.undelivered:
                    await self._note_delivery(None, 0)
            else:
                delivery = "not-delivered"
                await self._note_delivery("not delivered", job.undelivered + 1)
        details = {"duration_ms": ms, "status": job.last_status, "error": job.last_error}
        self._events.tell("finished", job.id, job, delivery_status=delivery, **details)

    async def _note_delivery(self, status: Literal["delayed", "not delivered"] | None, count: int) -> None:
        """A job whose reader has blocked the bot would otherwise spend money for ever."""
        job = await self._table.get(self.background.id)
        if job and job.state in ("waiting", "paused"):
            if status and job.last_status == "ok":
                error = self.active.dispatcher.last_error
                cause = (str(error) or type(error).__name__) if error else WITHOUT_ERROR[status]
                job.last_status, job.last_error = status, self._agent.secrets.mask(cause)
            job.undelivered = count
            if count >= MAX_FAILURES:
                job.disabled_because = f"{MAX_FAILURES} answers in a row were not delivered"
            [was_saved] = await self._table.save(job)
            if was_saved and job.disabled_because:
                self._events.tell_moved(job)
