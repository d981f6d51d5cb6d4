"""What a turn is given, and what it gives back."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from ...hooks.dispatch import PayloadLike
from ...hooks.events import Trigger
from ...hooks.language import Text, _
from ...hooks.messages import InboundMessage
from ...hooks.pairing import Person
from ..config.schema import AgentSettings, ResetSettings
from ..models.health import TROUBLES, Health
from ..store.inbox import BackgroundTurn

TurnFailureKind = Literal[
    "blocked",  # by `before_agent_run`
    "unreadable",  # nothing in the message could be read
    "too_large",
    "misconfigured",
    "capped",
    "model",  # it failed, or its answer was empty
    "declined",
    "max_steps",
    "timed_out",
    "stopped",
    "deleted",  # its session, while it ran
    "crashed",
    "internal",
]


class TurnRequest(Struct, frozen=True, kw_only=True):
    """A message, with all that was decided about it before its turn."""

    run_id: str
    queue: str
    message: InboundMessage
    person: Person
    identity: str
    """Names the sender across linked accounts."""
    agent_id: str
    agent: AgentSettings
    session_key: str
    reset: ResetSettings
    group_prompt: str
    """What its group's rule adds to the system prompt."""
    history_tokens: int
    """The most of the history that it is shown. 0 is no limit but the model's."""
    workspace: Path
    is_owner: bool
    is_staff: bool
    is_private: bool
    """Whether the sender's private data and owner rights apply here."""
    is_shared: bool
    """Whether several people write in its session."""
    is_resumed: bool
    """Whether an earlier run has recorded steps."""
    trigger: Trigger
    background: BackgroundTurn | None

    @property
    def has_owner_rights(self) -> bool:
        return self.is_owner and self.is_private

    def may_choose(self, model_id: str | None) -> bool:
        return self.is_owner or model_id in (self.agent.model, *self.agent.offered_models)

    @property
    def shows_progress(self) -> bool:
        """Whether the chat sees the work as it goes, or only a final reply."""
        return self.background is None

    @property
    def is_mute(self) -> bool:
        return bool(self.background and self.background.is_mute)


class Failure(Struct, frozen=True):
    kind: TurnFailureKind
    reason: str
    """For people: the trace, the log and `agent_end`. Decide by `kind`."""


class TurnResult(Struct, frozen=True):
    reply: PayloadLike | None = None
    failure: Failure | None = None
    postscript: Text | None = None
    """A notice that follows the reply."""
    is_forgettable: bool = False
    """It had nothing to say, so the turn need not stay in the history."""
    waits_for: Sequence[Health] = ()
    """It failed only because these models are down, and can be resumed when one is back."""


class TurnFailed(Exception):
    """Ends the turn with `text` to the chat: the host's fixed words, unless it `quotes` a sender or a plugin."""

    def __init__(self, kind: TurnFailureKind, text: Text, reason: str, *, quotes: bool = False) -> None:
        super().__init__(reason)
        self.failure = Failure(kind, reason)
        self.text = text
        self.quotes = quotes


class ModelAway(TurnFailed):
    """Each model that could answer is down, for a reason that will pass."""

    def __init__(self, healths: Sequence[Health]) -> None:
        kind = healths[0].failure or "unavailable"
        super().__init__(
            "model", _("My model {trouble}.", trouble=TROUBLES[kind]), f"the model failed: {kind}"
        )
        self.healths = healths


class GateFailed(TurnFailed):
    """`before_agent_run` gave no verdict, which blocks the turn."""


class InputRefused(TurnFailed):
    """The provider refused what it was sent. Kept as history, that would fail every later turn too."""
