"""Plans what goes into the store and the workspaces: people, files, notes, skills and jobs."""

import hashlib
import re
import textwrap
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ....hooks.merge import allows_tool
from ....hooks.messages import Conversation
from ....hooks.pairing import Member, Person
from ....pairing.policy import named_people
from ....pairing.records import AuditEntry
from ...agent.sessions.keys import identity_of
from ...app.host import Host
from ...features.memory.notes import MAX_CHARACTERS, MAX_NOTES, Notes
from ...features.schedules import timing
from ...features.schedules.manager import MAX_NAME, JobManager
from ...features.schedules.table import Job
from ...features.skills.install import install_skill
from ...features.skills.staging import stage
from .found import Account, Agent, Found, FoundJob
from .merging import YOURS_STAYS, Merger
from .source import Unusable, text_of

SCOPE = "imported"
"""Remembers what was taken, so that a second run brings back nothing that was revoked or deleted since."""
MAX_TAKEN_NOTES = MAX_NOTES * 3 // 4
PRIVATE = "someone here could read it who could not before"
_FIRST_RUN_FILES = ("BOOTSTRAP.md", "BOOT.md")
_READ_ELSEWHERE = ("skills", "cron", "cron.lock", "memory")
_NO_FACT = re.compile(r"\(.*\)|[\W_]*|\W*This file (stores important|is automatically updated).*")


class Step(NamedTuple):
    what: str
    do: Callable[[Host], Awaitable[object]]
    marks: tuple[str, ...]


