"""A turn that nobody typed."""

from typing import Literal

from ...hooks.events import Trigger
from ...hooks.messages import Conversation, Record


class Errand(Record, frozen=True):
    """What sets a turn that nobody typed apart from a message."""

    kind: Literal["cron", "heartbeat", "subagent", "announce"]
    id: str
    """The schedule or the child run."""
    agent_id: str | None = None
    session_key: str | None = None
    """By default, the conversation's own session."""
    tools: tuple[str, ...] | None = None
    """The most that it may use: the tools of the turn that set it going."""
    is_mute: bool = False
    """It may not use the `message` tool."""
    hears: str | None = None
    """The child run whose report it brings."""
    reply_to: Conversation | None = None
    """Where its answer goes, if not to its own chat."""

    @property
    def trigger(self) -> Trigger:
        return self.kind if self.kind in ("cron", "heartbeat") else "user"
