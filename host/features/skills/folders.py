"""The skills in the operator's folders, which the host reads and never writes."""

import logging
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from .format import MAIN_FILE, MAX_SKILL_BYTES, front_matter, is_left_out, main_text
from .records import Skill, SkillError

log = logging.getLogger("replylane.skills")

MAX_DEPTH = 3
"""Enough for a repository's `skills/CATEGORY/NAME`."""

_Stamp = tuple[str, int, int]


class Folders:
    """A broken skill is left out and named in `problems`: saving a typo must not stop a running bot."""

    def __init__(self, paths: Iterable[Path], earlier: "Folders | None" = None) -> None:
        """What `earlier` has parsed is not parsed again, or each reload would stall the chats."""
        self.skills: dict[str, Skill] = {}
        self.problems: list[str] = []
        self._paths = list(paths)
        seen = earlier._seen if earlier else {}
        self._seen: dict[_Stamp, Skill | str] = {
            stamp: found for stamp, found in seen.items() if isinstance(found, Skill)
        }
        self._read_all(self._stamps())

    def scan(self) -> None:
        """Parses only the files that changed."""
        if (stamps := self._stamps()) != list(self._seen):
            self._read_all(stamps)

    def _read_all(self, stamps: list[_Stamp]) -> None:
        self._seen = {stamp: self._seen.get(stamp) or _read(Path(stamp[0])) for stamp in stamps}
        skills: dict[str, Skill] = {}
        problems: list[str] = []
        for found in self._seen.values():
            if isinstance(found, str):
                problems.append(found)
            elif (first := skills.setdefault(found.name, found)) is not found:
                problems.append(f"{found.source}: {first.source} already has the name {found.name}")
        for problem in set(problems).difference(self.problems):
            log.error("a skill is left out: %s", problem)
        self.skills, self.problems = skills, problems

    def _stamps(self) -> list[_Stamp]:
        return [stamp for path in self._paths for stamp in _stamps_in(str(path))]


def _stamps_in(folder: str, depth: int = 0) -> Iterator[_Stamp]:
    """Paths are strings here, as making a `Path` takes longer than asking the disk."""
    file = f"{folder}/{MAIN_FILE}"
    try:
        status = os.lstat(file)
    except OSError:
        for name in _subfolders(folder) if depth < MAX_DEPTH else ():
            yield from _stamps_in(f"{folder}/{name}", depth + 1)
    else:
        yield file, status.st_ctime_ns, status.st_size


def _subfolders(folder: str) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            names = sorted(each.name for each in entries if each.is_dir())
    except OSError:
        return []  # as while the folder is being replaced
    return [name for name in names if not is_left_out(name) and name != "node_modules"]


def _read(file: Path) -> Skill | str:
    try:
        if file.is_symlink() or not file.is_file() or file.stat().st_size > MAX_SKILL_BYTES:
            raise SkillError(
                f"{MAIN_FILE} must be a plain file of up to {MAX_SKILL_BYTES >> 20} MiB, not a link"
            )
        front = front_matter(main_text(file.read_bytes()))
    except (SkillError, OSError) as error:
        return f"{file.parent}: {error}"
    if front.warning:
        log.warning("the skill %s: %s", front.name, front.warning)
    return Skill(front.name, front.description, str(file.parent), needs=front.needs)
