"""The groups and servers that the bot was added to, and what owners decided about them. All of it lives in `state`."""

import hashlib
from collections.abc import Sequence
from typing import Literal

from ...hooks.messages import Conversation, Record
from .database import Database, Written
from .state import StateTable
from .values import to_json

SCOPE = "group"
PARENTS_SCOPE = "group parents"
TOLD_SCOPE = "group told"
SIGNAL = "groups"
REQUEST_SECONDS = 24 * 3600

GroupStanding = Literal["pending", "allowed", "leaving", "left", "declined"]
"""`declined`: the bot was to leave but could not, so it only stays silent."""


class Group(Record, frozen=True):
    """A Telegram group, or a whole Discord server."""

    account: str
    id: str
    name: str | None
    standing: GroupStanding
    at: float
    by: str | None = None
    """Who decided. While it is pending: who added or mentioned the bot, if the platform says."""

    @property
    def key(self) -> str:
        return f"{self.account}:{self.id}"

    @property
    def conversation(self) -> Conversation:
        channel, _, account_id = self.account.partition(":")
        return Conversation(channel, account_id, self.id)

    @property
    def handle(self) -> str:
        """Names it in a button, whose data is too short for some keys."""
        return hashlib.sha256(self.key.encode()).hexdigest()[:20]


class GroupTable:
    """Running hosts hear of each change."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._state = StateTable(db)

    async def groups(self, account: str | None = None) -> list[Group]:
        """Oldest first."""
        found = await self._state.items(SCOPE, Group, f"{account}:" if account else "")
        return sorted(found.values(), key=lambda group: group.at)

    async def change(self, old: Group | None, new: Group) -> None:
        """Only if it is still `old`, so that no decision that was made meanwhile is overwritten."""
        await self._state.swap(SCOPE, new.key, old and to_json(old), new, _lifetime(new))
        await self._db.signal(SIGNAL, new.account)

    def save(self, group: Group) -> Written:
        with self._db.atomic():
            self._db.signal(SIGNAL, group.account)
            return self._state.set(SCOPE, group.key, group, _lifetime(group))

    def remove(self, group: Group) -> Written:
        with self._db.atomic():
            self._db.signal(SIGNAL, group.account)
            return self._state.delete(SCOPE, group.key)

    async def parents(self, account: str) -> dict[str, tuple[str, ...]]:
        """By chat id: its category and server."""
        found = await self._state.items(PARENTS_SCOPE, tuple[str, ...], f"{account}:")
        return {key.removeprefix(f"{account}:"): ids for key, ids in found.items()}

    def save_parents(self, account: str, chat_id: str, ids: Sequence[str]) -> None:
        self._state.set(PARENTS_SCOPE, f"{account}:{chat_id}", ids)
        self._db.signal(SIGNAL, account)


def _lifetime(group: Group) -> float | None:
    return REQUEST_SECONDS if group.standing in ("pending", "left") else None
