"""How one agent's skills are put to its model. The prompt stays small, however many there are."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property

from .records import Skill

READ_TOOL = "read_skill"
MAX_LIST_CHARACTERS = 4_000
SHORT_DESCRIPTION = 100
INTRODUCTION = (
    "# Skills\n"
    f"Each skill holds instructions for one kind of task. When one fits, read it with {READ_TOOL} "
    "before you act, and follow it."
)

_WORD = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]|[^\W_\u3040-\u30ff\u4e00-\u9fff]{3,}")


class Shelf:
    def __init__(self, skills: Mapping[str, Skill]) -> None:
        self.skills = skills
        whole, short = listed(skills.values()), listed(skills.values(), SHORT_DESCRIPTION)
        fitting = next((text for text in (whole, short) if len(text) <= MAX_LIST_CHARACTERS), None)
        self.is_listed = fitting is not None
        if fitting is None:
            fitting = f"There are {len(skills)}. To find one, give {READ_TOOL} a few keywords as the name."
        self.section = f"{INTRODUCTION}\n{fitting}" if skills else None

    def search(self, text: str, most: int) -> list[Skill]:
        """The rarer a word is among the skills, the more it counts."""
        scores: dict[str, float] = defaultdict(float)
        for word in _words(text[:2000]):
            names = self._index.get(word, ())
            for name in names:
                scores[name] += math.log(1 + len(self.skills) / len(names)) ** 2
        return [self.skills[name] for name in sorted(scores, key=lambda name: (-scores[name], name))[:most]]

    @cached_property
    def _index(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = defaultdict(list)
        for skill in self.skills.values():
            for word in _words(f"{skill.name} {skill.description}"):
                index[word].append(skill.name)
        return index


def listed(skills: Iterable[Skill], characters: int | None = None) -> str:
    def line(skill: Skill) -> str:
        shown = skill.description[:characters]
        return f"- {skill.name}: {shown}{'…' * (shown != skill.description)}"

    return "\n".join(map(line, skills))


def _words(text: str) -> set[str]:
    """Cut short, so that most forms of a word are the same."""
    return {word.removesuffix("s")[:6] for word in _WORD.findall(text.lower())}
