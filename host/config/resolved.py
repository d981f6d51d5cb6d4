"""A checked config: paths made absolute, accounts spelled out."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast
from urllib.parse import unquote

from pydantic import SecretStr
from pydantic.alias_generators import to_snake

from ...hooks.messages import Conversation
from ...hooks.proxies import Proxies
from . import mcp_json
from .errors import ConfigError, validate
from .matching import problems_in_account, problems_in_routes
from .models import ModelSettings
from .schema import (
    DEFAULT,
    MAIN,
    AccountSettings,
    AgentSettings,
    FileSettings,
    HttpSettings,
    StoreSettings,
    secrets_in,
)
from .telemetry import Telemetry

TERMINAL = "terminal"
_TERMINAL_KEYS = {"owners": ["local"], "pacing": False, "queue_mode": "followup"}
_URL_PASSWORD = re.compile(r"://[^:/@]*:(.+)@|[?&]password=([^&]+)")


@dataclass(frozen=True)
class AccountConfig:
    channel: str
    id: str
    at: str
    """The key under which it stands, for error messages."""
    settings: AccountSettings

    @property
    def key(self) -> str:
        return f"{self.channel}:{self.id}"


@dataclass(frozen=True)
class Config:
    settings: FileSettings
    accounts: dict[tuple[str, str], AccountConfig]
    source: str
    """Where it came from, for error messages."""
    folder: Path
    file: Path | None = None
    proxies: Proxies = field(default_factory=Proxies)
    telemetry: Telemetry = field(default_factory=Telemetry)

    def path(self, path: Path | str) -> Path:
        """Relative paths start at the config file's folder."""
        if "\0" in str(path):
            raise ConfigError(f"{self.source}: the path {str(path)!r} holds a NUL")
        try:
            return self.folder / Path(path).expanduser()
        except RuntimeError:
            raise ConfigError(f"{self.source}: {path}: that user has no home folder") from None

    @property
    def state_dir(self) -> Path:
        return self.path(self.settings.state_dir)

    @cached_property
    def workspaces(self) -> dict[str, Path]:
        """By agent."""
        main = self.settings.workspace or self.state_dir / "workspace"
        return {
            name: self.path(
                agent.workspace or (main if name == MAIN else self.state_dir / f"workspace-{name}")
            )
            for name, agent in self.agents.items()
        }

    @property
    def workspace(self) -> Path:
        """The main agent's."""
        return self.workspaces[MAIN]

    def workspace_of(self, agent_id: str) -> Path:
        """An agent that a reload has removed must not fall back on the main agent's files."""
        return self.workspaces.get(agent_id) or self.state_dir / f"workspace-{agent_id}"

    @property
    def exec_bins(self) -> list[str]:
        """What `tools.exec.paths` adds to a command's `PATH`."""
        folders = [self.path(path).resolve() for path in self.settings.tools.exec.paths]
        return [str(folder / "bin" if (folder / "bin").is_dir() else folder) for folder in folders]

    def skills_of(self, agent_id: str) -> tuple[str, ...]:
        """Patterns for the names of an agent's skills."""
        agent = self.settings.agent if agent_id == MAIN else self.settings.agents.get(agent_id)
        if agent and agent.skills is not None:
            return agent.skills
        return ("*",) if agent_id == MAIN else ()

    @property
    def models(self) -> dict[str, ModelSettings]:
        return {DEFAULT: self.settings.model} | self.settings.models

    @property
    def agents(self) -> dict[str, AgentSettings]:
        return {MAIN: self.settings.agent} | self.settings.agents

    @property
    def access(self) -> dict[tuple[str, str], AccountSettings]:
        return {key: account.settings for key, account in self.accounts.items()}

    @property
    def has_memory(self) -> bool:
        """In 0.1.0 memory was a plugin, whose entry can still turn it off."""
        entry = self.settings.plugins.entries.get("memory")
        return self.settings.memory.enabled and (entry is None or entry.enabled)

    @property
    def has_terminal(self) -> bool:
        return any(channel == TERMINAL for channel, _ in self.accounts)

    @property
    def log_level(self) -> str:
        """Unless it is set, the log stays quiet in a terminal chat, which it would draw over."""
        log = self.settings.log
        return "warning" if self.has_terminal and "level" not in log.model_fields_set else log.level

    @cached_property
    def _agents_by_route(self) -> dict[str, str]:
        return {route: name for name, agent in self.agents.items() for route in agent.serves}

    def agent_for(self, chat: Conversation, places: Sequence[str] = ()) -> str:
        """By `serves`. `places` are all the ids that cover a group's chat, narrowest first."""
        if not (served := self._agents_by_route):
            return MAIN
        account = f"{chat.channel}:{chat.account_id}"
        routes = (
            chat.key,
            *(f"{account}:{each}" for each in places or (chat.chat_id,)),
            account,
            chat.channel,
        )
        return next((served[route] for route in routes if route in served), MAIN)

    def with_settings(self, **keys: object) -> "Config":
        """The values are not checked, and the accounts stay."""
        return replace(self, settings=self.settings.model_copy(update=keys))

    def with_store_in(self, file: Path) -> "Config":
        return self.with_settings(store=StoreSettings(url=SecretStr(f"sqlite:///{file}")))

    def for_terminal(self) -> "Config":
        """The same agents and plugins in a terminal chat, with a store of its own, to run beside the bot."""
        own = self.with_store_in(self.state_dir / "chat.db").with_settings(
            channels={TERMINAL: self.settings.channels.get(TERMINAL, {})}, http=HttpSettings(port=0)
        )
        return replace(own, accounts=_accounts(own.settings, self.source), file=None)

    def secrets(self) -> Iterator[str]:
        """All but the channels' and plugins' own, which only their models can point out."""
        yield from secrets_in(self.settings)
        yield from self.proxies.secrets()
        yield from self.telemetry.secrets()
        if (url := self.settings.store.url) and (found := _URL_PASSWORD.search(url.get_secret_value())):
            yield from (password := found[1] or found[2], unquote(password))


