"""What schedules add to the host."""

from collections.abc import Callable
from functools import partial
from typing import cast

from ....hooks import events
from ....pairing import PairingService
from ...agent.state import TurnServices
from ...config import Config, ConfigSource
from ...inbound.accounts.routes import Routes
from ...inbound.background import TurnKind
from ...inbound.conversations import Conversations
from ..interface import FeatureSpec, Service
from .alerts import HEARTBEAT, PREFIX, cause_of, text_of
from .events import JobAction, JobEvents, described
from .heartbeat import Heartbeat, HeartbeatRun, heartbeat_context
from .idleness import Idleness
from .job_run import JobRun
from .manager import SIGNAL, JobManager
from .scheduler import Scheduler
from .table import JobTable
from .tool import cron_tool
from .undo import BUTTON, press


class Schedules:
    def __init__(
        self,
        agent: TurnServices,
        config: ConfigSource,
        pairing: PairingService,
        routes: Routes,
        conversations: Conversations,
        gateway_context: Callable[[], events.GatewayContext],
    ) -> None:
        self._agent = agent
        self._config = config
        self._routes = routes
        self._conversations = conversations
        self._events = JobEvents(agent.hooks, agent.store.alerts, gateway_context)
        self.scheduler = Scheduler(agent.store, agent.secrets, config, routes, conversations, self._events)
        self._idleness = Idleness(agent.hooks, config)
        self._heartbeat = Heartbeat(agent.store, config, pairing, routes, conversations, self._idleness)
        self._has_started = False

    def register(self, config: Config) -> FeatureSpec:
        services: dict[str, Service] = {"the scheduler": self._run, "agent_idle": self._idleness.watch}
        if config.settings.heartbeat.every_minutes:
            services["the heartbeat"] = self._heartbeat.run
        return FeatureSpec(
            turn_kinds={
                "cron": TurnKind(partial(JobRun, self._agent, self._events, self.scheduler.wake), "cron"),
                "heartbeat": TurnKind(
                    partial(HeartbeatRun, self._config, self._agent.store.alerts), "heartbeat"
                ),
            },
            tools=[cron_tool(config, self._routes, self._conversations)]
            if config.settings.cron.enabled
            else [],
            buttons={BUTTON: partial(press, self._agent.store, self._config)},
            prompt_contexts=[heartbeat_context],
            observers=[self._idleness, self._heartbeat],
            services=services,
            signals={SIGNAL: self._hear},
        )

    async def jobs(self) -> list[events.CronJob]:
        return [described(job) for job in await JobManager(self._agent.store, self._config()).jobs()]

    async def _run(self) -> None:
        enabled = self._config().settings.cron.enabled
        self._events.tell_reconciled("reload" if self._has_started else "startup", enabled=enabled)
        self._has_started = True
        if not self._config().settings.heartbeat.every_minutes:
            self._agent.store.alerts.close(HEARTBEAT)
        # After a crash, or for jobs that an earlier release disabled.
        disabled = await JobTable(self._agent.store.db).disabled() if enabled else []
        await self._agent.store.alerts.keep_only(PREFIX, {cause_of(job.id): text_of(job) for job in disabled})
        if enabled:
            await self.scheduler.run()

    def _hear(self, body: str) -> None:
        """Of a change by a `JobManager`, in any process."""
        action, _, id = body.partition(" ")

        async def pass_on() -> None:
            self._events.tell(cast(JobAction, action), id, await JobTable(self._agent.store.db).get(id))

        self.scheduler.wake()
        if self._events.is_heard:
            self._agent.tasks.spawn(pass_on(), "cron_changed")
