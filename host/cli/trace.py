"""`replylane trace`: what happened to a message."""

from typing import TYPE_CHECKING, Annotated

import typer

from .common import (
    ConfigOption,
    JsonOption,
    LimitOption,
    Refusal,
    print_json,
    print_table,
    say,
    when,
)
from .state import look_with_names

if TYPE_CHECKING:
    from ..admin.operator import Operator
    from ..admin.stories import Story


def _trace_id(text: str) -> int:
    if not (text.isdecimal() and len(text) < 20 and int(text) < 2**63):
        raise typer.BadParameter("a trace id is the number that starts a trace. Or give --chat or --sender.")
    return int(text)


def trace(
    id: Annotated[int | None, typer.Argument(parser=_trace_id, help="A trace id.")] = None,
    chat: Annotated[str, typer.Option(help="The latest in this chat, by name or id.")] = "",
    sender: Annotated[str, typer.Option(help="The latest from this person, by name or id.")] = "",
    limit: LimitOption = 1,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Show a message's way, with timings. By default, the latest message."""

    async def read(operator: "Operator") -> "tuple[list[Story], dict[int | None, int]]":
        from ..admin.stories import stories

        held = {entry.trace_id: entry.id for entry in await operator.outbox(1000) if entry.state == "held"}
        if id is not None or chat or sender or limit > 1:
            found = await operator.people.traces(limit, id=id, chat=chat, sender=sender)
        else:
            latest = await operator.store.traces.find(100)  # a notice that a message caused has a later trace
            found = ([each for each in latest if each.sender] or latest)[:1]
        return await stories(operator.store, found), held

    (traces, held), named = look_with_names(
        config, read, lambda found: (key for t, _ in found[0] for key in (t.conversation, t.person))
    )
    if as_json:
        return print_json(
            [
                t._asdict()
                | {"id": str(t.id), "outcome": outcome._asdict(), "steps": [s._asdict() for s in t.steps]}
                for t, outcome in traces
            ]
        )
    if not traces:
        raise Refusal(
            "no such message was traced. If it never reached the bot, `replylane doctor` may say why"
        )
    for found, outcome in reversed(traces):
        source = (
            f"from {found.sender}{named(found.person).removeprefix(found.person)} in"
            if found.sender
            else "to"
        )
        chat = found.conversation if found.conversation == found.person else named(found.conversation)
        say(f"{found.id}  {when(found.at)}  {source} {chat}")
        say(f"Outcome: {outcome}")
        if outcome.fix:
            say(outcome.fix)
        rows = [
            (
                f"+{(step.at - found.at) * 1000:.0f} ms",
                step.step,
                step.who,
                "" if step.ms is None else f"{step.ms:.1f} ms",
                step.outcome,
            )
            for step in found.steps
        ]
        print_table(("time", "step", "who", "took", "outcome"), rows, "")
        say(f"To try again: replylane outbox retry {held[found.id]}\n" if found.id in held else "")
