"""OpenClaw's rules for groups. Where one cannot be written here, the narrower one is."""

import re

from .....pairing.settings import EVERYONE
from ..found import NOT_AN_ID, Account, Found, Table
from ..tree import Tree, first_with
from .home import Home


def senders(found: Found, home: Home, channel: str, holder: Tree, key: str) -> list[str]:
    """The ids in an allowlist, with the members of the access groups that it names."""
    entries: list[str] = []
    for entry in holder.texts(key):
        group = home.config["accessGroups"][entry.removeprefix("accessGroup:")]
        if not entry.startswith("accessGroup:"):
            entries.append(entry)
        elif group.text("type") == "message.senders":
            entries += [*group["members"].texts(EVERYONE), *group["members"].texts(channel)]
        else:
            found.leave(f"{entry} on {channel}", "it is no fixed list of people")
    return found.ids(channel, entries)


class GroupReader:
    def __init__(self, found: Found, home: Home, account: Account, own: Tree, root: Tree) -> None:
        self._found = found
        self._home = home
        self._account = account
        self._layers = (own, root)
        holder = first_with("groupPolicy", own, root, home.config["channels"]["defaults"])
        self._policy = holder.text("groupPolicy") or "allowlist"

    def read(self) -> None:
        readers = {"telegram": self._telegram, "discord": self._discord, "matrix": self._matrix}
        if self._policy in ("open", "allowlist") or self._account.channel == "telegram":
            readers[self._account.channel]()

    def _telegram(self) -> None:
        groups = self._places("groups")
        for id, group in groups.items():
            if id != EVERYONE and not re.fullmatch(r"-\d+", id):
                self._found.leave(f"the Telegram group {id}", "that is no group's id")
                continue
            inherited = groups.get(EVERYONE, group)
            rule = self._telegram_rule(id, inherited, group)
            topics = group["topics"].tables()
            for number, topic in topics.items():
                own = self._telegram_rule(id, inherited, topic, topics.get(EVERYONE, topic), group)
                if id != EVERYONE and re.fullmatch(r"[2-9]|[1-9]\d+", number):
                    agent = {"agent": topic.text("agentId").lower() or None}
                    self._account.groups[f"{id}:thread:{number}"] = {"enabled": True} | own | agent
                elif (narrower := _narrower(rule, own)) != rule:
                    self._found.remarks.append(
                        f"The rule for topic {number} of {id} now holds for the group."
                    )
                    rule = narrower
            self._account.groups[id] = rule

    def _telegram_rule(self, id: str, inherited: Tree, *layers: Tree) -> Table:
        """`layers` run from the narrowest to the widest. Pairing gives no access to groups."""
        policy = first_with("groupPolicy", *layers).text("groupPolicy") or self._policy
        if "allowFrom" in (holder := first_with("allowFrom", *layers)):
            allowed = self._senders(holder, "allowFrom")
        elif policy == "open":
            allowed = [EVERYONE]
        else:
            allowed = self._account_senders(if_none=[] if id == EVERYONE else [EVERYONE])
        is_enabled = policy in ("open", "allowlist") and all(layer.flag("enabled", True) for layer in layers)
        return _rule(is_enabled, allowed, layers, first_with("requireMention", *layers, inherited))

    def _discord(self) -> None:
        guilds = self._places("guilds")
        names = [id for id in guilds if id != EVERYONE and not id.isdigit()]
        for id, guild in guilds.items():
            if id in names:
                self._found.leave(f"the Discord server {id}", NOT_AN_ID)
                guild.settle()
                continue
            channels = guild["channels"].tables()
            for key, channel in channels.items():
                if key.isdigit():
                    self._account.groups[key] = {"enabled": True} | self._discord_rule(channel, guild)
                elif key != EVERYONE:
                    self._found.leave(f"the Discord channel {key}", NOT_AN_ID)
                    channel.settle()
            if channels and EVERYONE not in channels:
                continue  # only the listed channels
            if any(not key.isdigit() for key in channels.keys() - {EVERYONE}) or (id == EVERYONE and names):
                reason = "they would include a place that had a rule of its own, under its name"
                self._found.leave(f"the other channels of the Discord server {id}", reason)
            else:
                self._account.groups[id] = self._discord_rule(channels.get(EVERYONE, guild), guild)
        if EVERYONE in self._account.groups:
            for id in guilds.keys() - {*self._account.groups, *names}:
                self._account.groups[id] = {"enabled": False}

    def _discord_rule(self, place: Tree, guild: Tree) -> Table:
        holders = {key: first_with(key, place, guild) for key in ("users", "roles")}
        allowed = [id for key, holder in holders.items() for id in self._senders(holder, key)]
        is_limited = any(holder.texts(key) for key, holder in holders.items())
        is_enabled = place.flag("enabled", True) and place.flag("allow", True)
        mention = first_with("requireMention", place, guild)
        return _rule(is_enabled, allowed if is_limited else [EVERYONE], (place, guild), mention)

    def _matrix(self) -> None:
        for id, room in self._places("rooms" if "rooms" in self._layers[0] else "groups").items():
            if id != EVERYONE and not id.startswith("!"):
                self._found.leave(f"the Matrix room {id}", NOT_AN_ID)
                continue
            everyone = [EVERYONE] if self._policy == "open" else []
            allowed = self._senders(room, "users") if room.texts("users") else self._account_senders(everyone)
            is_enabled = room.flag("enabled", True) and room.flag("allow", True)
            self._account.groups[id] = _rule(is_enabled, allowed, (room,), room)

    def _places(self, key: str) -> dict[str, Tree]:
        """An account's own map replaces the channel's. Any map is an allowlist, whatever the policy."""
        own, root = self._layers
        places = (own if key in own else root)[key].tables()
        for place in places.values():
            place.get("enabled")
        return places or ({EVERYONE: Tree(None, "")} if self._policy == "open" else {})

    def _account_senders(self, if_none: list[str]) -> list[str]:
        for key in ("groupAllowFrom", "allowFrom"):
            if (holder := first_with(key, *self._layers)).texts(key):
                return self._senders(holder, key)
        return if_none

    def _senders(self, holder: Tree, key: str) -> list[str]:
        return senders(self._found, self._home, self._account.channel, holder, key)


def _rule(is_enabled: bool, allowed: list[str], layers: tuple[Tree, ...], mention: Tree) -> Table:
    prompts = dict.fromkeys(layer.text("systemPrompt") for layer in reversed(layers))
    return {
        "require_mention": mention.flag("requireMention", True),
        "allow_from": allowed,
        "prompt": "\n\n".join(filter(None, prompts)) or None,
    } | ({} if is_enabled else {"enabled": False})


def _narrower(rule: Table, other: Table) -> Table:
    ours, theirs = rule["allow_from"], other["allow_from"]
    both = theirs if EVERYONE in ours else [id for id in ours if id in theirs or EVERYONE in theirs]
    return rule | {"allow_from": both} | ({} if other.get("enabled", True) else {"enabled": False})
