"""The values that the library, the workshop and their tables share."""

import time
import uuid
from typing import Literal

from ....hooks import events
from ....hooks.messages import Record
from ...runtime.errors import OperatorError

Status = Literal["pending", "applied", "rejected", "quarantined", "stale"]


class SkillError(OperatorError):
    """A skill, a proposal or an install is refused. The message says why."""


class Needs(Record, frozen=True):
    os: tuple[str, ...] = ()
    bins: tuple[str, ...] = ()
    any_bins: tuple[str, ...] = ()
    env: tuple[str, ...] = ()


class Skill(Record, frozen=True):
    """A live skill, without its files."""

    name: str
    description: str
    source: str
    """`workshop`, `install`, or the path of its folder."""
    version: events.SkillVersion | None = None
    """`None` for a skill in one of the operator's folders."""
    needs: Needs = Needs()


class Contents(Record, frozen=True):
    candidate: events.SkillBundle
    baseline: events.SkillBundle | None = None


class Proposal(Record, frozen=True):
    id: str
    name: str
    description: str
    author: str
    created: float
    updated: float
    status: Status
    revision: int
    revision_sha256: str
    base_sha256: str
    """The tree hash of the live skill that it changes, or empty for a new skill."""
    reason: str | None = None
    """Why it was rejected or quarantined."""

    @property
    def kind(self) -> Literal["create", "update"]:
        return "update" if self.base_sha256 else "create"

    def for_hooks(self) -> events.SkillProposal:
        return events.SkillProposal(
            self.id, self.kind, self.revision, self.revision_sha256, self.name, self.status
        )


class Review(Record, frozen=True):
    """All that a decision needs."""

    proposal: Proposal
    contents: Contents
    evaluations: tuple[events.Evaluation, ...]
    """The latest, of this revision."""


class PendingEvent(Record, frozen=True):
    """An event on its way to observers."""

    of_skill: events.SkillChangedEvent | None = None
    of_proposal: events.SkillProposalChangedEvent | None = None


class EventPage(Record, frozen=True):
    events: list[events.SkillProposalChangedEvent]
    next_sequence: int | None
    """While more remain, the value to pass as `after`."""


MAX_NOTE = 1_000


def proposal_event(
    action: events.ProposalAction,
    proposal: Proposal,
    correlation_id: str | None,
    evaluations: tuple[events.Evaluation, ...] = (),
) -> events.SkillProposalChangedEvent:
    """The store gives it its sequence number."""
    correlation_id = checked_note(correlation_id, "a correlation id")
    return events.SkillProposalChangedEvent(
        uuid.uuid4().hex, 0, action, time.time(), proposal.for_hooks(), correlation_id, evaluations
    )


def checked_note(text: str | None, what: str) -> str | None:
    if text and len(text) > MAX_NOTE:
        raise SkillError(f"{what} may have at most {MAX_NOTE:,} characters")
    return text
