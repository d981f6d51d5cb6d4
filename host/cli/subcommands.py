"""`replylane PLUGIN COMMAND`. Only a word that is no built-in command gets here, so those load no plugin."""

import asyncio
import contextlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .common import ConfigOption, Group, Refusal, say
from .state import masked_host, prints_aside

if TYPE_CHECKING:
    from ..config import Config
    from ..plugins.subcommands import Ending

PASSES_WORDS_ON = {"allow_extra_args": True, "ignore_unknown_options": True}


class RootGroup(Group):
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] not in self.commands and _is_plugin(args):
            args = ["plugins", "run", *args]
        return super().resolve_command(ctx, args)


def _is_plugin(args: list[str]) -> bool:
    """No plugin's code runs for a mistyped command."""
    from ...hooks.registration import PluginError
    from ..config import ConfigError, load_config
    from ..plugins.discovery import discover

    words = [
        part for word in args for part in (word.split("=", 1) if word.startswith("--config=") else [word])
    ]
    named = words[words.index("--config") + 1 :] if "--config" in words else []
    try:
        return any(
            each.id == args[0] for each in discover(load_config(Path(named[0]) if named else None), {})
        )
    except (ConfigError, PluginError) as error:
        typer.echo(f"replylane: the plugins' commands cannot be looked up: {error}", err=True)
        return False


def run_plugin(
    ctx: typer.Context, id: Annotated[str, typer.Argument(metavar="PLUGIN")], config: ConfigOption = None
) -> None:
    """Run a plugin's own command. `replylane PLUGIN COMMAND` is short for this."""
    from ..config import load_config

    if id == "--help":
        return say(ctx.get_help())
    ending = asyncio.run(_run(load_config(config), id, ctx.args))
    if ending.out:
        say(ending.out)
    if ending.err:
        with contextlib.redirect_stdout(sys.stderr):
            say(ending.err)
    raise typer.Exit(ending.code)


async def _run(config: "Config", id: str, words: list[str]) -> "Ending":
    from ..plugins.subcommands import Ending, run_subcommand

    host = masked_host(config)
    async with contextlib.AsyncExitStack() as exits:
        with prints_aside():
            await exits.enter_async_context(host.detached())
        plugin = host.plugins.plugins.get(id)
        if plugin is None or not plugin.subcommands:
            raise Refusal(f"no loaded plugin {id} has commands. See `replylane plugins list`")
        ending = await run_subcommand(id, plugin.subcommands, words)
    return Ending(ending.code, host.secrets.mask(ending.out), host.secrets.mask(ending.err))