ConfigSource = Callable[[], Config]
"""Gives the config in force, which a reload replaces."""


def parse_config(
    tree: Mapping[str, Any],
    folder: Path | str = ".",
    source: str = "config",
    file: Path | None = None,
    variables: Mapping[str, str] = os.environ,
) -> Config:
    """Check a tree of the shape of `replylane.toml`. With no channel in it, the terminal is the channel."""
    if isinstance(tree, Mapping) and mcp_json.KEY in tree:  # pyright: ignore[reportUnnecessaryIsInstance]
        rest = dict(tree)
        tree = mcp_json.with_servers(rest, rest.pop(mcp_json.KEY), source)
    settings = validate(FileSettings, tree, source)
    try:
        proxies = Proxies.read(variables, settings.proxy)
    except ValueError as error:
        raise ConfigError(str(error)) from None
    accounts, telemetry = _accounts(settings, source), Telemetry.read(variables)
    config = Config(settings, accounts, source, Path(folder).absolute(), file, proxies, telemetry)
    _check_matches(config)
    _check_workspace(config)
    return config


def _accounts(settings: FileSettings, source: str) -> dict[tuple[str, str], AccountConfig]:
    accounts = [
        AccountConfig(channel, id, at, validate(AccountSettings, merged, source, at))
        for channel, keys in (settings.channels or {TERMINAL: {}}).items()
        for id, at, merged in _accounts_of(channel, keys, source)
    ]
    return {(account.channel, account.id): account for account in accounts if account.settings.enabled}


def _accounts_of(
    channel: str, keys: dict[str, Any], source: str
) -> Iterator[tuple[str, str, dict[str, Any]]]:
    at = f"channels.{channel}"
    shared = (_TERMINAL_KEYS if channel == TERMINAL else {}) | _in_snake_case(keys, source, at)
    named = _table(shared.pop("accounts", {}), source, f"{at}.accounts")
    if not named or ("token" in shared and DEFAULT not in named):
        yield DEFAULT, at, shared
    for id, own in named.items():
        if not re.fullmatch(r"[\w.-]+", id):
            raise ConfigError(
                f"{source}: {at}.accounts.{id}: use only letters, digits, '_', '.' and '-' in the id"
            )
        inherited = {key: value for key, value in shared.items() if key != "token" or id == DEFAULT}
        yield id, f"{at}.accounts.{id}", inherited | _in_snake_case(own, source, f"{at}.accounts.{id}")


def _table(value: object, source: str, at: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ConfigError(f"{source}: {at}: must be a table of keys")
    return cast(dict[str, Any], value)


def _in_snake_case(value: object, source: str, at: str) -> dict[str, Any]:
    table = _table(value, source, at)
    renamed = {key if key.islower() else to_snake(key): item for key, item in table.items()}
    if len(renamed) < len(table):
        raise ConfigError(f"{source}: {at}: a key is given in two spellings")
    return renamed


def _check_matches(config: Config) -> None:
    problems = [
        (f"{account.at}.{key}", problem)
        for account in config.accounts.values()
        for key, problem in problems_in_account(account.channel, account.settings, config.settings)
    ]
    for at, problem in (*problems, *problems_in_routes(config.settings, config.accounts)):
        raise ConfigError(f"{config.source}: {at}: {problem}")


def _check_workspace(config: Config) -> None:
    mcp_file = config.settings.tools.mcp_file
    for name, workspace in config.workspaces.items():
        key = "workspace" if name == MAIN else f"agents.{name}.workspace"
        for private in (config.state_dir, config.file, mcp_file and config.path(mcp_file)):
            if private and private.resolve().is_relative_to(workspace.resolve()):
                raise ConfigError(
                    f"{config.source}: {key}: it holds {private}, which a model could then read or send. "
                    "Choose a folder of its own."
                )