class Contents:
    """`host` is not started, and its store is only read."""

    def __init__(self, found: Found, merger: Merger, host: Host) -> None:
        self.steps: list[Step] = []
        self._found = found
        self._merger = merger
        self._config = merger.config
        self._host = host
        self._done: Mapping[str, bool] = {}
        self._members: dict[Person, Member] = {}

    async def plan(self, skills: Mapping[str, Path]) -> None:
        found, store = self._found, self._host.store
        self._done = await store.state.items(SCOPE, bool)
        self._members = {member.person: member for member in await store.pairing.members()}
        for account in found.accounts:
            self._plan_people(account)
        for name, agent in self._merger.agents.items():
            self._plan_files(name, agent)
            with found.trying(f"the notes in {agent.memory}"):
                self._plan_notes(name, agent)
        installed = {skill.name for skill in await self._host.skills.library.list()}
        for name, folder in skills.items():
            if name in installed:
                self._merger.present.append(f"a skill named {name}")
            else:
                self._add(f"the skill {name}", partial(_install, folder), _mark("skill", name))
        for job in found.jobs:
            with found.trying(f"the job {job.name}"):
                self._plan_job(job)

    def _add(self, what: str, do: Callable[[Host], Awaitable[object]], mark: str) -> None:
        if mark in self._done:
            self._merger.present.append(what)
        else:
            self.steps.append(Step(what, do, (mark,)))

    def _plan_people(self, account: Account) -> None:
        for person in filter(None, map(self._merger.person, account.people(account.named))):
            access, mark = self._config.access[person.channel, person.account_id], _mark("person", person.key)
            member = self._members.get(person)
            if mark in self._done or account.dm_policy == "disabled":
                continue
            if member and member.standing == "blocked":
                self._found.leave(person.key, "they are blocked here")
            elif (
                member
                or person.sender_id in (*access.allow_from, *access.owners)
                or access.dm_policy == "open"
            ):
                self.steps.append(Step("", _nothing, (mark,)))
            elif access.dm_policy != "pairing":
                self._found.leave(f"access for {person.key}", YOURS_STAYS)
            else:
                by = f"import from {self._found.program}"
                self._members[person] = member = Member(person, "approved", by, time.time())
                self._add(f"the paired person {person.key}", partial(_approve, member), mark)

    def _reaching(self, name: str, *, owners_only: bool) -> set[Person]:
        """Who can write to an agent directly. A sender `*` is anyone."""
        people: set[Person] = set()
        for key, access in self._config.access.items():
            members = [
                each
                for each in self._members.values()
                if (each.person.channel, each.person.account_id) == key
            ]
            ids = [*access.owners, *(each.person.sender_id for each in members if each.standing == "owner")]
            if not owners_only:
                ids = [*named_people(access, members), *access.allow_from]
            people |= {
                Person(*key, id) for id in ids if self._config.agent_for(Conversation(*key, id)) == name
            }
        return {person for person in people if person.channel != "terminal"}

    def _has_strangers(self, name: str, agent: Agent, *, owners_only: bool) -> bool:
        """Whether someone reaches the agent here who did not see its memory there."""
        known = {(person.channel, person.sender_id) for person in agent.readers}
        open_accounts = {
            (each.channel, self._merger.accounts.get((each.channel, each.id)))
            for each in self._found.accounts
            if agent.is_memory_shared and each.dm_policy == "open"
        }
        return any(
            (person.channel, person.sender_id) not in known
            and (person.channel, person.account_id) not in open_accounts
            for person in self._reaching(name, owners_only=owners_only)
        )

    def _plan_files(self, name: str, agent: Agent) -> None:
        found, folder, target = self._found, agent.workspace, self._config.workspace_of(name)
        if not folder.is_dir():
            return found.leave(f"the workspace of {name}", f"there is no folder {folder}")
        if any(target.resolve().is_relative_to(each.resolve()) for each in (folder, found.source.folder)):
            return found.leave(
                f"the workspace of {name}", f"yours is inside {found.program}'s, which is only read"
            )
        everyone = self._config.settings.tools.everyone
        owners_only = not (allows_tool(everyone, "read") or allows_tool(everyone, "exec"))
        has_strangers = self._has_strangers(name, agent, owners_only=owners_only)
        copies: dict[str, Path] = {}
        for file in sorted([*folder.glob("*.md"), *folder.glob("memory/**/*.md")]):
            relative = file.relative_to(folder).as_posix()
            with found.trying(f"{relative} of {name}"):
                if relative in _FIRST_RUN_FILES:
                    raise Unusable(f"it is for {found.program}'s own start")
                if has_strangers and relative not in self._config.agents[name].character:
                    raise Unusable(PRIVATE)
                _check_is_inside(file, folder)
                if not (ours := target / relative).exists():
                    copies[relative] = file
                elif ours.read_bytes() != file.read_bytes():
                    raise Unusable("your workspace has another file of that name, which stays")
        for relative, file in copies.items():
            self._add(
                f"the file {relative} of {name}",
                partial(_copy, file, target / relative),
                _mark("file", name, relative),
            )
        others = (each for each in folder.iterdir() if each.suffix != ".md" and not each.name.startswith("."))
        for other in sorted(each.name for each in others if each.name not in _READ_ELSEWHERE):
            found.leave(f"{other} of {name}", "only Markdown files are copied from a workspace")

    def _plan_notes(self, name: str, agent: Agent) -> None:
        if not agent.memory.is_file():
            return
        _check_is_inside(agent.memory, agent.workspace)
        texts = list(dict.fromkeys(notes_from(self._host.secrets.mask(text_of(agent.memory)))))
        if texts[MAX_TAKEN_NOTES:]:
            reason = f"{MAX_TAKEN_NOTES} are taken, which leaves room for new ones. The rest stay in the file"
            self._found.leave(f"{len(texts) - MAX_TAKEN_NOTES} notes of {name}", reason)
        is_shared = agent.is_memory_shared and not self._has_strangers(name, agent, owners_only=False)
        people = filter(None, map(self._merger.person, agent.readers))
        identities = sorted({identity_of(person, self._config.settings.session) for person in people})
        if texts and not (is_shared or identities):
            raise Unusable("they are private, and nobody is known to be their owner. Give --owner CHANNEL:ID")
        for identity in [self._found.program] if is_shared else identities:
            whose = "the household" if is_shared else identity
            new = {
                mark: text
                for text in texts[:MAX_TAKEN_NOTES]
                if (mark := _mark("note", whose, text)) not in self._done
            }
            if new:
                add = partial(_add_notes, identity, name, list(new.values()), is_shared)
                self.steps.append(Step(f"notes of {name} for {whose}: {len(new)}", add, tuple(new)))
            elif texts:
                self._merger.present.append(f"the notes of {name} for {whose}")

    def _plan_job(self, found: FoundJob) -> None:
        if (mark := _mark("job", self._found.program, found.id or found.prompt)) in self._done:
            return self._merger.present.append(f"the job {found.name}")
        if not (person := self._merger.person(found.creator)):
            raise Unusable("its account is not taken")
        access = self._config.access[person.channel, person.account_id]
        member = self._members.get(person)
        is_admitted = access.dm_policy == "open" or person.sender_id in named_people(
            access, filter(None, [member])
        )
        if not (found.group or is_admitted):
            raise Unusable(f"{person.key} may not write to the bot")
        manager = JobManager(self._host.store, self._config)
        try:
            name = found.name[:MAX_NAME]
            job = manager.draft(
                person, found.prompt, {found.kind: found.when}, found.timezone, name, found.session
            )
        except timing.ScheduleError as error:
            raise Unusable(str(error)) from None
        job.tools, job.is_paused = found.tools, found.is_paused
        if found.group:
            job.answer_in(found.group, found.thread)
        if job.kind == "every" and found.counts_from:
            job.created = found.counts_from % timing.interval_of(job.when)
            job.due = timing.next_run(job, time.time())
        where = job.conversation.key if job.conversation else person.key
        what = f"the job {job.name} ({job.kind} {job.when}{', paused' if job.is_paused else ''}) in {where}"
        self._add(what, partial(_add_job, job), mark)


