"""Lists groups and decides on them, the same from a chat, a command and the console."""

import time
from collections.abc import Callable

from ...pairing import AuditEntry
from ..config import Config
from ..config.matching import group_problem
from ..runtime.errors import OperatorError
from ..store import Store
from ..store.groups import Group, GroupStanding, GroupTable


class GroupDecisions:
    """`which` is a group's name, its id, or `channel:account:id`. The methods raise `OperatorError`."""

    def __init__(self, config: Callable[[], Config], store: Store) -> None:
        self._config = config
        self._store = store
        self._table = GroupTable(store.db)

    async def groups(self) -> list[Group]:
        """Those that wait come first. The config's own are not among them."""
        return sorted(await self._table.groups(), key=lambda group: group.standing != "pending")

    async def allow(self, which: str, *, by: str) -> Group:
        group = await self._find(which)
        if group.standing == "left":
            raise OperatorError(f"the bot has left {group.key}: add it there again first")
        return await self._decide(group, "allowed", by)

    async def leave(self, which: str, *, by: str) -> Group:
        """The bot falls silent there at once. A running host, or the next to start, takes it out."""
        return await self._decide(await self._find(which), "leaving", by)

    async def _decide(self, group: Group, standing: GroupStanding, by: str) -> Group:
        account = next((each for each in self._config().accounts.values() if each.key == group.account), None)
        if account is None:
            raise OperatorError(f"the account {group.account} is not in the config")
        if standing == "allowed" and account.settings.group_policy == "disabled":
            raise OperatorError('that has no effect while group_policy is "disabled"')
        if standing == "leaving" and group.id in account.settings.groups:
            raise OperatorError(f"{group.key} is under `groups` in the config: remove it there first")
        decided = Group(group.account, group.id, group.name, standing, time.time(), by)
        action = "allow group" if standing == "allowed" else "leave group"
        with self._store.db.atomic():
            self._store.pairing.record(AuditEntry(decided.at, action, group.key, by, group.name))
            written = self._table.save(decided)
        await written
        return decided

    async def _find(self, which: str) -> Group:
        which, known = which.strip(), await self._table.groups()
        found = [each for each in known if which in (each.key, each.id)]
        found = found or [each for each in known if each.name and each.name.casefold() == which.casefold()]
        found = found or self._unknown(which)
        if not found:
            raise OperatorError(
                f"there is no group {which!r}: see `replylane groups list`, or write channel:account:id"
            )
        if len(found) > 1:
            raise OperatorError(f"say which one: {', '.join(each.key for each in found)}")
        return found[0]

    def _unknown(self, which: str) -> list[Group]:
        """One that no owner was asked about."""
        return [
            Group(account.key, id, None, "pending", 0)
            for account in self._config().accounts.values()
            if (id := which.removeprefix(f"{account.key}:")) not in (which, "")
            and not (group_problem(account.channel, id) or ":thread:" in id)
        ]
