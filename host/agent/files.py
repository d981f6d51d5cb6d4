"""A session's attachments during one turn: which the model has in view, and which may stay afterwards."""

import time
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from ...hooks.models import ChatMessage, Image
from ...hooks.tracing import note
from ..config.schema import RetentionSettings
from ..store.attachments import AttachmentTables, KeptFile, Part
from ..store.sessions import Session

TOOL = "read_attachment"
RECENT_TURNS = 5
RECENT_PICTURES = 10
NOT_SHOWN = "[An image, no longer shown]"


class NewFile(NamedTuple):
    about: KeptFile
    original: bytes
    text: str
    images: Sequence[Image]


def _hidden_mark(file: KeptFile) -> str:
    return f"{NOT_SHOWN} (attachment {file.number})"


def _unquoted(text: str) -> str:
    return text.replace("\n> ", "\n")


class TurnFiles:
    def __init__(self, tables: AttachmentTables, session: Session, run_id: str) -> None:
        self._tables = tables
        self._session = session
        self._run_id = run_id
        self.known: list[KeptFile] = []
        """What the turn can reach in the store, oldest first."""
        self.unchecked: list[NewFile] = []
        """Read, but not stored, since `before_agent_run` has yet to pass them."""
        self.bytes_taken = 0
        self.tokens_taken = 0
        self.tool_images: list[Image] = []
        """What the running tool shows with its result."""
        self._texts: dict[int, str] = {}
        """Of this turn's files."""
        self._in_view: dict[int, list[Image]] = {}

    def next_number(self) -> int:
        self._session.attachments += 1
        self._session.attached_at = time.time()
        return self._session.attachments

    async def load(self, retention: RetentionSettings, *, is_resumed: bool) -> None:
        session = self._session
        if is_resumed or time.time() - session.attached_at < retention.attachment_days * 86400:
            self.known = await self._tables.of_session(session.id, self._run_id if is_resumed else "")
        for file in self.known:
            if is_resumed and file.run_id == self._run_id:
                session.attachments = max(session.attachments, file.number)
                session.attached_at = time.time()
                self._texts[file.number] = await self.text_of(file) or ""

    async def recall_pictures(self, history: Sequence[ChatMessage], most: int) -> None:
        """Fetch those of the latest turns, for questions that follow them."""
        room = min(most, RECENT_PICTURES)
        for file in reversed(self.known):
            is_recent = self._session.turns - file.turn <= RECENT_TURNS
            fits = 0 < len(file.checksums) <= room
            if is_recent and fits and any(_hidden_mark(file) in message.content for message in history):
                data = await self.read(file, "pictures")
                if data:
                    self._in_view[file.number] = msgspec.msgpack.decode(data, type=list[Image])
                    room -= len(file.checksums)

    def forget_pictures(self) -> None:
        self._in_view.clear()

    def with_pictures(self, history: Sequence[ChatMessage]) -> Sequence[ChatMessage]:
        if not self._in_view:
            return history
        messages = list(history)
        for file in (each for each in self.known if each.number in self._in_view):
            for at, message in enumerate(messages):
                if message.role == "user" and _hidden_mark(file) in message.content:
                    content = message.content.replace(
                        _hidden_mark(file), f"[Image: attachment {file.number}]"
                    )
                    images = (*message.images, *self._in_view[file.number])
                    messages[at] = replace(message, content=content, images=images)
                    break
        return messages

    def needs_tool(self, history: Sequence[ChatMessage]) -> bool:
        """Whether any file holds more than the model has before it."""

        def has_more(file: KeptFile) -> bool:
            is_new = file.run_id == self._run_id
            pictures_seen = len(file.checksums) if is_new or file.number in self._in_view else 0
            if file.shown < file.characters or pictures_seen < file.picture_count:
                return True
            return bool(file.characters) and not (is_new or any(file.heading in m.content for m in history))

        return any(map(has_more, self.known)) or any(has_more(new.about) for new in self.unchecked)

    async def store(self, files: Sequence[NewFile]) -> None:
        for file in files:
            parts: dict[Part, bytes] = {"original": file.original}
            if file.text:
                parts["text"] = file.text.encode()
            if file.images:
                parts["pictures"] = msgspec.msgpack.encode(file.images)
            self._texts[file.about.number] = file.text
            await self._tables.add(self._session, file.about, parts)
            self.known.append(file.about)

    async def read(self, file: KeptFile, part: Part) -> bytes | None:
        return await self._tables.read(self._session.id, file.number, part)

    async def text_of(self, file: KeptFile) -> str | None:
        data = await self.read(file, "text")
        return None if data is None else data.decode()

    def marks_for(self, step: ChatMessage) -> list[str]:
        """The lines that stand for a message's images in the transcript."""
        checksums = [zlib.crc32(image.data) for image in step.images]
        marks: list[str] = []
        for file in self._own() if step.role == "user" else ():
            if file.checksums and set(file.checksums) <= set(checksums):
                marks.append(_hidden_mark(file))
                checksums = _without(checksums, file.checksums)
        return marks + [NOT_SHOWN] * len(checksums)

    def fit_to_keep(self, entries: Sequence[ChatMessage], guard: Callable[[str], bool] | None) -> list[int]:
        """The numbers of the files that tell nothing which a hook has kept out of these stored messages.

        `guard` asks that hook about the whole of a long file. It cannot judge one that was not read.
        """
        if not self._texts:
            return []
        stored = _unquoted("\n".join(entry.content for entry in entries if entry.role == "user"))

        def is_fit(file: KeptFile) -> bool:
            text = self._texts[file.number]
            traces = [file.heading, text[: file.shown], _hidden_mark(file) if file.checksums else ""]
            if file.has_secret or not all(_unquoted(trace) in stored for trace in traces):
                return False
            return guard is None or (not file.is_unread and (file.shown == len(text) or guard(text)))

        return [file.number for file in self._own() if is_fit(file)]

    def settle(self, fit: Sequence[int], retention: RetentionSettings) -> bool:
        """Delete this turn's other files. Gives whether any was kept out."""
        if not self._texts:
            return False
        for file in self._own():
            if file.number not in fit:
                note("attachment", file.attachment.kind, "not kept: the transcript may not hold all of it")
        kept = fit if retention.attachment_days else ()
        self._tables.keep(self._session, kept, retention.attachment_bytes, retention.attachment_total_bytes)
        return len(kept) < len(self._texts)

    def _own(self) -> list[KeptFile]:
        return [file for file in self.known if file.number in self._texts]


def _without(values: list[int], unwanted: Sequence[int]) -> list[int]:
    """Each unwanted value takes out one of its kind, since the same picture can be sent twice."""
    return list((Counter(values) - Counter(unwanted)).elements())


def pictures_after_results(messages: Sequence[ChatMessage]) -> Sequence[ChatMessage]:
    """Most servers take no image in a tool's result, so a message with them follows the results."""
    if not any(message.images and message.role == "tool" for message in messages):
        return messages
    result: list[ChatMessage] = []
    images: tuple[Image, ...] = ()
    for message, following in zip(messages, [*messages[1:], None], strict=True):
        if message.role == "tool":
            images += message.images
            message = replace(message, images=())
        result.append(message)
        if images and not (following and following.role == "tool"):
            result.append(ChatMessage("user", "[The pictures from the tool's result]", images))
            images = ()
    return result
