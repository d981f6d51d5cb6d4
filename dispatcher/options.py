"""The options of a reply dispatcher."""

import random
from collections.abc import Callable, Mapping
from typing import Literal, TypedDict

from ..hooks.dispatch import Outcome, PayloadLike, ReplyInfo, Stage
from ..hooks.messages import Record, ReplyKind, ReplyPayload

SkipReason = Literal["empty", "silent", "heartbeat", "channel_transform"]
PrefixContext = Mapping[str, str | None]
"""Any of `model`, `model_full`, `provider`, `thinking_level` and `identity_name`."""


class SkipInfo(Record, frozen=True):
    kind: ReplyKind
    reason: SkipReason


class SettledInfo(Record, frozen=True):
    kind: ReplyKind
    outcome: Outcome


class HumanDelay(TypedDict, total=False):
    mode: Literal["off", "natural", "custom"]
    min_ms: float
    max_ms: float


class StageOptions(TypedDict, total=False):
    timeout_ms: float


class Options(TypedDict, total=False):
    """An `on_` callback may be async. Its failure is logged and changes nothing."""

    before_deliver: Stage | None
    """The first stage."""
    before_deliver_options: StageOptions | None
    response_prefix: str | None
    """Its context fills in `{model}`, `{modelFull}`, `{provider}`, `{think}` and `{identity.name}`."""
    response_prefix_context: PrefixContext | Callable[[], PrefixContext] | None
    transform_reply_payload: Callable[[ReplyPayload], PayloadLike | None] | None
    """A quick plain function that changes or drops a payload before it is queued."""
    human_delay: HumanDelay | None
    """A pause before each block but the first. `natural` is 800 to 2,500 ms."""
    propagate_retryable_no_send_failure: bool
    """`wait_for_idle` raises the first `NotSent` if nothing was delivered or is in doubt."""
    on_skip: Callable[[ReplyPayload, SkipInfo], object]
    on_heartbeat_strip: Callable[[], object]
    on_before_deliver_cancelled: Callable[[ReplyPayload, ReplyInfo], object]
    """A stage dropped the payload, or failed."""
    on_error: Callable[[Exception, ReplyInfo], object]
    on_delivery_settled: Callable[[SettledInfo], object]
    on_idle: Callable[[], object]
    """The queue is empty, after `mark_complete`."""


def seconds_of(delay: HumanDelay | None) -> float:
    if not delay or delay.get("mode", "off") == "off":
        return 0
    custom: HumanDelay = delay if delay.get("mode") == "custom" else {}
    low, high = custom.get("min_ms", 800), custom.get("max_ms", 2500)
    return random.uniform(low, max(low, high)) / 1000
