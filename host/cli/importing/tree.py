"""Another program's settings. The tree remembers which keys were read, so that all others can be listed."""

from collections.abc import Iterator
from typing import Any, cast

from pydantic.alias_generators import to_snake

from ..common import Refusal

Keys = tuple[str, ...]


class Tree:
    """A missing table is an empty one. A value of the wrong type is refused, since a guess could let someone in."""

    def __init__(self, value: object, source: str, at: Keys = (), seen: set[Keys] | None = None) -> None:
        self._source = source
        self._at = at
        self._seen = set[Keys]() if seen is None else seen
        if not isinstance(value, dict | None):
            raise Refusal(f"{source}: {self.place or 'the whole file'} must be a table of keys")
        self.raw = cast(dict[str, Any], value or {})

    @property
    def place(self) -> str:
        return ".".join(self._at)

    def __bool__(self) -> bool:
        return bool(self.raw)

    def __contains__(self, key: str) -> bool:
        return self.raw.get(self._spelled(key)) is not None

    def __getitem__(self, key: str) -> "Tree":
        key = self._spelled(key)
        return Tree(self.raw.get(key), self._source, (*self._at, key), self._seen)

    def tables(self) -> dict[str, "Tree"]:
        return {key: self[key] for key, value in self.raw.items() if isinstance(value, dict)}

    def rows(self, key: str) -> list["Tree"]:
        """The tables in a list."""
        values = self.entries(key)
        return [
            Tree(each, self._source, (*self._at, key, str(n)), self._seen) for n, each in enumerate(values)
        ]

    def get(self, key: str) -> Any:
        self._seen.add((*self._at, key := self._spelled(key)))
        return self.raw.get(key)

    def text(self, key: str) -> str:
        value = self._typed(key, str | int, "text")
        return "" if value is None else str(value).strip()

    def number(self, key: str) -> float | None:
        return self._typed(key, int | float, "a number")

    def flag(self, key: str, default: bool) -> bool:
        value = self._typed(key, bool, "true or false")
        return default if value is None else value

    def entries(self, key: str) -> list[object]:
        return self._typed(key, list, "a list") or []

    def texts(self, key: str) -> list[str]:
        return [str(each) for each in self.entries(key)]

    def settle(self) -> None:
        """The table is accounted for as a whole."""
        self._seen.add(self._at)

    def unread(self) -> Iterator[str]:
        """The widest keys that hold something and of which nothing was read."""
        for key, value in self.raw.items():
            at = (*self._at, key)
            if at in self._seen or not _holds_something(value):
                continue
            if isinstance(value, dict) and any(each[: len(at)] == at for each in self._seen):
                yield from self[key].unread()
            else:
                yield ".".join(at)

    def _spelled(self, key: str) -> str:
        return key if key in self.raw else to_snake(key)

    def _typed(self, key: str, kind: Any, name: str) -> Any:
        if (value := self.get(key)) is not None and not isinstance(value, kind):
            raise Refusal(f"{self._source}: {'.'.join((*self._at, key))} must be {name}")
        return value


def first_with(key: str, *trees: Tree) -> Tree:
    """The first that sets the key, or else the last. The others' values are overridden, so they count as read."""
    for tree in trees:
        tree.get(key)
    return next((tree for tree in trees if key in tree), trees[-1])


def _holds_something(value: object) -> bool:
    if isinstance(value, dict):
        return any(map(_holds_something, cast(dict[str, object], value).values()))
    return value is not False and value not in (None, "", [])
