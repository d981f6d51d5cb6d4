"""`replylane permissions …`: what people have allowed with Always."""

from typing import Annotated

import typer

from .common import ConfigOption, JsonOption, group, print_json, print_table, say, when
from .state import look_with_names, operate

app = group("List or take back what the model may do without asking.")


@app.command("list")
def list_(as_json: JsonOption = False, config: ConfigOption = None) -> None:
    """Show everyone's standing permissions."""
    from msgspec.structs import asdict

    found, named = look_with_names(
        config, lambda operator: operator.permissions(), lambda found: (p.identity for p in found)
    )
    if as_json:
        return print_json([{"id": each.id} | asdict(each) for each in found])
    rows = [(p.id, named(p.identity), f"{p.kind} {p.subject}", p.within, when(p.since)) for p in found]
    print_table(("id", "person", "allows", "only in", "since"), rows, "Nothing is allowed for good.")


@app.command()
def revoke(
    which: Annotated[
        str, typer.Argument(help="An id from `permissions list`, or a person for all of theirs.")
    ],
    config: ConfigOption = None,
) -> None:
    """Have the model ask again. A running host follows at once."""
    for each in operate(config, lambda operator: operator.revoke_permissions(which)):
        say(f"Revoked {each.kind} {each.subject} for {each.identity}.")
