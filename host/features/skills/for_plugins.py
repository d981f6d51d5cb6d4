"""Implements `replylane.hooks.SkillsApi`, which documents it."""

from collections.abc import Awaitable, Mapping
from typing import TypeVar

from ....hooks.events import SkillProposal
from ....hooks.skills import ProposalError, ProposalEvents, ProposalReview
from .format import MAIN_FILE
from .records import Review, SkillError
from .workshop import Workshop

T = TypeVar("T")


class PluginSkills:
    def __init__(self, workshop: Workshop) -> None:
        self._workshop = workshop

    async def pending(self) -> list[SkillProposal]:
        return [each.for_hooks() for each in await self._workshop.proposals("pending")]

    async def read(self, proposal_id: str) -> ProposalReview:
        return _shown(await _answer(self._workshop.review(proposal_id)))

    async def revise(
        self,
        proposal_id: str,
        files: Mapping[str, str | bytes | None],
        *,
        revision: int | None = None,
        correlation_id: str | None = None,
    ) -> ProposalReview:
        read = await self.read(proposal_id)
        given = {MAIN_FILE: read.candidate.skill_md, **files}
        changes = {path: data.encode() if isinstance(data, str) else data for path, data in given.items()}
        revising = self._workshop.revise(
            proposal_id,
            changes,
            revision=read.proposal.revision if revision is None else revision,
            correlation_id=correlation_id,
        )
        return _shown(await _answer(revising))

    async def evaluate(self, proposal_id: str, *, correlation_id: str | None = None) -> ProposalReview:
        return _shown(await _answer(self._workshop.evaluate(proposal_id, correlation_id=correlation_id)))

    async def events(self, after: int = 0, limit: int = 100) -> ProposalEvents:
        page = await _answer(self._workshop.replay(after, limit))
        return ProposalEvents(tuple(page.events), page.next_sequence)


async def _answer(asking: Awaitable[T]) -> T:
    try:
        return await asking
    except SkillError as error:
        raise ProposalError(str(error)) from None


def _shown(review: Review) -> ProposalReview:
    contents = review.contents
    return ProposalReview(
        review.proposal.for_hooks(), contents.candidate, contents.baseline, review.evaluations
    )
