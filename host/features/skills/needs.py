"""What a skill says that it needs of the machine, in the spellings that published skills use."""

import json
import os
import shutil
import sys
from contextlib import suppress
from typing import Any, cast

from ...config import Config
from .records import Needs

_SYSTEMS = {"macos": "darwin", "mac": "darwin", "osx": "darwin", "windows": "win32"}


def needs_in(fields: object) -> Needs:
    """Each key is looked for at the top, under `metadata`, and under a host's name there."""
    metadata = _table(_table(fields).get("metadata"))
    places = [_table(fields), metadata, *map(_table, metadata.values())]
    requires = [_table(place.get(key)) for place in places for key in ("requires", "prerequisites")]
    if any(place.get("always") == "true" for place in places):
        requires = []
    systems = (name.lower() for name in _names(places, "os", "platforms"))
    return Needs(
        tuple(_SYSTEMS.get(name, name) for name in systems),
        _names(requires, "bins", "commands"),
        _names(requires, "anyBins"),
        _names(requires, "env", "env_vars"),
    )


def _table(value: object) -> dict[str, Any]:
    if isinstance(value, str) and value.startswith("{"):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    return cast(dict[str, Any], value) if isinstance(value, dict) else {}


def _names(tables: list[dict[str, Any]], *keys: str) -> tuple[str, ...]:
    values = [table.get(key) for table in tables for key in keys]
    names = (
        name
        for value in values
        for name in (cast(list[object], value) if isinstance(value, list) else [value])
    )
    return tuple(
        dict.fromkeys(name for name in names if isinstance(name, str) and name and name.isprintable())
    )


class Machine:
    """It remembers each program that it has looked for, so make a new one to see changes."""

    def __init__(self, config: Config) -> None:
        self._path = os.pathsep.join([*config.exec_bins, os.environ.get("PATH", os.defpath)])
        self._variables = config.settings.tools.exec.env
        self._found: dict[str, bool] = {}

    def lacks(self, needs: Needs) -> str | None:
        if needs.os and sys.platform not in needs.os:
            return f"it is for {' or '.join(needs.os)}"
        missing = [f"the program {name}" for name in needs.bins if not self._has(name)]
        if needs.any_bins and not any(map(self._has, needs.any_bins)):
            missing.append(f"one of the programs {', '.join(needs.any_bins)}")
        missing += [f"{name} in tools.exec.env" for name in needs.env if name not in self._variables]
        return f"it needs {' and '.join(missing)}" if missing else None

    def _has(self, program: str) -> bool:
        if program not in self._found:
            self._found[program] = shutil.which(program, path=self._path) is not None
        return self._found[program]
