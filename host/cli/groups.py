"""`replylane groups …`. A decision holds with no restart."""

from typing import Annotated

import typer

from .common import ConfigOption, JsonOption, group, print_json, print_table, say, when
from .pairing import me
from .state import look, operate

app = group("Decide in which groups and servers the bot answers.")

Which = Annotated[str, typer.Argument(help="A group's name, its id, or channel:account:id.")]
_NEGATIVE_IDS = {"ignore_unknown_options": True}  # a Telegram group's id looks like an option


@app.command("list")
def list_(as_json: JsonOption = False, config: ConfigOption = None) -> None:
    """Show the groups that wait for an owner, and those that were decided on."""
    groups = look(config, lambda operator: operator.groups.groups())
    if as_json:
        return print_json(groups)
    rows = [(each.standing, each.key, each.by, when(each.at), each.name) for each in groups]
    print_table(("standing", "group", "by", "since", "name"), rows, "No group is waiting or was decided on.")


@app.command(context_settings=_NEGATIVE_IDS)
def allow(which: Which, config: ConfigOption = None) -> None:
    """Answer in a group, or in a whole server."""
    say(f"Allowed {operate(config, lambda operator: operator.groups.allow(which, by=me())).key}.")


@app.command(context_settings=_NEGATIVE_IDS)
def leave(which: Which, config: ConfigOption = None) -> None:
    """Stop answering in a group or server, and take the bot out of it."""
    left = operate(config, lambda operator: operator.groups.leave(which, by=me()))
    say(f"The bot is to leave {left.key}. A running host sees to it, and `replylane groups list` shows when.")
