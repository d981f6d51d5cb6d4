"""Reads a reply from bytes as they come: server-sent events, or the plain JSON that some servers send."""

import re
import secrets
from collections.abc import Callable
from typing import Literal

import msgspec

from ...hooks.models import ModelError, ModelReply, ToolCall
from .failures import MALFORMED

Stop = Literal["end", "length", "refusal"]

MAX_EVENT_BYTES = 8 * 2**20
MAX_REPLY_CHARACTERS = 4 * 2**20
"""Text, reasoning and tool arguments together."""

# Escaped backslashes and whole pairs are matched too, so that neither is taken for half a pair.
_SURROGATES = re.compile(
    rb"\\\\|\\ud[89ab]..\\ud[c-f]..|(?P<high>\\ud[89ab]..)|(?P<low>\\ud[c-f]..)", re.IGNORECASE
)


class ReplyReader:
    """Does the framing and keeps the limits. A subclass knows one protocol's events."""

    def __init__(self, on_text: Callable[[str], object]) -> None:
        self.text: list[str] = []
        self.size = 0
        """What a subclass keeps beside `text`, in characters."""
        self.stop_reason: str | None = None
        self.ended = False
        self._on_text = on_text
        self._shown = 0
        self._is_json: bool | None = None
        self._line = bytearray()
        self._data: bytes | bytearray | None = None
        self._after_cr = False
        self._high_surrogate = b""

    def take_event(self, data: bytes | bytearray) -> None:
        raise NotImplementedError

    def take_whole(self, body: bytearray) -> None:
        raise NotImplementedError

    def reply(self) -> ModelReply:
        raise NotImplementedError

    def feed(self, chunk: bytes) -> None:
        """Take one read. All the text in it goes to `on_text` in one call."""
        if self._is_json is None:
            if not (chunk := chunk.lstrip(b"\xef\xbb\xbf \t\r\n")):
                return
            self._is_json = chunk[0] in b"{["
        if self._is_json:
            self._line += chunk
        elif chunk and not self.ended:
            try:
                self._take_lines(self._whole_lines(chunk))
            except MALFORMED as error:
                raise _broken(f"a malformed event: {error}") from None
            self._show()
        if len(self._line) + len(self._data or b"") > MAX_EVENT_BYTES:
            raise _too_large()

    def finish(self) -> ModelReply:
        """Call when no more bytes will come."""
        try:
            if self._is_json:
                self.take_whole(self._line)
            elif not self.ended:
                self._take_lines([bytes(self._line), b""])
        except MALFORMED as error:
            if self._is_json or not self.stop_reason:  # past the stop reason, only the usage is lost
                raise _broken(f"cut short or malformed: {error}") from None
        self._show()
        if not (self.stop_reason or (self.ended and self.size)):  # some servers only mark the end
            raise _broken("it ended without a stop reason")
        try:
            return self.reply()
        except MALFORMED as error:
            raise _broken(f"malformed: {error}") from None

    def _whole_lines(self, chunk: bytes) -> list[bytes]:
        lines = chunk.splitlines()
        if self._after_cr and chunk.startswith(b"\n"):  # the second half of a CRLF
            del lines[0]
        self._after_cr = chunk.endswith(b"\r")
        rest = b"" if chunk.endswith((b"\r", b"\n")) else lines.pop()
        if lines and self._line:
            lines[0] = bytes(self._line) + lines[0]
            self._line.clear()
        self._line += rest
        return lines

    def _take_lines(self, lines: list[bytes]) -> None:
        data = self._data
        for line in lines:
            if not line:
                if data and not data.isspace():
                    if len(data) > MAX_EVENT_BYTES:
                        raise _too_large()
                    try:
                        self.take_event(data)
                    except msgspec.DecodeError:
                        self._take_undecodable(data)
                data = None
                if self.ended:
                    break
            elif line[:5] == b"data:":
                if data is None:
                    data = line[5:]
                else:
                    data = data if isinstance(data, bytearray) else bytearray(data)
                    data += b"\n" + line[5:]
        self._data = data

    def _take_undecodable(self, data: bytes | bytearray) -> None:
        if data.strip() == b"[DONE]":
            self.ended = True
        else:
            self.take_event(_SURROGATES.sub(self._rejoin, data))

    def _rejoin(self, escape: re.Match[bytes]) -> bytes:
        """A server that counts in UTF-16 can end a delta in the middle of a character."""
        if escape["high"]:
            self._high_surrogate = escape["high"]
            return b""
        if escape["low"]:
            high = self._high_surrogate
            self._high_surrogate = b""
            return high + escape["low"] if high else rb"\ufffd"
        return escape[0]

    def _show(self) -> None:
        fresh = "".join(self.text[self._shown :])
        self._shown = len(self.text)
        self.size += len(fresh)
        if self.size > MAX_REPLY_CHARACTERS:
            raise ModelError("rejected", f"the reply is longer than {MAX_REPLY_CHARACTERS:,} characters")
        if fresh:
            self._on_text(fresh)


def new_call_id() -> str:
    """Nine letters and digits: the one form of id that every server takes."""
    return secrets.token_hex(5)[:9]


def add_call(calls: dict[str, ToolCall], call: ToolCall) -> str:
    """Keep a reply's call under an id of its own, and give that id. One that was sent twice runs once."""
    earlier = calls.get(call.id)
    if earlier and (earlier.name, earlier.arguments) == (call.name, call.arguments):
        return call.id
    if earlier or not call.id:
        call = msgspec.structs.replace(call, id=new_call_id())
    calls[call.id] = call
    return call.id


def _too_large() -> ModelError:
    return ModelError("rejected", f"an event of the reply is larger than {MAX_EVENT_BYTES:,} bytes")


def _broken(reason: str) -> ModelError:
    return ModelError("broken_stream", f"unreadable reply: {reason}")
