"""Takes what is staged through `before_install`, and makes it live in one step."""

import asyncio
import os
import re
import secrets
import shutil
from collections.abc import Mapping, Sequence
from importlib.metadata import entry_points
from pathlib import Path
from typing import NamedTuple

from ...hooks import catalog, events
from ...hooks.runner import HookFailed
from ..config import Config, ConfigError
from ..config.schema import StoreSettings
from ..host import Host
from ..plugins.discovery import BUNDLED, ENTRY_POINT_GROUP, entry_file, installed_folder, plugin_paths
from .format import describe, read_folder
from .records import SkillError
from .report import finding_line
from .staging import Staged, scratch_folder

VERSIONS = ".versions"
"""An installed plugin is a link into this folder, because a link can be replaced in one step."""

_PLUGIN_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
_DECLARED_VERSION = re.compile(rb"""^__version__ = ["']([\w.+-]{1,40})["']""", re.MULTILINE)


class Installed(NamedTuple):
    name: str
    findings: Sequence[events.ScanFinding]


async def install_skill(host: Host, staged: Staged, *, update: bool = False) -> Installed:
    bundle = await asyncio.to_thread(read_folder, staged.folder)
    skill = describe(bundle, "install", staged.commit)
    host.skills.check_is_writable(skill.name)
    before = next((each for each in await host.skills.list() if each.name == skill.name), None)
    info = events.SkillInfo(skill.name, skill.name, skill.description)
    findings = await _pass_gate(host, staged, info, exists=before is not None, update=update)
    await host.skills.put(skill, bundle, before)
    return Installed(skill.name, findings)


def config_before(config: Config, id: str) -> Config:
    """A plugin that needs keys must have its entry before it is installed, and until then no host loads that."""
    plugins = config.settings.plugins
    is_new = not any(id in (path.name, path.stem) for path in plugin_paths(config)) and id not in BUNDLED
    if not is_new or entry_points(group=ENTRY_POINT_GROUP, name=id):
        return config
    entries = {name: entry for name, entry in plugins.entries.items() if name != id}
    return config.with_settings(plugins=plugins.model_copy(update={"entries": entries}))


async def install_plugin(host: Host, config: Config, staged: Staged, *, update: bool = False) -> Installed:
    """`staged.name` is the id. `host` judges the plugin, and a host on `config` must be able to load it."""
    id = _checked_id(staged.name)
    place = installed_folder(config) / id
    if not place.is_symlink() and (place.exists() or id in BUNDLED or id in host.plugins.plugins):
        raise SkillError(f"another plugin has the id {id}. Choose a different one with --id")
    (version := staged.scratch / "version").mkdir()
    staged = staged._replace(folder=staged.folder.rename(version / id))
    if (file := entry_file(staged.folder)) is None:
        raise SkillError(f"{staged.origin} holds no plugin.py, __init__.py or package named {id}")
    declared = _DECLARED_VERSION.search(file.read_bytes())
    info = events.PluginInfo(id, declared[1].decode() if declared else None)
    findings = await _pass_gate(host, staged, info, exists=place.is_symlink(), update=update)
    others = [path for path in plugin_paths(config) if path != place]
    if problem := await _start_problem(config, [*others, staged.folder], staged.scratch, host.inline_plugins):
        problem = problem.replace(f"{version}{os.sep}", "")
        raise SkillError(f"{id} is not installed, as the host could not start with it: {problem}")
    try:
        await asyncio.to_thread(_commit, version, place)
    except OSError as error:
        raise SkillError(f"cannot write to {place.parent}: {error.strerror}") from None
    return Installed(id, findings)


async def remove_plugin(config: Config, id: str) -> None:
    """It works on a plugin that cannot load, too."""
    place = installed_folder(config) / _checked_id(id)
    with scratch_folder(config) as scratch:
        if not place.is_symlink():
            raise SkillError(f"no plugin {id} was installed with `replylane plugins install`")
        paths = plugin_paths(config)
        problem = await _start_problem(config, [path for path in paths if path != place], scratch, {})
        if problem and not await _start_problem(config, paths, scratch, {}):
            raise SkillError(
                f"{id} stays, as the host could not start without it. Change this first: {problem}"
            )
        place.unlink()
        _drop_unused_versions(place.parent)


async def _pass_gate(
    host: Host, staged: Staged, target: events.SkillInfo | events.PluginInfo, *, exists: bool, update: bool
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
        result = await host.hooks.run(catalog.BEFORE_INSTALL, event, events.HookContext())
    except HookFailed as failure:
        raise SkillError(f"{name} is not installed, as it could not be checked: {failure}") from None
    if result and result.block:
        reason = f"{name} is not installed: {result.block_reason or 'a before_install handler blocked it'}"
        raise SkillError(host.secrets.mask("\n".join([reason, *map(finding_line, result.findings)])))
    return result.findings if result else ()


async def _start_problem(
    config: Config, paths: list[Path], scratch: Path, inline: Mapping[str, object]
) -> str | None:
    """Build a host from just these plugin paths, on an empty store. This runs each plugin's `register`."""
    trial = config.with_settings(
        state_dir=scratch / "trial",
        store=StoreSettings(),
        plugins=config.settings.plugins.model_copy(update={"paths": tuple(paths)}),
    )
    try:
        async with Host(trial, plugins=inline).inspected():
            return None
    except ConfigError as error:
        return str(error)


def _checked_id(id: str) -> str:
    if not _PLUGIN_ID.fullmatch(id):
        raise SkillError(
            f"{id!r} is no plugin id, which is up to 64 letters, digits, - and _. Give one with --id"
        )
    return id


def _commit(version: Path, place: Path) -> None:
    (versions := place.parent / VERSIONS).mkdir(parents=True, exist_ok=True)
    kept = version.rename(versions / secrets.token_hex(8))
    try:
        # After a power cut, the link must not lead to empty files.
        for path in (*kept.rglob("*"), kept, versions):
            _sync(path)
        (link := kept.with_suffix(".link")).symlink_to(Path(VERSIONS, kept.name, place.name))
        link.replace(place)
        _sync(place.parent)
    finally:
        _drop_unused_versions(place.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _drop_unused_versions(folder: Path) -> None:
    used = {path.resolve().parent for path in folder.iterdir()}
    for version in folder.glob(f"{VERSIONS}/*"):
        if version.is_symlink():
            version.unlink()
        elif version.resolve() not in used:
            shutil.rmtree(version, ignore_errors=True)
