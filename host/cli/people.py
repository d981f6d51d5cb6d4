"""`replylane people …`: who has written, what is kept about them, and forgetting one."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from .common import ConfigOption, JsonOption, LimitOption, Refusal, group, print_json, print_table, say, when
from .pairing import me
from .state import look, look_with_names, operate

if TYPE_CHECKING:
    from ..admin.finding import Listed
    from ..admin.operator import Operator
    from ..admin.people.profile import Profile

app = group("Find people, see or export what is kept about them, or forget them.")

Who = Annotated[str, typer.Argument(metavar="WHO", help="A name, a @username, or any form of id.")]


def _as_json(listed: "Listed") -> dict[str, object]:
    return {**listed.contact._asdict(), "standing": listed.standing}


def _print_people(people: "list[Listed]", empty: str) -> None:
    rows = [
        (each.key, standing, when(each.seen)[:10] if each.seen else "", each.label)
        for each, standing in people
    ]
    print_table(("person", "standing", "last seen", "name"), rows, empty)


@app.command("list")
def list_(
    text: Annotated[str, typer.Argument(metavar="[WHO]", help="Part of a name or username, or an id.")] = "",
    limit: LimitOption = 50,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Show people, strangers too, the latest first."""
    found = look(config, lambda operator: operator.people.search(text, limit + 1))
    if as_json:
        return print_json([_as_json(each) for each in found[:limit]])
    _print_people(found[:limit], "Nobody matches." if text else "Nobody has written yet.")
    if found[limit:]:
        say("There are more. Search for one, or raise --limit.")


@app.command()
def show(who: Who, limit: LimitOption = 10, as_json: JsonOption = False, config: ConfigOption = None) -> None:
    """Show a person's standing, cost, traces, sessions, jobs, held items and notes."""
    from ..admin.people.profile import profile_of

    async def read(operator: "Operator") -> "Profile":
        return await profile_of(operator, await operator.people.one(who), limit)

    profile, named = look_with_names(
        config, read, lambda found: (each.trace.conversation for each in found.stories)
    )
    if not as_json:
        return _print_profile(profile, named)
    print_json(
        {  # ids are strings, because JavaScript would round them
            "accounts": [_as_json(each) for each in profile.accounts],
            "usage": {title: total._asdict() for title, total in profile.usage.items()},
            "traces": [
                {"id": str(t.id), "at": t.at, "conversation": t.conversation, "outcome": outcome._asdict()}
                for t, outcome in profile.stories
            ],
            "sessions": profile.sessions,
            "jobs": [job.listed() for job in profile.jobs],
            "held": [e.listed() for e in profile.waiting],
            **profile.kept,
        }
    )


def _print_profile(profile: "Profile", named: Callable[[str], str]) -> None:
    from ..admin.usage import spent

    _print_people(profile.accounts, "")
    tables = {
        ("period", "tokens", "cost"): [
            (title, f"{total.tokens:,}{' (estimated)' * bool(total.estimates)}", spent(total).cost_text)
            for title, total in profile.usage.items()
        ],
        ("trace", "time", "conversation", "outcome"): [
            (each.id, when(each.at), named(each.conversation), outcome) for each, outcome in profile.stories
        ],
        ("session", "messages", "last used", "key"): [
            (each.id, each.message_count, when(each.updated), each.key) for each in profile.sessions
        ],
        ("job", "state", "when", "name"): [(job.id, job.state, job.when, job.name) for job in profile.jobs],
        ("waiting", "state", "since", "reason"): [
            (each.id, f"{each.state} {each.what}", when(each.since), each.reason) for each in profile.waiting
        ],
        **{(kind,): [(line,) for line in lines] for kind, lines in profile.kept.items()},
    }
    for header, rows in tables.items():
        if rows:
            say()
            print_table(header, rows, "")


@app.command()
def export(who: Who, config: ConfigOption = None) -> None:
    """Print all that is kept about a person, as JSON."""
    import json

    from ..admin.people import profile

    async def read(operator: "Operator") -> bytes:
        return await profile.export(operator, await operator.people.one(who))

    print_json(json.loads(look(config, read)))


@app.command()
def forget(
    who: Who,
    is_sure: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Remove all that is kept about a person, for good. A block stays."""
    from ..admin.people import forgetting

    subject = look(config, lambda operator: operator.people.one(who))
    named = " and ".join(map(str, subject.contacts))
    if not is_sure:
        if not sys.stdin.isatty():
            raise Refusal(f"this would forget {named} for good. To go ahead, give --yes")
        typer.confirm(f"Forget {named} for good?", abort=True, err=True)
    result = operate(config, lambda operator: forgetting.forget(operator.store, subject, me()))
    if as_json:
        return print_json({"people": subject.keys, **result._asdict()})
    say(f"Forgot {named}.\n")
    print_table(("removed", ""), result.removed.items(), "Nothing was kept about them.")
    say("\nWhat stays, or is out of reach:")
    for line in result.out_of_reach:
        say(f"- {line}")
