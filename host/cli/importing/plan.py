"""Works out all that an import would do, shows it, and then does it."""

import asyncio
import textwrap
from pathlib import Path

from ....dispatcher.secrets import Secrets
from ...admin.operator import creating_no_store
from ...app.host import Host
from ...config.schema import MAIN
from ...config.writing import Draft
from ...features.skills.format import describe, read_folder
from ...features.skills.records import SkillError
from ...runtime.errors import OperatorError
from ..common import Refusal
from ..state import with_hooks
from .contents import SCOPE, Contents, Step
from .found import Found
from .merging import Merger

WIDTH = 110


class Plan:
    def __init__(self, found: Found, file: Path) -> None:
        """Nothing is written until `apply`."""
        self._found = found
        self._merger = Merger(found, Draft(file, may_replace=False))
        for ours in (file, self._merger.config.state_dir):
            for theirs in (found.source.folder, *(agent.workspace for agent in found.agents.values())):
                if ours.resolve().is_relative_to(theirs.resolve()):
                    raise Refusal(
                        f"{ours} would be inside {theirs}, which is only read. Run this in another folder"
                    )
        skills = _choose_skills(found)
        self._merger.merge()
        self._secrets = Secrets([*found.secrets, *self._merger.config.secrets()])
        with creating_no_store(self._merger.config) as config:
            self._steps = asyncio.run(self._plan_contents(Host(config), skills))

    async def _plan_contents(self, host: Host, skills: dict[str, Path]) -> list[Step]:
        host.secrets.add(self._found.secrets)
        contents = Contents(self._found, self._merger, host)
        async with host.store:
            await contents.plan(skills)
        return contents.steps

    @property
    def has_work(self) -> bool:
        return bool(self._merger.taken or any(step.what for step in self._steps))

    def report(self) -> str:
        found, merger = self._found, self._merger
        reasons: dict[str, list[str]] = {}
        for what, reason in dict.fromkeys(found.left):
            reasons.setdefault(reason, []).append(what)
        sections = {
            "Will take": [*merger.taken, *(step.what for step in self._steps if step.what)],
            "Taken before, or here already": ["; ".join(merger.present)] * bool(merger.present),
            "Will not take": [f"{', '.join(things)}: {reason}" for reason, things in reasons.items()],
            "Good to know": [*dict.fromkeys(found.remarks), *self._remarks()],
        }
        lines = [f"From {found.source.folder} to {merger.draft.file}, with secrets in {merger.draft.dotenv}"]
        for heading, items in sections.items():
            lines += ["", f"{heading}:"] * bool(items)
            for item in map(self._secrets.mask, items):
                lines += textwrap.wrap(
                    item,
                    WIDTH,
                    initial_indent="  ",
                    subsequent_indent=" " * 6,
                    break_on_hyphens=False,
                    break_long_words=False,
                )
        return "\n".join(lines)

    def _remarks(self) -> list[str]:
        remarks = [
            "Each direct chat has its own history here. Files, commands and USER.md are for owners only."
        ]
        if borrowed := self._found.source.borrowed:
            remarks.append(f"Read from your environment, not from the folder: {', '.join(sorted(borrowed))}.")
        if not any(account.owners for account in self._found.accounts):
            remarks.append(
                "It names no owner. Give --owner CHANNEL:ID, or use the claim code that `run` shows."
            )
        if not self._merger.draft.has("model"):
            remarks.append("Until `replylane init` adds a model, the bot only echoes.")
        return remarks

    def apply(self) -> list[str]:
        """Gives what failed. Running again tries that, and whatever an interruption left undone."""
        self._merger.draft.save()
        return with_hooks(self._merger.config, self._run_steps)

    async def _run_steps(self, host: Host) -> list[str]:
        failures: list[str] = []
        for step in self._steps:
            try:
                await step.do(host)
            except (OperatorError, OSError) as error:
                failures.append(self._secrets.mask(f"{step.what}: {error}"))
            else:
                await asyncio.gather(*(host.store.state.set(SCOPE, mark, True) for mark in step.marks))
        return failures


def _choose_skills(found: Found) -> dict[str, Path]:
    """By name. All agents install into one library here, so each is given the list of its own."""
    chosen: dict[str, Path] = {}
    own: dict[str, list[str]] = {}
    digests: dict[str, str] = {}
    for agent_name, agent in found.agents.items():
        names = own.setdefault(agent_name, [])
        for folder in agent.skills:
            try:
                name = describe(bundle := read_folder(folder), "import").name
            except (SkillError, OSError) as error:
                found.leave(f"the skill {folder.name}", str(error))
                continue
            if digests.setdefault(name, bundle.tree_sha256) != bundle.tree_sha256:
                found.leave(f"the skill in {folder}", f"another skill is named {name}")
            elif name not in names:
                chosen.setdefault(name, folder)
                names.append(name)
    for agent_name, names in own.items():
        keys = found.agents[agent_name].keys
        if agent_name != MAIN or "skills" in keys or len(names) < len(chosen):
            keys["skills"] = [name for name in names if name in keys.get("skills", names)]
    return chosen
