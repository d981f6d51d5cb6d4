"""Adds to a config file and its `.env`, keeping comments and references. Nothing is written until `save`."""

import io
import itertools
import json
import os
import re
import tempfile
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomlkit
from dotenv.parser import parse_stream
from pydantic.alias_generators import to_camel, to_snake
from tomlkit.exceptions import TOMLKitError

from .errors import ConfigError
from .loading import config_from, dotenv_beside, expand, read_dotenv, read_text
from .resolved import Config
from .zones import machine_zone

NEW_FILE = """\
# Saved changes apply while the bot runs. `replylane doctor` checks them.
# A ${{NAME}} is read from the environment, or else from .env beside this file.

timezone = "{zone}"
"""
CHANNEL_HINTS = (
    "Strangers get a pairing code, which an owner approves.",
    "To answer mentions in a group, add the line below. `replylane trace` shows its id.",
    'groups."CHAT_ID" = {}',
)


class Draft:
    def __init__(self, file: Path, *, may_replace: bool) -> None:
        if file.suffix.lower() == ".json":
            raise ConfigError(f"{file}: only a TOML config can be added to. Edit this one by hand")
        self.file = file
        self.dotenv = dotenv_beside(file)
        self.stored = read_dotenv(self.dotenv)
        self.secrets: dict[str, str] = {}
        self._may_replace = may_replace
        try:
            self._document: Any = tomlkit.parse(
                read_text(file) if file.exists() else NEW_FILE.format(zone=machine_zone())
            )
        except TOMLKitError as error:
            raise ConfigError(f"{file}: {error}") from None

    def has(self, *path: str) -> bool:
        return self._table(path) is not None

    def written(self, table: str, key: str) -> str | None:
        """A value as the file has it, so a reference stays one."""
        keys: Any = self._table((table,)) or {}
        return keys.get(key) or keys.get(to_camel(key))

    def values(self, *path: str) -> dict[str, Any]:
        """A table as the host reads it: references are filled, and keys are in snake case."""
        table = tomllib.loads(tomlkit.dumps(self._document))
        for key in path:
            table = table.get(key, {})
        table = expand(table, self._variables(), str(self.file), ".".join(path))
        return {to_snake(key): value for key, value in table.items()}

    def check_is_free(self, *path: str) -> None:
        if self.has(*path) and not self._may_replace:
            raise ConfigError(
                f"{self.file}: [{'.'.join(path)}] is there already. Give --replace to change it"
            )

    def secret(self, name: str, value: str) -> str:
        """Gives the reference to write in the value's place."""
        if os.environ.get(name, "").strip() not in ("", value):
            raise ConfigError(f"{name} has another value in the environment, which would win. Unset it")
        if self.stored.get(name, value) != value and not self._may_replace:
            raise ConfigError(f"{self.dotenv}: {name} has another value. Give --replace to change it")
        self.secrets[name] = value
        return f"${{{name}}}"

    def spare_secret(self, name: str, value: str) -> str:
        """As `secret`, with a number after the name if it holds another value."""
        names = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
        taken = (self.stored, os.environ, self.secrets)
        free = next(each for each in names if all((known.get(each) or value) == value for known in taken))
        return self.secret(free, value)

    def put(self, path: tuple[str, ...], keys: Mapping[str, object], hints: tuple[str, ...] = ()) -> None:
        """In an existing table, only these keys change, and `None` removes one."""
        if is_new := (table := self._table(path)) is None:
            table = tomlkit.table()
        for key, value in keys.items():
            for spelling in {key, to_camel(key)} & set(table):
                if spelling != key or value is None:
                    del table[spelling]
            if value is not None:
                table[key] = value
        if is_new:
            for hint in hints:
                table.add(tomlkit.comment(hint))
            # At the end of the file, the table comes between no comment and what that describes.
            header = ".".join(tomlkit.key(key).as_string() for key in path)
            text = tomlkit.dumps(self._document).rstrip() + f"\n\n[{header}]\n{table.as_string()}"
            try:
                self._document = tomlkit.parse(text)
            except TOMLKitError:
                raise ConfigError(f"{self.file}: {path[0]} is an inline table. Add to it by hand") from None

    def config(self) -> Config:
        return config_from(tomlkit.dumps(self._document), self.file, self._variables())

    def save(self) -> None:
        """Secrets first, so that a running host never reads a reference that it cannot fill."""
        try:
            self.file.parent.mkdir(parents=True, exist_ok=True)
            if self.secrets:
                _write(self.dotenv, self._dotenv_text(), 0o600)
            mode = self.file.stat().st_mode if self.file.exists() else 0o600
            _write(self.file, tomlkit.dumps(self._document), mode)
        except OSError as error:
            raise ConfigError(f"cannot write in {self.file.parent}: {error.strerror}") from None

    def _variables(self) -> dict[str, str]:
        return self.stored | {name: value for name, value in os.environ.items() if value} | self.secrets

    def _table(self, path: tuple[str, ...]) -> Any:
        table = self._document
        for depth, key in enumerate(path, 1):
            if (table := table.get(key)) is None:
                return None
            if not hasattr(table, "get"):
                raise ConfigError(f"{self.file}: {'.'.join(path[:depth])}: must be a table of keys")
        return table

    def _dotenv_text(self) -> str:
        text = ""
        for line in parse_stream(io.StringIO(read_text(self.dotenv) if self.dotenv.exists() else "")):
            text += "" if line.key in self.secrets else line.original.string
        lines = [text.rstrip("\n")] if text.strip() else []
        for name, value in self.secrets.items():
            value = value.replace("${", "$${")
            is_bare = re.fullmatch(r"[\w:./+=-]+", value)  # Docker's --env-file would keep quotes
            lines.append(f"{name}={value if is_bare else json.dumps(value, ensure_ascii=False)}")
        return "\n".join(lines) + "\n"


def _write(file: Path, text: str, mode: int) -> None:
    """All or nothing, and private from the first byte."""
    file = file.resolve()
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=file.parent, prefix=".", delete=False) as new:
        new.write(text)
        new.flush()
        os.fsync(new.fileno())
    Path(new.name).chmod(mode)
    Path(new.name).replace(file)
