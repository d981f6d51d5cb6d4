"""The "*** Begin Patch" format: parsing it, and applying one file's hunks to its text."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate

from ...hooks.tools import ToolError

MAX_PATCH_CHARACTERS = 2 * 2**20
MAX_FILES = 100
MAX_HUNKS = 1000
_HEADER = re.compile(r"\*\*\* (Add|Update|Delete) File:(.+)")
_LINE = re.compile(r"[^\n]*\n")


@dataclass
class Hunk:
    anchors: list[str] = field(default_factory=list[str])
    """Lines to pass, in order, before looking for the hunk."""
    lines: list[str] = field(default_factory=list[str])
    """Each starts with a space, `-` or `+`."""
    at_end: bool = False


@dataclass
class Change:
    action: str
    path: str
    move_to: str | None = None
    lines: list[str] = field(default_factory=list[str])
    hunks: list[Hunk] = field(default_factory=list[Hunk])


def parse(patch: str) -> list[Change]:
    if len(patch) > MAX_PATCH_CHARACTERS:
        raise ToolError(f"The patch is longer than {MAX_PATCH_CHARACTERS:,} characters.")
    lines = patch.removeprefix("\ufeff").replace("\r\n", "\n").strip().split("\n")
    if lines[0].strip() != "*** Begin Patch" or lines[-1].strip() != "*** End Patch":
        raise ToolError('A patch starts with the line "*** Begin Patch" and ends with "*** End Patch".')
    changes: list[Change] = []
    blanks = 0
    for number, line in enumerate(lines[1:-1], 2):
        if not line:  # an empty line that lost its mark, unless it only sets off the next section
            blanks += 1
            continue
        if header := _HEADER.fullmatch(line.rstrip()):
            changes.append(Change(header[1], header[2].strip()))
        elif not (changes and _take(changes[-1], line, blanks)):
            raise ToolError(
                f"Line {number} of the patch is out of place: {line[:80]!r}. After a header such as "
                '"*** Update File: path", each line starts with "@@", a space, "-" or "+"; in a new file, "+".'
            )
        blanks = 0
    if not 0 < len(changes) <= MAX_FILES or sum(len(change.hunks) for change in changes) > MAX_HUNKS:
        raise ToolError(f"A patch holds 1 to {MAX_FILES} files, and at most {MAX_HUNKS} hunks.")
    for change in changes:
        if change.action == "Update" and not (change.move_to or any(hunk.lines for hunk in change.hunks)):
            raise ToolError(f"The update of {change.path} holds no lines.")
    return changes


def _take(change: Change, line: str, blanks: int) -> bool:
    hunks = change.hunks
    if change.action == "Add" and line[0] == "+":
        change.lines += [*[""] * blanks, line[1:]]
    elif change.action != "Update":
        return False
    elif line.startswith("*** Move to:") and not hunks:
        change.move_to = line.removeprefix("*** Move to:").strip()
    elif line.rstrip() == "*** End of File" and hunks:
        hunks[-1].lines += [" "] * blanks
        hunks[-1].at_end = True
    elif line.startswith("@@"):
        if not hunks or hunks[-1].lines:
            hunks.append(Hunk())
        if (anchor := line[2:].strip()) and not re.match(r"-\d+(,\d+)? \+\d", anchor):  # not line numbers
            hunks[-1].anchors.append(anchor)
    elif line[0] in " -+":
        if not hunks:
            hunks.append(Hunk())
        hunks[-1].lines += [*[" "] * (blanks if hunks[-1].lines else 0), line]
    else:
        return False
    return True


def edit(text: str, change: Change) -> str:
    """Untouched lines stay as they are. New ones take the file's usual line ending."""
    bom = "\ufeff" if text.startswith("\ufeff") else ""
    text = text.removeprefix(bom)
    ending = "\r\n" if text.count("\r\n") * 2 > text.count("\n") else "\n"
    unended = text[-1:] not in ("", "\n")
    lines: list[str] = _LINE.findall(text + ending * unended)
    index = _Index(lines)
    result: list[str] = []
    done = 0
    for hunk in change.hunks:
        at = _locate(index, hunk, done, change.path)
        result += lines[done:at]
        for line in hunk.lines:
            if line[0] != "-":
                result.append(line[1:] + ending if line[0] == "+" else lines[at])
            at += line[0] != "+"
        done = at
    text = "".join(result + lines[done:])
    return bom + (_bare(text) if unended else text)


def _bare(line: str) -> str:
    return line.removesuffix("\n").removesuffix("\r")


class _Index:
    """Finds runs of lines by searching one joined string, which takes linear time."""

    def __init__(self, lines: list[str]) -> None:
        self.lines = lines
        self._joined: dict[Callable[[str], str], tuple[str, list[int]]] = {}

    def find(self, wanted: list[str], start: int, tidy: Callable[[str], str]) -> Iterator[int]:
        if tidy not in self._joined:
            tidied = [f"\n{tidy(line)}" for line in self.lines]
            self._joined[tidy] = "".join(tidied) + "\n", [0, *accumulate(map(len, tidied))]
        text, offsets = self._joined[tidy]
        needle = "\n" + "\n".join(map(tidy, wanted)) + "\n"
        at = offsets[start]
        while (at := text.find(needle, at)) >= 0:
            yield bisect_left(offsets, at)
            at += 1


def _locate(index: _Index, hunk: Hunk, start: int, name: str) -> int:
    for anchor in hunk.anchors:
        if (found := next(index.find([anchor], start, str.strip), None)) is None:
            # Several hunks in one function may each name it.
            if next(index.find([anchor], 0, str.strip), None) is None:
                raise ToolError(f"{name} has no line {anchor[:200]!r}.")
            return _locate(index, Hunk([], hunk.lines, hunk.at_end), start, name)
        start = found + 1
    old = [line[1:] for line in hunk.lines if line[0] != "+"]
    if not old:
        return start if hunk.anchors and not hunk.at_end else len(index.lines)
    if hunk.anchors and old[0].strip() == hunk.anchors[-1]:
        start -= 1
    if hunk.at_end:
        start = max(start, len(index.lines) - len(old))
    shown = "\n".join(old[:20])[:1000]
    for tidy in (_bare, str.rstrip, str.strip):  # models often get the spaces wrong
        matches = index.find(old, start, tidy)
        if (found := next(matches, None)) is not None:
            if not hunk.anchors and next(matches, None) is not None:
                raise ToolError(f"{name} has these lines more than once, so add context:\n{shown}\n")
            return found
    raise ToolError(f"{name} does not have these lines (hunks go in the file's order):\n{shown}\n")
