"""A real host in the test's own process, wired to simulated services."""

import asyncio
import contextlib
from collections.abc import Mapping, Sequence
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

from ...hooks.messages import InboundMessage
from ..admin.operator import Operator
from ..app.host import Host
from ..config import Config, parse_config
from ..plugins.discovery import ENTRY_POINT_GROUP
from ..store.traces import TraceStep
from .custom import CustomPlatform
from .model import SimulatedModel
from .outside import OutsideCalls
from .platform import SimulatedPlatform
from .server import PATIENCE, until

if TYPE_CHECKING:
    from .discord import SimulatedDiscord
    from .telegram import SimulatedTelegram

USER = 5
OWNER = 1
STUCK_SECONDS = 0.05


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Tables merge key by key, and `None` removes a key."""
    result = dict(base)
    for key, value in changes.items():
        is_table = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        result[key] = merged(base[key], cast(Mapping[str, Any], value)) if is_table else value
    return {key: value for key, value in result.items() if value is not None}


def _simulate(platform: str) -> SimulatedPlatform:
    if platform == "discord":
        from .discord import SimulatedDiscord

        return SimulatedDiscord()
    if platform != "telegram":
        raise ValueError(f"{platform!r} has no simulator here: pass a CustomPlatform in place of its name")
    from .telegram import SimulatedTelegram

    return SimulatedTelegram()


class Bot(OutsideCalls):
    """Everyone may write to it, user 1 is its owner, and user 5 is the default sender. Pacing is off."""

    def __init__(
        self, folder: Path, *platforms: str | SimulatedPlatform, store_url: str | None = None
    ) -> None:
        self.folder = folder
        self.model = SimulatedModel()
        simulated = [
            _simulate(each) if isinstance(each, str) else each for each in platforms or ("telegram",)
        ]
        self.platforms = {platform.channel: platform for platform in simulated}
        self.chat = simulated[0]
        """The platform that `say`, `ask` and `press` use."""
        self._store_url = store_url
        self._custom = [platform for platform in simulated if isinstance(platform, CustomPlatform)]
        self._plugins = {id: plugin for each in self._custom for id, plugin in each.plugins.items()}
        self._changes: dict[str, Any] = {}
        self._is_started = False
        self._services = contextlib.AsyncExitStack()
        self._running = contextlib.AsyncExitStack()

    async def __aenter__(self) -> Self:
        for service in (self.model, *self.platforms.values()):
            await self._services.enter_async_context(service)
        return self

    async def __aexit__(self, *error: object) -> None:
        async with self._services:
            await self.stop()

    @property
    def telegram(self) -> "SimulatedTelegram":
        return cast("SimulatedTelegram", self.platforms["telegram"])

    @property
    def discord(self) -> "SimulatedDiscord":
        return cast("SimulatedDiscord", self.platforms["discord"])

    @property
    def operator(self) -> Operator:
        """Pairing decisions, held replies and sessions, as the commands reach them."""
        return Operator(lambda: self.host.config, self.host.store)

    def tree(self, channel: Mapping[str, Any] | None = None, **config: Any) -> dict[str, Any]:
        """The whole config, with these changes, which stay for later starts. `channel` applies to each platform."""
        self._changes = merged(self._changes, {"channel": channel or {}} | config)
        access = {"dm_policy": "open", "allow_from": ["*"], "owners": [str(OWNER)], "pacing": False}
        if self._changes["channel"].get("dm_policy", "open") != "open":
            access["allow_from"] = []
        shared = merged(access, self._changes["channel"])
        channels = {name: platform.settings | shared for name, platform in self.platforms.items()}
        for platform in self._custom if "owners" not in self._changes["channel"] else ():
            channels[platform.channel]["owners"] = [platform.sender_id(OWNER)]
        tree = {
            "model": self.model.settings,
            "channels": channels,
            "http": {"port": 0},
            "store": {"url": self._store_url} if self._store_url else {},
            "limits": {"shutdown_seconds": 0.1},
        }
        return merged(tree | self._without_installed_plugins(), self._changes | {"channel": None})

    def config(self, channel: Mapping[str, Any] | None = None, **config: Any) -> Config:
        return parse_config(self.tree(channel, **config), self.folder)

    async def start(self, *unnamed: object, channel: Mapping[str, Any] | None = None, **config: Any) -> None:
        """Give plugins as modules, `register` functions, or `{id: plugin}`. Other keywords are config tables."""
        for plugin in unnamed:
            self._plugins |= (
                cast(dict[str, object], plugin) if isinstance(plugin, dict) else {_id_of(plugin): plugin}
            )
        for platform in self.platforms.values():
            platform.in_transit.await_only_replayed()
        self.host = Host(self.config(channel, **config), plugins=self._plugins)
        await self._running.enter_async_context(self.host)
        self._is_started = True
        self._watch_accounts()
        await until(lambda: all(account.health != "starting" for account in self.host.accounts))

    async def stop(self) -> None:
        await self._running.aclose()
        if self._is_started:
            self._is_started = False
            for platform in self.platforms.values():
                platform.in_transit.clear()

    async def restart(self, channel: Mapping[str, Any] | None = None, **config: Any) -> None:
        """Turns that are running get a tenth of a second, and then resume in the new host."""
        if self._is_started and all(account.health == "ok" for account in self.host.accounts):
            await self.received()
        await self.stop()
        await self.start(channel=channel, **config)

    def say(self, text: str, user: int = USER, **details: Any) -> Any:
        """Write to the bot without waiting. `details` are those of `SimulatedPlatform.say`."""
        self._watch_accounts()
        with self.chat.in_transit.awaiting():
            return self.chat.say(user, text, **details)

    async def ask(self, text: str, user: int = USER, **details: Any) -> list[str]:
        """Write to the bot, wait until it is idle, and give the messages that it added to the chat."""
        chat = details.get("chat") or user
        before = set(self.chat.chats[chat])
        self.say(text, user, **details)
        await self.idle()
        return [message.text for message in self.chat.messages(chat) if message.id not in before]

    async def press(self, label: str, user: int = USER, *, chat: int | None = None) -> None:
        """Wait for a button with this label, press it, and wait until the press has reached the host."""
        await until(
            lambda: any(b.label == label for m in self.chat.messages(chat or user) for b in m.buttons)
        )
        self._watch_accounts()
        with self.chat.in_transit.awaiting():
            self.chat.press(user, label, chat=chat)
        await self.received()

    async def react(
        self, message_id: Any, emoji: str, user: int = USER, *, chat: int | None = None, remove: bool = False
    ) -> None:
        """React to a message, and wait until that has reached the host."""
        self._watch_accounts()
        with self.chat.in_transit.awaiting():
            self.chat.react(user, message_id, emoji, chat=chat, remove=remove)
        await self.received()

    async def received(self) -> None:
        """Wait until the host has stored or ignored all that users have done.

        On a `CustomPlatform`, whose channel may drop anything unseen, that is what went through this object.
        """
        self._watch_accounts()
        try:
            await until(self._is_received)
        except AssertionError:
            states = ", ".join(
                f"{each.key} is {each.health} {each.detail}".strip() for each in self.host.accounts
            )
            raise AssertionError(f"a message never reached the host: {states}") from None

    async def idle(self) -> None:
        """Wait until all of it is answered, and the observers have run. A send that awaits a retry counts as idle."""
        await self.received()
        for _ in range(3):  # an observer may send, and a send has observers
            if not (await self.host.conversations.settle(PATIENCE) and await self.host.hooks.drain(PATIENCE)):
                raise AssertionError(f"the bot was still busy after {PATIENCE:g} s")
            await asyncio.sleep(0)
        for platform in self._custom:
            await platform.catch_up()

    async def expire_budgets(self, plugin: str | None = None) -> list[float | None]:
        """Wait until a handler or stage is stuck, use its budget up at once, and give the budgets so ended, in ms.

        Name the plugin where others have plain `def` handlers, which can look stuck on a busy machine.
        """
        budgets = self.host.hooks.budgets
        while True:
            seen = await until(
                lambda: [c for c in budgets.running() if plugin in (None, c.guarded.plugin_id)]
            )
            await asyncio.sleep(STUCK_SECONDS)
            if stuck := [call for call in seen if call.waiting]:
                for call in stuck:
                    call.wake()
                return [call.guarded.timeout_ms for call in stuck]

    async def trace(self, user: int | None = None) -> list[TraceStep]:
        """The steps of the latest message, or of this user's latest."""
        self.host.tracer.flush()
        return (await self.host.store.traces.find(1, sender=str(user or "")))[0].steps

    def _without_installed_plugins(self) -> dict[str, Any]:
        """What else is installed must not change a test. Naming a plugin under `plugins.entries` lets it in."""
        table = self._changes.get("plugins", {})
        asked = {*self._plugins, *table.get("entries", ())}
        asked |= {Path(path).name.removesuffix(".py") for path in table.get("paths", ())}
        others = entry_points(group=ENTRY_POINT_GROUP).names - asked
        return {"plugins": {"entries": {id: {"enabled": False} for id in others}}} if others else {}

    def _watch_accounts(self) -> None:
        """Called before each wait too, since a reload can add an account."""
        assert hasattr(self, "host"), "call `await bot.start(...)` first"
        for account in self.host.accounts:
            platform = self.platforms.get(account.key.partition(":")[0])
            if platform and account.inbox.on_received is None:
                account.inbox.on_received = self._note_received
                if account.received:  # those went unseen, so waiting for them would never end
                    platform.in_transit.clear()

    def _note_received(self, messages: Sequence[InboundMessage]) -> None:
        for message in messages:
            self.platforms[message.conversation.channel].in_transit.arrived(message)

    def _is_received(self) -> bool:
        """A platform that has no working account is not waited for, unless `say` writes to it."""
        channels = {each.key.partition(":")[0] for each in self.host.accounts if each.health != "failed"}
        return all(
            platform.is_received
            for platform in self.platforms.values()
            if platform is self.chat or platform.channel in channels
        )


def _id_of(plugin: object) -> str:
    name: str = getattr(plugin, "__name__", "plugin")
    return (getattr(plugin, "__module__", name) if name == "register" else name).rpartition(".")[2]
