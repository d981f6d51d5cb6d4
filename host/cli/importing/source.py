"""The other program's folder, which is only ever read."""

import contextlib
import io
import json
import os
import re
import shutil
import sqlite3
import tempfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import json5
from dotenv import dotenv_values

from ..common import Refusal
from .tree import Tree

MAX_FILE_BYTES = 16 * 2**20
_REFERENCE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)\}")


class Unusable(Exception):
    """One thing cannot be carried over. The message gives the reason, and no secret."""


class Source:
    def __init__(self, given: Path, homes: Sequence[str], config_names: Sequence[str]) -> None:
        """`given` is the folder, its config file, or the home that holds it under one of the names in `homes`."""
        given = given.expanduser().resolve()
        folders = [given, *(given / home for home in homes)]
        files = [given, *(folder / name for folder in folders for name in config_names)]
        if not (file := next(filter(Path.is_file, files), None)):
            raise Refusal(f"there is no {config_names[0]} in {given}. It is usually in ~/{homes[0]}")
        self.file = file
        self.folder = file.parent
        self._homes = homes
        dotenv = self.folder / ".env"
        stored = dotenv_values(stream=io.StringIO(text_of(dotenv))) if dotenv.is_file() else {}
        self.variables = {name: value for name, value in stored.items() if value}
        """The folder's own. They win over the environment, whose variables may be for another bot."""
        self.borrowed: set[str] = set()
        """The variables that were taken from the environment."""

    def locate(self, written: str) -> Path:
        """A folder that was copied from another machine still names its parts by their old paths."""
        parts = PurePosixPath(written.replace("\\", "/").replace("\0", "")).parts
        for index, part in enumerate(parts):
            if part in self._homes and (moved := self.folder.joinpath(*parts[index + 1 :])).exists():
                return moved
        path = self.folder / os.path.expanduser(PurePosixPath(*parts))  # noqa: PTH111
        return path if path.exists() or not (self.folder / path.name).exists() else self.folder / path.name

    @property
    def shared_skills(self) -> list[Path]:
        """Both programs also load the skills in their user's home."""
        return [self.folder.parent / ".agents/skills"] if self.folder.name in self._homes else []

    def optional(self, name: str) -> str:
        if name not in self.variables and os.environ.get(name):
            self.borrowed.add(name)
        return self.variables.get(name) or os.environ.get(name, "")

    def variable(self, name: str) -> str:
        if not (value := self.optional(name)):
            raise Unusable(f"the variable {name} is not set. Export it, and import again")
        return value

    def filled(self, text: str) -> str:
        return _REFERENCE.sub(lambda found: found[0][1:] if found[1] else self.variable(found[2]), text)


def text_of(file: Path) -> str:
    if not file.is_file():
        raise Refusal(f"{file} is missing, or is no plain file")
    if file.stat().st_size > MAX_FILE_BYTES:
        raise Refusal(f"{file} is larger than {MAX_FILE_BYTES >> 20} MiB")
    data = file.read_bytes()
    try:
        return data.decode(json.detect_encoding(data)).replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise Refusal(f"{file} is not UTF-8 text") from None


def parsed(text: str, place: object) -> Any:
    try:
        with contextlib.suppress(ValueError):
            return json.loads(text)  # many times as fast, and most files are plain JSON
        return json5.loads(text)
    except (ValueError, RecursionError) as error:
        # The error itself would quote the text, which may be a secret.
        line = re.match(r"<string>:(\d+)", str(error))
        raise Refusal(
            f"{place} is not valid JSON or JSON5{f': see line {line[1]}' if line else ''}"
        ) from None


def tree_in(file: Path) -> Tree:
    """Empty if there is no such file."""
    return Tree(parsed(text_of(file), file) if file.exists() else None, str(file))


def tables_in(database: Path, *names: str) -> dict[str, list[dict[str, Any]]]:
    """From a copy: even a reader writes beside a database, and the newest rows may be in its log alone."""
    tables: dict[str, list[dict[str, Any]]] = {}
    if not database.is_file():
        return tables
    with tempfile.TemporaryDirectory() as scratch:
        for file in (database, database.with_name(f"{database.name}-wal")):
            if file.exists():
                shutil.copyfile(file, Path(scratch, file.name))
        try:
            with contextlib.closing(sqlite3.connect(Path(scratch, database.name))) as copy:
                copy.row_factory = sqlite3.Row
                for (name,) in copy.execute("SELECT name FROM sqlite_master").fetchall():
                    if name in names:
                        tables[name] = [dict(row) for row in copy.execute(f"SELECT * FROM {name}")]
        except sqlite3.Error as error:
            raise Refusal(f"{database} cannot be read: {error}. Stop the program that uses it") from None
    return tables
