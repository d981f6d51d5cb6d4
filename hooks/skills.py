"""Skill proposals, as a plugin sees them."""

from collections.abc import Mapping
from typing import Protocol

from .events import Evaluation, SkillBundle, SkillProposal, SkillProposalChangedEvent
from .messages import Record


class ProposalError(Exception):
    """The proposal is unknown or cannot be changed so. The message says why."""


class ProposalReview(Record, frozen=True):
    proposal: SkillProposal
    candidate: SkillBundle
    baseline: SkillBundle | None
    """The live skill, for an update."""
    evaluations: tuple[Evaluation, ...]
    """The latest, of this revision."""


class ProposalEvents(Record, frozen=True):
    events: tuple[SkillProposalChangedEvent, ...]
    next_sequence: int | None
    """While more remain, the value to pass as `after`."""


class SkillsApi(Protocol):
    """Only an owner or an operator can apply a proposal. A refusal raises `ProposalError`."""

    async def pending(self) -> list[SkillProposal]:
        """Newest first."""
        ...

    async def read(self, proposal_id: str) -> ProposalReview: ...

    async def revise(
        self,
        proposal_id: str,
        files: Mapping[str, str | bytes | None],
        *,
        revision: int | None = None,
        correlation_id: str | None = None,
    ) -> ProposalReview:
        """Replace these files, or delete one with `None`, and run the evaluators.

        Give the `revision` that you read, and a later one is never overwritten.
        """
        ...

    async def evaluate(self, proposal_id: str, *, correlation_id: str | None = None) -> ProposalReview: ...

    async def events(self, after: int = 0, limit: int = 100) -> ProposalEvents:
        """The log of changes past the sequence number `after`, oldest first."""
        ...
