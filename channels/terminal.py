"""A chat with whoever is at the terminal, or with a pipe."""

import asyncio
import re
import sys
import threading
import time
import uuid
from concurrent.futures import Future
from typing import Any, ClassVar, Protocol, TextIO

from msgspec.structs import replace

from ..hooks.channel import Chunk, Inbox, Refused
from ..hooks.messages import Conversation, InboundMessage, Sender
from .base import BaseChannel
from .formatting import Formatting

LOCAL = "local"
MAX_LINE = 1_000_000
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def _printable(text: str) -> str:
    """Disarm control sequences and direction overrides, one character for one, so that spans still fit."""
    return _UNPRINTABLE.sub("\ufffd", text)


class _Display(Protocol):
    async def read(self) -> str | None:
        """The next line, or `None` at the end of input."""

    async def show(self, chunk: Chunk) -> None: ...

    def preview(self, chunk: Chunk) -> None: ...


class _Pipe:
    def __init__(self) -> None:
        self._input: TextIO | None = None
        self._line: Future[str] | None = None

    async def read(self) -> str | None:
        # A daemon thread, because a blocked read cannot be cancelled and must not delay exit.
        if self._line is None:
            self._line = Future()
            self._line.set_running_or_notify_cancel()
            threading.Thread(target=self._read_line, args=(self._line,), daemon=True).start()
        line = await asyncio.wrap_future(self._line)
        self._line = None
        return line or None

    def _read_line(self, result: Future[str]) -> None:
        try:
            # Not `sys.stdin`, whose lock Python needs in order to exit.
            self._input = self._input or open(0, encoding="utf-8-sig", errors="replace", closefd=False)  # noqa: SIM115
            line = rest = self._input.readline(MAX_LINE + 2)
            while rest and not rest.endswith("\n") and len(line) > MAX_LINE:
                rest = self._input.readline(MAX_LINE)
        except OSError:  # input is closed
            line = ""
        result.set_result(line)

    async def show(self, chunk: Chunk) -> None:
        sys.stdout.buffer.write(f"{chunk.text}\n".encode(sys.stdout.encoding, "replace"))
        sys.stdout.buffer.flush()

    def preview(self, chunk: Chunk) -> None:
        pass


class TerminalChannel(BaseChannel):
    """`receive` returns at the end of input."""

    name: ClassVar[str] = "terminal"

    def __init__(self, account_id: str, settings: Any) -> None:
        super().__init__(account_id, settings)
        self._interactive = all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout))
        self.formatting = Formatting(
            markup="spans" if self._interactive else "plain",
            max_length=MAX_LINE,
            buttons_per_row=10,
            max_button_rows=10,
        )
        self._display: _Display = _Pipe()
        self._choices: dict[str, tuple[str, str]] = {}
        """By the number to type: a message's id and its button's data."""
        self._unstored: InboundMessage | None = None

    async def open(self, inbox: Inbox) -> None:
        if self._interactive:
            from .terminal_screen import Screen

            self._display = Screen()

    async def receive(self, inbox: Inbox, shard: int) -> None:
        inbox.report(healthy=True)
        while True:
            if self._unstored:
                await inbox.accept(self._unstored)
                self._unstored = None
            line = await self._display.read()
            if line is None:
                return
            if len(line.removesuffix("\n")) > MAX_LINE:
                print(f"Skipped a line of more than {MAX_LINE:,} characters.", file=sys.stderr)
            elif text := line.strip():
                self._unstored = self._message(text)

    def _message(self, text: str) -> InboundMessage:
        event_id = uuid.uuid4().hex
        message = InboundMessage(
            self.conversation(LOCAL), Sender(LOCAL), event_id, event_id, text, time.time()
        )
        if text in self._choices:
            carrier, data = self._choices[text]
            self._choices = {n: choice for n, choice in self._choices.items() if choice[0] != carrier}
            return replace(message, message_id=carrier, text="", button=data)
        if not text.startswith("/"):  # the talk has moved on, and a later "1" must not approve anything
            self._choices.clear()
        return message

    async def send(self, to: Conversation, chunk: Chunk, key: str) -> str:
        lines = [chunk.text] if chunk.text else []
        for button in (button for row in chunk.buttons for button in row):
            if button.url:
                lines.append(f"  {button.label}: {button.url}")
            else:
                number = str(max(map(int, self._choices), default=0) + 1)
                self._choices[number] = key, button.data or button.label
                lines.append(f"  [{number}] {button.label}")
        try:
            await self._display.show(_safe(replace(chunk, text="\n".join(lines))))
        except OSError as error:
            raise Refused(f"cannot write to the terminal: {error.strerror}") from None
        return key

    def can_draft(self, to: Conversation) -> bool:
        return self._interactive

    async def draft(self, to: Conversation, draft_id: int, chunk: Chunk) -> None:
        self._display.preview(_safe(chunk))


def _safe(chunk: Chunk) -> Chunk:
    spans = tuple(replace(span, detail=span.detail and _printable(span.detail)) for span in chunk.spans)
    return Chunk(_printable(chunk.text), spans)
