"""Lets any template show who or what a key stands for, with one request to the store for a whole page."""

from collections.abc import Callable
from typing import TypeVar

from ..store import Store
from ..store.people import Contact

T = TypeVar("T")


class Names:
    def __init__(self) -> None:
        self._known: dict[str, Contact] = {}
        self._asked: set[str] = set()

    def of(self, key: str) -> Contact | None:
        """The filter `contact`."""
        self._asked.add(key)
        return self._known.get(key)

    async def render(self, store: Store, draw: Callable[[], T]) -> T:
        """The first drawing finds out which keys the page shows. No drawing waits, so pages cannot get mixed up."""
        asked = self._asked = set[str]()
        page = draw()
        if not (asked and (known := await store.people.named(list(asked)))):
            return page
        self._known = known
        self._asked = set()
        try:
            return draw()
        finally:
            self._known = {}
