"""`replylane copy-store`: the move from SQLite to PostgreSQL."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from .common import ConfigOption, Refusal, say
from .state import needing_a_stopped_host

SHOW_EVERY_ROWS = 50_000


def copy_store(
    source: Annotated[
        Path | None, typer.Argument(help="The SQLite file. By default, the one in state_dir.")
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Copy a stopped host's SQLite store into the empty PostgreSQL that store.url names, and verify it."""
    from ..config import load_config
    from ..store import Store, database_for, default_file
    from ..store.sqlite import Sqlite

    loaded = load_config(config)
    file, target = source or default_file(loaded), database_for(loaded)
    if isinstance(target, Sqlite):
        raise Refusal(f'{loaded.source}: first set store.url = "postgresql://…", the store to copy into')
    if not file.is_file():
        raise Refusal(f"there is no SQLite store at {file}")
    from ..store.copying import copy_store
    from ..store.postgres import Postgres

    def show(phase: str, table: str, done: int, total: int) -> None:
        if done == total or done % SHOW_EVERY_ROWS == 0:
            say(f"{phase} {table}: {done:,} of {total:,}")

    async def copy() -> dict[str, int]:
        assert isinstance(target, Postgres)
        sqlite = Sqlite(file)
        with needing_a_stopped_host(to="copy"), sqlite.claim_for_host():
            async with Store(sqlite), Store(target):
                return await copy_store(sqlite, target, show)

    counts = asyncio.run(copy())
    say(
        f"Copied and verified {sum(counts.values()):,} rows in {len(counts)} tables. {file} is no longer needed."
    )
