"""A proposal in words, the same for commands, chats, the console and the agent."""

import difflib
from collections.abc import Iterable, Iterator

from ....hooks.events import Evaluation, ScanFinding
from .format import files_of
from .records import Contents, Proposal, Review

MAX_COMPARED_LINES = 2_000
"""Matching lines takes quadratic time, so a longer change is shown as removed and added whole."""


def diff(contents: Contents) -> str:
    """A unified diff from the skill as it was to the candidate."""
    old, new = files_of(contents.baseline) if contents.baseline else {}, files_of(contents.candidate)
    lines: list[str] = []
    for path in sorted(old.keys() | new.keys()):
        if old.get(path) == new.get(path):
            continue
        lines += [f"--- {f'a/{path}' if path in old else '/dev/null'}"]
        lines += [f"+++ {f'b/{path}' if path in new else '/dev/null'}"]
        try:
            lines += _hunks(_lines(old.get(path)), _lines(new.get(path)))
        except UnicodeDecodeError:
            lines.append(f"Binary file: {len(old.get(path, b'')):,} bytes, then {len(new.get(path, b'')):,}")
    return "\n".join(map(_visible, lines))


def _visible(line: str) -> str:
    """A model reads characters that a reviewer cannot see, so those are spelled out."""
    if line.isprintable():
        return line
    return "".join(c if c.isprintable() or c == "\t" else ascii(c)[1:-1] for c in line)


def _lines(data: bytes | None) -> list[str]:
    return data.decode().removesuffix("\n").split("\n") if data else []


def _hunks(old: list[str], new: list[str]) -> list[str]:
    if min(len(old), len(new)) > MAX_COMPARED_LINES:
        header = f"@@ -1,{len(old)} +1,{len(new)} @@"
        return [header, *(f"-{line}" for line in old), *(f"+{line}" for line in new)]
    return list(difflib.unified_diff(old, new, lineterm=""))[2:]


def headline(proposal: Proposal) -> str:
    return (
        f"Proposal {proposal.id}, revision {proposal.revision}: {proposal.kind} {proposal.name}, "
        f"{proposal.status}" + (f" ({proposal.reason})" if proposal.reason else "")
    )


def finding_line(finding: ScanFinding) -> str:
    place = ":".join(str(part) for part in (finding.file, finding.line) if part)
    return f"{finding.severity} {finding.rule_id}{place and f' at {place}'}: {finding.message}"


def verdicts(evaluations: Iterable[Evaluation]) -> Iterator[str]:
    for each in evaluations:
        if result := each.result:
            words = (result.decision or "no decision", result.decision_reason, result.summary)
        else:
            words = (each.status, each.error)
        yield ": ".join([each.evaluator_id, *filter(None, words)])
        yield from (f"  {finding_line(finding)}" for finding in (result.findings if result else ()))


def summary(review: Review) -> str:
    return "\n".join([headline(review.proposal), *verdicts(review.evaluations)])


def for_the_agent(review: Review) -> str:
    id, revision = review.proposal.id, review.proposal.revision
    return (
        f"It is not live. An owner can read it with /skills diff {id} and make it live with "
        f"/skills apply {id} {revision}\n{summary(review)}"
    )
