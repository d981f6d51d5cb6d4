"""What the console's buttons do. Each calls the same code as its command."""

from collections.abc import Callable, Coroutine
from typing import Any

from ..features.schedules.manager import JobManager
from ..features.schedules.timing import shown
from .formats import span
from .request import BY, Flash, PageRequest


async def approve(request: PageRequest) -> Flash:
    return Flash(f"Approved {(await request.operator.pairing.approve(request.text('who'), by=BY)).key}.")


async def deny(request: PageRequest) -> Flash:
    return Flash(f"Denied {(await request.operator.pairing.deny(request.text('who'), by=BY)).key}.")


async def block(request: PageRequest) -> Flash:
    return Flash(f"Blocked {(await request.operator.pairing.block(request.text('who'), by=BY)).key}.")


async def revoke(request: PageRequest) -> Flash:
    person = await request.operator.pairing.revoke(request.text("who"), by=BY)
    return Flash(f"{person.key} is a stranger again.")


async def invite(request: PageRequest) -> Flash:
    channel, _, account_id = request.text("account").partition(":")
    hours = request.number("hours", 24)
    made = await request.operator.pairing.invite(channel, account_id, by=BY, hours=hours)
    route = request.host.routes.get(channel, account_id)
    link = route.channel.invite_link(made.code) if route else None
    how = "open this link" if link else "send this to the bot"
    text = f"For {span(hours * 3600)}, the first person to {how} is let in. It is shown only once."
    return Flash(text, link or made.code)


async def retry(request: PageRequest) -> Flash:
    await request.operator.retry(request.number("id"), forgive_missing=bool(request.text("forgive_missing")))
    return Flash("It is being tried again.")


async def drop(request: PageRequest) -> Flash:
    await request.operator.drop(request.number("id"))
    return Flash("Dropped.")


async def delete_session(request: PageRequest) -> Flash:
    await request.operator.delete_sessions(request.text("id"))
    return Flash("The session is deleted.", goto="sessions")


async def add_job(request: PageRequest) -> Flash:
    kind, when = request.text("kind"), request.text("when")
    job = await JobManager(request.host.store, request.host.config).add(
        request.text("prompt"),
        at=when if kind == "at" else None,
        every=when if kind == "every" else None,
        cron=when if kind == "cron" else None,
        timezone=request.text("timezone"),
        name=request.text("name"),
        session="main" if (session := request.text("session")) == "main" else "fresh" if session else None,
        creator=request.text("creator"),
        group=request.text("group"),
        thread=request.text("thread"),
    )
    return Flash(f"Added. It first runs on {shown(job.due or 0, job.timezone)}.")


async def run_job(request: PageRequest) -> Flash:
    await JobManager(request.host.store, request.host.config).run(request.text("id"))
    return Flash("It runs now.")


async def remove_job(request: PageRequest) -> Flash:
    await JobManager(request.host.store, request.host.config).remove(request.text("id"))
    return Flash("The job is removed.")


async def apply(request: PageRequest) -> Flash:
    review = await request.host.skills.workshop.apply(request.text("id"), request.number("revision"))
    return Flash(f"The skill {review.proposal.name} is live.")


async def reject(request: PageRequest) -> Flash:
    await request.host.skills.workshop.reject(request.text("id"), request.text("reason") or None)
    return Flash("The proposal is rejected.")


ACTIONS: dict[str, Callable[[PageRequest], Coroutine[Any, Any, Flash]]] = {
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
