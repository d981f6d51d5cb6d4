"""What a page or an action of the console is given, and what it gives back."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ..admin.operator import Operator
from ..admin.view import HostView
from ..runtime.errors import OperatorError

ROWS = 50
MAX_ROWS = 1000
BY = "console"
"""Who decided, in the audit log."""

Context = dict[str, object]


class NotFound(Exception):
    """The message says what is missing."""


class Flash(NamedTuple):
    text: str
    keepsake: str | None = None
    """Shown for copying, until it is dismissed."""
    goto: str | None = None


class Download(NamedTuple):
    name: str
    content_type: str
    body: bytes


@dataclass(frozen=True)
class PageRequest:
    host: HostView
    operator: Operator
    fields: Mapping[str, str]
    """A page's query, or an action's form."""

    def text(self, name: str) -> str:
        return self.fields.get(name, "").strip()

    def number(self, name: str, default: int | None = None) -> int:
        """Without a default, the field is required."""
        text = self.text(name)
        if not text and default is not None:
            return default
        if not (text.isascii() and text.isdigit() and len(text) < 20 and int(text) < 2**63):
            raise OperatorError(f"{name} must be a whole number, such as 12")
        return int(text)
