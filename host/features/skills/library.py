"""The live skills: listed in the prompt, read on demand, and the same on every host."""

import asyncio
import contextlib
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
from .records import PendingEvent, Proposal, Skill, SkillError, proposal_event
from .tables import SkillTables

READ_TOOL = "read_skill"
SIGNAL = "skills"
RESCAN_SECONDS = 1
HAND_OVER_SECONDS = 1
RECHECK_SECONDS = 30
"""Signals are hints: a host that missed one catches up after this long."""
INTRODUCTION = (
    "# Skills\n"
    f"Each skill below holds instructions for one kind of task. When one fits, read it with {READ_TOOL} "
    "before you act, and follow it."
)


class SkillLibrary:
    def __init__(self, store: Store, hooks: HookRunner, tasks: Tasks, config: ConfigSource) -> None:
        self.tables = SkillTables(store.db)
        self._store = store
        self._hooks = hooks
        self._tasks = tasks
        self._config = config
        self._stored: list[Skill] = []
        self._live: dict[str, Skill] = {}
        self._sections: dict[tuple[str, ...], str | None] = {}
        self._folders = Folders(())
        self._folders_of: Config | None = None
        self._changed = asyncio.Event()
        self._is_running = self._has_left_news = False

    @property
    def folders(self) -> Folders:
        if (config := self._config()) is not self._folders_of:
            self._folders, self._folders_of = Folders(map(config.path, config.settings.skills.paths)), config
        return self._folders

    async def run(self) -> None:
        """Runs from start to shutdown, and is cancelled and called again on each reload."""
        self._is_running = True
        await self.list()  # queued at once, and so answered before any turn gets to its prompt
        rescans = self._config().settings.skills.paths
        rescanning = self._tasks.spawn(self._rescan(), "rescanning skills") if rescans else None
        try:
            while True:
                self._changed.clear()
                with contextlib.suppress(StoreError):  # it is logged, and the next round tries again
                    await self.finish(self._catch_up)
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(RECHECK_SECONDS):
                        await self._changed.wait()
        finally:
            if rescanning:
                rescanning.cancel()

    def on_signal(self, body: str) -> None:
        self._changed.set()

    def prompt_section(self, turn: TurnState) -> str | None:
        """Appended to the system prompt. With no skill to read, the turn also loses the tool for reading."""
        if READ_TOOL not in turn.tools:
            return None
        patterns = turn.config.skills_of(turn.request.agent_id)
        if patterns not in self._sections:
            lines = [f"- {name}: {skill.description}" for name, skill in self.matching(patterns).items()]
            self._sections[patterns] = "\n".join([INTRODUCTION, *lines]) if lines else None
        if self._sections[patterns] is None:
            turn.tools = dict(turn.tools)
            del turn.tools[READ_TOOL]
        return self._sections[patterns]

    def matching(self, patterns: Sequence[str]) -> dict[str, Skill]:
        return {name: skill for name, skill in self._live.items() if allows_tool(patterns, name)}

    async def list(self) -> tuple[Skill, ...]:
        """By name, as they are now. The operator's folders win over the store."""
        self._stored = await self.tables.live()
        self._combine()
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

    async def _rescan(self) -> None:
        while True:
            await asyncio.sleep(RESCAN_SECONDS)
            await asyncio.to_thread(self.folders.scan)
            self._combine()

    def _combine(self) -> None:
        by_name = {skill.name: skill for skill in self._stored} | self.folders.skills
        self._live = dict(sorted(by_name.items()))
        self._sections = {}
