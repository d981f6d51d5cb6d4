"""A plugin's HTTP route."""

import re
from typing import get_args

from ...hooks.budget import Budgeted
from ...hooks.health import Health
from ...hooks.http import Method
from ...hooks.registration import PluginError

_PATH = re.compile(r"(/([\w.~-]+|\{[A-Za-z_]\w*\}))+|/", re.ASCII)


class PluginRoute:
    def __init__(self, method: str, path: str, guarded: Budgeted, *, is_public: bool) -> None:
        if method not in get_args(Method):
            raise PluginError(f"a route's method is one of {', '.join(get_args(Method))}, not {method!r}")
        if not _PATH.fullmatch(path):
            raise PluginError(f"{path!r} is no route path: write it like /events or /items/{{id}}")
        self.name = f"{method} {path}"
        self.method = method
        self.guarded = guarded
        self.is_public = is_public
        self.health = Health()
        self.running = 0
        self._parts = path.split("/")[1:] if path != "/" else []

    def match(self, parts: list[str]) -> dict[str, str] | None:
        """The values of its `{name}` parts, if these are the parts of its path."""
        if len(parts) != len(self._parts):
            return None
        pairs = list(zip(self._parts, parts, strict=True))
        if not all(part if own.startswith("{") else part == own for own, part in pairs):
            return None
        return {own[1:-1]: part for own, part in pairs if own.startswith("{")}
