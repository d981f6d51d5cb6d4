"""The host: builds the parts, starts them in order, reloads them, and stops them in the opposite order."""

import asyncio
import contextlib
import functools
import logging
import os
import socket
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from typing import Self

import aiohttp
import msgspec

from ..dispatcher.pipeline import SendPipeline
from ..dispatcher.secrets import Secrets
from ..hooks import catalog, events
from ..hooks.budget import Budgeted
from ..hooks.messages import Conversation
from ..hooks.runner import HookRunner
from ..pairing import PairingService
from .accounts import Accounts, Plan, plan_accounts
from .agent.approvals import Approvals
from .cluster import cluster_for
from .config import Config, ConfigError
from .flow import commands
from .flow.conversations import Conversations
from .models.catalog import Models
from .monitor import Monitor
from .plugins.calling import Caller
from .plugins.loading import load_plugins
from .plugins.registry import Registry
from .schedules.scheduler import Scheduler
from .sessions.lifecycle import Sessions
from .skills.library import Skills
from .store import Store, database_for
from .store.retention import prune_regularly
from .store.sessions import Session
from .subagents.runs import Subagents
from .tasks import Tasks, keep_running
from .tools.toolbox import Toolbox
from .tracing import Tracer
from .web.server import Server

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
    models: Models
    tools: Toolbox

    def __init__(self, config: Config, *, plugins: Mapping[str, object] | None = None) -> None:
        self.id = f"{socket.gethostname()}-{os.getpid()}-{os.urandom(2).hex()}"
        self.config = config
        self.inline_plugins = dict(plugins or {})
        self.reserved_commands = frozenset(commands.BUILT_IN)
        self.secrets = Secrets(config.secrets())
        self.store = Store(database_for(config), self.secrets)
        self.cluster = cluster_for(self)
        self.reload_error: str | None = None
        """Why the config or plugins on disk are not the ones in force."""
        self.tasks = Tasks()
        self.tracer = Tracer(self)
        self.hooks = HookRunner()
        self.plugins = Registry()
        self.pipeline = SendPipeline(self.hooks, self.secrets)
        self.pairing = PairingService(self.store.pairing, lambda: self.config.access, self._tell)
        self.accounts = Accounts(self)
        self.conversations = Conversations(self)
        self.sessions = Sessions(self)
        self.approvals = Approvals(self)
        self.scheduler = Scheduler(self)
        self.subagents = Subagents(self)
        self.skills = Skills(self)
        self.monitor = Monitor(self)
        self.server = Server(self)
        self.stopping = asyncio.Event()
        self.signals: dict[str, Callable[[str], object]] = {
            "wake": self.conversations.wake,
            "take": self.conversations.take,
            "moved": lambda _: self._look_again(),
            "reconnected": lambda _: self._look_again(),
            "deleted": lambda body: self.sessions.was_deleted(msgspec.json.decode(body, type=Session)),
        }
        self._services = Tasks()
        self._reloading = asyncio.Lock()
        self._exits = contextlib.AsyncExitStack()
        self._stop_reason: events.SessionEndReason = "shutdown"
        self._failure: str | None = None
        self._drains = False

    async def __aenter__(self) -> Self:
        try:
            await self._start()
        except BaseException:
            await self._exits.aclose()
            raise
        return self

    async def __aexit__(self, *error: object) -> None:
        self.stopping.set()
        await self._exits.aclose()

    @contextlib.asynccontextmanager
    async def inspected(self) -> AsyncGenerator[list[Plan]]:
        """The store and the plugins, with nothing running: for commands, which may run beside a live host."""
        async with self._exits:
            yield await self._prepare()

    async def wait(self) -> None:
        """Until `stop` is called, or no channel is left. Raises `HostFailed`."""
        await self.stopping.wait()
        if self._drains:
            await self.conversations.settle(self.config.settings.limits.turn_seconds)
        if self._failure:
            raise HostFailed(self._failure)

    def stop(self, *, restart: bool = False, failure: str | None = None, drain: bool = False) -> None:
        """Make `wait` return; with `drain`, once the waiting messages are answered."""
        self._stop_reason, self._failure, self._drains = "restart" if restart else "shutdown", failure, drain
        self.stopping.set()

    async def reload(self, config: Config) -> None:
        """Swap in a config and its plugins. On `ConfigError`, nothing has changed."""
        async with self._reloading:
            for key in NEEDS_RESTART:
                if getattr(config.settings, key) != getattr(self.config.settings, key):
                    raise ConfigError(f"{config.source}: {key}: a change here needs a restart")
            servers = self.tools.mcp
            plans = await self._adopt(config)
            await self._services.cancel()
            await self._activate(plans, is_mcp_new=self.tools.mcp is not servers)
            if self.tools.mcp is not servers:
                await servers.close()
            log.info("reloaded")

    def abandon_work(self) -> None:
        """Stop at once, as a crash would: other hosts have taken the work over."""
        self.conversations.abandon()
        self._services.interrupt()
        for account in self.accounts:
            account.interrupt()

    async def start_over(self, rejoin: Callable[[], Awaitable[None]]) -> None:
        async with self._reloading:
            await asyncio.gather(
                self.conversations.stop_turns(0), self._services.cancel(), self.accounts.stop_receiving()
            )
            if not self.stopping.is_set():
                await rejoin()
                self._look_again()
                for account in self.accounts:
                    account.start()
                self._start_services()

    def command_menu(self) -> dict[str, str]:
        return commands.menu(self)

    def gateway_context(self) -> events.GatewayContext:
        shown = msgspec.json.decode(self.secrets.mask(self.config.settings.model_dump_json()))
        get_cron = functools.partial(Caller(self.hooks.budgets).call, self.scheduler.jobs)
        return events.GatewayContext(config=shown, get_cron=get_cron, abort_signal=self.stopping)

    async def _prepare(self) -> list[Plan]:
        await self._exits.enter_async_context(self.store)
        self._exits.callback(self.tracer.flush)
        connector = aiohttp.TCPConnector(limit=0)  # `limits.turns` bounds the requests
        session = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())
        self.http = await self._exits.enter_async_context(session)
        self._exits.push_async_callback(self.hooks.close)
        self._exits.push_async_callback(self.tasks.cancel)
        return await self._adopt(self.config)

    async def _start(self) -> None:
        exits, db = self._exits, self.store.db
        exits.enter_context(db.claim_for_host())
        plans = await self._prepare()
        db.patience = float("inf")
        db.scrub_soon()
        self.tasks.spawn(keep_running(lambda: db.listen(self._on_signal), "listening"), "listening")
        exits.push_async_callback(self.cluster.leave)
        await self.cluster.join()
        for folder in (self.config.state_dir, self.config.workspace):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        exits.push_async_callback(lambda: self.tools.mcp.close())
        exits.push_async_callback(self.accounts.close)
        exits.push_async_callback(self.server.close)
        await self.server.start()
        exits.push_async_callback(self._wind_down)
        await self._activate(plans, is_mcp_new=True)
        if self.hooks.has(catalog.GATEWAY_START):
            self.hooks.emit(
                catalog.GATEWAY_START, events.GatewayStartEvent(self.server.port), self.gateway_context()
            )

    async def _adopt(self, config: Config) -> list[Plan]:
        """Build all that can fail, and only then put it in place, in one step."""
        self.secrets.add(config.secrets())
        plugins = await load_plugins(self, config)
        plans = plan_accounts(config, plugins)
        self.secrets.add(secret for plan in plans for secret in plan.secrets())
        models = Models(config, plugins.providers, self.http)
        own_tools = [
            tool for part in (self.scheduler, self.subagents, self.skills) for tool in part.tools(config)
        ]
        tools = Toolbox(config, plugins, own_tools, getattr(self, "tools", None))
        self.config, self.plugins, self.models, self.tools = config, plugins, models, tools
        self.hooks.replace(plugins.handlers)
        self.store.db.may_redact = any(map(self.hooks.has, REDACTING_HOOKS))
        return plans

    async def _activate(self, plans: list[Plan], *, is_mcp_new: bool) -> None:
        try:
            if is_mcp_new:
                await self.tools.mcp.start()
            await self.accounts.apply(plans)
        finally:
            self._start_services()

    def _start_services(self) -> None:
        self.conversations.start()
        own = {
            "the sweep": self.conversations.sweep,
            "retention": lambda: prune_regularly(self.store.db, self.config.settings.retention),
            "the scheduler": self.scheduler.run,
            "subagents": self.subagents.run,
            "skills": self.skills.run,
            "the monitor": self.monitor.run,
        }
        for name, run in own.items():
            self._services.spawn(keep_running(run, name), name)
        for plugin in self.plugins.plugins.values():
            for run in plugin.services:
                label = f"plugin {plugin.id}: service {getattr(run, '__name__', '')}"
                service = Budgeted(run, label, None, owner=self.hooks.budgets, plugin_id=plugin.id)
                self._services.spawn(service.call(), label)

    async def _wind_down(self) -> None:
        seconds = self.config.settings.limits.shutdown_seconds
        try:
            await self.cluster.resign()
            await self.accounts.stop_receiving()
            await self.conversations.stop_turns(seconds)
            await self._services.cancel()
            await asyncio.gather(self.hooks.drain(DRAIN_SECONDS), self.sessions.close(self._stop_reason))
            if self.hooks.has(catalog.GATEWAY_STOP):
                event = events.GatewayStopEvent(self._stop_reason)
                await self.hooks.observe(catalog.GATEWAY_STOP, event, self.gateway_context())
            await self.conversations.settle(min(seconds, DRAIN_SECONDS))  # for what those hooks have sent
        finally:
            self.conversations.abandon()

    def _look_again(self) -> None:
        for account in self.accounts:
            self._services.spawn(account.load_moves(), "reading moved chats")
        for queue in self.conversations.active.values():
            queue.refresh()

    def _on_signal(self, topic: str, body: str) -> None:
        try:
            self.signals.get(topic, len)(body)
        except Exception:
            log.exception("the signal %s could not be handled", topic)

    async def _tell(self, to: Conversation, text: str) -> None:
        if stored := self.conversations.post(to, text):
            await stored
