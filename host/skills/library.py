"""The live skills: listed in the prompt, read on demand, and the same on every host."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ...hooks import catalog, events
from ..config import Config, ConfigError, did_you_mean
from ..store import StoreError
from ..store.skills import SkillTables
from ..tools.function import FunctionTool
from .folders import Folders
from .format import read_folder
from .records import News, Proposal, Skill, SkillError
from .tools import READ_TOOL, skill_tools

if TYPE_CHECKING:
    from ..agent.state import TurnState
    from ..host import Host
    from .workshop import Workshop

RESCAN_SECONDS = 1
HAND_OVER_SECONDS = 1
RECHECK_SECONDS = 30
"""Signals are hints: a host that missed one catches up after this long."""
INTRODUCTION = (
    "# Skills\n"
    f"Each skill below holds instructions for one kind of task. When one fits, read it with {READ_TOOL} "
    "before you act, and follow it."
)


class Skills:
    def __init__(self, host: "Host") -> None:
        self.tables = SkillTables(host.store.db)
        self._host = host
        self._stored: list[Skill] = []
        self._live: dict[str, Skill] = {}
        self._section: str | None = None
        self._folders = Folders(())
        self._folders_of: Config | None = None
        self._changed = asyncio.Event()
        self._is_running = self._has_left_news = False

    @cached_property
    def workshop(self) -> "Workshop":
        from .workshop import Workshop

        return Workshop(self._host)

    @property
    def folders(self) -> Folders:
        if (config := self._host.config) is not self._folders_of:
            self._folders, self._folders_of = Folders(map(config.path, config.settings.skills.paths)), config
        return self._folders

    async def run(self) -> None:
        """Runs from start to shutdown, and is cancelled and called again on each reload."""
        self._is_running = True
        await self.list()  # queued at once, and so answered before any turn gets to its prompt
        self._host.signals["skills"] = lambda _: self._changed.set()
        rescans = self._host.config.settings.skills.paths
        rescanning = self._host.tasks.spawn(self._rescan(), "rescanning skills") if rescans else None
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

    def tools(self, config: Config) -> list[FunctionTool]:
        for path in map(config.path, config.settings.skills.paths):
            if not path.is_dir():
                raise ConfigError(f"{config.source}: skills.paths: {path} is not a folder")
        return skill_tools(self, config)

    def prompt_section(self, turn: "TurnState") -> str | None:
        """Appended to the system prompt. With no skill to read, the turn also loses the tool for reading."""
        if READ_TOOL not in turn.tools:
            return None
        if self._section is None:
            turn.tools = dict(turn.tools)
            del turn.tools[READ_TOOL]
        return self._section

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

        if refusal := await asyncio.shield(self._host.tasks.spawn(run(), "changing a skill")):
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
        self.tell(News(of_skill=event))
        await asyncio.gather(self._host.store.db.signal("skills"), self.list(), self.workshop.mark_stale())

    def tell(self, news: News) -> None:
        """A command leaves its events to a running host, where observers can also send and use their services."""
        if self._is_running:
            return self._emit(news)
        store, self._has_left_news = self._host.store, True
        self.tables.add_news(store.ids.next(), news)
        store.db.signal("skills")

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

    def _emit(self, news: News) -> None:
        if news.of_skill:
            self._host.hooks.emit(catalog.SKILL_CHANGED, news.of_skill, events.HookContext())
        if news.of_proposal:
            self._host.hooks.emit(catalog.SKILL_PROPOSAL_CHANGED, news.of_proposal, events.HookContext())

    async def _rescan(self) -> None:
        while True:
            await asyncio.sleep(RESCAN_SECONDS)
            await asyncio.to_thread(self.folders.scan)
            self._combine()

    def _combine(self) -> None:
        by_name = {skill.name: skill for skill in self._stored} | self.folders.skills
        self._live = dict(sorted(by_name.items()))
        lines = [f"- {skill.name}: {skill.description}" for skill in self._live.values()]
        self._section = "\n".join([INTRODUCTION, *lines]) if lines else None
