"""What the loaded plugins do, as plain data for the commands."""

from typing import Any

from ...hooks.catalog import HOOKS
from ...hooks.dispatch import STAGE_BUDGET_MS
from ...hooks.registration import Registration
from ...hooks.runner import HookRunner
from ..config import Config
from ..inbound.accounts.plans import AccountPlan
from .api import STAGES
from .registry import Plugin, Registry

Json = dict[str, Any]


def describe_hooks(hooks: HookRunner) -> list[Json]:
    return [
        {
            "name": hook.name,
            "kind": hook.kind,
            "description": hook.description,
            "budget_ms": hook.budget_ms,
            "on_failure": hook.on_failure,
            "handlers": [_handler(each) for each in hooks.handlers(hook)],
        }
        for hook in HOOKS.values()
    ]


def describe_stages(registry: Registry, plans: list[AccountPlan]) -> Json:
    """In the shape of a hook. A channel's own stages run first, and for that account alone."""
    own = [
        _stage(
            f"channel {plan.config.channel}:{plan.config.id}",
            spec.name,
            spec.timeout_ms,
            "channel",
            spec.previews,
        )
        for plan in plans
        for spec in plan.build().stages()
    ]
    return {
        "name": STAGES,
        "kind": "stage",
        "description": "Change or cancel a payload, before the send hooks.",
        "budget_ms": STAGE_BUDGET_MS,
        "on_failure": "refuse",
        "handlers": own + [stage for plugin in registry.plugins.values() for stage in _stages_of(plugin)],
    }


def describe_plugins(registry: Registry, config: Config) -> list[Json]:
    entries = config.settings.plugins.entries
    failed = [{"id": id, "status": "failed", "error": error} for id, error in registry.failed.items()]
    disabled = [{"id": id, "status": "disabled"} for id, entry in entries.items() if not entry.enabled]
    return [*map(_plugin, registry.plugins.values()), *failed, *disabled]


def _plugin(plugin: Plugin) -> Json:
    return {
        "id": plugin.id,
        "status": "loaded",
        "version": plugin.version and str(plugin.version),
        "source": plugin.source,
        "handlers": _stages_of(plugin) + [_handler(each) for each in plugin.handlers],
        "commands": list(plugin.commands),
        "buttons": list(plugin.buttons),
        "reactions": [each.description.removeprefix(f"{plugin.id}.") for each in plugin.reactions],
        "routes": [name + (" (public)" if each.is_public else "") for name, each in plugin.routes.items()],
        "subcommands": list(plugin.subcommands),
        "tools": list(plugin.tools),
        "channels": list(plugin.channels),
        "providers": list(plugin.providers),
        "services": [each.name for each in plugin.services],
    }


def _handler(registration: Registration) -> Json:
    return {
        "hook": registration.hook.name,
        "plugin": registration.plugin_id,
        "handler": registration.handler_name,
        "priority": registration.priority,
        "budget_ms": registration.timeout_ms,
        "budget_source": registration.timeout_source,
        "fail_closed": registration.fail_closed,
        "previews": registration.previews or ("off" if "previews" in registration.hook.options else None),
    }


def _stages_of(plugin: Plugin) -> list[Json]:
    return [
        _stage(plugin.id, step.name, step.guarded.timeout_ms, plugin.budget_sources[step], step.previews)
        for step in plugin.stages
    ]


def _stage(owner: str, name: str, budget_ms: float | None, source: str, previews: str | None) -> Json:
    return {
        "hook": STAGES,
        "plugin": owner,
        "handler": name.removeprefix(f"{owner}."),
        "priority": None,
        "budget_ms": budget_ms,
        "budget_source": source,
        "fail_closed": True,
        "previews": previews or "off",
    }
