"""Fits evaluators' results for the store: masked, and within a size."""

from collections.abc import Callable, Sequence

import msgspec
from msgspec.structs import replace

from ....hooks import events

MAX_EVALUATION_BYTES = 512 * 1024
MAX_REASON = 1_000


def storable(
    outcomes: Sequence[events.Evaluation], mask: Callable[[str], str]
) -> tuple[events.Evaluation, ...]:
    """The largest outcomes lose their details until all fit. A decision always stays: it may be a veto."""
    encode = msgspec.json.encode

    def short(text: str | None) -> str | None:
        return text and mask(text)[:MAX_REASON].encode(errors="replace").decode()

    def without_details(outcome: events.Evaluation, why: str) -> events.Evaluation:
        result = outcome.result and events.SkillProposalEvaluateResult(
            outcome.result.decision,
            short(outcome.result.decision_reason),
            f"The details are left out: {why}.",
        )
        return replace(outcome, result=result, error=short(outcome.error))

    def masked(outcome: events.Evaluation) -> events.Evaluation:
        try:
            return msgspec.json.decode(mask(encode(outcome).decode()), type=events.Evaluation)
        except ValueError:
            return without_details(outcome, "JSON cannot hold them")

    kept = [masked(outcome) for outcome in outcomes]
    for index in sorted(range(len(kept)), key=lambda index: -len(encode(kept[index]))):
        if len(encode(kept)) > MAX_EVALUATION_BYTES:
            kept[index] = without_details(
                kept[index], f"one evaluation may hold {MAX_EVALUATION_BYTES >> 10} KiB"
            )
    return tuple(kept)
