"""The way out through each account: its channel, its pacing, and the stages that its replies pass."""

import asyncio
import contextlib
import re
from collections.abc import Callable, Container, Iterator, Sequence

from ....dispatcher.lane import DELIVER_SECONDS
from ....dispatcher.pacing import Pacer
from ....dispatcher.pipeline import BudgetedStage
from ....dispatcher.send_health import SendHealth
from ....hooks.channel import Channel, NotSent, Pacing, right_to_send
from ....hooks.language import closest_language
from ....hooks.messages import Conversation, Sender
from ....hooks.pairing import Person
from ....pairing import PairingStore
from ...cluster import Cluster
from ...config import Config, ConfigSource
from ...config.resolved import AccountConfig
from ...config.schema import AccountSettings
from ...store import Store
from ...tools.workspace import sendable_file
from .groups import Groups
from .health import AccountHealth
from .moves import MovedChats

OPENING_SECONDS = 5
_NAMED_COMMAND = re.compile(r"(?<![\w/.:~])/([a-z0-9_]{1,32})(?![a-z0-9_/])")


class AccountRoute:
    """Implements the lane's `Route`. It outlives reloads, since lanes hold on to it."""

    channel: Channel
    pacer: Pacer

    def __init__(
        self,
        account: AccountConfig,
        health: AccountHealth,
        store: Store,
        cluster: Cluster,
        config: ConfigSource,
        plugin_stages: Callable[[], Sequence[BudgetedStage]],
        commands: Container[str],
        people: PairingStore,
    ) -> None:
        self._people = people
        self._commands = commands
        self.account = account
        self.health = health
        self.send_health = SendHealth()
        self.moves = MovedChats(account.key, store)
        self.groups = Groups(lambda: self.account, self.moves, store)
        self.is_open = asyncio.Event()
        self.is_detached = False
        """In a command beside the host, which connects to no platform."""
        self._cluster = cluster
        self._config = config
        self._plugin_stages = plugin_stages
        self._own_stages: Sequence[BudgetedStage] = ()

    @property
    def settings(self) -> AccountSettings:
        return self.account.settings

    @property
    def streaming(self) -> bool:
        return self.settings.streaming

    @property
    def language(self) -> str:
        """For whoever's own is unknown."""
        return self._config().settings.language

    def language_of(self, sender: Sender) -> str:
        return closest_language(sender.language) or self.language

    def install(self, channel: Channel, stages: Sequence[BudgetedStage]) -> None:
        self.channel = channel
        self.groups.ask_channel = channel.parent_ids
        self._own_stages = stages
        self.health.set("starting")
        self.is_open.clear()
        self.reset_pacing()

    def reset_pacing(self) -> None:
        self.pacer = Pacer(self.channel.pacing if self.settings.pacing else Pacing())
        self.pacer.hosts = self._cluster.hosts

    def stages(self) -> Sequence[BudgetedStage]:
        return [*self._own_stages, *self._plugin_stages()]

    async def opened(self) -> None:
        if self.is_detached:
            raise NotSent(f"a command has no connection to {self.account.key}")
        if not self.is_open.is_set() and self.health.state != "failed":
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(OPENING_SECONDS):
                    await self.is_open.wait()
        if not self.is_open.is_set():
            raise NotSent(f"{self.account.key} is not connected")

    async def ready(self) -> None:
        await self.opened()
        may_send = self._cluster.right_to_send()
        right_to_send.set(may_send)
        if not may_send():
            raise NotSent("this host cannot reach the store, so another may have taken over")

    async def is_blocked(self, sender_id: str) -> bool:
        member = await self._people.member(Person(self.account.channel, self.account.id, sender_id))
        return member is not None and member.standing == "blocked" and sender_id not in self.settings.owners

    def address(self, conversation: Conversation) -> Conversation:
        return self.moves.address(conversation)

    async def chat_moved(self, old_chat_id: str, new_chat_id: str) -> None:
        await self.moves.add(old_chat_id, new_chat_id)

    def spell_commands(self, text: str) -> str:
        prefix = self.channel.command_prefix
        return _NAMED_COMMAND.sub(
            lambda found: prefix + found[1] if found[1] in self._commands else found[0], text
        )

    def with_slash(self, text: str) -> str:
        """A command under the channel's prefix, as the rest of the host knows it. Any other text stays."""
        prefix = self.channel.command_prefix
        if prefix == "/" or not text.startswith(prefix):
            return text
        rest = text.removeprefix(prefix)
        name = re.split(r"\s", rest, maxsplit=1)[0].lower()
        return f"/{rest}" if name in self._commands else text

    def local_file(self, path: str, *, agent_id: str, is_trusted: bool) -> str:
        return sendable_file(self._config().workspace_of(agent_id), path, is_trusted=is_trusted)


class Routes:
    """Those of the accounts in the config."""

    def __init__(self) -> None:
        self._routes: dict[tuple[str, str], AccountRoute] = {}

    def __iter__(self) -> Iterator[AccountRoute]:
        return iter(self._routes.values())

    def add(self, route: AccountRoute) -> None:
        self._routes[route.account.channel, route.account.id] = route

    def remove(self, route: AccountRoute) -> None:
        del self._routes[route.account.channel, route.account.id]

    def get(self, channel: str, account_id: str) -> AccountRoute | None:
        return self._routes.get((channel, account_id))

    def of(self, place: Conversation | Person) -> AccountRoute:
        if route := self.get(place.channel, place.account_id):
            return route
        raise LookupError(f"there is no account {place.channel}:{place.account_id}")

    def home(self, conversation: Conversation) -> Conversation:
        """As `MovedChats.home`, also where the account is gone."""
        route = self.get(conversation.channel, conversation.account_id)
        return route.moves.home(conversation) if route else conversation

    def agent_for(self, config: Config, chat: Conversation, *, is_group: bool) -> str:
        route = self.get(chat.channel, chat.account_id)
        return route.groups.agent_for(config, chat, is_group=is_group) if route else config.agent_for(chat)

    def account_keys(self) -> list[str]:
        return [route.account.key for route in self]

    async def direct_chat(self, person: Person) -> Conversation:
        """Finding it sends nothing, so it needs no lease."""
        route = self.of(person)
        if route.is_detached:
            with contextlib.suppress(Exception):  # some channels know it without asking their platform
                async with asyncio.timeout(OPENING_SECONDS):
                    return await route.channel.direct_chat(person.sender_id)
        await route.opened()
        async with asyncio.timeout(DELIVER_SECONDS):
            return await route.channel.direct_chat(person.sender_id)
