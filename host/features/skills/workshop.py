"""Proposals: anyone with the tool may make one, evaluators judge it, and only an owner or operator applies it."""

import asyncio
import secrets
import time
from collections.abc import Mapping
from typing import Literal

from msgspec.structs import replace

from ....dispatcher.secrets import Secrets
from ....hooks import catalog, events
from ....hooks.runner import HookRunner
from .evaluations import storable
from .format import MAIN_FILE, bundle_of, describe, files_of, front_matter, main_text
from .library import SkillLibrary
from .records import (
    Contents,
    EventPage,
    Proposal,
    Review,
    SkillError,
    Status,
    checked_note,
    proposal_event,
)
from .tables import MAX_PENDING

OPERATOR = "operator"
MAX_BODY_BYTES = 40_000
MAX_CHANGED_BYTES = 512 * 1024

Changes = Mapping[str, bytes | None]
"""Files by path, `SKILL.md` among them. `None` deletes one."""


class Workshop:
    """Every method raises `SkillError` with the reason for a refusal."""

    def __init__(self, skills: SkillLibrary, hooks: HookRunner, secrets: Secrets) -> None:
        self._skills = skills
        self._tables = skills.tables
        self._hooks = hooks
        self._secrets = secrets

    async def proposals(self, status: Status | None = None, limit: int = 100) -> list[Proposal]:
        """Newest first."""
        return await self._tables.proposals(status, limit)

    async def review(self, id: str) -> Review:
        if review := id.isprintable() and await self._tables.review(id):
            return review
        raise SkillError(f"there is no proposal {id[:40]!r}")

    async def replay(self, after: int = 0, limit: int = 100, proposal_id: str | None = None) -> EventPage:
        return await self._tables.events(after, limit, proposal_id)

    async def propose(
        self,
        changes: Changes,
        author: str = OPERATOR,
        *,
        whole: bool = False,
        correlation_id: str | None = None,
    ) -> Review:
        """Unless `changes` is the `whole` skill, the live skill's other files stay."""
        name, description = self._heading(changes)
        live = await self._tables.get(name)
        baseline = live and live[1]
        candidate = _candidate(changes, None if whole else baseline, baseline)
        now = time.time()
        proposal = Proposal(
            id=secrets.token_hex(4),
            name=name,
            description=description,
            author=author,
            created=now,
            updated=now,
            status="pending",
            revision=1,
            revision_sha256=candidate.tree_sha256,
            base_sha256=baseline.tree_sha256 if baseline else "",
        )
        contents, event = Contents(candidate, baseline), proposal_event("created", proposal, correlation_id)

        async def commit() -> None:
            if not self._skills.tell_logged(await self._tables.create(event, proposal, contents)):
                raise SkillError(f"{MAX_PENDING} proposals are pending. Apply or reject some first")

        await self._skills.finish(commit)
        return await self._evaluate(proposal, contents, "created", correlation_id)

    async def revise(
        self,
        id: str,
        changes: Changes,
        author: str = OPERATOR,
        *,
        whole: bool = False,
        revision: int | None = None,
        correlation_id: str | None = None,
    ) -> Review:
        """With `revision`, only that one is revised."""
        review = await self._pending(id)
        old, baseline = review.proposal, review.contents.baseline
        if revision not in (None, old.revision):
            raise await self._moved_on(id)
        if author not in (old.author, OPERATOR):
            raise SkillError(f"the proposal {id} is someone else's")
        name, description = self._heading(changes)
        if name != old.name:
            raise SkillError(
                f"the proposal {id} is for the skill {old.name}, and a revision cannot rename it"
            )
        candidate = _candidate(changes, None if whole else review.contents.candidate, baseline)
        new = replace(
            old,
            description=description,
            updated=time.time(),
            revision=old.revision + 1,
            revision_sha256=candidate.tree_sha256,
        )
        contents = Contents(candidate, baseline)
        await self._change(proposal_event("revised", new, correlation_id), old, new, contents)
        return await self._evaluate(new, contents, "revised", correlation_id)

    async def evaluate(self, id: str, *, correlation_id: str | None = None) -> Review:
        review = await self._pending(id)
        return await self._evaluate(review.proposal, review.contents, "manual", correlation_id)

    async def apply(self, id: str, revision: int = 1, *, correlation_id: str | None = None) -> Review:
        """`revision` is the one that the caller has read, so that a later one never goes live unseen."""
        review = await self._pending(id)
        old, candidate = review.proposal, review.contents.candidate
        if revision != old.revision:
            raise SkillError(
                f"the proposal {id} is now at revision {old.revision}. Read its diff, then apply that revision"
            )
        self._skills.check_is_writable(old.name)
        review = await self._evaluate(old, review.contents, "apply", correlation_id)
        if veto := next((each for each in review.evaluations if each.vetoes), None):
            why = (veto.result.decision_reason or veto.result.summary) if veto.result else veto.error
            raise SkillError(f"{veto.evaluator_id} blocks the proposal {id}: {why or 'it gave no reason'}")
        new = replace(old, status="applied", updated=time.time())
        event = proposal_event("applied", new, correlation_id, review.evaluations)

        async def commit() -> None:
            tree = (await asyncio.to_thread(lambda: bundle_of(files_of(candidate)))).tree_sha256
            if not tree == candidate.tree_sha256 == old.revision_sha256:
                raise SkillError(f"the files of the proposal {id} no longer match its tree hash")
            before = next((skill for skill in await self._tables.live() if skill.name == old.name), None)
            skill = describe(candidate, "workshop")
            if not self._skills.tell_logged(
                await self._tables.change(event, old, new, goes_live=(skill, candidate))
            ):
                await self._skills.mark_stale()
                raise await self._moved_on(id)
            await self._skills.announce("workshop", before, skill, new)

        await self._skills.finish(commit)
        return replace(review, proposal=new)

    async def reject(self, id: str, reason: str | None = None, *, correlation_id: str | None = None) -> None:
        await self._close(id, "rejected", reason, correlation_id)

    async def quarantine(
        self, id: str, reason: str | None = None, *, correlation_id: str | None = None
    ) -> None:
        """Reject a proposal as unsafe."""
        await self._close(id, "quarantined", reason, correlation_id)

    async def _close(
        self,
        id: str,
        status: Literal["rejected", "quarantined"],
        reason: str | None,
        correlation_id: str | None,
    ) -> None:
        old = (await self._pending(id)).proposal
        new = replace(old, status=status, updated=time.time(), reason=checked_note(reason, "a reason"))
        await self._change(proposal_event(status, new, correlation_id), old, new)

    def _heading(self, changes: Changes) -> tuple[str, str]:
        if (data := changes.get(MAIN_FILE)) is None:
            raise SkillError(f"there is no {MAIN_FILE} at the top of the skill")
        text = main_text(data)
        if (size := len(text.encode())) > MAX_BODY_BYTES:
            raise SkillError(
                f"{MAIN_FILE} has {size:,} bytes, and a proposal's may have {MAX_BODY_BYTES:,}. "
                "Move details into other files"
            )
        name, description, *_ = front_matter(text)
        self._skills.check_is_writable(name)
        return name, description

    async def _pending(self, id: str) -> Review:
        review = await self.review(id)
        if review.proposal.status != "pending":
            raise await self._moved_on(id)
        return review

    async def _moved_on(self, id: str) -> SkillError:
        now = (await self.review(id)).proposal
        if now.status == "stale":
            return SkillError(f"the proposal {id} is stale: {now.name} has changed since. Propose it again")
        if now.status == "pending":
            return SkillError(f"the proposal {id} was revised meanwhile, and is at revision {now.revision}")
        return SkillError(f"the proposal {id} is already {now.status}")

    async def _evaluate(
        self,
        proposal: Proposal,
        contents: Contents,
        reason: Literal["created", "revised", "manual", "apply"],
        correlation_id: str | None,
    ) -> Review:
        """Evaluators may take minutes, so they run outside the lock. Their verdict counts for this revision only."""
        hooks = self._hooks
        if not hooks.has(catalog.SKILL_PROPOSAL_EVALUATE):
            return Review(proposal, contents, ())
        event = events.SkillProposalEvaluateEvent(
            proposal.for_hooks(),
            events.SkillInfo(proposal.name, proposal.name, proposal.description),
            contents.candidate,
            reason,
            contents.baseline,
            checked_note(correlation_id, "a correlation id"),
        )
        outcomes = await hooks.evaluate(catalog.SKILL_PROPOSAL_EVALUATE, event, events.HookContext())
        evaluations = storable(outcomes, self._secrets.mask)
        completed = proposal_event("evaluation_completed", proposal, correlation_id, evaluations)
        await self._change(completed, proposal, proposal)
        return Review(proposal, contents, evaluations)

    async def _change(
        self,
        event: events.SkillProposalChangedEvent,
        old: Proposal,
        new: Proposal,
        contents: Contents | None = None,
    ) -> None:
        async def commit() -> None:
            if not self._skills.tell_logged(await self._tables.change(event, old, new, contents)):
                raise await self._moved_on(old.id)

        await self._skills.finish(commit)


def _candidate(
    changes: Changes, start: events.SkillBundle | None, baseline: events.SkillBundle | None
) -> events.SkillBundle:
    live = files_of(baseline) if baseline else {}
    merged = {**(files_of(start) if start else {}), **changes}
    files = {path: data for path, data in merged.items() if data is not None}
    if sum(len(data) for path, data in files.items() if live.get(path) != data) > MAX_CHANGED_BYTES:
        raise SkillError(f"the new and changed files of a proposal may hold {MAX_CHANGED_BYTES >> 10} KiB")
    candidate = bundle_of(files)
    if baseline and candidate.tree_sha256 == baseline.tree_sha256:
        raise SkillError("that is the same as the live skill")
    return candidate
