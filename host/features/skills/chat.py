"""`/skills`: an owner reads and decides proposals from a chat."""

import asyncio
import re

from . import report
from .library import SkillLibrary
from .records import SkillError
from .workshop import Workshop

MAX_DIFF = 12_000
USAGE = "/skills diff ID, /skills apply ID REVISION, /skills reject ID REASON, /skills quarantine ID REASON"


async def answer(library: SkillLibrary, workshop: Workshop, args: str) -> str:
    """The caller has checked that the sender has an owner's rights here."""
    try:
        match args.split():
            case []:
                names = ", ".join(skill.name for skill in await library.list()) or "none"
                pending = [report.headline(each) for each in await workshop.proposals("pending")]
                return "\n".join(
                    [f"Skills: {names}", *pending, USAGE if pending else "No proposal is pending."]
                )
            case ["diff", id]:
                review = await workshop.review(id)
                changes = await asyncio.to_thread(report.diff, review.contents)
                text = f"{report.summary(review)}\n\n{changes}"
                if len(text) > MAX_DIFF:
                    return f"That is too long for a chat. Read it in the console, or with: replylane skills diff {id}"
                return text
            case ["apply", id, *revision] if re.fullmatch(r"[0-9]{1,9}", number := " ".join(revision) or "1"):
                return report.summary(await workshop.apply(id, int(number)))
            case ["reject" | "quarantine" as verb, id, *reason]:
                close = workshop.reject if verb == "reject" else workshop.quarantine
                await close(id, " ".join(reason) or None)
                return report.headline((await workshop.review(id)).proposal)
            case _:
                return f"Use one of: {USAGE}"
    except SkillError as refusal:
        return f"Not done: {refusal}."
