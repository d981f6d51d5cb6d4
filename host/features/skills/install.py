"""Takes what is staged through `before_install`, and makes it live in one step."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from ....dispatcher.secrets import Secrets
from ....hooks import catalog, events
from ....hooks.runner import HookFailed, HookRunner
from .format import describe, read_folder
from .library import SkillLibrary
from .records import SkillError
from .report import finding_line
from .staging import Staged


class Installed(NamedTuple):
    name: str
    findings: Sequence[events.ScanFinding]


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
    return Installed(skill.name, findings)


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
