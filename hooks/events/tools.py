"""Events and results around tool calls and transcript writes."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from msgspec import Meta

from ..messages import Record
from ..models import ChatMessage

ApprovalDecision = Literal["allow-once", "allow-always", "deny"]
ApprovalResolution = Literal["allow-once", "allow-always", "deny", "timeout", "cancelled"]


class ApprovalRequest(Record, frozen=True):
    """Asks an owner before the tool runs. No answer means deny."""

    title: str
    description: str
    severity: Literal["info", "warning", "critical"] | None = None
    timeout_ms: Annotated[int, Meta(gt=0)] = 120_000
    """More than 600,000 counts as 600,000."""
    allowed_decisions: tuple[ApprovalDecision, ...] | None = None
    """All three by default."""
    on_resolution: Callable[[ApprovalResolution], object] | None = None
    """`cancelled`: the turn ended, or no owner could be asked. After a restart the handler runs again."""
    plugin_id: str | None = None
    """Set by the host."""


class BeforeToolCallEvent(Record, frozen=True):
    tool_name: str
    params: dict[str, Any]
    run_id: str | None = None
    tool_call_id: str | None = None


class BeforeToolCallResult(Record, frozen=True):
    params: dict[str, Any] | None = None
    """Replaces all the parameters."""
    block: bool = False
    block_reason: str | None = None
    require_approval: ApprovalRequest | None = None


class AfterToolCallEvent(BeforeToolCallEvent, frozen=True):
    result: str | None = None
    error: str | None = None
    duration_ms: float | None = None


class ResolveExecEnvEvent(Record, frozen=True):
    tool_name: str
    host: Literal["gateway"] = "gateway"
    """Commands run on the host's own machine."""
    session_key: str | None = None


class ToolResultPersistEvent(Record, frozen=True):
    message: ChatMessage
    tool_name: str | None = None
    tool_call_id: str | None = None
    is_synthetic: bool = False
    """The host wrote this result, for a tool that did not run to its end."""


class ToolResultPersistResult(Record, frozen=True):
    message: ChatMessage | None = None


class BeforeMessageWriteEvent(Record, frozen=True):
    message: ChatMessage
    session_key: str | None = None
    agent_id: str | None = None


class BeforeMessageWriteResult(Record, frozen=True):
    message: ChatMessage | None = None
    block: bool = False
    """Skips the write."""
