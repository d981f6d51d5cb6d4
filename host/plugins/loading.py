"""Runs each plugin's `register`, under a deadline, and keeps only what registered whole."""

import inspect
import logging
import time
import traceback
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...hooks.budget import Budgeted, Expired
from ...hooks.registration import PluginError
from ..config import Config, ConfigError
from .api import Api
from .discovery import Candidate, discover
from .registry import Plugin, Registry

if TYPE_CHECKING:
    from ..host import Host

log = logging.getLogger("replylane.plugins")

LOAD_SECONDS = 30
SLOW_SECONDS = 2

_PACKAGES = ("hooks", "pairing", "dispatcher", "channels", "host")
_OWN_CODE = tuple(f"{Path(__file__).parents[2] / package}" for package in _PACKAGES)


async def load_plugins(host: "Host", config: Config) -> Registry:
    """Raises `ConfigError` if a plugin that the operator asked for cannot load: it may be a guard."""
    registry = Registry()
    try:
        candidates = discover(config, host.inline_plugins)
    except PluginError as error:
        raise ConfigError(str(error)) from None
    for candidate in candidates:
        try:
            registry.add(await _load(host, config, candidate))
        except Exception as error:
            problem = host.secrets.mask(_explain(candidate, error))
            if candidate.is_required or candidate.id in host.plugins.plugins:
                raise ConfigError(problem) from None
            log.error("%s. The host goes on without it", problem)
            registry.failed[candidate.id] = problem
    return registry


async def _load(host: "Host", config: Config, candidate: Candidate) -> Plugin:
    plugin = Plugin(id=candidate.id, source=candidate.source, version=candidate.version)
    api = Api(host, config, plugin)

    def run() -> None:
        loaded: Any = candidate.load()
        register = getattr(loaded, "register", loaded)
        if not callable(register):
            raise PluginError("it has no `def register(api)`")
        if inspect.iscoroutinefunction(register):
            raise PluginError("`register` must be a plain `def`. Start async work with api.service")
        plugin.version = plugin.version or getattr(loaded, "__version__", None)
        register(api)

    began = time.monotonic()
    try:
        await Budgeted(
            run, f"plugin {plugin.id}", LOAD_SECONDS * 1000, owner=host.hooks.budgets, plugin_id=plugin.id
        ).call()
    finally:
        api.is_registering = False
    api.check_config_was_read()
    if (seconds := time.monotonic() - began) > SLOW_SECONDS:
        log.warning("plugin %s took %.1f s to load", plugin.id, seconds)
    return plugin


def _explain(candidate: Candidate, error: Exception) -> str:
    if isinstance(error, Expired):
        return f"plugin {candidate.id} did not load within {LOAD_SECONDS} s"
    frames = [
        frame
        for frame in traceback.extract_tb((error.__cause__ or error).__traceback__)
        if not frame.filename.startswith((*_OWN_CODE, "<"))
    ]
    frames = [frame for frame in frames if frame.filename.startswith(candidate.source)][-1:] or frames
    if isinstance(error, SyntaxError):
        place, cause = f" at {error.filename}:{error.lineno}", f"SyntaxError: {error.msg}"
    else:
        place = f" at {frames[0].filename}:{frames[0].lineno}" if frames else ""
        is_ours = isinstance(error, PluginError | ConfigError)
        cause = (
            str(error).removeprefix(f"plugin {candidate.id}: ")
            if is_ours
            else f"{type(error).__name__}: {error}"
        )
    return f"plugin {candidate.id} cannot load{place}: {cause}"
