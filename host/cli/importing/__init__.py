"""`replylane import`. A reader turns the other program's folder into a `Found`, and a `Plan` shows and applies it."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from ..common import ConfigOption, Refusal, say


def import_(
    program: Annotated[Literal["openclaw", "nanobot"], typer.Argument(help="openclaw or nanobot.")],
    folder: Annotated[Path, typer.Argument(help="Its folder, such as ~/.openclaw. It is only read.")],
    owner: Annotated[
        list[str] | None,
        typer.Option(metavar="CHANNEL:ID", help="Make this allowed person an owner. Repeat it for more."),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask before importing.")] = False,
    config: ConfigOption = None,
) -> None:
    """Bring over an OpenClaw or nanobot set-up. It first shows what it will and will not take."""
    from ...config.loading import FILE_NAMES, find_file
    from . import nanobot, openclaw
    from .plan import Plan

    found = (openclaw if program == "openclaw" else nanobot).read(folder, owner or [])
    plan = Plan(found, find_file(config) or Path(FILE_NAMES[0]))
    say(plan.report())
    if not plan.has_work:
        return say("\nThere is nothing new to import.")
    if not (yes or (sys.stdin.isatty() and typer.confirm("\nImport this?"))):
        return say("\nNothing was changed. To import without a question, add --yes.")
    if failures := plan.apply():
        raise Refusal("\n".join(["the rest is imported, but not these:", *failures]))
    option = f" --config {config}" if config else ""
    say(f"\nImported. Stop {found.program}, since only one program can use a bot.")
    say(f"Next: replylane doctor{option}, then replylane run{option}")
