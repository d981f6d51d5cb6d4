"""`/skills`: an owner reads and decides proposals from a chat."""

import asyncio
import re

from ....hooks.language import Text, _, join
from . import report
from .library import SkillLibrary
from .records import SkillError
from .workshop import Workshop

MAX_DIFF = 12_000
USAGE = _(
    "/skills diff ID, /skills apply ID REVISION, /skills reject ID REASON, /skills quarantine ID REASON"
)


async def answer(library: SkillLibrary, workshop: Workshop, args: str) -> Text:
    """The caller has checked that the sender has an owner's rights here. Reports stay English."""
    try:
        match args.split():
            case []:
                await library.rescan()
                names = ", ".join(skill.name for skill in await library.list()) or _("none")
                pending = [report.headline(each) for each in await workshop.proposals("pending")]
                return join(
                    "\n",
                    [
                        _("Skills: {names}", names=names),
                        *pending,
                        USAGE if pending else _("No proposal is pending."),
                    ],
                )
            case ["diff", id]:
                review = await workshop.review(id)
                changes = await asyncio.to_thread(report.diff, review.contents)
                text = join("\n\n", [report.summary(review), changes])
                if len(text) > MAX_DIFF:
                    return _(
                        "That is too long for a chat. Read it in the console, or with: replylane skills diff {id}",
                        id=id,
                    )
                return text
            case ["apply", id, *revision] if re.fullmatch(r"[0-9]{1,9}", number := " ".join(revision) or "1"):
                return join("", [report.summary(await workshop.apply(id, int(number)))])
            case ["reject" | "quarantine" as verb, id, *reason]:
                close = workshop.reject if verb == "reject" else workshop.quarantine
                await close(id, " ".join(reason) or None)
                return join("", [report.headline((await workshop.review(id)).proposal)])
            case _:
                return _("Use one of: {usage}", usage=USAGE)
    except SkillError as refusal:
        return _("Not done: {cause}.", cause=str(refusal))
