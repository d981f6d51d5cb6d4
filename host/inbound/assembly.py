"""Builds the parts of this floor that only each other use, and joins them up."""

from collections.abc import Callable

from ...dispatcher.pipeline import SendPipeline
from ...pairing import PairingService
from ..agent.state import TurnServices
from ..cluster import Cluster
from ..config import ConfigSource
from ..config.resolved import AccountConfig
from ..store.inbox import InboxItem
from ..store.tracer import Tracer
from .accounts.health import AccountHealth
from .accounts.inbox import AccountInbox
from .accounts.menu import Menu
from .accounts.registry import Account, Accounts
from .accounts.routes import AccountRoute, Routes
from .accounts.supervisor import Supervisor
from .active import ActiveMessage
from .admission import Admission
from .builtin_commands import BuiltInCommands
from .claims import Claims
from .commands import Commands
from .conversations import Conversations, Queue
from .crashes import CrashWatch
from .extensions import ExtensionSource
from .intake import Intake
from .limits import RateLimits
from .questions import ThreadOpener
from .reactions import Reactions
from .strangers import Strangers
from .turns import TurnRunner


class Inbound:
    def __init__(
        self,
        agent: TurnServices,
        config: ConfigSource,
        cluster: Cluster,
        pairing: PairingService,
        pipeline: SendPipeline,
        tracer: Tracer,
        routes: Routes,
        conversations: Conversations,
        extensions: ExtensionSource,
        on_no_channel: Callable[[list[str]], None],
    ) -> None:
        """`on_no_channel` hears, with their failures, that all channels have ended."""
        self._store = store = agent.store
        self._secrets = agent.secrets
        self._config = config
        self._cluster = cluster
        self._pipeline = pipeline
        self._tracer = tracer
        self._conversations = conversations
        self._extensions = extensions
        self._on_no_channel = on_no_channel
        self._strangers = Strangers(
            store, pairing, conversations, cluster, agent.hooks, agent.secrets, agent.tasks
        )

        crashes = CrashWatch(store.inbox, lambda: len(conversations.active))
        built_in = BuiltInCommands(agent, config, conversations, crashes, extensions)
        self.commands = Commands(built_in.table(), store.inbox, extensions)
        claims = Claims(agent.hooks, config, conversations, self.commands, extensions, agent.sessions)
        self.turns = TurnRunner(
            agent, config, cluster, conversations, crashes, claims, self.commands, extensions
        )
        reactions = Reactions(store, conversations, crashes, extensions)
        self._intake = Intake(
            store,
            conversations,
            RateLimits(config),
            crashes,
            claims,
            self.commands,
            self.turns,
            reactions,
            ThreadOpener(store, conversations, agent.secrets),
        )
        self.accounts = Accounts(routes, pipeline, agent.tasks, self._build_account)

    def start(self) -> None:
        self._conversations.start(self._take)

    def _take(self, item: InboxItem, queue: Queue, route: AccountRoute) -> None:
        if item.parent_ids:
            route.groups.recall_parents(item.message.conversation.chat_id, item.parent_ids)
        active = ActiveMessage(
            item,
            queue,
            route,
            self._tracer.trace(item.id, item.message.conversation, item.message.sender.id),
            self._extensions().turn_kinds[item.background.kind].trigger if item.background else "user",
            store=self._store,
            pipeline=self._pipeline,
            config=self._config,
            commands=self.commands,
        )
        self._intake.take(active)

    def _build_account(self, account: AccountConfig) -> Account:
        route = AccountRoute(
            account,
            AccountHealth(account.key, self._secrets),
            self._store,
            self._cluster,
            self._config,
            lambda: self._extensions().plugin_stages,
            self.commands,
            self._store.pairing,
        )
        menu = Menu(route, self._store.languages, self.commands.menu)

        def on_language(tag: str) -> None:
            if menu.add_language(tag):
                supervisor.publish_commands()

        admission = Admission(
            route, self._store, self._tracer, self._conversations, self._strangers, on_language
        )
        inbox = AccountInbox(route, admission.admit, self._store, self._tracer, self._pipeline, self._config)
        supervisor = Supervisor(route, inbox, self._cluster, menu, self._on_channel_end)
        return Account(route, inbox, supervisor)

    def _on_channel_end(self) -> None:
        if all(account.health in ("failed", "ended") for account in self.accounts):
            self._on_no_channel(
                [f"{each.key}: {each.detail}" for each in self.accounts if each.health == "failed"]
            )
