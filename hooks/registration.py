"""Checks one `api.on` call, and settles the options in force for its handler."""

import inspect
import logging
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, cast, get_args

from .budget import is_async, is_budget
from .catalog import HOOKS
from .dispatch import Previews
from .events import DispatchKind, Trigger
from .health import Health
from .hook import Hook

log = logging.getLogger(__name__)

MAX_OPERATOR_BUDGET_MS = 600_000
TOOL_ALIASES = {
    "bash": "exec",
    "exec_command": "exec",
    "apply-patch": "apply_patch",
    "Write": "apply_patch",
    "Edit": "apply_patch",
    "agent": "spawn_agent",
}
"""Other products' names for our tools. A guard that matched one would never run."""

BudgetSource = Literal["hooks.timeouts", "hooks.timeout_ms", "plugin", "default"]
"""The first two are the operator's keys under `plugins.entries.<id>`."""


class PluginError(Exception):
    """A plugin cannot be loaded. The message names the plugin and the fix."""


@dataclass(eq=False, slots=True, kw_only=True)
class Registration:
    """One handler on one hook. Build it with `build_registration`."""

    plugin_id: str
    plugin_version: str | None
    hook: Hook[Any, Any, Any]
    handler: Callable[..., Any]
    takes_context: bool
    priority: float
    registration_id: str
    timeout_ms: int | None
    timeout_source: BudgetSource
    cancel_on_timeout: bool
    fail_closed: bool
    previews: Previews | None
    matcher: tuple[str, ...] | None
    eligible_triggers: tuple[str, ...] | None
    eligible_dispatch_kinds: tuple[str, ...] | None
    requires_tool_authority: bool
    health: Health = field(default_factory=Health)

    @property
    def handler_name(self) -> str:
        return getattr(self.handler, "__name__", type(self.handler).__name__)

    @property
    def label(self) -> str:
        return f"plugin {self.plugin_id}: {self.hook.name} handler {self.handler_name}"

    def applies(self, event: Any, ctx: Any) -> bool:
        if self.matcher is not None:
            return event.tool_name.strip().lower() in self.matcher
        if self.eligible_triggers is not None:
            return ctx.trigger in self.eligible_triggers
        if self.eligible_dispatch_kinds is not None:
            kind = ctx.dispatch_kind
            return kind in self.eligible_dispatch_kinds or kind not in get_args(DispatchKind)
        if "requires_tool_authority" in self.hook.own_options:
            return self.requires_tool_authority == (ctx.tool_authority is not None)
        return True


def build_registration(
    plugin_id: str,
    hook_name: str,
    handler: Callable[..., Any],
    options: Mapping[str, Any],
    *,
    timeouts: Mapping[str, int] | None = None,
    timeout_ms: int | None = None,
    fail_closed: bool = False,
    withholds: bool = True,
    plugin_version: str | None = None,
) -> Registration:
    """`options` are the author's. `timeouts`, `timeout_ms`, `fail_closed` and `withholds` are the operator's.

    `fail_closed` overrules the author. `withholds` counts only where the author has not chosen.
    """
    where = f"plugin {plugin_id}: api.on({hook_name!r})"
    try:
        hook = find_hook(hook_name)
        options = {name: value for name, value in options.items() if _is_set(hook, name, value)}
        closed = options.get("fail_closed", False) or (fail_closed and "fail_closed" in hook.options)
        if closed and options.get("previews") == "ignore":
            whose = "" if options.get("fail_closed") else f" (set under plugins.entries.{plugin_id})"
            raise ValueError(
                f'previews="ignore" shows text unchecked, so it cannot go with fail_closed{whose}. '
                'Use previews="filter", or leave previews out'
            )
        if withholds and hook.on_failure == "withhold" and options.get("previews") != "ignore":
            closed = closed or "fail_closed" not in options  # it may be a guard
        budget, source = _budget(hook, timeouts or {}, timeout_ms, options.get("timeout_ms"), where)
        return Registration(
            plugin_id=plugin_id,
            plugin_version=plugin_version,
            hook=hook,
            handler=handler,
            takes_context=_takes_context(hook, handler),
            priority=options.get("priority", 0),
            registration_id=options.get("registration_id", "").strip() or plugin_id,
            timeout_ms=budget,
            timeout_source=source,
            cancel_on_timeout=options.get("cancel_on_timeout", False),
            fail_closed=closed or hook.on_failure == "refuse",
            previews=options.get("previews"),
            matcher=_matcher(options["matcher"]) if "matcher" in options else None,
            eligible_triggers=_eligible(options, "eligible_triggers", Trigger, where),
            eligible_dispatch_kinds=_eligible(options, "eligible_dispatch_kinds", DispatchKind, where),
            requires_tool_authority=options.get("requires_tool_authority", False),
        )
    except ValueError as error:
        raise PluginError(f"{where}: {error}") from None


def find_hook(name: object) -> Hook[Any, Any, Any]:
    """Raises `ValueError`, naming the nearest hook."""
    if isinstance(name, str) and name in HOOKS:
        return HOOKS[name]
    raise ValueError(f"there is no hook {name!r}. {_nearest(name, HOOKS) or '`replylane hooks` lists them'}")


