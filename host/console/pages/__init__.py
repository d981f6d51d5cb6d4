"""The console's pages, a module each.

A module lists its `PAGES`, whose templates have their names, and the `ACTIONS` behind its buttons. An action calls the
same code as its command. `DOWNLOADS` give files.
"""

import importlib
import pkgutil
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from ..request import Context, Download, Flash, PageRequest

_MODULES = [importlib.import_module(f".{each.name}", __name__) for each in pkgutil.iter_modules(__path__)]

PAGES: dict[str, Callable[[PageRequest], Awaitable[Context]]] = {
    "" if page.__name__ == "overview" else page.__name__: page for module in _MODULES for page in module.PAGES
}
ACTIONS: dict[str, Callable[[PageRequest], Coroutine[Any, Any, Flash]]] = {
    action.__name__.replace("_", "-"): action
    for module in _MODULES
    for action in getattr(module, "ACTIONS", ())
}
DOWNLOADS: dict[str, Callable[[PageRequest], Coroutine[Any, Any, Download]]] = {
    download.__name__.replace("_", "-"): download
    for module in _MODULES
    for download in getattr(module, "DOWNLOADS", ())
}
