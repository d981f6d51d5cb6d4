"""How any part tells what it keeps about a person, so that the operator can see, export and remove it.

The short way is a value in `state` under `scope_of(identity)`, as plugins' are. A part with a table of its own
declares a `PersonalData`, and lists that in `admin/people/catalog.py`.
"""

import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ...hooks.messages import Conversation
from ...hooks.pairing import Person
from . import Store
from .database import Database
from .people import Contact
from .state import StateTable

_SCOPE = "person:"
IS_PERSONAL = f"scope >= '{_SCOPE}' AND scope < 'person;'"
"""A condition on a row of `state`."""


@dataclass
class Subject:
    """One human: the same id on each of a channel's accounts, and whatever `identity_links` joins with it."""

    contacts: list[Contact]
    identities: list[str]
    """Values from before their accounts were linked stand under each account's own identity."""
    state_dir: Path
    aliases: set[str] = field(default_factory=set[str])
    """Other names under which they have written."""
    summarized: set[str] = field(default_factory=set[str])
    """The sessions that have just lost lines of theirs, from which a running turn may yet make a summary."""
    removed: Counter[str] = field(default_factory=Counter[str])
    out_of_reach: set[str] = field(default_factory=set[str])
    """Whatever cannot forget them whole says so here, in a sentence."""

    @property
    def keys(self) -> list[str]:
        return [contact.key for contact in self.contacts]

    @property
    def chats(self) -> list[Conversation]:
        """Their direct chats."""
        return [contact.conversation for contact in self.contacts if contact.conversation]

    @property
    def label(self) -> str:
        return next((each.label for each in self.contacts if each.label), self.contacts[0].key)

    def is_sender(self, chat: Conversation, sender_id: str | None) -> bool:
        return Person(chat.channel, chat.account_id, sender_id or "").key in self.keys

    def owns(self, chat: Conversation) -> bool:
        return Conversation(chat.channel, chat.account_id, chat.chat_id) in self.chats


class PersonalData(NamedTuple):
    """One kind of thing that is kept about people. It needs no running host."""

    name: str
    """In the plural, as the operator reads it."""
    export: Callable[[Store, Subject], Awaitable[Sequence[Any]]]
    """Gives values that have a form in JSON."""
    forget: Callable[[Store, Subject], Awaitable[int]]
    """Gives how many it removed. None of their turns runs meanwhile, and it may be called twice."""
    line: Callable[[Any], str] | None = None
    """Words one exported value for the person's page. With it, `export` must be quick."""


def in_table(
    name: str, table: str, column: str, fields: str, line: Callable[[Any], str] | None = None
) -> PersonalData:
    """For the rows whose `column` holds a person's key or identity. `fields` are exported, as a dictionary."""

    async def export(store: Store, subject: Subject) -> list[dict[str, Any]]:
        sql = f"SELECT {fields} FROM {table} WHERE {column} = $1"
        rows = await for_each(store.db, sql, [*subject.keys, *subject.identities])
        return [dict(zip(fields.split(", "), row, strict=True)) for row in rows]

    async def forget(store: Store, subject: Subject) -> int:
        sql = f"DELETE FROM {table} WHERE {column} = $1 RETURNING 1"
        return len(await for_each(store.db, sql, [*subject.keys, *subject.identities]))

    return PersonalData(name, export, forget, line)


async def for_each(db: Database, sql: str, values: Iterable[object]) -> list[Sequence[Any]]:
    """Run a statement once with each value, in one commit. Gives all the rows."""
    return [row for rows in await db.run(*((sql, (value,)) for value in values)) for row in rows]


def scope_of(identity: str) -> str:
    return _SCOPE + identity


def prefix_of(plugin_id: str) -> str:
    return f"{plugin_id}\n"


class PersonalState:
    """What plugins keep about a person. It is filed under the person, so no plugin's help is needed to find it."""

    def __init__(self, db: Database) -> None:
        self._db = db

    async def identities(self, plugin_id: str) -> list[str]:
        return [scope.removeprefix(_SCOPE) for scope in await self._everyones("DISTINCT scope", plugin_id)]

    async def values(self, plugin_id: str) -> list[str]:
        """Everyone's, as JSON."""
        return await self._everyones("value", plugin_id)

    async def _everyones(self, column: str, plugin_id: str) -> list[str]:
        sql = f"""SELECT {column} FROM state WHERE {IS_PERSONAL} AND key >= $1 AND key < $2
        AND (expires IS NULL OR expires > $3) ORDER BY scope"""
        prefix = prefix_of(plugin_id)
        rows = await self._db.fetch(sql, prefix, prefix + "\U0010ffff", time.time())
        return [value for (value,) in rows]

    async def export(self, identities: Iterable[str]) -> dict[str, dict[str, dict[str, Any]]]:
        """By identity, plugin and key."""
        found: dict[str, dict[str, dict[str, Any]]] = {}
        for identity in identities:
            values: dict[str, Any] = await StateTable(self._db).items(scope_of(identity))
            for name, value in values.items():
                plugin_id, _, key = name.partition("\n")
                found.setdefault(identity, {}).setdefault(plugin_id, {})[key] = value
        return found

    async def forget(self, identities: Iterable[str]) -> int:
        """Gives the number of values. `Database.rebuild` then takes their bytes out of the files."""
        sql = "DELETE FROM state WHERE scope = $1 RETURNING 1"
        return sum(map(len, await self._db.run(*((sql, (scope_of(each),)) for each in identities))))
