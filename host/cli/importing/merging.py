"""Adds what was found to the config. What the operator wrote there always stays."""

import copy
from collections.abc import Callable, Mapping
from typing import Any, cast

import tomlkit

from ....hooks.pairing import Person
from ....pairing.settings import EVERYONE
from ...config import ConfigError
from ...config.resolved import TERMINAL, AccountConfig
from ...config.schema import DEFAULT, MAIN
from ...config.writing import Draft
from ..common import Refusal
from .found import Account, Agent, Found, Secret, Table, plain_name
from .source import Unusable

YOURS_STAYS = "your config sets this differently, and stays as it is"
_GROUP_KEYS = {"group_policy", "groups", "group_defaults"}

Keys = tuple[str, ...]


class Merger:
    def __init__(self, found: Found, draft: Draft) -> None:
        self.draft = draft
        self.config = draft.config()
        self.taken: list[str] = []
        self.present: list[str] = []
        self.accounts: dict[tuple[str, str], str] = {}
        """Each taken account's id here."""
        self.agents: dict[str, Agent] = {}
        self._found = found

    def merge(self) -> None:
        found = self._found
        if found.timezone:
            with found.trying("the time zone"):
                if not self.draft.file.exists():
                    self.draft.put((), {"timezone": None})
                self._add((), {"timezone": found.timezone}, f"the time zone {found.timezone}")
        for path in sorted(found.tables, key=lambda path: path == ("model",)):  # after its fallbacks
            what = _title(path, found.tables[path])
            with found.trying(what):
                self._add(path, found.tables[path], what, is_whole=path != ("session",))
        for name, agent in found.agents.items():
            with found.trying(f"the agent {name}"):
                self._add_agent(name, agent)
        for account in sorted(found.accounts, key=lambda account: account.id != DEFAULT):
            with found.trying(f"the account {account.channel}:{account.id}"):
                self._add_account(account)
        for name, agent in self.agents.items():
            try:
                self._add_routes(name, agent)
            except Unusable as error:
                raise Refusal(f"the chats of the agent {name} would reach another agent: {error}") from None

    def person(self, there: Person) -> Person | None:
        id = self.accounts.get((there.channel, there.account_id))
        return Person(there.channel, id, there.sender_id) if id else None

    def _add_agent(self, name: str, agent: Agent) -> None:
        self.agents[name] = agent
        keys = {key: value for key, value in agent.keys.items() if value is not None}
        if keys.get("model", DEFAULT) not in self.config.models:
            del keys["model"]  # it is listed as not taken
        if keys or name != MAIN:
            limits = [f"only some {key}" for key in ("tools", "skills") if key in keys]
            self._add(_agent_path(name), keys, ", ".join([f"the agent {name}", *limits]))

    def _add_routes(self, name: str, agent: Agent) -> None:
        routes = [
            ":".join([channel, self.accounts[channel, id], *place])
            for channel, id, *place in agent.routes
            if (channel, id) in self.accounts
        ]
        if routes and len(self.config.agents) > 1:
            self._add(_agent_path(name), {"serves": routes}, f"the agent {name} serves {', '.join(routes)}")

    def _add_account(self, account: Account) -> None:
        channel, key = account.channel, "user" if account.channel == "matrix" else "token"
        wanted = _plain(account.connection[key])
        ours = {id: each for (name, id), each in self.config.accounts.items() if name == channel}
        for each in ours.values():
            if (each.settings.model_extra or {}).get(key) == wanted:
                self.accounts[channel, account.id] = each.id
                return self._add_to_account(account, each)
        id, path = plain_name(account.id), ("channels", channel)
        if id in ours or self.draft.has(*path, "accounts", id):
            id = plain_name(f"{self._found.program.lower()}-{id}".removesuffix(f"-{DEFAULT}"))
        access: Table = {"dm_policy": account.dm_policy, "allow_from": account.allow_from}
        access["owners"] = account.owners or None
        if id != DEFAULT or self.draft.has(*path):
            path = (*path, "accounts", id)
            # It would inherit any of these that it does not set.
            access |= {
                "owners": account.owners,
                "group_defaults": {},
                "groups": None if account.groups else {},
            }

        def write(draft: Draft) -> None:
            draft.put(path, _for_file(draft, account.connection | access))
            _put_groups(draft, path, account)

        self._change(write, (channel, id))
        self.accounts[channel, account.id] = id
        self.taken.append(f"the account {channel}:{id}, with dm_policy {account.dm_policy}")
        self._list_people("allowed", account.allow_from)
        self._list_people("owners", account.owners)
        self._list_groups(account)

    def _add_to_account(self, account: Account, ours: AccountConfig) -> None:
        """The same bot is set up here. Its policy stays, and its people are approved in the store."""
        path, settings, found = tuple(ours.at.split(".", 3)), ours.settings, self._found
        self.present.append(f"the account {ours.key}")
        if account.dm_policy != settings.dm_policy:
            found.leave(f"dm_policy {account.dm_policy} on {ours.key}", YOURS_STAYS)
        if missing := [id for id in account.owners if id not in settings.owners]:
            if settings.owners:
                found.leave(f"{', '.join(missing)} as owners on {ours.key}", YOURS_STAYS)
            else:
                self._change(lambda draft: draft.put(path, {"owners": missing}))
                self._list_people(f"owners on {ours.key}", missing)
        if settings.model_fields_set & _GROUP_KEYS:
            for place in sorted(account.groups.keys() - settings.groups.keys()):
                found.leave(f"the group {place} on {ours.key}", YOURS_STAYS)
        elif account.groups:
            self._change(lambda draft: _put_groups(draft, path, account))
            self._list_groups(account)

    def _list_people(self, heading: str, ids: list[str]) -> None:
        self.taken += [f"  {heading}: {_names(ids)}"] if ids else []

    def _list_groups(self, account: Account) -> None:
        for place, rule in account.groups.items():
            who = f"listens to {_names(rule['allow_from'])}" if rule.get("enabled", True) else "is silent"
            self.taken.append(f"  in {'any group' if place == EVERYONE else place} it {who}")

    def _add(self, path: Keys, table: Table, what: str, *, is_whole: bool = False) -> None:
        """A table that `is_whole` is never mixed with the operator's: one's key must not go to the other's address."""
        table = {key: value for key, value in table.items() if value is not None}
        ours = self.draft.values(*path)
        differing = [key for key in table if key in ours and ours[key] != _plain(table[key])]
        missing = {key: value for key, value in table.items() if key not in ours}
        if is_whole and self.draft.has(*path) and (differing or missing):
            raise Unusable(YOURS_STAYS)
        for key in differing:
            self._found.leave(".".join([*path, key]), YOURS_STAYS)
        if missing or not self.draft.has(*path):
            self._change(lambda draft: draft.put(path, _for_file(draft, missing)))
            self.taken.append(what)
        elif not differing:
            self.present.append(what)

    def _change(self, write: Callable[[Draft], None], new_account: tuple[str, str] | None = None) -> None:
        """Keeps a change only if the config is still valid, and has its accounts."""
        draft = copy.deepcopy(self.draft)
        try:
            write(draft)
            config = draft.config()
        except ConfigError as error:
            raise Unusable(str(error).removeprefix(f"{draft.file}: ")) from None
        needed = {key for key in (*self.config.accounts, new_account) if key and key[0] != TERMINAL}
        if not needed <= config.accounts.keys():
            raise Unusable("it does not fit beside the accounts in your config. Add it by hand")
        self.draft, self.config = draft, config


