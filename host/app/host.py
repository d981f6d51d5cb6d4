"""The host: builds the parts, starts them in order, reloads them, and stops them in the opposite order."""

import asyncio
import contextlib
import logging
import os
import socket
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from functools import partial, reduce
from typing import Self

import aiohttp
import msgspec

from ...dispatcher.pipeline import SendPipeline
from ...dispatcher.secrets import Secrets
from ...hooks import catalog, events
from ...hooks.messages import Conversation
from ...hooks.runner import HookRunner
from ...pairing import PairingService
from ..admin.alerts.watch import OwnerAlerts
from ..admin.groups.watch import GroupWatch
from ..admin.monitor import Monitor
from ..admin.permissions import PermissionCommands
from ..admin.view import HostView
from ..agent.approvals import Approvals
from ..agent.attachment_tool import take_picture
from ..agent.builtin_tools import built_in_tools
from ..agent.character import Character
from ..agent.sessions.lifecycle import Sessions
from ..agent.state import AgentSetup, TurnServices
from ..agent.toolbox import Toolbox
from ..cluster import cluster_for
from ..config import Config, ConfigError
from ..console.server import Server
from ..features.interface import Feature, FeatureSpec, Service
from ..features.knowledge.feature import Knowledge
from ..features.media.feature import Media
from ..features.memory.feature import Memory
from ..features.schedules.feature import Schedules
from ..features.skills.feature import Skills
from ..features.subagents.feature import Subagents
from ..inbound.accounts.plans import AccountPlan, plan_accounts
from ..inbound.accounts.routes import Routes
from ..inbound.assembly import Inbound
from ..inbound.conversations import Conversations
from ..inbound.extensions import Extensions
from ..inbound.outside_events import OutsideEvents, event_kinds
from ..models.catalog import Models
from ..models.health import Healths
from ..plugins.calling import Caller
from ..plugins.loading import load_plugins
from ..plugins.registry import Registry
from ..plugins.services import PluginServices
from ..runtime.http import client_session
from ..runtime.signals import Signals
from ..runtime.tasks import Tasks, keep_running
from ..store import Store, database_for
from ..store.retention import prune, regularly
from ..store.sessions import Session
from ..store.tracer import Tracer
from ..tools.outputs import prune_outputs
from .gateway import PluginLifetime
from .telemetry import exporting_spans

log = logging.getLogger("replylane.host")

DRAIN_SECONDS = 2
NEEDS_RESTART = ("state_dir", "store", "http")
REDACTING_HOOKS = (catalog.BEFORE_AGENT_RUN, catalog.TOOL_RESULT_PERSIST, catalog.BEFORE_MESSAGE_WRITE)


class HostFailed(Exception):
    """The host stopped because none of its channels can work. The message names the fixes."""


