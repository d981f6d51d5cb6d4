"""Runs each plugin's `register`, under a deadline, and keeps only what registered whole."""

import inspect
import logging
import time
import traceback
from collections.abc import Callable, Container, Mapping
from typing import Any

from ...hooks.api import PluginApi
from ...hooks.budget import Budgeted, Exited, Expired
from ...hooks.registration import PluginError
from ..config import Config, ConfigError
from .api import HostPluginApi
from .discovery import Candidate, discover
from .modules import PREFIX, forget
from .registry import PREVIEWS_FIX, Plugin, Registry
from .services import PluginServices

log = logging.getLogger("replylane.plugins")

LOAD_SECONDS = 30
SLOW_SECONDS = 2
_LOADER_PACKAGES = ("replylane", "importlib", "_frozen_importlib", "_frozen_importlib_external")


async def load_plugins(
    services: PluginServices, config: Config, inline: Mapping[str, object], taken_commands: Container[str]
) -> Registry:
    """Raises `ConfigError` if a plugin that the operator asked for cannot load: it may be a guard."""
    registry, prefix = Registry(), f"{PREFIX}{id(services.hooks):x}_"
    # A replaced version stays until the next load, as its unfinished handlers may still import from it.
    forget(prefix, keep={plugin.module for plugin in services.loaded().plugins.values()})
    try:
        candidates = discover(config, inline, prefix)
    except PluginError as error:
        raise ConfigError(str(error)) from None
    for candidate in candidates:
        try:
            registry.add(await _load(services, config, candidate, taken_commands))
        except Exception as error:
            problem = services.secrets.mask(_explain(candidate, error))
            if candidate.is_required or candidate.id in services.loaded().plugins:
                raise ConfigError(problem) from None
            log.error("%s. The host goes on without it", problem)
            registry.failed[candidate.id] = problem
    return registry


async def _load(
    services: PluginServices, config: Config, candidate: Candidate, taken_commands: Container[str]
) -> Plugin:
    plugin = Plugin(
        id=candidate.id, source=candidate.source, version=candidate.version, module=candidate.module
    )
    api = HostPluginApi(services, config, plugin, taken_commands)

    def run() -> None:
        loaded: Any = candidate.load()
        register: Callable[[PluginApi], object] = getattr(loaded, "register", loaded)
        if not callable(register):
            raise PluginError("it has no `def register(api)`")
        if inspect.iscoroutinefunction(register):
            raise PluginError("`register` must be a plain `def`. Start async work with api.service")
        plugin.version = plugin.version or getattr(loaded, "__version__", None)
        if inspect.isgenerator(register(api)):
            raise PluginError("`register` holds a `yield`, so its body never ran")

    began = time.monotonic()
    try:
        await Budgeted(
            run, f"plugin {plugin.id}", LOAD_SECONDS * 1000, owner=services.hooks.budgets, plugin_id=plugin.id
        ).call()
    finally:
        api.is_registering = False
    api.check_config_was_read()
    if (seconds := time.monotonic() - began) > SLOW_SECONDS:
        log.warning("plugin %s took %.1f s to load", plugin.id, seconds)
    for notice in plugin.preview_notices():
        log.info("plugin %s: %s. %s", plugin.id, notice, PREVIEWS_FIX)
    return plugin


def _explain(candidate: Candidate, error: Exception) -> str:
    if isinstance(error, Expired):
        return f"plugin {candidate.id} did not load within {LOAD_SECONDS} s"
    if isinstance(error, SyntaxError):
        place, cause = f" at {error.filename}:{error.lineno}", f"SyntaxError: {error.msg}"
    elif isinstance(error, PluginError | ConfigError):
        place, cause = _place(error), str(error).removeprefix(f"plugin {candidate.id}: ")
    else:
        raised = error.__cause__ if isinstance(error, Exited) and error.__cause__ else error
        place, cause = _place(raised), f"{type(raised).__name__}: {raised}"
    if candidate.module and isinstance(error, ModuleNotFoundError):
        cause += ". A plugin on a path imports its own modules with `from . import name`"
    return f"plugin {candidate.id} cannot load{place}: {cause}"


def _place(error: BaseException) -> str:
    """The last line that ran in the plugin's own package, which is the first one that the loader entered."""
    place, home = "", None
    for frame, line in traceback.walk_tb(error.__traceback__):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if home is None and package not in _LOADER_PACKAGES:
            home = package
        if package == home:
            place = f" at {frame.f_code.co_filename}:{line}"
    return place
