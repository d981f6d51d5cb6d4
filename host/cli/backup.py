"""`replylane backup`."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from .common import ConfigOption, say
from .state import needing_a_stopped_host


def backup(
    file: Annotated[Path, typer.Argument(help="A new file, or with --restore an earlier backup.")],
    restore: Annotated[bool, typer.Option("--restore", help="Put FILE back. Stop the host first.")] = False,
    config: ConfigOption = None,
) -> None:
    """Copy the store to a file, while the bot runs."""
    from ..admin import backups
    from ..config import load_config

    loaded = load_config(config)
    if restore:
        with needing_a_stopped_host(to="restore"):
            kept = backups.restore(loaded, file)
        say(f"Restored {file}." + (f" The store that it replaced is kept as {kept}." if kept else ""))
    else:
        asyncio.run(backups.back_up(loaded, file))
        say(f"Wrote {file}. It holds conversations and pairing codes, so keep it private.")
        if others := backups.left_out(loaded):
            say("It is the store alone. Copy these yourself:")
            say("\n".join(f"    {path}  ({what})" for what, path in others.items()))