def _put_groups(draft: Draft, path: Keys, account: Account) -> None:
    draft.put(path, {"group_policy": "open" if EVERYONE in account.groups else "allowlist"})
    for place, rule in account.groups.items():
        # There, being an owner let nobody into a group.
        heard = {*rule.get("allow_from", [EVERYONE])}
        leaves_one_out = EVERYONE not in heard and not heard.issuperset(account.owners)
        strict = {"admits_owners": False} if leaves_one_out else {}
        draft.put((*path, "groups", place), _for_file(draft, rule | strict))


def _for_file(draft: Draft, value: Any) -> Any:
    """With references in place of secrets. The tables within a table are inline."""
    if isinstance(value, Secret):
        return draft.spare_secret(value.variable, value.value)
    if isinstance(value, list):
        return [_for_file(draft, each) for each in cast(list[object], value)]
    if not isinstance(value, dict):
        return value.replace("${", "$${") if isinstance(value, str) else value
    table: Table = {}
    for key, each in cast(Table, value).items():
        table[key] = _for_file(draft, each)
        if isinstance(each, dict):
            table[key], items = tomlkit.inline_table(), table[key]
            table[key].update(items)
    return table


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in cast(Table, value).items()}
    if isinstance(value, list):
        return [_plain(each) for each in cast(list[object], value)]
    return value.value if isinstance(value, Secret) else value


def _agent_path(name: str) -> Keys:
    return ("agent",) if name == MAIN else ("agents", name)


def _names(ids: list[str]) -> str:
    return "everyone" if EVERYONE in ids else ", ".join(ids) or "owners only"


def _title(path: Keys, table: Table) -> str:
    match path:
        case ("model",):
            return f"the model {table['name']}"
        case ("models", name):
            return f"the model {table['name']}, as {name}"
        case ("tools", "mcp", name):
            return f"the MCP server {name}"
        case ("tools", "web_search"):
            return f"web search with {table['provider']}"
        case ("tools", "exec"):
            return "running commands, for owners"
        case ("session",):
            return "the links between people's accounts"
        case _:
            return f"the {path[-1]}"