class Host:
    """`async with Host(config) as host:` runs it on your loop. It installs no signal or log handler.

    `plugins` maps ids to `register` functions or modules, beside those that the config finds.
    """

    http: aiohttp.ClientSession
    _setup: AgentSetup
    _features: FeatureSpec
    _extensions: Extensions
    _lifetime: PluginLifetime

    def __init__(self, config: Config, *, plugins: Mapping[str, object] | None = None) -> None:
        # Containers can share a name and a process id, and the store lets no second host join under an id.
        self.id = f"{socket.gethostname()}-{os.getpid()}-{os.urandom(6).hex()}"
        self.config = config
        self.inline_plugins = dict(plugins or {})
        self.plugins = Registry()
        self.stopping = asyncio.Event()
        self._services = Tasks()
        self._reloading = asyncio.Lock()
        self._exits = contextlib.AsyncExitStack()
        self._stop_reason: events.SessionEndReason = "shutdown"
        self._failure: str | None = None
        self._drains = False

        def in_force() -> Config:
            return self.config

        # From the lowest floor up.
        self.tasks = Tasks()
        self._signals = Signals()
        self.secrets = Secrets(config.secrets())
        self.hooks = HookRunner()
        self.pipeline = SendPipeline(self.hooks, self.secrets)
        self.store = Store(database_for(config), self.secrets)
        self.tracer = Tracer(self.store, self.secrets, in_force)
        self.cluster = cluster_for(self.store, self)
        self.routes = Routes()
        self.conversations = Conversations(self.store, self.cluster, self.routes, self.pipeline, self.tracer)
        self.pairing = PairingService(self.store.pairing, lambda: self.config.access, self._tell)
        self.sessions = Sessions(self.store, self.hooks, in_force)
        self.approvals = Approvals(
            self.store,
            self._signals,
            self.hooks.budgets,
            self.tasks,
            self.pairing,
            self.routes,
            self.conversations,
            is_shared=self.cluster.is_shared,
        )
        self.healths = Healths(self.store, self.tasks)
        agent = TurnServices(
            self.store,
            self.hooks,
            self.secrets,
            self.tasks,
            self.sessions,
            self.approvals,
            self.healths,
            lambda: self._setup,
        )
        self._inbound = Inbound(
            agent,
            in_force,
            self.cluster,
            self.pairing,
            self.pipeline,
            self.tracer,
            self.routes,
            self.conversations,
            lambda: self._extensions,
            self._on_no_channel,
        )
        self.accounts = self._inbound.accounts
        self._plugin_services = PluginServices(
            self.store,
            self.hooks,
            self.secrets,
            self.cluster,
            self.pipeline,
            self.pairing,
            self.routes,
            self.conversations,
            self.sessions,
            self.approvals,
            agent,
            OutsideEvents(self.store, in_force, self.routes, self.conversations),
            in_force,
            lambda: self.plugins,
            skills=lambda: self.skills.for_plugins(),
        )
        self.schedules = Schedules(
            agent, in_force, self.pairing, self.routes, self.conversations, lambda: self._lifetime.context()
        )
        self.skills = Skills(self.store, self.hooks, self.secrets, self.tasks, in_force)
        alerts = OwnerAlerts(
            self.store,
            in_force,
            self.cluster,
            self.accounts,
            self.routes,
            self.conversations,
            lambda: self.plugins,
            lambda: self.tools.mcp,
            self._services,
        )
        self._all_features: list[Feature] = [
            alerts,
            GroupWatch(self.store, in_force, self.cluster, self.routes, self.conversations, self.tasks),
            self.schedules,
            Memory(self.store, self.conversations),
            Media(agent, self.conversations, lambda: self.http),
            Subagents(agent, self.routes, self.conversations),
            self.skills,
            PermissionCommands(self.store, self.approvals),
            Knowledge(self.store, lambda: self.http),
        ]
        self.monitor = Monitor(
            self.id,
            self.store,
            self.secrets,
            self.cluster,
            self.accounts,
            self.conversations,
            alerts,
            self.healths,
            self.stopping,
        )
        self.server = Server(
            in_force,
            self.secrets,
            self.accounts,
            self.monitor,
            self.view,
            lambda: self.plugins if self.conversations.is_working else None,
        )

        self._signals.on("wake", self.conversations.wake)
        self._signals.on("take", self.conversations.take)
        self._signals.on("moved", lambda _: self._look_again())
        self._signals.on("reconnected", lambda _: self._look_again())
        self._signals.on("deleted", self._on_session_deleted)

    @property
    def models(self) -> Models:
        return self._setup.models

    @property
    def tools(self) -> Toolbox:
        return self._setup.toolbox

    def view(self) -> HostView:
        return HostView(
            self.config,
            self.store,
            self.secrets,
            self.hooks,
            self.pipeline,
            self.tracer,
            self.pairing,
            self.routes,
            self.monitor,
            self.plugins,
            self.models,
            self.tools,
            self.skills,
        )

    async def __aenter__(self) -> Self:
        try:
            await self._start()
        except BaseException:
            await self._exits.aclose()
            raise
        return self

    async def __aexit__(self, *error: object) -> None:
        self.stopping.set()
        self._lifetime.ending.set()
        await self._exits.aclose()

    @contextlib.asynccontextmanager
    async def inspected(self) -> AsyncGenerator[list[AccountPlan]]:
        """The store and the plugins, with nothing running: for commands, which may run beside a live host."""
        async with self._exits:
            yield await self._prepare()

    @contextlib.asynccontextmanager
    async def detached(self) -> AsyncGenerator[None]:
        """As `inspected`, but plugins can send and start turns. A running host, or the next, does that work."""
        self.conversations.is_detached = True
        async with self.inspected() as plans:
            await self.accounts.describe(plans)
            yield

    async def wait(self) -> None:
        """Until `stop` is called, or no channel is left. Raises `HostFailed`."""
        await self.stopping.wait()
        if self._drains:
            await self.conversations.settle(self.config.settings.limits.turn_seconds)
        if self._failure:
            raise HostFailed(self._failure)

    def stop(self, *, restart: bool = False, failure: str | None = None, drain: bool = False) -> None:
        """Make `wait` return; with `drain`, once the waiting messages are answered."""
        self._stop_reason = "restart" if restart else "shutdown"
        self._failure = failure
        self._drains = drain
        self.stopping.set()
        if hasattr(self, "_lifetime"):
            self._lifetime.ending.set()

    async def reload(self, config: Config) -> None:
        """Swap in a config and its plugins. On `ConfigError`, nothing has changed."""
        async with self._reloading:
            for key in NEEDS_RESTART:
                if getattr(config.settings, key) != getattr(self.config.settings, key):
                    raise ConfigError(f"{config.source}: {key}: a change here needs a restart")
            if config.proxies != self.config.proxies:
                raise ConfigError(
                    f"{config.source}: proxy: a change here, or in its variables, needs a restart"
                )
            if config.telemetry != self.config.telemetry:
                raise ConfigError("a change in the OTEL_ variables needs a restart")
            servers = self.tools.mcp
            replaced = self._lifetime
            plans = await self._adopt(config)
            await self._services.cancel()
            await replaced.stop("reload")
            await self._activate(plans, is_mcp_new=self.tools.mcp is not servers)
            if self.tools.mcp is not servers:
                await servers.close()
            log.info("reloaded")

    def share_with(self, hosts: int) -> None:
        self.accounts.share_with(hosts)

    def abandon_work(self) -> None:
        """Stop at once, as a crash would: other hosts have taken the work over."""
        self.conversations.abandon()
        self._services.interrupt()
        for account in self.accounts:
            account.supervisor.interrupt()

    async def start_over(self, rejoin: Callable[[], Awaitable[None]]) -> None:
        async with self._reloading:
            await asyncio.gather(
                self.conversations.stop_turns(0), self._services.cancel(), self.accounts.stop_receiving()
            )
            if not self.stopping.is_set():
                await rejoin()
                self._look_again()
                for account in self.accounts:
                    account.supervisor.start()
                self._start_services()

    def _gateway_context(self, config: Config, ending: asyncio.Event) -> events.GatewayContext:
        shown = msgspec.json.decode(self.secrets.mask(config.settings.model_dump_json()))
        get_cron = partial(Caller(self.hooks.budgets).call, self.schedules.jobs)
        return events.GatewayContext(config=shown, get_cron=get_cron, abort_signal=ending)

    async def _prepare(self) -> list[AccountPlan]:
        await self._exits.enter_async_context(self.store)
        self._exits.callback(self.tracer.flush)
        self.http = await self._exits.enter_async_context(client_session(self.config.proxies))
        self._exits.push_async_callback(self.hooks.close)
        self._exits.push_async_callback(self.tasks.cancel)
        return await self._adopt(self.config)

    async def _start(self) -> None:
        exits, db = self._exits, self.store.db
        exits.enter_context(db.claim_for_host())
        plans = await self._prepare()
        await exits.enter_async_context(
            exporting_spans(self.config, self.store, self.secrets, self.tracer, self.conversations.trace_ids)
        )
        db.patience = float("inf")
        db.scrub_soon()
        self.tasks.spawn(keep_running(lambda: db.listen(self._signals.dispatch), "listening"), "listening")
        exits.push_async_callback(self.cluster.leave)
        exits.callback(self.tracer.flush)  # a shared store takes no writes from a host that has left
        await self.cluster.join()
        await self.healths.recall_alerts()
        for folder in (self.config.state_dir, *self.config.workspaces.values()):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        exits.push_async_callback(lambda: self.tools.mcp.close())
        exits.push_async_callback(self.accounts.close)
        exits.push_async_callback(self.server.close)
        await self.server.start()
        exits.push_async_callback(self._wind_down)
        await self._activate(plans, is_mcp_new=True)

    async def _adopt(self, config: Config) -> list[AccountPlan]:
        """Build all that can fail, and only then put it in place, in one step."""
        self.secrets.add(config.secrets())
        features = reduce(FeatureSpec.__or__, (each.register(config) for each in self._all_features))
        characters = {id: Character(config, id, self.store.alerts) for id in config.agents}
        taken_commands = {*self._inbound.commands.built_in, *features.commands}
        plugins = await load_plugins(self._plugin_services, config, self.inline_plugins, taken_commands)
        plans = plan_accounts(config, plugins.channels)
        self.secrets.add(secret for plan in plans for secret in plan.secrets())
        models = Models(config, plugins.providers, self.http, self.store)
        await models.recall(doubts_losses=hasattr(self, "_setup"))
        own_tools = [
            *built_in_tools(config, self.conversations, self.routes, self.skills.library.folders_for),
            *features.tools,
        ]
        toolbox = Toolbox(
            config, own_tools, plugins.tools, self.tools if hasattr(self, "_setup") else None, take_picture
        )

        self.config = config
        self.plugins = plugins
        self._features = features
        self._setup = AgentSetup(
            config, models, toolbox, features.prompt_sections, features.prompt_contexts, characters
        )
        self._extensions = Extensions(
            commands=features.commands,
            buttons=features.buttons,
            turn_kinds={**features.turn_kinds, **event_kinds(self.sessions)},
            observers=features.observers,
            plugin_ids=plugins.plugins,
            plugin_stages=plugins.stages,
            plugin_commands=plugins.commands,
            plugin_buttons=plugins.buttons,
            plugin_reactions=plugins.reactions,
        )
        for topic, handler in features.signals.items():
            self._signals.on(topic, handler)
        self.hooks.replace(plugins.handlers)
        self._lifetime = PluginLifetime(self.hooks, partial(self._gateway_context, config))
        loaded = plugins.plugins.values()
        self.pipeline.stage_budgets = {each.id: each.stage_budget_ms for each in loaded}
        self.pipeline.channel_plugins = {name: each.id for each in loaded for name in each.channels}
        self.pipeline.speaker = features.speaker
        self.store.usage.zone = config.settings.timezone
        self.store.db.may_redact = any(map(self.hooks.has, REDACTING_HOOKS))
        return plans

    async def _activate(self, plans: list[AccountPlan], *, is_mcp_new: bool) -> None:
        try:
            if is_mcp_new:
                await self.tools.mcp.start()
            await self.accounts.apply(plans)
        finally:
            self._start_services()
            self._lifetime.start(self.server.port)

    def _start_services(self) -> None:
        self._inbound.start()
        self.healths.adopt(self.models)
        services: dict[str, Service] = {
            "the sweep": self.conversations.sweep,
            "retention": partial(regularly, partial(prune, self.store.db, self.config.settings.retention)),
            "deleting old output": partial(regularly, partial(prune_outputs, self.config.state_dir)),
            **self._features.services,
            "closing old questions": self.approvals.tidy_regularly,
            "the monitor": self.monitor.run,
        }
        for name, run in services.items():
            self._services.spawn(keep_running(run, name), name)
        for plugin in self.plugins.plugins.values():
            for service in plugin.services:
                self._services.spawn(keep_running(service.run, service.label), service.label)

    async def _wind_down(self) -> None:
        seconds = self.config.settings.limits.shutdown_seconds
        try:
            await self.cluster.resign()
            await self.accounts.stop_receiving()
            self.approvals.suspend()
            await self.conversations.stop_turns(seconds)
            await self._services.cancel()
            is_drained, _ = await asyncio.gather(
                self.hooks.drain(DRAIN_SECONDS), self.sessions.close(self._stop_reason)
            )
            if not is_drained:
                log.warning("the drain timed out after %g s, with observers still running", DRAIN_SECONDS)
            await self._lifetime.stop(self._stop_reason)
            await self.conversations.settle(min(seconds, DRAIN_SECONDS))  # for what those hooks have sent
        finally:
            self.conversations.abandon()

    def _look_again(self) -> None:
        for account in self.accounts:
            self.tasks.spawn(account.route.groups.load(), "reading groups")
        for queue in self.conversations.active.values():
            queue.refresh()

    def _on_session_deleted(self, body: str) -> None:
        session = msgspec.json.decode(body, type=Session)
        if session.is_current:
            self._inbound.turns.stop_session(session.key, session.id)
        self.sessions.was_deleted(session)

    def _on_no_channel(self, failures: list[str]) -> None:
        """There is nothing left to run for."""
        self.stop(failure="\n".join(failures) or None, drain=not failures)

    async def _tell(self, to: Conversation, text: str) -> None:
        stored = self.conversations.post(to, text)
        if stored:
            await stored
