"""Puts the parts together. To embed it: `async with Host(load_config("replylane.toml")) as host: ...`."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .app.host import Host
    from .config import Config, ConfigError, load_config, parse_config

__all__ = ["Config", "ConfigError", "Host", "load_config", "parse_config"]


def __getattr__(name: str) -> object:
    # Importing any subpackage runs this file, and `replylane --help` must not pay for the whole host.
    if name not in __all__:
        raise AttributeError(name)
    return getattr(import_module(".app.host" if name == "Host" else ".config", __name__), name)
