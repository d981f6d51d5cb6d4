"""A plugin's commands for the command line."""

import contextlib
import functools
import io
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ...hooks.budget import Budgeted, Exited


class Subcommand(NamedTuple):
    function: Callable[..., Any]
    guarded: Budgeted


class Ending(NamedTuple):
    code: int
    out: str = ""
    err: str = ""


async def run_subcommand(plugin_id: str, commands: Mapping[str, Subcommand], words: Sequence[str]) -> Ending:
    """Typer only reads the words. The function then runs as any plugin code does, on the loop or a thread."""
    import typer

    chosen: list[tuple[Subcommand, dict[str, Any]]] = []

    def stand_in(command: Subcommand) -> Callable[..., None]:
        @functools.wraps(command.function)
        def choose(**arguments: Any) -> None:
            chosen.append((command, arguments))

        return choose

    app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None)
    app.callback(help=f"The commands of the plugin {plugin_id}.")(lambda: None)
    for name, command in commands.items():
        app.command(name)(stand_in(command))
    out, err = io.StringIO(), io.StringIO()
    try:
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            typer.main.get_command(app).main(list(words), prog_name=f"replylane {plugin_id}")
    except SystemExit as end:
        if not chosen:
            return Ending(int(end.code or 0), out.getvalue().rstrip(), err.getvalue().rstrip())
    [(command, arguments)] = chosen
    try:
        result = await command.guarded.call(**arguments)
    except Exception as error:
        if not (isinstance(error, Exited) and isinstance(error.__cause__, SystemExit)):
            return Ending(1, err=traceback.format_exc().rstrip())
        code = error.__cause__.code or 0
        return Ending(code) if isinstance(code, int) else Ending(1, err=f"replylane {plugin_id}: {code}")
    return Ending(0, "" if result is None else str(result))
