"""`replylane pairing …`. A decision holds from the sender's next message, with no restart."""

import getpass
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
from .state import look_with_names, operate

if TYPE_CHECKING:
    from ...hooks.pairing import Invite, Member, PairingRequest
    from ..admin.operator import Operator

app = group("Decide who may talk to the bot.")

Who = Annotated[str, typer.Argument(help="A pairing code, a sender id, or channel:account:id.")]


def me() -> str:
    try:
        return f"shell:{getpass.getuser()}"
    except (KeyError, OSError):  # a container's user may have no name
        return "shell"


@app.command("list")
def list_(limit: LimitOption = 50, as_json: JsonOption = False, config: ConfigOption = None) -> None:
    """Show the latest pending requests, and the latest people approved or blocked."""

    async def read(
        operator: "Operator",
    ) -> "tuple[list[PairingRequest], list[Member], list[str], dict[str, str]]":
        from ...pairing import full_accounts
        from ..admin.decisions import undelivered_codes

        pairing = operator.pairing
        pending = await pairing.pending()
        unsent = await undelivered_codes(operator, pending)
        return pending, await pairing.members(), full_accounts(pending), unsent

    def say_if_cut(what: str, total: int) -> None:
        if total > limit:
            say(f"Showing the latest {limit} of {total} {what}. For all, give --limit {total}.")

    (waiting, everyone, full, unsent), named = look_with_names(
        config, read, lambda found: (each.person.key for each in found[1][-limit:])
    )
    pending, members = waiting[-limit:], everyone[-limit:]
    if as_json:
        more = {"more_pending": len(waiting) - len(pending), "more_members": len(everyone) - len(members)}
        return print_json({"pending": pending, "members": members, "undelivered_codes": unsent} | more)
    requests = [(each.code, each.person.key, when(each.expires), each.name) for each in pending]
    print_table(("code", "sender", "expires", "name"), requests, "No requests are pending.")
    say_if_cut("requests", len(waiting))
    for key, reason in unsent.items():
        say(f"The code for {key} was not delivered: {reason}")
    for account in full:
        say(f"{account} is full, so new senders get no code. Approve their id, or send them an invite.")
    say()
    people = [
        (
            each.standing,
            each.person.key,
            each.by,
            when(each.at),
            named(each.person.key).removeprefix(each.person.key) or each.name,
        )
        for each in members
    ]
    print_table(("standing", "sender", "by", "since", "name"), people, "Nobody is approved or blocked.")
    say_if_cut("people", len(everyone))


@app.command()
def approve(who: Who, config: ConfigOption = None) -> None:
    """Let a sender in."""
    from ..admin import decisions

    say(operate(config, lambda operator: decisions.approve(operator, who, me())))


@app.command()
def deny(who: Who, config: ConfigOption = None) -> None:
    """Turn a request down. The sender may ask again after it would have expired."""
    say(f"Denied {operate(config, lambda operator: operator.pairing.deny(who, by=me())).key}.")


@app.command()
def revoke(who: Who, config: ConfigOption = None) -> None:
    """Take back an approval or an ownership."""
    say(f"Revoked {operate(config, lambda operator: operator.pairing.revoke(who, by=me())).key}.")


@app.command()
def block(who: Who, config: ConfigOption = None) -> None:
    """Ignore a sender for good, in groups too."""
    say(f"Blocked {operate(config, lambda operator: operator.pairing.block(who, by=me())).key}.")


@app.command()
def unblock(who: Who, config: ConfigOption = None) -> None:
    """Lift a block. The sender has the standing that they had before it."""
    from ..admin import decisions

    say(operate(config, lambda operator: decisions.unblock(operator, who, me())))


@app.command()
def invite(
    account: Annotated[
        str | None, typer.Argument(help="channel or channel:account, if there are several.")
    ] = None,
    hours: Annotated[float, typer.Option(help="How long it lasts.")] = 24,
    config: ConfigOption = None,
) -> None:
    """Make a code that lets one person in."""

    async def make(operator: "Operator") -> "Invite":
        known = operator.config.accounts
        chosen = [key for key in known if account in (None, key[0], ":".join(key))]
        if len(chosen) != 1:
            raise Refusal(f"name one account: {', '.join(':'.join(key) for key in known)}")
        return await operator.pairing.invite(*chosen[0], by=me(), hours=hours)

    made = operate(config, make)
    say(f"Until {when(made.expires)}, the first person to send this to the bot is let in:\n{made.code}")


@app.command()
def claim(config: ConfigOption = None) -> None:
    """Make a code that turns its first user into an owner."""
    made = operate(config, lambda operator: operator.pairing.claim_code(by=me()))
    say(f"Within the hour, send this to the bot in a direct chat to become an owner:\n{made.code}")


@app.command()
def log(limit: LimitOption = 50, as_json: JsonOption = False, config: ConfigOption = None) -> None:
    """Show who decided what, newest first."""
    entries, named = look_with_names(
        config,
        lambda operator: operator.store.pairing.audit_log(limit),
        lambda found: (e.subject for e in found),
    )
    if as_json:
        return print_json(entries)
    rows = [
        (
            when(entry.at),
            entry.action,
            entry.subject,
            entry.by,
            entry.name or named(entry.subject).removeprefix(entry.subject),
        )
        for entry in entries
    ]
    print_table(("time", "action", "subject", "by", "name"), rows, "Nothing has been decided yet.")
