"""`replylane hooks`: the catalog, and who handles what."""

from typing import Annotated, Any

import typer

from .common import ConfigOption, JsonOption, Refusal, print_json, print_table, say
from .state import inspect_host


def hooks(
    name: Annotated[str | None, typer.Argument(help="One hook, or before_deliver for the stages.")] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """List the hooks, then the stages and handlers in running order, with the budgets in force."""
    from ..config import did_you_mean
    from ..plugins.describe import describe_hooks, describe_stages

    stages, shown = inspect_host(
        config, lambda host, plans: (describe_stages(host.plugins, plans), describe_hooks(host.hooks))
    )
    if name:
        known = {hook["name"]: hook for hook in (stages, *shown)}
        if name not in known:
            raise Refusal(f"there is no hook {name}. {did_you_mean(name, known)}")
        shown = [known[name]]
    if as_json:
        return print_json(shown)
    rows = [(h["name"], h["kind"], _budget(h), h["on_failure"], h["description"]) for h in shown]
    print_table(("hook", "kind", "budget", "failure", "what it is for"), rows, "")
    say()
    print_handlers([each for hook in (shown if name else (stages, *shown)) for each in hook["handlers"]])


def print_handlers(handlers: list[dict[str, Any]]) -> None:
    rows = [
        (
            *(each[key] for key in ("hook", "plugin", "handler", "priority")),
            _budget(each),
            each["budget_source"],
            "refuse" if each["fail_closed"] else "skip",
            each["previews"],
        )
        for each in handlers
    ]
    header = ("hook", "plugin", "handler", "priority", "budget", "set by", "failure", "previews")
    print_table(header, rows, "No handlers are registered.")


def _budget(described: dict[str, Any]) -> str:
    return f"{described['budget_ms'] / 1000:g} s" if described["budget_ms"] else "none"
