"""Installs and removes plugins, as long as the host could still start afterwards."""

import asyncio
import os
import re
import secrets
import shutil
from collections.abc import Awaitable, Callable
from importlib.metadata import entry_points
from pathlib import Path

from ...hooks import events
from ..config import Config
from ..features.skills.install import Installed, pass_gate
from ..features.skills.records import SkillError
from ..features.skills.staging import Staged, scratch_folder
from ..plugins.discovery import BUNDLED, ENTRY_POINT_GROUP, entry_file, installed_folder, plugin_paths
from .view import HostView

VERSIONS = ".versions"
"""An installed plugin is a link into this folder, because a link can be replaced in one step."""

_PLUGIN_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
_DECLARED_VERSION = re.compile(rb"""^__version__ = ["']([\w.+-]{1,40})["']""", re.MULTILINE)


StartProblem = Callable[[Config, list[Path], Path], Awaitable[str | None]]
"""Given a config, the only plugin paths to load and a scratch folder: why a host could not start, if so."""


def config_before(config: Config, id: str) -> Config:
    """A plugin that needs keys must have its entry before it is installed, and until then no host loads that."""
    plugins = config.settings.plugins
    is_new = not any(id in (path.name, path.stem) for path in plugin_paths(config)) and id not in BUNDLED
    if not is_new or entry_points(group=ENTRY_POINT_GROUP, name=id):
        return config
    entries = {name: entry for name, entry in plugins.entries.items() if name != id}
    return config.with_settings(plugins=plugins.model_copy(update={"entries": entries}))


async def install_plugin(
    host: HostView, config: Config, staged: Staged, start_problem: StartProblem, *, update: bool = False
) -> Installed:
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
    findings = await pass_gate(
        host.hooks, host.secrets, staged, info, exists=place.is_symlink(), update=update
    )
    others = [path for path in plugin_paths(config) if path != place]
    if problem := await start_problem(config, [*others, staged.folder], staged.scratch):
        problem = problem.replace(f"{version}{os.sep}", "")
        raise SkillError(f"{id} is not installed, as the host could not start with it: {problem}")
    try:
        await asyncio.to_thread(_commit, version, place)
    except OSError as error:
        raise SkillError(f"cannot write to {place.parent}: {error.strerror}") from None
    return Installed(id, findings)


async def remove_plugin(config: Config, id: str, start_problem: StartProblem) -> None:
    """It works on a plugin that cannot load, too."""
    place = installed_folder(config) / _checked_id(id)
    with scratch_folder(config) as scratch:
        if not place.is_symlink():
            raise SkillError(f"no plugin {id} was installed with `replylane plugins install`")
        paths = plugin_paths(config)
        problem = await start_problem(config, [path for path in paths if path != place], scratch)
        if problem and not await start_problem(config, paths, scratch):
            raise SkillError(
                f"{id} stays, as the host could not start without it. Change this first: {problem}"
            )
        place.unlink()
        _drop_unused_versions(place.parent)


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
