"""`replylane sessions …`: stored conversations."""

from typing import TYPE_CHECKING, Annotated

import typer

from .common import ConfigOption, JsonOption, LimitOption, group, print_json, print_table, say, when
from .state import look, look_with_names, operate

if TYPE_CHECKING:
    from ..admin.operator import Operator

app = group("List, read, export or delete stored conversations.")

Which = Annotated[str, typer.Argument(metavar="SESSION", help="An id or a key from `sessions list`.")]


@app.command("list")
def list_(
    who: Annotated[str, typer.Argument(metavar="[WHO]", help="A person's or a chat's name or id.")] = "",
    limit: LimitOption = 50,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Show sessions, the latest first."""
    from msgspec.structs import asdict

    sessions, named = look_with_names(
        config,
        lambda operator: (
            operator.people.sessions(who, limit) if who else operator.store.sessions.latest(limit)
        ),
        lambda found: (s.key for s in found),
    )
    if as_json:
        return print_json([asdict(session) for session in sessions])
    rows = [
        (s.id, named(s.key), s.message_count, s.tokens, when(s.updated), "" if s.is_current else "ended")
        for s in sessions
    ]
    print_table(
        ("id", "key", "messages", "tokens", "last used", ""),
        rows,
        "No session matches." if who else "There are no sessions yet.",
    )


@app.command()
def show(
    which: Which, limit: LimitOption = 50, as_json: JsonOption = False, config: ConfigOption = None
) -> None:
    """Show a session's latest messages."""

    async def work(operator: "Operator") -> None:
        session = (await operator.sessions(which))[0]
        entries = await operator.store.sessions.entries(session.id, session.message_count - limit, limit)
        if as_json:
            return print_json({"session": session, "messages": [message for _, _, message in entries]})
        say(f"{session.id}  {session.key}  {session.message_count} messages")
        for _, at, message in entries:
            calls = [f"→ {call.name} {call.arguments}" for call in message.tool_calls]
            body = "\n".join(filter(None, [message.content, *calls])).replace("\n", "\n    ")
            say(f"\n{when(at)} {message.role}\n    {body}")

    look(config, work)


@app.command()
def export(which: Which, config: ConfigOption = None) -> None:
    """Print every message as a line of JSON. A key exports each session that had it."""

    async def work(operator: "Operator") -> None:
        async for lines in operator.export(reversed(await operator.sessions(which))):
            typer.echo(lines, nl=False)

    look(config, work)


@app.command()
def delete(which: Which, config: ConfigOption = None) -> None:
    """Delete a session for good. A key deletes each session that had it."""
    count = operate(config, lambda operator: operator.delete_sessions(which))
    say(f"Deleted {count} session{'s' * (count != 1)}.")