def notes_from(markdown: str) -> Iterator[str]:
    """One for each item or paragraph, behind the heading that it stands under."""
    heading = ""
    text = re.sub(r"(?s)<!--.*?-->", "", markdown)
    for block in re.split(r"(?m)\n\s*\n|^(#+ .*)$|^(?:[-*+]|\d+\.) ", text):
        block = " ".join((block or "").split())
        if found := re.match(r"(#+) (.*)", block):
            heading = "" if found[1] == "#" else f"{found[2][:80]}: "
        elif not _NO_FACT.fullmatch(block):
            yield from (heading + part for part in textwrap.wrap(block, MAX_CHARACTERS - len(heading)))


def _mark(kind: str, *names: str) -> str:
    """A digest, so that a deleted note leaves no text behind."""
    return f"{kind}:{hashlib.sha256(repr(names).encode()).hexdigest()[:32]}"


def _check_is_inside(file: Path, workspace: Path) -> None:
    """A model could have made a link to any file of the machine."""
    if not (file.is_file() and file.resolve().is_relative_to(workspace.resolve())):
        raise Unusable("it is a link that leads out of the workspace, or no plain file")


async def _nothing(host: Host) -> None:
    pass


async def _approve(member: Member, host: Host) -> None:
    entry = AuditEntry(member.at, "approve", member.person.key, member.by)
    await host.store.pairing.decide(member.person, member, entry)


async def _copy(file: Path, target: Path, host: Host) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    target.touch(0o600)
    target.write_bytes(file.read_bytes())


async def _add_notes(identity: str, agent_id: str, texts: list[str], is_shared: bool, host: Host) -> None:
    for text in texts:
        await Notes(host.store, identity, agent_id).add(text, shared=is_shared)


async def _install(folder: Path, host: Host) -> None:
    with stage(host.config, str(folder.resolve())) as staged:
        await install_skill(host.skills.library, host.hooks, host.secrets, staged)


async def _add_job(job: Job, host: Host) -> None:
    await JobManager(host.store, host.config).put(job)
