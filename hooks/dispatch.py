"""The reply dispatcher and its stages, as plugins and channels see them."""

from collections.abc import Awaitable, Callable, Coroutine, Mapping
from typing import Any, Literal, Protocol, cast

from .messages import Conversation, Record, ReplyKind, ReplyPayload

Previews = Literal["filter", "ignore"]
Outcome = Literal[
    "delivered", "delivered_not_visible", "cancelled", "failed_before_send", "failed_after_send", "deferred"
]
"""`cancelled`: a stage dropped it. `failed_before_send`: a stage failed, or it provably was not posted.
`failed_after_send`: it may have been posted. `deferred`: a host has stored it, and will try again."""
PayloadLike = ReplyPayload | Mapping[str, Any] | str

STAGE_BUDGET_MS = 15_000


def without_none(fields: Mapping[str, Any]) -> dict[str, Any]:
    """In what a plugin gives, `None` is the same as leaving a field out."""
    return {name: value for name, value in fields.items() if value is not None}


def payload_fields(given: object) -> object:
    """Any form of a payload, ready to be checked as a `ReplyPayload`."""
    if isinstance(given, str):
        return {"text": given}
    return without_none(cast(Mapping[str, Any], given)) if isinstance(given, Mapping) else given


class ReplyInfo(Record, frozen=True):
    kind: ReplyKind
    is_preview: bool = False
    conversation: Conversation | None = None
    is_label: bool = False
    """The text is a button's label or a file's name, which the model wrote."""


Stage = Callable[[ReplyPayload, ReplyInfo], PayloadLike | Awaitable[PayloadLike | None] | None]
"""Returns the payload to send, or `None` to cancel it."""


class StageSpec(Record, frozen=True):
    """A stage with its options. After a restart, a stored reply finds its stages again by `name`."""

    name: str
    run: Stage
    timeout_ms: float = STAGE_BUDGET_MS
    previews: Previews | None = None


class Receipt(Record, frozen=True):
    """How a dispatcher's payloads ended. `deferred` ones are stored, and the lane keeps trying them."""

    counts: dict[ReplyKind, dict[Outcome, int]]
    """Any kind and outcome can be looked up, and gives 0 if there was none."""
    any_visible_delivered: bool
    has_pending_delivery: bool = False


class Dispatcher(Protocol):
    """The replies to one message. Each `send_` method returns `False` if normalization skipped the payload."""

    def send_tool_result(self, payload: PayloadLike) -> bool: ...

    def send_block_reply(self, payload: PayloadLike) -> bool: ...

    def send_final_reply(self, payload: PayloadLike) -> bool: ...

    def stream(self, delta: str) -> None:
        """Add text to the live preview, which the next block or final reply replaces."""

    def append_before_deliver(
        self, stage: Stage, *, timeout_ms: float = STAGE_BUDGET_MS, previews: Previews | None = None
    ) -> None:
        """Add a last stage. It also covers queued payloads that have not started."""

    def get_queued_counts(self) -> dict[ReplyKind, int]: ...

    def get_cancelled_counts(self) -> dict[ReplyKind, int]: ...

    def get_failed_counts(self) -> dict[ReplyKind, int]: ...

    def mark_complete(self) -> None: ...

    def wait_for_idle(self) -> Coroutine[Any, Any, Receipt]:
        """On a thread, as in a plain `def` handler, leave out `await`."""
        ...
