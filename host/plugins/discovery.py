"""Finds plugins, without running any of their code."""

import importlib
import uuid
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, NamedTuple

from ...hooks.registration import PluginError
from ..config import Config, did_you_mean
from .modules import PREFIX, import_file

ENTRY_POINT_GROUP = "replylane.plugins"
BUNDLED = {"pairing_chat": True, "redact": False, "acp": False, "handoff": False, "web_search": False}
"""Whether each is on without being named under `plugins.entries`."""
BUILT_IN = ("memory",)
"""Plugins of 0.1.0 that are now part of the host. A config may still name them."""


class Candidate(NamedTuple):
    id: str
    source: str
    load: Callable[[], object]
    """Gives `register`, or a module that has it."""
    is_required: bool = True
    version: str | None = None
    module: str | None = None
    """The name under which a plugin on a path is imported."""


def own_tables(config: Config) -> dict[str, tuple[str, dict[str, Any]]]:
    """By plugin: the name and keys of a table elsewhere in the config that turns it on, and is its config."""
    search = config.settings.tools.web_search
    return {} if search is None else {"web_search": ("tools.web_search", search)}


def installed_folder(config: Config) -> Path:
    return config.state_dir / "plugins"


def plugin_paths(config: Config) -> list[Path]:
    installed = sorted(installed_folder(config).glob("[!._]*"))
    return [config.path(path) for path in config.settings.plugins.paths] + installed


def discover(config: Config, inline: Mapping[str, object], prefix: str = PREFIX) -> list[Candidate]:
    """The enabled plugins, in loading order. A plugin of the operator's replaces a bundled one of its id."""
    entries = config.settings.plugins.entries
    own: dict[str, Candidate] = {}
    for candidate in [*_on_paths(config, prefix), *(_given(id, plugin) for id, plugin in inline.items())]:
        _add(own, candidate)
    installed: dict[str, Candidate] = {}
    for point in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda point: point.name):
        package, version = (point.dist.name, point.dist.version) if point.dist else (point.module, None)
        if point.name not in own and (point.name not in entries or entries[point.name].enabled):
            _add(
                installed,
                Candidate(point.name, f"package {package}", point.load, point.name in entries, version),
            )
    named = {*entries, *own_tables(config)}
    offered = {id: _bundled(id) for id, is_on in BUNDLED.items() if is_on or id in named} | installed
    found = {id: candidate for id, candidate in offered.items() if id not in own} | own
    for id, entry in entries.items():
        if entry.enabled and id not in found and id not in BUILT_IN:
            raise PluginError(
                f"{config.source}: plugins.entries.{id}: no such plugin is installed or in plugins.paths. "
                + did_you_mean(id, [*found, *BUNDLED])
            )
    return [candidate for id, candidate in found.items() if id not in entries or entries[id].enabled]


def entry_file(path: Path) -> Path | None:
    """The file that holds `register`: the path itself, or in a folder, or in a project's one package."""
    if path.is_file():
        return path if path.suffix == ".py" else None
    package = path.name.replace("-", "_")
    places = ["__init__.py", "plugin.py", f"{package}/__init__.py", f"src/{package}/__init__.py"]
    return next((path / place for place in places if (path / place).is_file()), None)


def _add(found: dict[str, Candidate], candidate: Candidate) -> None:
    if other := found.get(candidate.id):
        raise PluginError(f"two plugins have the id {candidate.id}: {other.source} and {candidate.source}")
    found[candidate.id] = candidate


def _on_paths(config: Config, prefix: str) -> Iterator[Candidate]:
    for path in plugin_paths(config):
        if (file := entry_file(path)) is None:
            problem = (
                "is no .py file, and holds no __init__.py or plugin.py" if path.exists() else "does not exist"
            )
            raise PluginError(f"{config.source}: plugins.paths: {path} {problem}")
        id = path.resolve().name if path.is_dir() else path.stem
        module = prefix + uuid.uuid4().hex[:8]
        load = partial(import_file, module, file, is_package=path.is_dir())
        yield Candidate(id, str(path), load, module=module)


def _given(id: str, plugin: object) -> Candidate:
    return Candidate(id, "given to Host", lambda: plugin)


def _bundled(id: str) -> Candidate:
    return Candidate(id, "bundled", lambda: importlib.import_module(f"..bundled.{id}", __package__))
