"""What a reader finds in the other program's folder, in replylane's terms."""

import contextlib
import re
from collections.abc import Generator, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ....hooks.pairing import Person
from ....pairing.settings import EVERYONE
from ...features.schedules.table import Kind, SessionChoice
from ..common import Refusal
from .source import Source, Unusable
from .tree import Tree

CHANNELS = ("telegram", "discord", "matrix")
NO_SUCH_CHANNEL = "replylane has no such channel"
SWITCHED_OFF = "it is switched off there"
NOT_AN_ID = "access goes by id here, since a name can change hands"

Table = dict[str, Any]


@dataclass(frozen=True)
class Secret:
    """A value that goes into `.env`."""

    variable: str
    value: str = field(repr=False)


@dataclass
class Account:
    channel: str
    id: str
    connection: Table
    dm_policy: str = "pairing"
    allow_from: list[str] = field(default_factory=list[str])
    paired: list[str] = field(default_factory=list[str])
    owners: list[str] = field(default_factory=list[str])
    groups: dict[str, Table] = field(default_factory=dict[str, Table])
    """With `"*"`, any group is admitted."""

    def admits(self, id: str) -> bool:
        return self.dm_policy == "open" or (self.dm_policy != "disabled" and id in self.named)

    @property
    def named(self) -> list[str]:
        return [id for id in dict.fromkeys([*self.owners, *self.allow_from, *self.paired]) if id != EVERYONE]

    def people(self, ids: Iterable[str]) -> list[Person]:
        return [Person(self.channel, self.id, id) for id in ids]


@dataclass
class Agent:
    workspace: Path
    memory: Path
    keys: Table = field(default_factory=dict[str, Any])
    routes: list[tuple[str, ...]] = field(default_factory=list[tuple[str, ...]])
    """A channel and an account, and perhaps a chat."""
    readers: list[Person] = field(default_factory=list[Person])
    """Those who get its memory as their own notes."""
    is_memory_shared: bool = False
    """Everyone who could write to it saw its memory."""
    skills: list[Path] = field(default_factory=list[Path])


@dataclass
class FoundJob:
    id: str
    name: str
    prompt: str
    kind: Kind
    when: str
    timezone: str | None
    counts_from: float | None
    """Where an interval starts."""
    creator: Person
    group: str | None = None
    thread: str | None = None
    session: SessionChoice | None = None
    tools: tuple[str, ...] | None = None
    is_paused: bool = False


class Found:
    def __init__(self, program: str, source: Source) -> None:
        self.program = program
        self.source = source
        self.tables: dict[tuple[str, ...], Table] = {}
        """Of the config, but for accounts and agents."""
        self.timezone = ""
        self.accounts: list[Account] = []
        self.agents: dict[str, Agent] = {}
        self.jobs: list[FoundJob] = []
        self.left: list[tuple[str, str]] = []
        """What is not taken, and why."""
        self.remarks: list[str] = []
        self.secrets: set[str] = set()

    def leave(self, what: str, reason: str) -> None:
        self.left.append((what, reason))

    def leave_the_rest(self, config: Tree) -> None:
        names: dict[str, list[str]] = {}
        for table, _, key in (path.rpartition(".") for path in config.unread()):
            names.setdefault(table, []).append(key)
        for table, keys in names.items():
            listed = f"{table} ({', '.join(keys)})" if table else ", ".join(keys)
            self.leave(listed, "these settings are not carried over. docs/config.md has replylane's own")
        self.leave("past conversations", "each chat starts a new history")
        self.leave("pending pairing requests", "those people get a new code when they write")
        self.leave(f"{self.program}'s plugins and bundled skills", "they are part of that program")

    @contextlib.contextmanager
    def trying(self, what: str, keys: Tree | None = None) -> Generator[None]:
        """If it fails, its `keys` are not listed again one by one."""
        try:
            yield
        except Unusable as reason:
            if keys:
                keys.settle()
            self.leave(what, str(reason))

    def secret(self, variable: str, value: str) -> Secret:
        self.secrets.add(value)
        return Secret(re.sub(r"\W", "_", variable, flags=re.ASCII).upper(), value)

    def account(self, channel: str, id: str) -> Account:
        for account in self.accounts:
            if (account.channel, account.id) == (channel, id):
                return account
        raise Unusable(f"its account, {channel}:{id}, is not taken")

    def ids(self, channel: str, entries: Iterable[str]) -> list[str]:
        """The sender or role ids among the entries of an allowlist, and `"*"`."""
        ids: list[str] = []
        for entry in entries:
            with self.trying(f"{entry} on {channel}"):
                if not (id := id_in(channel, self.source.filled(entry))):
                    raise Unusable(NOT_AN_ID)
                ids.append(id)
        return [EVERYONE] if EVERYONE in ids else list(dict.fromkeys(ids))

    def add_owners(self, given: Iterable[str]) -> None:
        """Those of `--owner`, who must have had access."""
        for key in given:
            channel, _, id = key.partition(":")
            accounts = [a for a in self.accounts if a.channel == channel and id in a.named]
            accounts = accounts or [a for a in self.accounts if a.channel == channel and a.admits(id)]
            if not accounts or id_in(channel, id) != id or id == EVERYONE:
                raise Refusal(f"--owner {key}: give CHANNEL:ID of someone who could write to the bot")
            for account in accounts:
                account.owners = list(dict.fromkeys([*account.owners, id]))


def id_in(channel: str, entry: str) -> str | None:
    entry = entry.strip()
    if entry == EVERYONE:
        return entry
    prefix = rf"(?:(?:{channel}|user|role{'|tg' if channel == 'telegram' else ''}):)*"
    id = r"(@[^:\s]+:\S+)" if channel == "matrix" else r"(?:<@[!&]?)?([1-9][0-9]*)(?:>|\|\w*)?"
    found = re.fullmatch(prefix + id, entry, re.IGNORECASE)
    return found and found[1]


def plain_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "-", name).strip("-") or "unnamed"
