"""Checks each account of the config against its channel, while a start or a reload can still be refused."""

import importlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ....hooks.channel import Channel
from ....hooks.proxies import ProxySettings
from ....hooks.settings import Settings
from ...config import Config, ConfigError, did_you_mean, validate
from ...config.resolved import AccountConfig
from ...config.schema import AccountSettings, secrets_in

BUILT_IN = {
    "telegram": "TelegramChannel",
    "discord": "DiscordChannel",
    "matrix": "MatrixChannel",
    "terminal": "TerminalChannel",
}


class AccountPlan(NamedTuple):
    """An account whose every key has been checked."""

    config: AccountConfig
    channel: type[Channel]
    settings: Settings

    def build(self) -> Channel:
        return self.channel(self.config.id, self.settings)

    def secrets(self) -> Iterator[str]:
        yield from secrets_in(self.settings)
        if isinstance(self.settings, ProxySettings):
            yield from self.settings.proxies.secrets()


def built_in_channel(name: str) -> type[Channel]:
    try:
        return getattr(importlib.import_module(f"....channels.{name}", __package__), BUILT_IN[name])
    except ModuleNotFoundError as error:
        fix = f"pip install '.[{name}]'"
        raise ConfigError(
            f"channels.{name} needs {error.name}, which is not installed. In the checkout, run: {fix}"
        ) from None


def plan_accounts(config: Config, of_plugins: Mapping[str, type[Channel]]) -> list[AccountPlan]:
    plans: list[AccountPlan] = []
    for account in config.accounts.values():
        name = account.channel
        if name in of_plugins:
            channel = of_plugins[name]
        elif name in BUILT_IN:
            channel = built_in_channel(name)
        else:
            choices = did_you_mean(name, [*BUILT_IN, *of_plugins])
            raise ConfigError(f"{config.source}: channels.{name}: no such channel is installed. {choices}")
        keys, siblings = account.settings.model_extra, [*AccountSettings.model_fields, "accounts"]
        plan = AccountPlan(
            account, channel, validate(channel.settings_model, keys, config.source, account.at, siblings)
        )
        if isinstance(plan.settings, ProxySettings):
            plan.settings.inherit(config.proxies)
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
