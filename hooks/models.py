"""What the host asks of a language model, in no provider's dialect."""

from collections.abc import Callable
from typing import Any, Literal, Protocol

from .messages import Record

FailureKind = Literal["auth", "quota", "rate_limit", "overflow", "rejected", "unavailable", "broken_stream"]


class ToolCall(Record, frozen=True):
    id: str
    name: str
    arguments: str = "{}"
    """JSON as the model wrote it, which may be broken."""
    provider_state: dict[str, Any] | None = None


class Image(Record, frozen=True):
    mime_type: str
    data: bytes


class ChatMessage(Record, frozen=True):
    """One entry of a transcript."""

    role: Literal["user", "assistant", "tool"]
    content: str = ""
    images: tuple[Image, ...] = ()
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    is_error: bool = False
    provider_state: dict[str, Any] | None = None
    """What a provider needs replayed within a tool loop, such as signed thinking. Never shown."""
    stamp: str | None = None
    """When and where a user wrote it, and who. A plugin's provider gets it as a message just before."""
    is_relayed: bool = False
    """A model wrote this user message, perhaps at a stranger's word: a subagent's task or report, or a job's prompt."""


class ToolSchema(Record, frozen=True):
    name: str
    description: str
    parameters: dict[str, Any]


class Usage(Record, frozen=True):
    """Tokens. `input` includes those read from and written to a cache."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cost: float | None = None
    """In US dollars. `None` if it is unknown, or a part of it is."""
    is_estimate: bool = False
    """The host has guessed the tokens, or some of them, because the server gave no count."""

    @property
    def total(self) -> int:
        return self.input + self.output

    def __add__(self, other: "Usage") -> "Usage":
        costs = [part.cost for part in (self, other) if part.total or part.cost is not None]
        known = [cost for cost in costs if cost is not None]
        return Usage(
            self.input + other.input,
            self.output + other.output,
            self.cache_read + other.cache_read,
            self.cache_write + other.cache_write,
            sum(known) if known and known == costs else None,
            self.is_estimate or other.is_estimate,
        )


class ModelRequest(Record, frozen=True):
    model: str
    system_prompt: str
    messages: tuple[ChatMessage, ...]
    tools: tuple[ToolSchema, ...] = ()


class ModelReply(Record, frozen=True):
    message: ChatMessage
    """Holds tool calls only if they are safe to run, so never after a `length` stop."""
    stop: Literal["end", "length", "refusal"] = "end"
    usage: Usage | None = None
    request_id: str | None = None
    time_to_first_byte_ms: float | None = None


class Completion(Record, frozen=True):
    """The answer to `api.complete`."""

    text: str
    """Without any reasoning."""
    model: str
    """The name in the config of the model that answered, which may be a fallback."""
    usage: Usage
    stop: Literal["end", "length", "refusal"] = "end"


class ModelError(Exception):
    """A failed call, sorted by the provider's status. The text is for the log, never for a chat."""

    def __init__(
        self, kind: FailureKind, detail: str, *, retry_after: float | None = None, status: int | None = None
    ) -> None:
        super().__init__(detail)
        self.kind: FailureKind = kind
        self.retry_after = retry_after
        self.status = status
        """The HTTP status, if the request was turned down before any answer began."""

    @property
    def retryable(self) -> bool:
        return self.kind in ("rate_limit", "unavailable", "broken_stream")


class CapReached(ModelError):
    """A daily cap under `[limits]` forbids the call."""

    def __init__(self, detail: str) -> None:
        super().__init__("quota", detail)


class ModelProvider(Protocol):
    async def complete(self, request: ModelRequest, on_text: Callable[[str], object]) -> ModelReply:
        """Make one call, with no retries, passing visible text to `on_text` as it comes. Raises `ModelError`."""
        ...
