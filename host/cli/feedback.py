"""`replylane feedback`: the answers that got a thumb up or down."""

from typing import Annotated

import typer

from .common import ConfigOption, JsonOption, LimitOption, print_json, print_table, say, when
from .state import look


def feedback(
    down: Annotated[bool, typer.Option("--down", help="Only answers with a thumb down.")] = False,
    limit: LimitOption = 50,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """List the answers that got a thumb up or down, the latest first."""
    from ..admin.feedback import read_ratings

    ratings = look(config, lambda operator: read_ratings(operator.store, limit, only_down=down))
    if as_json:
        return print_json([each._asdict() | {"trace_id": str(each.trace_id)} for each in ratings.answers])
    rows = [
        (each.trace_id, when(each.at), each.up, each.down, _start(each.question), _start(each.answer))
        for each in ratings.answers
    ]
    print_table(("trace", "rated", "up", "down", "question", "answer"), rows, "No such answers.")
    if rows:
        say(f"\n{ratings.up} up and {ratings.down} down in all. For an answer's way: replylane trace TRACE")


def _start(text: str) -> str:
    return text if len(text) <= 50 else f"{text[:49]}…"
