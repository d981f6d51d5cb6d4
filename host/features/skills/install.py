"""Takes what is staged through `before_install`, and makes it live in one step."""

import asyncio
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from ....dispatcher.secrets import Secrets
from ....hooks import catalog, events
from ....hooks.runner import HookFailed, HookRunner
from .format import MAIN_FILE, describe, front_matter, read_folder
from .library import SkillLibrary
from .records import SkillError
from .report import finding_line
from .staging import Staged


class Installed(NamedTuple):
    name: str
    findings: Sequence[events.ScanFinding]
    warnings: Sequence[str] = ()


def choose_skills(paths: Sequence[str], names: Sequence[str]) -> list[str]:
    """The folders to install from a source with these files. `names` are folders' names, and `*` is all."""
    folders = [path.parent for path in map(PurePosixPath, paths) if path.name == MAIN_FILE]
    if not folders or MAIN_FILE in paths:
        return [""]
    found: dict[str, str] = {}
    for folder in sorted(folders, key=lambda folder: (str(folder).startswith("."), len(folder.parts))):
        if not any(parent in folders for parent in folder.parents):
            found.setdefault(folder.name, str(folder))  # many keep a copy for each host, in a hidden folder
    if "*" in names or (len(found) == 1 and not names):
        return list(found.values())
    if not names or not found.keys() >= set(names):
        raise SkillError(
            f"choose with --skill NAME, or add --all. Its skills are: {', '.join(sorted(found))}"
        )
    return [found[name] for name in dict.fromkeys(names)]


async def install_skill(
    library: SkillLibrary, hooks: HookRunner, secrets: Secrets, staged: Staged, *, update: bool = False
) -> Installed:
    bundle = await asyncio.to_thread(read_folder, staged.folder)
    skill = describe(bundle, "install", staged.commit)
    library.check_is_writable(skill.name)
    before = next((each for each in await library.list() if each.name == skill.name), None)
    info = events.SkillInfo(skill.name, skill.name, skill.description)
    findings = await pass_gate(hooks, secrets, staged, info, exists=before is not None, update=update)
    await library.put(skill, bundle, before)
    warnings = [front_matter(bundle.skill_md).warning]
    if lack := library.unusable.get(skill.name):
        warnings.append(f"the model is not told of it, as {lack}")
    return Installed(skill.name, findings, list(filter(None, warnings)))


async def pass_gate(
    hooks: HookRunner,
    secrets: Secrets,
    staged: Staged,
    target: events.SkillInfo | events.PluginInfo,
    *,
    exists: bool,
    update: bool,
) -> Sequence[events.ScanFinding]:
    is_skill = isinstance(target, events.SkillInfo)
    name = target.name if is_skill else target.plugin_id
    if exists and not update:
        raise SkillError(f"{name} is already installed. Add --update to replace it")
    event = events.BeforeInstallEvent(
        target_type="skill" if is_skill else "plugin",
        target_name=name,
        source_path=str(staged.folder),
        source_path_kind="directory",
        request=events.InstallRequest(staged.kind, "update" if exists else "install"),
        origin=staged.origin,
        skill=target if is_skill else None,
        plugin=None if is_skill else target,
    )
    try:
        result = await hooks.run(catalog.BEFORE_INSTALL, event, events.HookContext())
    except HookFailed as failure:
        raise SkillError(f"{name} is not installed, as it could not be checked: {failure}") from None
    if result and result.block:
        reason = f"{name} is not installed: {result.block_reason or 'a before_install handler blocked it'}"
        raise SkillError(secrets.mask("\n".join([reason, *map(finding_line, result.findings)])))
    return result.findings if result else ()
