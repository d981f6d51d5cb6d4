"""`replylane outbox …`: what could not be delivered."""

from typing import TYPE_CHECKING, Annotated

import typer

from .common import (
    ConfigOption,
    JsonOption,
    LimitOption,
    Refusal,
    group,
    print_json,
    print_table,
    say,
    when,
)
from .pairing import me
from .state import look_with_names, operate

if TYPE_CHECKING:
    from ..admin.operator import Operator

app = group("Look at, retry or drop what is held.")

Ids = Annotated[list[int] | None, typer.Argument(help="Ids from `outbox list`.")]
All = Annotated[bool, typer.Option("--all", help="Everything that is held.")]


@app.command("list")
def list_(limit: LimitOption = 100, as_json: JsonOption = False, config: ConfigOption = None) -> None:
    """Show what is held, and what is still being tried."""
    entries, named = look_with_names(
        config, lambda operator: operator.outbox(limit), lambda found: (e.conversation for e in found)
    )
    if as_json:
        return print_json([e.listed() for e in entries])
    rows = [(e.id, f"{e.state} {e.what}", named(e.conversation), when(e.since), e.reason) for e in entries]
    print_table(("id", "state", "conversation", "since", "reason"), rows, "Nothing is waiting or held.")


@app.command()
def retry(
    ids: Ids = None,
    everything: All = False,
    without_missing_stages: Annotated[
        bool, typer.Option("--without-missing-stages", help="Send it even if a stage that it owes is gone.")
    ] = False,
    config: ConfigOption = None,
) -> None:
    """Try again. A withheld reply goes through the stages once more."""

    async def work(operator: "Operator") -> None:
        for id in await _chosen(operator, ids, everything):
            await operator.retry(id, forgive_missing=without_missing_stages, by=me())
            say(f"Queued {id} again.")

    operate(config, work)


@app.command()
def drop(ids: Ids = None, everything: All = False, config: ConfigOption = None) -> None:
    """Delete what is held."""

    async def work(operator: "Operator") -> None:
        for id in await _chosen(operator, ids, everything):
            await operator.drop(id, by=me())
            say(f"Dropped {id}.")

    operate(config, work)


async def _chosen(operator: "Operator", ids: list[int] | None, everything: bool) -> list[int]:
    if bool(ids) == everything:
        raise Refusal("give ids from `replylane outbox list`, or --all")
    if wrong := [id for id in ids or () if not 0 <= id < 2**63]:
        raise Refusal(f"nothing is held under the id {wrong[0]}")
    return ids or sorted(entry.id for entry in await operator.outbox(1_000_000) if entry.state == "held")
