"""Events and results of installing, and of proposing and changing skills."""

from typing import Literal

from ..messages import Record

ProposalAction = Literal[
    "created", "revised", "evaluation_completed", "applied", "rejected", "quarantined", "stale"
]


class ScanFinding(Record, frozen=True):
    """A remark on staged files. It warns, and never refuses by itself."""

    rule_id: str
    severity: Literal["info", "warn", "critical"]
    message: str
    file: str | None = None
    line: int | None = None


class SkillInfo(Record, frozen=True):
    name: str
    skill_key: str
    """The skill's folder name."""
    description: str | None = None


class PluginInfo(Record, frozen=True):
    plugin_id: str
    version: str | None = None


class InstallRequest(Record, frozen=True):
    kind: Literal["folder", "archive", "git"]
    mode: Literal["install", "update"]


class BeforeInstallEvent(Record, frozen=True):
    target_type: Literal["skill", "plugin"]
    target_name: str
    source_path: str
    """The staged copy, none of which has run."""
    source_path_kind: Literal["file", "directory"]
    request: InstallRequest
    origin: str | None = None
    """The path or URL that the operator gave."""
    skill: SkillInfo | None = None
    plugin: PluginInfo | None = None


class BeforeInstallResult(Record, frozen=True):
    findings: tuple[ScanFinding, ...] = ()
    block: bool = False
    block_reason: str | None = None


class SkillFile(Record, frozen=True):
    path: str
    content: str
    encoding: Literal["utf8", "base64"]
    sha256: str
    size_bytes: int


class SkillBundle(Record, frozen=True):
    skill_md: str
    """The text of `SKILL.md`."""
    tree_sha256: str
    files: tuple[SkillFile, ...] = ()
    """The skill's other files."""


class SkillProposal(Record, frozen=True):
    id: str
    kind: Literal["create", "update"]
    revision: int
    revision_sha256: str
    skill_name: str | None = None
    status: Literal["pending", "applied", "rejected", "quarantined", "stale"] = "pending"


class SkillProposalEvaluateEvent(Record, frozen=True):
    proposal: SkillProposal
    skill: SkillInfo
    candidate: SkillBundle
    reason: Literal["created", "revised", "manual", "apply"]
    baseline: SkillBundle | None = None
    """The live skill, for an update."""
    correlation_id: str | None = None
    """Chosen by the caller. It proves nothing about who called."""


class SkillProposalEvaluateResult(Record, frozen=True):
    decision: Literal["pass", "revise", "block"] | None = None
    decision_reason: str | None = None
    summary: str | None = None
    findings: tuple[ScanFinding, ...] = ()
    metrics: dict[str, str | int | float | bool] | None = None
    evaluator_version: str | None = None
    mode: str | None = None


class Evaluation(Record, frozen=True):
    """What one evaluator made of a proposal."""

    evaluator_id: str
    plugin_id: str
    status: Literal["completed", "skipped", "error"]
    plugin_version: str | None = None
    result: SkillProposalEvaluateResult | None = None
    error: str | None = None
    fail_closed: bool = False

    @property
    def vetoes(self) -> bool:
        if self.result is not None:
            return self.result.decision == "block"
        return self.status == "error" and self.fail_closed


class SkillProposalChangedEvent(Record, frozen=True):
    event_id: str
    sequence: int
    """One host hears of each event, after its commit. `skills events` replays one that a crash lost."""
    action: ProposalAction
    occurred_at: float
    proposal: SkillProposal
    correlation_id: str | None = None
    evaluations: tuple[Evaluation, ...] = ()


class SkillVersion(Record, frozen=True):
    name: str
    content_sha256: str
    """Of `SKILL.md`."""
    tree_sha256: str
    declared_version: str | None = None
    source_version: str | None = None
    """Such as the git commit that it was installed from."""


class SkillChangedEvent(Record, frozen=True):
    action: Literal["created", "updated", "removed"]
    source: str
    """What made the change, such as `workshop` or `install`. Edits in `skills.paths` are not reported."""
    occurred_at: float
    before: SkillVersion | None = None
    after: SkillVersion | None = None
    proposal: SkillProposal | None = None
