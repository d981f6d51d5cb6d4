"""The live skills: listed in the prompt, read on demand, and the same on every host."""

import asyncio
import contextlib
import re
import shutil
import time
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from ....hooks import catalog, events
from ....hooks.merge import allows_tool
from ....hooks.runner import HookRunner
from ...agent.state import TurnState
from ...config import Config, ConfigSource, did_you_mean
from ...runtime.tasks import Tasks
from ...store import Store, StoreError
from .folders import Folders
from .format import read_folder
from .needs import Machine
from .records import PendingEvent, Proposal, Skill, SkillError, proposal_event
from .shelf import READ_TOOL, Shelf, listed
from .tables import SkillTables
from .unpacking import is_unpacked, unpack

SIGNAL = "skills"
RESCAN_SECONDS = 1
HAND_OVER_SECONDS = 1
RECHECK_SECONDS = 30
"""Signals are hints: a host that missed one catches up after this long."""
MAX_MOUNTED = 32
"""With more skills, a command gets those that it names, and those that the conversation has read."""


class SkillLibrary:
    def __init__(self, store: Store, hooks: HookRunner, tasks: Tasks, config: ConfigSource) -> None:
        self.tables = SkillTables(store.db)
        self._store = store
        self._hooks = hooks
        self._tasks = tasks
        self._config = config
        self._stored: list[Skill] = []
        self._live: dict[str, Skill] = {}
        self.unusable: dict[str, str] = {}
        """Why, by name. No model is told of these."""
        self._shelves: dict[tuple[str, ...], Shelf] = {}
        self._scanned = float("-inf")
        self._scanning: asyncio.Task[None] | None = None
        self._folders = Folders(())
        self._folders_of: Config | None = None
        self._changed = asyncio.Event()
        self._is_running = self._has_left_news = False

    @property
    def folders(self) -> Folders:
        if (config := self._config()) is not self._folders_of:
            self._folders = Folders(map(config.path, config.settings.skills.paths), self._folders)
            self._folders_of = config
        return self._folders

    async def run(self) -> None:
        """Runs from start to shutdown, and is cancelled and called again on each reload."""
        self._is_running = True
        await self.list()  # queued at once, and so answered before any turn gets to its prompt
        while True:
            self._changed.clear()
            with contextlib.suppress(StoreError):  # it is logged, and the next round tries again
                await self.finish(self._catch_up)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(RECHECK_SECONDS):
                    await self._changed.wait()

    def on_signal(self, body: str) -> None:
        self._changed.set()

    async def prompt_context(self, turn: TurnState) -> events.AgentTurnPrepareResult | None:
        """Where the system prompt cannot list every skill, a message comes with those that suit it best."""
        await self.rescan()
        if not self._live or (shelf := self.shelf_of(turn.request.agent_id)).is_listed:
            return None
        if READ_TOOL not in turn.toolbox.available_to(turn.request):
            return None
        found = listed(shelf.search(turn.request.message.text, 3), 300)
        return events.AgentTurnPrepareResult(append_context=found and f"[Skills that may fit]\n{found}")

    def prompt_section(self, turn: TurnState) -> str | None:
        """Appended to the system prompt. With no skill to read, the turn also loses the tool for reading."""
        if READ_TOOL not in turn.tools:
            return None
        section = self.shelf_of(turn.request.agent_id).section if self._live else None
        if section is None:
            turn.tools = dict(turn.tools)
            del turn.tools[READ_TOOL]
        return section

    def shelf_of(self, agent_id: str) -> Shelf:
        """The skills on an agent's list that can work here."""
        patterns = self._config().skills_of(agent_id)
        if patterns not in self._shelves:
            usable = (
                name for name in self._live if name not in self.unusable and allows_tool(patterns, name)
            )
            self._shelves[patterns] = Shelf({name: self._live[name] for name in usable})
        return self._shelves[patterns]

    async def rescan(self) -> None:
        """Turns ask for this, so an idle host never looks at the folders."""
        if self._config().settings.skills.paths and time.monotonic() - self._scanned >= RESCAN_SECONDS:
            self._scanned = time.monotonic()
            self._scanning = self._tasks.spawn(self._scan(), "rescanning skills")
        if self._scanning and not self._scanning.done():
            await asyncio.shield(self._scanning)

    async def folder_of(self, skill: Skill) -> Path:
        """Where `exec` finds its files, in the sandbox and outside."""
        if skill.version is None:
            return Path(skill.source).resolve()
        folder = self._unpacked(skill.name)
        if not is_unpacked(folder, skill.version.tree_sha256):
            await asyncio.to_thread(unpack, await self.bundle(skill.name), folder)
        return folder

    async def folders_for(self, turn: TurnState, command: str) -> Sequence[Path]:
        skills = list(self.shelf_of(turn.request.agent_id).skills.values())
        if len(skills) > MAX_MOUNTED:
            calls = (call for message in (*turn.history, *turn.steps) for call in message.tool_calls)
            words = set(
                re.findall(
                    r"[\w.-]+", " ".join([command, *(c.arguments for c in calls if c.name == READ_TOOL)])
                )
            )
            skills = [
                skill
                for skill in skills
                if skill.name in words or (not skill.version and Path(skill.source).name in words)
            ]
        return [await self.folder_of(skill) for skill in skills]

    async def list(self) -> tuple[Skill, ...]:
        """By name, as they are now. The operator's folders win over the store."""
        self._stored = await self.tables.live()
        self._combine(rechecks_needs=True)
        return tuple(self._live.values())

    async def bundle(self, name: str) -> events.SkillBundle:
        if skill := self.folders.skills.get(name):
            return await asyncio.to_thread(read_folder, Path(skill.source))
        if found := name.isprintable() and await self.tables.get(name):
            return found[1]
        raise SkillError(f"there is no skill named {name!r}. {did_you_mean(name, self._live)}".strip())

    def check_is_writable(self, name: str) -> None:
        if skill := self.folders.skills.get(name):
            raise SkillError(
                f"the skill {name} is in {skill.source}, which the host only reads. Change it there"
            )

    async def put(self, skill: Skill, bundle: events.SkillBundle, before: Skill | None) -> None:
        """Make a skill live in place of `before`."""

        async def commit() -> None:
            replaces = before.version.tree_sha256 if before and before.version else ""
            if not await self.tables.put(skill, bundle, replaces):
                raise SkillError(f"the skill {skill.name} was changed meanwhile. Try again")
            await self.announce(skill.source, before, skill)

        await self.finish(commit)

    async def remove(self, name: str) -> None:
        async def commit() -> None:
            if (before := await self.tables.remove(name)) is None:
                self.check_is_writable(name)
                raise SkillError(f"there is no skill named {name!r}")
            await self.announce("remove", before, None)
            await asyncio.to_thread(shutil.rmtree, self._unpacked(name), ignore_errors=True)

        await self.finish(commit)

    async def finish(self, commit: Callable[[], Awaitable[None]]) -> None:
        """Run a change to its end even if the caller is stopped, so that observers hear of every commit."""

        async def run() -> SkillError | None:
            try:
                await commit()
            except SkillError as refusal:
                return refusal

        if refusal := await asyncio.shield(self._tasks.spawn(run(), "changing a skill")):
            raise refusal

    async def announce(
        self, source: str, before: Skill | None, after: Skill | None, proposal: Proposal | None = None
    ) -> None:
        """Call once a live skill has changed."""
        event = events.SkillChangedEvent(
            "created" if before is None else "removed" if after is None else "updated",
            source,
            time.time(),
            before and before.version,
            after and after.version,
            proposal and proposal.for_hooks(),
        )
        self.tell(PendingEvent(of_skill=event))
        await asyncio.gather(self._store.db.signal(SIGNAL), self.list(), self.mark_stale())

    def tell(self, news: PendingEvent) -> None:
        """A command leaves its events to a running host, where observers can also send and use their services."""
        if self._is_running:
            return self._emit(news)
        self._has_left_news = True
        self.tables.add_news(self._store.ids.next(), news)
        self._store.db.signal(SIGNAL)

    def tell_logged(self, logged: events.SkillProposalChangedEvent | None) -> bool:
        if logged:
            self.tell(PendingEvent(of_proposal=logged))
        return logged is not None

    async def mark_stale(self) -> None:
        for old in await self.tables.outdated():
            new = replace(old, status="stale", updated=time.time())
            self.tell_logged(await self.tables.change(proposal_event("stale", new, None), old, new))

    async def hand_over(self) -> None:
        """End a command: wait for a running host to take its events, and failing that, tell observers here."""
        deadline = time.monotonic() + HAND_OVER_SECONDS
        while self._has_left_news and await self.tables.has_news():
            if time.monotonic() >= deadline:
                return await self._catch_up()
            await asyncio.sleep(0.02)

    async def _catch_up(self) -> None:
        """The list is read after the news is taken, so a command that sees its news gone knows that it holds."""
        taken, _ = await asyncio.gather(self.tables.take_news(), self.list())
        for news in taken:
            self._emit(news)

    def _emit(self, news: PendingEvent) -> None:
        if news.of_skill:
            self._hooks.emit(catalog.SKILL_CHANGED, news.of_skill, events.HookContext())
        if news.of_proposal:
            self._hooks.emit(catalog.SKILL_PROPOSAL_CHANGED, news.of_proposal, events.HookContext())

    def _unpacked(self, name: str) -> Path:
        return self._config().state_dir.resolve() / "skill-files" / name

    async def _scan(self) -> None:
        await asyncio.to_thread(lambda: self.folders.scan())
        self._combine()

    def _combine(self, *, rechecks_needs: bool = False) -> None:
        live = {skill.name: skill for skill in self._stored} | self.folders.skills
        if live == self._live and not rechecks_needs:
            return
        machine = Machine(self._config())
        unusable = {name: lack for name, skill in live.items() if (lack := machine.lacks(skill.needs))}
        if (live, unusable) != (self._live, self.unusable):
            self._live = dict(sorted(live.items()))
            self.unusable = unusable
            self._shelves = {}
