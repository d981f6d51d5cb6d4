"""Turns a trace into spans: one for the message, one below it for each timed step, and events for the rest."""

import hashlib
import re
from collections.abc import Callable, Sequence
from typing import get_args

from opentelemetry.context import Context
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer, set_span_in_context
from opentelemetry.util.types import AttributeValue

from ....hooks.models import FailureKind
from ....hooks.tracing import Attributes
from ...store.traces import TraceStep
from ..stories import Story

# An outcome can go on in the words of a provider, a platform or a plugin, and those can quote a message.
# So all that leaves the host is the phrase of these lists with which it begins.
_FAILURES = (
    *get_args(FailureKind),
    *("failed", "error", "timed out", "held", "not sent", "not delivered", "uncertain", "doubtful"),
    *("unknown tool", "broken arguments"),
)
_OTHERS = (
    *("ok", "changed", "answered", "sent", "sent again", "delivered", "ran", "began", "admitted", "ignored"),
    *("refused", "blocked", "cancelled", "aborted", "stopped", "dropped", "skipped", "merged", "resumed"),
    *("handled", "claimed", "not approved", "left out", "allow-once", "allow-always", "deny", "timeout"),
    *("waiting for the model", "falling back", "passed over", "no reply yet", "summarized", "trimmed"),
    "waiting for an approval",
)
_PHRASE = re.compile(rf"({'|'.join(sorted((*_FAILURES, *_OTHERS), key=len, reverse=True))})\b")
_NAMED_EVENTS = ("command", "model", "reply")  # for others, `who` can be a person, or a plugin's text


class MessageIds(RandomIdGenerator):
    """A message has one trace id on every host and after a restart. Hashed, since samplers go by its low bits."""

    message = 0

    def generate_trace_id(self) -> int:
        return int.from_bytes(hashlib.blake2b(str(self.message).encode(), digest_size=16).digest())


class SpanWriter:
    def __init__(self, tracer: Tracer, ids: MessageIds, mask: Callable[[str], str]) -> None:
        self._tracer = tracer
        self._ids = ids
        self._mask = mask

    def write(self, story: Story, details: Sequence[Attributes]) -> None:
        """`details` has an entry for each step."""
        trace = story.trace
        channel, account = trace.conversation.split(":")[:2]
        about: Attributes = {
            "replylane.trace.id": str(trace.id),
            "replylane.channel": channel,
            "replylane.account": account,
        }
        self._ids.message = trace.id
        began = min(map(_start, trace.steps))
        root = self._tracer.start_span(
            f"message {channel}", Context(), SpanKind.CONSUMER, self._clean(about), start_time=began
        )
        for step, attributes in zip(trace.steps, details, strict=True):
            if step.ms is not None:
                self._write_step(root, step, attributes)
            else:
                who = step.who if step.step in _NAMED_EVENTS else None
                said: Attributes = {"replylane.who": who, "replylane.outcome": _phrase(step.outcome)}
                root.add_event(step.step, self._clean(said), _start(step))
        _end(root, story.outcome.word, max(step.at for step in trace.steps))

    def _write_step(self, root: Span, step: TraceStep, attributes: Attributes) -> None:
        operation = attributes.get("gen_ai.operation.name")
        if operation:
            name = f"{operation} {attributes.get('gen_ai.tool.name') or attributes['gen_ai.request.model']}"
        elif step.step == "send":
            name = "send"
            attributes = attributes | {"replylane.who": step.who}
        else:
            name = f"{step.step} {step.who}"
        span = self._tracer.start_span(
            self._mask(name.strip()),
            set_span_in_context(root, Context()),
            SpanKind.CLIENT if operation == "chat" or step.step == "send" else SpanKind.INTERNAL,
            self._clean(attributes),
            start_time=_start(step),
        )
        _end(span, step.outcome, step.at)

    def _clean(self, attributes: Attributes) -> dict[str, AttributeValue]:
        return {
            key: self._mask(value) if isinstance(value, str) else value
            for key, value in attributes.items()
            if value is not None and value != ""
        }


def _phrase(outcome: str) -> str | None:
    found = _PHRASE.match(outcome)
    return found and found[1]


def _start(step: TraceStep) -> int:
    return int((step.at - (step.ms or 0) / 1000) * 1e9)


def _end(span: Span, outcome: str, at: float) -> None:
    if phrase := _phrase(outcome):
        span.set_attribute("replylane.outcome", phrase)
        if phrase in _FAILURES:
            span.set_attribute("error.type", phrase)
            span.set_status(StatusCode.ERROR)
    span.end(int(at * 1e9))
