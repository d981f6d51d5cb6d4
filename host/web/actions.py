"""What the console's buttons do. Each calls the same code as its command."""

from collections.abc import Callable, Coroutine
from typing import Any

from ..schedules.timetable import Timetable
from ..schedules.timing import shown
from .formats import span
from .visit import BY, Notice, Visit


async def approve(visit: Visit) -> Notice:
    return Notice(f"Approved {(await visit.operator.pairing.approve(visit.text('who'), by=BY)).key}.")


async def deny(visit: Visit) -> Notice:
    return Notice(f"Denied {(await visit.operator.pairing.deny(visit.text('who'), by=BY)).key}.")


async def block(visit: Visit) -> Notice:
    return Notice(f"Blocked {(await visit.operator.pairing.block(visit.text('who'), by=BY)).key}.")


async def revoke(visit: Visit) -> Notice:
    person = await visit.operator.pairing.revoke(visit.text("who"), by=BY)
    return Notice(f"{person.key} is a stranger again.")


async def invite(visit: Visit) -> Notice:
    channel, _, account_id = visit.text("account").partition(":")
    hours = visit.number("hours", 24)
    made = await visit.operator.pairing.invite(channel, account_id, by=BY, hours=hours)
    account = visit.host.accounts.get(channel, account_id)
    link = account.channel.invite_link(made.code) if account else None
    how = "open this link" if link else "send this to the bot"
    text = f"For {span(hours * 3600)}, the first person to {how} is let in. It is shown only once."
    return Notice(text, link or f"/start {made.code}")


async def retry(visit: Visit) -> Notice:
    await visit.operator.retry(visit.number("id"), forgive_missing=bool(visit.text("forgive_missing")))
    return Notice("It is being tried again.")


async def drop(visit: Visit) -> Notice:
    await visit.operator.drop(visit.number("id"))
    return Notice("Dropped.")


async def delete_session(visit: Visit) -> Notice:
    await visit.operator.delete_sessions(visit.text("id"))
    return Notice("The session is deleted.", goto="sessions")


async def add_job(visit: Visit) -> Notice:
    kind, when = visit.text("kind"), visit.text("when")
    job = await Timetable(visit.host.store, visit.host.config).add(
        visit.text("prompt"),
        at=when if kind == "at" else None,
        every=when if kind == "every" else None,
        cron=when if kind == "cron" else None,
        timezone=visit.text("timezone"),
        name=visit.text("name"),
        session="main" if (session := visit.text("session")) == "main" else "fresh" if session else None,
        creator=visit.text("creator"),
        group=visit.text("group"),
        thread=visit.text("thread"),
    )
    return Notice(f"Added. It first runs on {shown(job.due or 0, job.timezone)}.")


async def run_job(visit: Visit) -> Notice:
    await Timetable(visit.host.store, visit.host.config).run(visit.text("id"))
    return Notice("It runs now.")


async def remove_job(visit: Visit) -> Notice:
    await Timetable(visit.host.store, visit.host.config).remove(visit.text("id"))
    return Notice("The job is removed.")


async def apply(visit: Visit) -> Notice:
    review = await visit.host.skills.workshop.apply(visit.text("id"), visit.number("revision"))
    return Notice(f"The skill {review.proposal.name} is live.")


async def reject(visit: Visit) -> Notice:
    await visit.host.skills.workshop.reject(visit.text("id"), visit.text("reason") or None)
    return Notice("The proposal is rejected.")


ACTIONS: dict[str, Callable[[Visit], Coroutine[Any, Any, Notice]]] = {
    action.__name__.replace("_", "-"): action
    for action in (
        approve,
        deny,
        block,
        revoke,
        invite,
        retry,
        drop,
        delete_session,
        add_job,
        run_job,
        remove_job,
        apply,
        reject,
    )
}
