"""What the commands share: their options, and how they print."""

import re
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

ConfigOption = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="By default replylane.toml, else the environment."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
LimitOption = Annotated[int, typer.Option(ge=1, le=1_000_000, help="The most entries to show.")]

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class Refusal(Exception):
    """A command cannot do what was asked. It is printed without a traceback."""


def refusals() -> tuple[type[Exception], ...]:
    from ...hooks.pairing import PairingError
    from ..config import ConfigError
    from ..runtime.errors import OperatorError
    from ..store import StoreError

    return Refusal, ConfigError, StoreError, PairingError, OperatorError, OSError


class Group(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if args and (option := args[0].partition("=")[0]) in ("--config", "--json"):
            ctx.fail(f"{option} goes last, after the command's name.")
        return super().parse_args(ctx, args)


def group(help: str, cls: type[Group] = Group) -> typer.Typer:
    return typer.Typer(
        cls=cls,
        help=help,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )


def say(text: str = "") -> None:
    """Print text that may hold a stranger's words, which must not steer the terminal."""
    typer.echo(_CONTROL.sub("\ufffd", text))


def print_json(value: object) -> None:
    import json

    import msgspec

    typer.echo(json.dumps(msgspec.to_builtins(value), indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], empty: str) -> None:
    lines = [[" ".join(str("" if cell is None else cell).split()) for cell in row] for row in rows]
    if not lines:
        return say(empty)
    lines.insert(0, [name.upper() for name in header])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    say("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines))


def when(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))
