"""OpenClaw's agents: which chats each serves, and its tools, skills and memory."""

from pathlib import Path

from .....hooks.pairing import Person
from .....pairing.settings import EVERYONE
from ....config.schema import DEFAULT, MAIN
from ....features.schedules.timing import ScheduleError, interval_of
from .. import parts
from ..found import SWITCHED_OFF, Account, Agent, Found, id_in, plain_name
from ..source import Unusable
from ..tools import tools_without
from ..tree import Tree, first_with
from .home import Home
from .models import read_models
from .policy import denied_tools


class Agents:
    def __init__(self, found: Found, home: Home) -> None:
        self._found = found
        self._home = home
        listing = home.config["agents"]
        self._defaults = listing["defaults"]
        entries = {row.text("id"): row for row in listing.rows("list")} | listing["entries"].tables()
        self._entries = {id.lower(): entry for id, entry in entries.items()} or {MAIN: Tree(None, "")}
        marked = [id for id, entry in self._entries.items() if entry.flag("default", False)]
        self._main = next(iter(marked or self._entries))
        self._has_fallback = (
            not self._entries.keys() - {self._main} or listing.text("ownership") != "explicit"
        )
        self._routes: dict[tuple[str, ...], str] = {}
        self._direct: dict[Person, str] = {}
        for id, entry in self._entries.items():
            found.agents[self.name_of(id)] = self._agent(id, entry)
        self._read_bindings()
        for account in found.accounts:
            self._keep_to_bindings(account)
        for name, agent in found.agents.items():
            agent.readers = self._readers(name)
        self._read_heartbeat()

    def name_of(self, id: str) -> str:
        id = id.lower() or self._main
        return MAIN if id == self._main else "openclaw-main" if id == MAIN else plain_name(id)

    def serving(self, person: Person) -> str:
        """The agent that answered this person's direct chat there."""
        return self._direct.get(person) or self._routes.get((person.channel, person.account_id), MAIN)

    def _agent(self, id: str, entry: Tree) -> Agent:
        found, home, is_main = self._found, self._home, id == self._main
        workspace = self._workspace(id, entry)
        agent = Agent(workspace, workspace / "MEMORY.md")
        denied = denied_tools(home.config, self._defaults, entry)
        agent.keys = {
            "name": entry["identity"].text("name") or entry.text("name") or None,
            "model": read_models(found, home, id, entry, is_main=is_main),
            "tools": tools_without(denied),
        }
        if "exec" not in denied:
            found.tables["tools", "exec"] = {"enabled": True}
        if "skills" in (holder := first_with("skills", entry, self._defaults)):
            agent.keys["skills"] = holder.texts("skills")
        settings = home.config["skills"]
        folders = [workspace / "skills", workspace / ".agents/skills", *home.source.shared_skills]
        folders += [home.folder / "skills", home.folder / "agents" / id / "agent/workshop-skills"]
        for skill in parts.skills_in(
            [*folders, *map(home.source.locate, settings["load"].texts("extraDirs"))]
        ):
            if settings["entries"][skill.name].flag("enabled", True):
                agent.skills.append(skill)
            else:
                found.leave(f"the skill {skill.name}", SWITCHED_OFF)
        return agent

    def _workspace(self, id: str, entry: Tree) -> Path:
        source, shared = self._home.source, self._defaults.text("workspace")
        if own := entry.text("workspace"):
            return source.locate(own)
        apart = source.locate(shared) / id if shared else source.folder / f"workspace-{id}"
        usual = source.locate(shared or "workspace")
        return usual if id == self._main and (self._has_fallback or id == MAIN) and usual.is_dir() else apart

    def _read_bindings(self) -> None:
        """The first binding wins, and one that names its account wins over one for any."""
        bindings = self._home.config.rows("bindings")
        for binding in sorted(bindings, key=lambda each: each["match"].text("accountId") == EVERYONE):
            match, id = binding["match"], binding.text("agentId")
            wanted = match.text("accountId").lower() or DEFAULT
            for account in self._found.accounts:
                if account.channel == match.text("channel") and wanted in (account.id, EVERYONE):
                    with self._found.trying(f"a binding of {id} on {account.channel}"):
                        self._bind(account, binding, self.name_of(id))
        for route, name in self._routes.items():
            self._found.agents[name].routes.append(route)

    def _bind(self, account: Account, binding: Tree, name: str) -> None:
        match, peer = binding["match"], binding["match"]["peer"]
        if name not in self._found.agents or binding.text("type") == "acp":
            raise Unusable("its agent is not taken")
        if match.texts("roles") or peer.text("id") == EVERYONE:
            if peer.text("kind") in ("direct", "dm"):
                account.dm_policy = "disabled"
                raise Unusable("all direct chats cannot be routed apart, so they are disabled")
            raise Unusable("an agent is chosen by place here, and not by role or kind of chat")
        place = (peer.text("id") or match.text("guildId")).replace(":topic:", ":thread:")
        if peer.text("kind") in ("direct", "dm"):
            place = id_in(account.channel, place) or place
            self._direct.setdefault(Person(account.channel, account.id, place), name)
            if account.channel != "telegram":
                return  # a direct chat's id is not its person's. `_keep_to_bindings` sees to it
        self._routes.setdefault((account.channel, account.id, *filter(None, [place])), name)

    def _keep_to_bindings(self, account: Account) -> None:
        """Nobody may reach an agent that they could not reach there."""
        key, found = (account.channel, account.id), self._found
        usual = self._routes.get(key, MAIN if self._has_fallback else None)
        bound = {
            each.sender_id: name
            for each, name in self._direct.items()
            if (each.channel, each.account_id) == key
        }
        astray = [id for id, name in bound.items() if account.channel != "telegram" and name != usual]
        if astray or usual is None:
            named = [id for id in (*account.named, *bound) if account.admits(id)]
            kept = [id for id in dict.fromkeys(named) if id not in astray and (usual or id in bound)]
            for id in (id for id in dict.fromkeys(named) if id not in kept):
                found.leave(
                    f"{id} on {account.channel}", "they would reach an agent that they could not before"
                )
            account.dm_policy = "disabled" if account.dm_policy == "disabled" else "allowlist"
            account.allow_from, account.paired = kept, []
            account.owners = [id for id in account.owners if id in kept]
        for place, rule in list(account.groups.items()):
            if rule.get("agent"):
                rule["agent"] = self.name_of(rule["agent"])
            is_bound = rule.get("agent") or any(
                (*key, each) in self._routes for each in (place, place.split(":")[0])
            )
            if usual is None and not is_bound and rule.get("enabled", True):
                del account.groups[place]
                found.leave(f"the group {place} on {account.channel}", "no binding names it")

    def _readers(self, name: str) -> list[Person]:
        """An agent's memory was private: it goes to its owners, or to the only person whom it served."""
        served = [
            (person, person.sender_id in account.owners)
            for account in self._found.accounts
            for person in account.people(account.named)
            if self.serving(person) == name
        ]
        owners = [person for person, is_owner in served if is_owner]
        return owners or ([served[0][0]] if len(served) == 1 else [])

    def _read_heartbeat(self) -> None:
        keys = self._defaults["heartbeat"]
        has_tasks = parts.has_heartbeat_tasks(self._found.agents[MAIN].workspace)
        every, hours = keys.text("every") or "30m", keys["activeHours"]
        prompt = keys.text("prompt") or (parts.HEARTBEAT_PROMPT if has_tasks else "")
        if not prompt or every.rstrip("smhd") == "0":
            return
        try:
            minutes = interval_of(f"{every}m" if every.isdigit() else every) / 60
        except ScheduleError as error:
            return self._found.leave("the heartbeat", str(error))
        self._found.tables["heartbeat",] = {
            "every_minutes": minutes,
            "prompt": prompt,
            "target": "none" if keys.text("target") == "none" else None,
            "active_hours": f"{hours.text('start')}-{hours.text('end').replace('24:', '00:')}"
            if hours
            else None,
        }
