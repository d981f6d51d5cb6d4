"""Tells `cron_changed` what happens to jobs, and the owners when one is disabled."""

import logging
from collections.abc import Callable
from typing import Any, Literal

from ....hooks import catalog, events
from ....hooks.runner import HookRunner
from ...store.alerts import AlertTable
from .alerts import cause_of, text_of
from .table import Job

log = logging.getLogger("replylane.schedules")

JobAction = Literal["added", "updated", "removed", "started", "finished", "scheduled"]


def described(job: Job) -> events.CronJob:
    return events.CronJob(
        id=job.id,
        name=job.name,
        kind=job.kind,
        schedule=job.when,
        prompt=job.prompt,
        enabled=job.state in ("waiting", "running"),
        timezone=job.timezone,
        conversation=job.conversation,
        next_run_at_ms=int(job.next_run * 1000) if job.next_run else None,
    )


class JobEvents:
    def __init__(
        self, hooks: HookRunner, alerts: AlertTable, context: Callable[[], events.GatewayContext]
    ) -> None:
        self._hooks = hooks
        self._alerts = alerts
        self._context = context

    @property
    def is_heard(self) -> bool:
        return self._hooks.has(catalog.CRON_CHANGED)

    def tell(self, action: JobAction, id: str, job: Job | None, **details: Any) -> None:
        if self.is_heard:
            shown = job and described(job)
            event = events.CronChangedEvent(action, id, shown, shown and shown.next_run_at_ms, **details)
            self._hooks.emit(catalog.CRON_CHANGED, event, self._context())

    def tell_moved(self, job: Job) -> None:
        if job.disabled_because:
            log.warning("the job %s is disabled: %s", job.id, job.disabled_because)
            self._alerts.open(cause_of(job.id), text_of(job))
        self.tell("updated" if job.disabled_because else "scheduled", job.id, job)

    def tell_reconciled(self, reason: Literal["startup", "reload"], *, enabled: bool) -> None:
        if self._hooks.has(catalog.CRON_RECONCILED):
            self._hooks.emit(
                catalog.CRON_RECONCILED, events.CronReconciledEvent(reason, enabled), self._context()
            )
