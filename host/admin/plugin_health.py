"""How each part of a plugin has fared on this host, since the last start or reload."""

from collections.abc import Iterator

from ...hooks.health import Health
from ...hooks.language import _
from ..plugins.registry import Plugin, Registry
from .status import PluginFault


def watched_parts(plugin: Plugin) -> Iterator[tuple[str, Health]]:
    """Those whose failure is an alert. A tool's is not, since a model's bad arguments can cause it."""
    yield from ((_("{hook} handler", hook=each.hook.name), each.health) for each in plugin.handlers)
    yield from ((_("stage {name}", name=each.name), each.health) for each in plugin.stages)
    yield from ((_("service {name}", name=each.name), each.health) for each in plugin.services)
    yield from ((_("command /{name}", name=name), each.health) for name, each in plugin.commands.items())
    yield from ((_("button {name}", name=name), each.health) for name, each in plugin.buttons.items())
    yield from ((f"reaction handler {each.description}", each.health) for each in plugin.reactions)
    yield from ((f"route {name}", each.health) for name, each in plugin.routes.items())


def parts(plugin: Plugin) -> Iterator[tuple[str, Health]]:
    yield from watched_parts(plugin)
    yield from ((f"tool {name}", health) for name, health in plugin.tool_healths.items())


def faults(registry: Registry) -> tuple[PluginFault, ...]:
    """For the store, so without the errors' words, which may quote anyone."""
    return tuple(
        PluginFault(
            plugin.id,
            str(part),
            health.calls,
            health.failures,
            health.slowest_ms,
            error.kind,
            error.at,
            str(error.trace_id) if error.trace_id else None,
        )
        for plugin in registry.plugins.values()
        for part, health in parts(plugin)
        if (error := health.last_error)
    )
