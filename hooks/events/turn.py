"""Events and results of an agent turn, from choosing the model to the final answer."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from ..messages import MediaKind, Record, ReplyPayload
from ..models import ChatMessage, FailureKind, ToolSchema, Usage


class AttachmentInfo(Record, frozen=True):
    kind: MediaKind
    mime_type: str | None = None


class BeforeModelResolveEvent(Record, frozen=True):
    prompt: str
    attachments: tuple[AttachmentInfo, ...] = ()


class BeforeModelResolveResult(Record, frozen=True):
    model_override: str | None = None
    provider_override: str | None = None


class Injection(Record, frozen=True):
    """Text that a plugin queued for a session's next turn."""

    plugin_id: str
    text: str
    placement: Literal["prepend_context", "append_context"] = "prepend_context"


class AgentTurnPrepareEvent(Record, frozen=True):
    prompt: str
    messages: tuple[ChatMessage, ...]
    queued_injections: tuple[Injection, ...] = ()


class AgentTurnPrepareResult(Record, frozen=True):
    prepend_context: str | None = None
    append_context: str | None = None
    has_outside_text: bool | None = None
    """The added context holds words that may be anyone's."""


class HeartbeatPromptContributionEvent(Record, frozen=True):
    session_key: str | None = None
    agent_id: str | None = None
    heartbeat_name: str | None = None


class HeartbeatPromptContributionResult(AgentTurnPrepareResult, frozen=True):
    pass


class BeforePromptBuildEvent(Record, frozen=True):
    prompt: str
    messages: tuple[ChatMessage, ...]
    system_prompt: str | None = None
    current_user_message: str | None = None


class BeforePromptBuildResult(Record, frozen=True):
    system_prompt: str | None = None
    """Replaces the system prompt."""
    prepend_context: str | None = None
    append_context: str | None = None
    prepend_system_context: str | None = None
    append_system_context: str | None = None
    tools_allow: tuple[str, ...] | None = None
    """Narrows the turn's tools to these names: caseless, with `*` globs. A malformed list allows none."""
    has_outside_text: bool | None = None
    """The added context holds words that may be anyone's."""


class BeforeAgentStartEvent(Record, frozen=True):
    prompt: str
    messages: tuple[ChatMessage, ...] = ()


class BeforeAgentStartResult(BeforePromptBuildResult, frozen=True):
    model_override: str | None = None
    provider_override: str | None = None


class BeforeAgentReplyEvent(Record, frozen=True):
    cleaned_body: str


class BeforeAgentReplyResult(Record, frozen=True):
    handled: bool
    reply: ReplyPayload | None = None
    """Without one, a handled turn is silent."""
    reason: str | None = None


class BeforeAgentRunEvent(Record, frozen=True):
    prompt: str
    messages: tuple[ChatMessage, ...]
    system_prompt: str | None = None
    channel_id: str | None = None
    account_id: str | None = None
    sender_id: str | None = None
    sender_is_owner: bool | None = None


class BeforeAgentRunResult(Record, frozen=True):
    outcome: Literal["pass", "block"]
    """A pass takes no other field."""
    reason: str | None = None
    """A block needs one. It is neither sent nor stored."""
    message: str | None = None
    """What the chat is told."""
    category: str | None = None
    metadata: dict[str, Any] | None = None
    plugin_id: str | None = None
    """Set by the host."""


class Retry(Record, frozen=True):
    instruction: str
    idempotency_key: str | None = None
    """Attempts are counted under this key; by default, under the instruction."""
    max_attempts: Annotated[int, Meta(ge=1)] | None = None
    """1 by default."""


class BeforeAgentFinalizeEvent(Record, frozen=True):
    session_id: str
    run_id: str | None = None
    provider: str | None = None
    model: str | None = None
    last_assistant_message: str | None = None
    messages: tuple[ChatMessage, ...] = ()


class BeforeAgentFinalizeResult(Record, frozen=True):
    action: Literal["continue", "revise", "finalize"] | None = None
    reason: str | None = None
    retry: Retry | None = None
    retries: tuple[Retry, ...] = ()
    """Set by the host: every revising handler's retry, in running order."""


class LlmInputEvent(Record, frozen=True):
    run_id: str
    session_id: str
    provider: str
    model: str
    prompt: str
    history_messages: tuple[ChatMessage, ...]
    system_prompt: str | None = None
    images_count: int = 0
    tools: tuple[ToolSchema, ...] = ()


class LlmOutputEvent(Record, frozen=True):
    run_id: str
    session_id: str
    provider: str
    model: str
    assistant_texts: tuple[str, ...]
    last_assistant: ChatMessage | None = None
    context_token_budget: int | None = None
    usage: Usage | None = None


class TransformLlmInputEvent(Record, frozen=True):
    messages: tuple[ChatMessage, ...]
    provider: str
    model: str


class TransformLlmInputResult(Record, frozen=True):
    messages: tuple[ChatMessage, ...] | None = None


class TransformLlmOutputEvent(Record, frozen=True):
    assistant_texts: tuple[str, ...]
    provider: str
    model: str
    last_assistant: ChatMessage | None = None


class TransformLlmOutputResult(Record, frozen=True):
    assistant_texts: tuple[str, ...] | None = None


class ModelCallStartedEvent(Record, frozen=True):
    run_id: str
    call_id: str
    provider: str
    model: str


class ModelCallEndedEvent(ModelCallStartedEvent, frozen=True):
    duration_ms: float
    outcome: Literal["completed", "error"]
    failure_kind: FailureKind | Literal["aborted"] | None = None
    time_to_first_byte_ms: float | None = None
    upstream_request_id_hash: str | None = None
    usage: Usage | None = None


class AgentEndEvent(Record, frozen=True):
    messages: tuple[ChatMessage, ...]
    success: bool
    run_id: str | None = None
    error: str | None = None
    duration_ms: float | None = None
