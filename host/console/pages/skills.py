"""Skills, and the proposals to change them."""

import asyncio

from ...features.skills import report
from ..formats import diff_runs
from ..request import MAX_ROWS, ROWS, Context, Flash, PageRequest


async def skills(request: PageRequest) -> Context:
    workshop, library = request.host.skills.workshop, request.host.skills.library
    await library.rescan()
    pending, latest = await workshop.proposals("pending", MAX_ROWS), await workshop.proposals(None, ROWS)
    return {
        "skills": await library.list(),
        "problems": [
            *library.folders.problems,
            *(f"{name}: {why}" for name, why in library.unusable.items()),
        ],
        "pending": pending,
        "decided": [each for each in latest if each.status != "pending"],
    }


async def proposal(request: PageRequest) -> Context:
    """The address names the revision, so that a live update cannot swap in another behind Apply."""
    review = await request.host.skills.workshop.review(request.text("id"))
    diff = await asyncio.to_thread(report.diff, review.contents)
    return {
        "proposal": review.proposal,
        "is_as_opened": request.number("revision", 1) == review.proposal.revision,
        "evaluations": review.evaluations,
        "diff": diff_runs(diff),
    }


async def apply(request: PageRequest) -> Flash:
    review = await request.host.skills.workshop.apply(request.text("id"), request.number("revision"))
    return Flash(f"The skill {review.proposal.name} is live.")


async def reject(request: PageRequest) -> Flash:
    await request.host.skills.workshop.reject(request.text("id"), request.text("reason") or None)
    return Flash("The proposal is rejected.")


PAGES = [skills, proposal]
ACTIONS = [apply, reject]
