"""One account's groups: which are admitted, by the config or by an owner, and under what rule."""

import logging
import time
from collections.abc import Callable, Sequence

from ....hooks.messages import Conversation
from ....pairing import MAX_PENDING, GroupRules, GroupSettings
from ...config import Config
from ...config.resolved import AccountConfig
from ...runtime.text import one_line_name
from ...store import Store
from ...store.groups import REQUEST_SECONDS, Group, GroupTable
from .moves import MovedChats

log = logging.getLogger("replylane.pairing")

_THREADS_ARE_CHATS = ("discord",)
"""Where a thread's id names it by itself. Elsewhere, two groups can have a topic of the same number."""


class Groups:
    """It answers from memory. `load` reads what other processes have decided."""

    def __init__(self, account: Callable[[], AccountConfig], moves: MovedChats, store: Store) -> None:
        self.ask_channel: Callable[[str], Sequence[str]] = lambda chat_id: ()
        """`Channel.parent_ids`, which only the host that receives a chat can answer."""
        self._account = account
        self._moves = moves
        self._table = GroupTable(store.db)
        self._rules = GroupRules(account().settings)
        self._known: dict[str, Group] = {}
        self._edits = 0
        self._parents: dict[str, tuple[str, ...]] = {}

    @classmethod
    async def stored(cls, account: AccountConfig, store: Store) -> "Groups":
        """For code that has no running account."""
        groups = cls(lambda: account, MovedChats(account.key, store), store)
        await groups.load()
        return groups

    async def load(self) -> None:
        key = self._account().key
        await self._moves.load()
        while True:  # a read that an edit has overtaken would undo that edit
            edits = self._edits
            stored = await self._table.groups(key)
            if edits == self._edits:
                break
        self._known = {group.id: group for group in stored}
        self._parents |= await self._table.parents(key)

    def rule(self, chat: Conversation) -> GroupSettings | None:
        """`None` where the bot is not admitted."""
        if self._rules.access is not (access := self._account().settings):
            self._rules = GroupRules(access)
        places = self._places(chat)
        standings = {self._known[each].standing for each in places if each in self._known}
        if standings & {"leaving", "declined"} and not any(each in access.groups for each in places):
            return None
        return self._rules.find(places, is_allowed="allowed" in standings)

    def agent_for(self, config: Config, chat: Conversation, *, is_group: bool) -> str:
        if not config.settings.agents or not is_group:
            return config.agent_for(chat)
        rule = self.rule(chat)
        return (rule and rule.agent) or config.agent_for(chat, self._places(chat))

    def lists(self, chat_id: str) -> bool:
        groups = self._account().settings.groups
        return any(each in groups or self._is_allowed(each) for each in self._moves.chat_ids(chat_id))

    def admitted_ids(self) -> list[str]:
        """The places that the config names or an owner allowed, each group under its present id."""
        account = self._account()
        named = (key.partition(":thread:")[0] for key in account.settings.groups if key != "*")
        ids = (*named, *filter(self._is_allowed, self._known))
        return list(dict.fromkeys(map(self._moves.current_id, ids)))

    def outermost(self, chat_id: str) -> str:
        """What the bot joins and leaves: the chat's server, or else the chat."""
        return (chat_id, *self._parents_of(chat_id))[-1]

    def listed_roles(self) -> dict[str, str]:
        """The ids in the account's `allow_from` that are roles, each with its server. A person has no parent."""
        ids = self._account().settings.allow_from
        return {id: parents[-1] for id in ids if (parents := self.remember_parents(id))}

    def remember_parents(self, chat_id: str) -> tuple[str, ...]:
        """Of an admitted chat, for its jobs and for the other hosts."""
        parents = self._parents_of(chat_id)
        if parents != self._parents.get(chat_id, ()):
            self._parents[chat_id] = parents
            self._table.save_parents(self._account().key, chat_id, parents)
        return parents

    def recall_parents(self, chat_id: str, parents: tuple[str, ...]) -> None:
        """A message can reach this host ahead of the news of its chat."""
        self._parents.setdefault(chat_id, parents)

    async def request(self, group_id: str, name: str | None, by: str | None, *, has_joined: bool) -> str:
        """Ask the owners about an unknown group. Gives what became of that, for a trace."""
        account, now = self._account(), time.time()
        ids = self._moves.chat_ids(group_id)
        if account.settings.group_policy != "allowlist" or any(map(self._has_listed_part, ids)):
            return ""
        live = [each for each in self._known.values() if not _has_lapsed(each, now)]
        known = next((each for each in live if each.id in ids), None)
        if known and not (has_joined and known.standing in ("left", "declined")):
            return "it is waiting for an owner" if known.standing == "pending" else "an owner turned it down"
        if sum(each.standing == "pending" for each in live) >= MAX_PENDING:
            return f"{MAX_PENDING} groups are waiting, so no owner was asked; `replylane groups allow` works"
        name = "".join(filter(str.isprintable, one_line_name(name))) or None
        group = Group(account.key, known.id if known else ids[-1], name, "pending", now, by)
        self._known[group.id] = group
        self._edits += 1
        log.info("the group %s is waiting for an owner: see `replylane groups list`", group.key)
        await self._table.change(known, group)
        return "owners are asked about it"

    async def forget(self, group_id: str) -> None:
        """The bot was taken out. Whoever adds it again needs an owner's word again."""
        if self._moves.current_id(group_id) != group_id:
            return  # it only left the chat's old id
        for id in self._moves.chat_ids(group_id):
            if (group := self._known.get(id)) and group.standing in ("pending", "allowed"):
                del self._known[id]
                self._edits += 1
                await self._table.remove(group)

    def _places(self, chat: Conversation) -> list[str]:
        """Each key of `groups` that would cover it, narrowest first. The config may name a chat by a former id."""
        ids = self._moves.chat_ids(self._moves.current_id(chat.chat_id))
        threads = [f"{id}:thread:{chat.thread_id}" for id in ids] if chat.thread_id else []
        if chat.thread_id and chat.channel in _THREADS_ARE_CHATS:
            threads.append(chat.thread_id)
        return [*threads, *ids, *self._parents_of(chat.chat_id)]

    def _parents_of(self, chat_id: str) -> tuple[str, ...]:
        return tuple(self.ask_channel(chat_id)) or self._parents.get(chat_id, ())

    def _is_allowed(self, id: str) -> bool:
        return id in self._known and self._known[id].standing == "allowed"

    def _has_listed_part(self, group_id: str) -> bool:
        """Whoever lists some channels of a server has decided about the others too."""
        listed = (key.partition(":thread:")[0] for key in self._account().settings.groups)
        return any(group_id in (each, *self._parents_of(each)) for each in listed)


def _has_lapsed(group: Group, now: float) -> bool:
    return group.standing in ("pending", "left") and now > group.at + REQUEST_SECONDS
