"""Which commands may run outside the sandbox without a question."""

import re
import shlex
from collections.abc import Iterable

from ..config.tools import is_simple_command


def is_covered(command: str, allowlist: Iterable[str]) -> bool:
    """`*` stands for any text within a word, and at the end by itself for any further words."""
    if not is_simple_command(command):
        return False
    words = shlex.split(command)
    return any(_matches(shlex.split(entry), words) for entry in allowlist)


def _matches(patterns: list[str], words: list[str]) -> bool:
    if patterns[-1] == "*":
        patterns, words = patterns[:-1], words[: len(patterns) - 1]
    return len(patterns) == len(words) and all(map(_fits, patterns, words))


def _fits(pattern: str, word: str) -> bool:
    if pattern == word:
        return True
    leaves_its_folder = ".." in word.split("/")
    return not leaves_its_folder and bool(re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), word))
