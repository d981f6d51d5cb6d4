"""All bot accounts: builds them from the config, and on reload restarts only those that changed."""

import asyncio
import importlib
import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from ..dispatcher.lane import DELIVER_SECONDS
from ..hooks.channel import Channel
from ..hooks.messages import Conversation
from ..hooks.pairing import Person
from ..hooks.settings import Settings
from .account import Account
from .config import Config, ConfigError, did_you_mean, validate
from .config.resolved import AccountConfig
from .config.schema import AccountSettings, secrets_in
from .plugins.registry import Registry

if TYPE_CHECKING:
    from .host import Host

log = logging.getLogger("replylane.channels")

BUILT_IN = {"telegram": "TelegramChannel", "discord": "DiscordChannel", "terminal": "TerminalChannel"}


class Plan(NamedTuple):
    """An account whose every key has been checked."""

    config: AccountConfig
    channel: type[Channel]
    settings: Settings

    def build(self) -> Channel:
        return self.channel(self.config.id, self.settings)

    def secrets(self) -> Iterator[str]:
        return secrets_in(self.settings)


def plan_accounts(config: Config, plugins: Registry) -> list[Plan]:
    plans: list[Plan] = []
    for account in config.accounts.values():
        name = account.channel
        if name in plugins.channels:
            channel = plugins.channels[name]
        elif name in BUILT_IN:
            channel = getattr(importlib.import_module(f"..channels.{name}", __package__), BUILT_IN[name])
        else:
            choices = did_you_mean(name, [*BUILT_IN, *plugins.channels])
            raise ConfigError(f"{config.source}: channels.{name}: no such channel is installed. {choices}")
        keys, siblings = account.settings.model_extra, [*AccountSettings.model_fields, "accounts"]
        plan = Plan(
            account, channel, validate(channel.settings_model, keys, config.source, account.at, siblings)
        )
        token = getattr(plan.settings, "token", None)
        if twin := token and next((p for p in plans if getattr(p.settings, "token", None) == token), None):
            raise ConfigError(f"{config.source}: {account.at} has the same token as {twin.config.at}")
        try:
            plan.build().stages()  # now, while a reload can still be refused
        except Exception as error:
            raise ConfigError(
                f"{config.source}: {account.at}: the channel cannot be built: {error!r}"
            ) from None
        plans.append(plan)
    return plans


class Accounts:
    def __init__(self, host: "Host") -> None:
        self._host = host
        self._accounts: dict[tuple[str, str], Account] = {}
        self._removed: dict[tuple[str, str], Account] = {}
        """Lanes still hold these, so an account that comes back is the same object."""
        self._retired: list[Channel] = []

    def __iter__(self) -> Iterator[Account]:
        return iter(list(self._accounts.values()))

    def get(self, channel: str, account_id: str) -> Account | None:
        return self._accounts.get((channel, account_id))

    def of(self, conversation: Conversation) -> Account:
        if account := self.get(conversation.channel, conversation.account_id):
            return account
        raise LookupError(f"there is no account {conversation.channel}:{conversation.account_id}")

    async def direct_chat(self, person: Person) -> Conversation:
        account = self.of(Conversation(person.channel, person.account_id, ""))
        await account.ready()
        async with asyncio.timeout(DELIVER_SECONDS):
            return await account.channel.direct_chat(person.sender_id)

    async def apply(self, plans: list[Plan]) -> None:
        """An old receiver has ended before its successor starts."""
        wanted = {(plan.config.channel, plan.config.id): plan for plan in plans}
        for key in self._accounts.keys() - wanted.keys():
            self._removed[key] = account = self._accounts.pop(key)
            await self._retire(account)
            account.built_from = None
        for key, plan in wanted.items():
            account = (
                self._accounts.get(key) or self._removed.pop(key, None) or Account(self._host, plan.config)
            )
            was_paced, account.config = account.config.settings.pacing, plan.config
            if account.built_from == (plan.channel, plan.settings) and account.health != "failed":
                account.publish_commands()
                if was_paced != plan.config.settings.pacing:
                    account.reset_pacing()
                continue
            channel = plan.build()
            await (self._retire(account) if account.built_from else account.load_moves())
            account.built_from = (plan.channel, plan.settings)
            account.install(channel)
            self._accounts[key] = account
            account.start()

    def one_ended(self) -> None:
        """With no channel left, there is nothing to run for."""
        if all(account.health in ("failed", "ended") for account in self):
            failures = [f"{account.key}: {account.detail}" for account in self if account.health == "failed"]
            self._host.stop(failure="\n".join(failures) or None, drain=not failures)

    async def stop_receiving(self) -> None:
        await asyncio.gather(*(account.stop_receiving() for account in self))

    async def close(self) -> None:
        await self.stop_receiving()
        await asyncio.gather(*map(_close, [*self._retired, *(account.channel for account in self)]))

    async def _retire(self, account: Account) -> None:
        async def close_later(channel: Channel) -> None:
            await asyncio.sleep(DELIVER_SECONDS)  # closing now would make its sends under way uncertain
            self._retired.remove(channel)
            await _close(channel)

        await account.retire()
        self._retired.append(account.channel)
        self._host.tasks.spawn(close_later(account.channel), f"closing {account.key}")


async def _close(channel: Channel) -> None:
    try:
        await asyncio.wait_for(channel.close(), 5)
    except Exception:
        log.exception("the channel %s did not close cleanly", channel.name)