def _nearest(name: object, known: Iterable[str]) -> str | None:
    from difflib import get_close_matches

    close = get_close_matches(str(name).lower(), list(known), n=1)
    return f"Did you mean {close[0]!r}?" if close else None


def _is_number(value: Any) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def _is_set(hook: Hook[Any, Any, Any], name: str, value: object) -> bool:
    """Checks an option's place and type. `None` counts as leaving it out."""
    if name not in hook.options:
        takers = [other.name for other in HOOKS.values() if name in other.options]
        if not takers:
            hint = _nearest(name, hook.options) or f"This hook takes {', '.join(hook.options)}"
            raise ValueError(f"there is no option {name!r}. {hint}")
        if name in ("timeout_ms", "cancel_on_timeout"):
            raise ValueError(f"this hook runs inline, with no budget. Remove {name}")
        if name == "fail_closed" and hook.on_failure == "refuse":
            raise ValueError("this hook always fails closed. Remove fail_closed")
        raise ValueError(f"{name} applies only to {', '.join(takers)}. Remove it")
    if value is None:
        return False
    if name in ("cancel_on_timeout", "fail_closed", "requires_tool_authority") and type(value) is not bool:
        raise ValueError(f"{name} must be True or False, not {value!r}")
    if name == "priority" and not _is_number(value):
        raise ValueError(f"priority must be a number, not {value!r}")
    if name == "registration_id" and not isinstance(value, str):
        raise ValueError(f"registration_id must be a string, not {value!r}")
    if name == "previews" and value not in get_args(Previews):
        raise ValueError(f'previews must be "filter" or "ignore", not {value!r}')
    return True


def _takes_context(hook: Hook[Any, Any, Any], handler: Any) -> bool:
    if not callable(handler):
        raise ValueError(f"the handler must be a function, not {type(handler).__name__}")
    if inspect.isgeneratorfunction(handler) or inspect.isasyncgenfunction(handler):
        raise ValueError("the handler is a generator, so its body would never run. Use `return`, not `yield`")
    if hook.kind == "sync" and is_async(handler):
        raise ValueError("this hook cannot wait for a handler. Write it with `def`, not `async def`")
    try:
        signature = inspect.signature(handler)
    except ValueError:  # some built-ins have none
        return False
    for count in (1, 2) if _keeps_its_default(signature) else (2, 1):
        try:
            signature.bind(*[None] * count)
        except TypeError:
            continue
        return count == 2
    raise ValueError(
        f"the handler must take (event) or (event, ctx), not ({', '.join(signature.parameters)})"
    )


def _keeps_its_default(signature: inspect.Signature) -> bool:
    """As in `def handler(event, name=name)`. `ctx=None` does ask for the context."""
    for second in list(signature.parameters.values())[1:2]:
        is_context = second.name.strip("_") in ("ctx", "context") or "Context" in str(second.annotation)
        return second.default is not second.empty and not is_context
    return False


def _budget(
    hook: Hook[Any, Any, Any], timeouts: Mapping[str, int], general: int | None, own: Any, where: str
) -> tuple[int | None, BudgetSource]:
    for name in timeouts:
        try:
            find_hook(name)
        except ValueError as error:
            raise ValueError(f"in the config's hooks.timeouts, {error}") from None
    for value in (*timeouts.values(), general):
        if value is not None and (type(value) is not int or not 1 <= value <= MAX_OPERATOR_BUDGET_MS):
            raise ValueError(
                f"a budget in the config must be 1 to {MAX_OPERATOR_BUDGET_MS} ms, not {value!r}"
            )
    if hook.kind == "sync":
        return None, "default"
    if hook.name in timeouts:
        return timeouts[hook.name], "hooks.timeouts"
    if general is not None:
        return general, "hooks.timeout_ms"
    if is_budget(own):
        return max(1, math.floor(own)), "plugin"
    if own is not None:
        log.warning("%s: timeout_ms=%r is not a positive number, so it is ignored", where, own)
    return hook.budget_ms, "default"


def _items(value: object) -> list[object]:
    return list(cast("Iterable[object]", value)) if isinstance(value, list | tuple) else []


def _matcher(value: object) -> tuple[str, ...]:
    tools: set[str] = set()
    for item in _items(value) or [None]:
        if not isinstance(item, str) or not (tool := item.strip()):
            raise ValueError(f'matcher must be a list of tool names, such as ["exec"], not {value!r}')
        if "*" in tool:
            raise ValueError("matcher takes no wildcard. Leave it out to match every tool")
        if canonical := TOOL_ALIASES.get(tool) or TOOL_ALIASES.get(tool.lower()):
            raise ValueError(f"matcher names {tool!r}, but that tool is called {canonical!r} here")
        tools.add(tool.lower())
    return tuple(sorted(tools))


def _eligible(options: Mapping[str, Any], name: str, literal: Any, where: str) -> tuple[str, ...] | None:
    if name not in options:
        return None
    known, items = get_args(literal), _items(options[name])
    if items and all(item in known for item in items):
        return tuple(item for item in known if item in items)
    log.warning("%s: %s must be a list drawn from %s, so it restricts nothing", where, name, ", ".join(known))
    return None
