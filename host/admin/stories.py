"""What became of a message, read from its trace: the message's own outcome, not that of an apology for it."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple, get_args

from ...dispatcher.stored_lane import APOLOGY
from ...hooks.models import FailureKind
from ..models.advice import advice
from ..store import Store
from ..store.traces import StoredTrace, TraceStep
from .operator import OPERATOR

WAITING = "waiting for the model"
UNAPPROVED = "waiting for an approval"
GATES = ("access", "limits")

_HELD = re.compile(r"held(?: as (\d+))?: (.*)", re.DOTALL)
_MODEL_FAILURES = get_args(FailureKind)
_STOPS = ("stopped", "interrupted", "its session was deleted")


class Outcome(NamedTuple):
    word: str
    cause: str = ""
    fix: str = ""

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.word, self.cause)))


class Story(NamedTuple):
    """A trace, with what a reader looks for first."""

    trace: StoredTrace
    outcome: Outcome

    @property
    def start(self) -> float:
        return min(self.trace.at, *(step.at - (step.ms or 0) / 1000 for step in self.trace.steps))

    @property
    def ms(self) -> float:
        return (self.trace.steps[-1].at - self.start) * 1000


def headed(outcome: str) -> Outcome:
    """`held as 12: it was refused` gives `held` and `it was refused`."""
    head, _, detail = outcome.partition(": ")
    return Outcome(re.sub(r" as \d+$", "", head), detail)


async def stories(store: Store, traces: Sequence[StoredTrace]) -> list[Story]:
    """Only the store knows whether something is still held, since the host also retries by itself."""
    ids = {id for trace in traces for id in _once_held(trace)}
    sql = """SELECT id FROM outbox WHERE id = $1 AND state = 'held'
    UNION ALL SELECT id FROM inbox WHERE id = $1 AND phase = 'held'"""
    found = await store.db.run(*((sql, (id,)) for id in ids)) if ids else ()
    held = {id for rows in found for (id,) in rows}
    return [Story(trace, _outcome(trace, held)) for trace in traces]


def _once_held(trace: StoredTrace) -> dict[int, str]:
    """With the reasons. A message that was set aside is held under its trace's id."""
    found = (_HELD.match(step.outcome) for step in trace.steps if step.step in ("reply", "queue"))
    return {int(each[1] or trace.id): each[2] for each in found if each}


def _outcome(trace: StoredTrace, held: Collection[int]) -> Outcome:
    steps = trace.steps
    delivery = _delivery(trace, held)
    for step in reversed(steps):
        if step.step in GATES and step.outcome.startswith(("ignored", "refused")):
            gate = headed(step.outcome)  # a pairing code or a refusal that arrives is no answer
            if delivery and delivery.word != "delivered":
                return Outcome("not delivered", f"{delivery.cause or delivery.word} ({gate.cause})")
            return gate
    if delivery and delivery.word in ("held", "dropped"):
        return delivery
    return _failure(steps) or delivery or _so_far(steps)


def _so_far(steps: Sequence[TraceStep]) -> Outcome:
    """Being let in, or answered by the model, is no success yet."""
    last = ([step for step in steps if step.outcome != "ok"] or steps)[-1]
    is_midway = steps[0].step == "access" and last.step in ("access", "model", "tool", "before_deliver")
    return Outcome("no reply yet") if is_midway else headed(last.outcome)


def _delivery(trace: StoredTrace, held: Collection[int]) -> Outcome | None:
    """Of its replies. One that is missing counts for more than any that arrived."""
    once_held = _once_held(trace)
    for id, reason in once_held.items():
        if id in held:
            return Outcome("held", reason)
    latest: Outcome | None = None
    retrying: Outcome | None = None
    for step in trace.steps:
        word, cause, _ = outcome = headed(step.outcome)
        if step.step in ("reply", OPERATOR) and word == "dropped":
            return outcome
        if step.step == "send":
            retrying = Outcome("not delivered yet", cause) if word in ("not sent", "uncertain") else None
        elif step.step == OPERATOR or (step.step == "reply" and step.who not in (APOLOGY, "file")):
            latest, retrying = Outcome("no longer held", cause) if word == "held" else outcome, None
    return retrying or latest


def _failure(steps: Sequence[TraceStep]) -> Outcome | None:
    """Why its turn or command gave no answer, unless a later attempt did."""
    failure: Outcome | None = None
    of_model: Outcome | None = None
    for step in steps:
        word, cause, _ = headed(step.outcome)
        kind = cause if word == "passed over" else word
        if step.step == "model" and word.startswith("answered"):
            of_model = None
            failure = None if failure and failure.word == WAITING else failure
        elif step.step == "model" and kind in _MODEL_FAILURES and not (of_model and kind == cause):
            of_model = Outcome("failed", f"the model {step.who}: {cause or kind}", advice(kind, cause))
        elif step.step == "queue" and word == WAITING:
            failure = (of_model or Outcome(""))._replace(word=word)
        elif step.step == "approval":  # a delivered question is no answer
            failure = Outcome(word) if word == UNAPPROVED else None
        elif step.step == "turn" and not word.startswith("started again"):
            is_the_models = word == "the model failed"
            failure = of_model if of_model and is_the_models else _ending(step.outcome)
        elif step.step == "command" and word.startswith("failed"):
            failure = Outcome("failed", f"the command {step.who} {step.outcome}")
    return failure


def _ending(reason: str) -> Outcome:
    word = "stopped" if reason.startswith(_STOPS) else "blocked" if reason.startswith("blocked") else "failed"
    return Outcome(word, reason.removeprefix(word).lstrip(": "))
