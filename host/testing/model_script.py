"""What a test tells the simulated model, and what it reads back."""

import asyncio
from collections.abc import Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct

from ...hooks.models import ChatMessage, ToolCall, Usage


class Answer(Struct, frozen=True):
    text: str = ""
    deltas: Sequence[str] = ()
    """The text in these pieces, instead of `text`. Without `gap` or `hold`, they arrive in one read."""
    tool_calls: Sequence[ToolCall] = ()
    reasoning: str = ""
    stop: Literal["end", "length", "refusal"] = "end"
    usage: Usage | None = None
    """By default, counted from the request and the text."""
    delay: float = 0
    """Seconds before the response starts."""
    gap: float = 0
    """Seconds after each delta."""
    hold: asyncio.Event | None = None
    """Pauses the answer, once `hold_after` deltas are out, until it is set."""
    hold_after: int = 1
    cut: bool = False
    """Ends the stream after the deltas, with no stop reason."""
    status: int = 200
    error: str = ""
    """The message of a failing `status`. With status 200, an error event that follows the deltas."""
    retry_after: float | None = None
    stream: bool = True
    """False answers with plain JSON, whatever was asked."""
    raw: bytes | None = None
    """The exact body to send."""

    @property
    def pieces(self) -> Sequence[str]:
        return self.deltas or ([self.text] if self.text else [])


def call(name: str, /, **arguments: Any) -> ToolCall:
    """A tool call for `Answer.tool_calls`. For broken arguments, write `ToolCall("", name, "{oops")`."""
    return ToolCall("", name, msgspec.json.encode(arguments).decode())


class SeenRequest(Struct, frozen=True):
    """A request in one form, whichever protocol carried it."""

    protocol: Literal["openai", "openai-responses", "anthropic"]
    model: str
    system: str
    messages: list[ChatMessage]
    tools: list[str]
    raw: dict[str, Any]
    stamps: tuple[str, ...] = ()
    """The lines that say when, where and by whom each user message was sent. `messages` leaves them out."""

    @property
    def prompt(self) -> str:
        """The last user message. User messages in a row arrive as one, with a blank line between."""
        return next((message.content for message in reversed(self.messages) if message.role == "user"), "")

    @property
    def tool_results(self) -> list[str]:
        return [message.content for message in self.messages if message.role == "tool"]

    @property
    def tokens(self) -> int:
        size = len(self.system) + (len(msgspec.json.encode(self.raw["tools"])) if self.tools else 0)
        size += sum(map(len, self.stamps))
        for message in self.messages:
            size += len(message.content) + sum(len(made.arguments) for made in message.tool_calls)
        count = -(-size // 4)
        # The host takes a round count for a sign of a cut prompt, and sends a request of its own to check.
        # The date is in the prompt, so that would use up a test's scripted answer on some days only.
        return count + 2 if count % 1024 in (0, 1023) else count


class Recording(Struct, frozen=True):
    """A file that was sent for transcription."""

    name: str
    mime_type: str
    data: bytes


class Refusal(Exception):
    def __init__(self, status: int, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.message = message
        self.code = code
