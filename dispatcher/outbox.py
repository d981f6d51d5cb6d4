"""A stored reply, and the storage that the lane needs."""

import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Literal, Protocol

from msgspec import Struct
from msgspec.structs import replace

from ..hooks.channel import Chunk
from ..hooks.events import RuntimeIdentity
from ..hooks.language import ENGLISH
from ..hooks.messages import Button, Conversation, Record, ReplyKind, ReplyPayload
from ..hooks.models import Usage
from ..hooks.sent import SendOutcome


class Payer(Record, frozen=True):
    """Whose usage something counts under."""

    identity: str
    has_own_cap: bool


class Origin(Record, frozen=True):
    """What a reply answers, for the send hooks' context and the trace."""

    trace_id: int | None = None
    session_key: str | None = None
    run_id: str | None = None
    message_id: str | None = None
    sender_id: str | None = None
    usage: Usage | None = None
    plugins: tuple[str, ...] = ()
    """The plugins whose own sends led to this one. None of them may send again because of it."""
    identity: RuntimeIdentity | None = None
    is_alert: bool = False
    """It tells an owner of a failure, so its own failure is told to nobody."""
    aside: Literal["trusted", "untrusted"] | None = None
    """Set where no turn of the chat's own session records it. Untrusted text may relay a stranger's words."""
    inbound_data: tuple[Conversation, dict[str, Any]] | None = None
    """The `channel_data` of the message that it answers, and where that was."""
    language: str = ENGLISH
    """Its reader's, for the host's own words in it and about it."""
    sequence: int | None = None
    """Its turn's number in the session."""
    has_outside_text: bool = False
    """A stranger's words may have asked for its links, so the platform must not fetch them for a preview."""
    entry: tuple[str, int] | None = None
    """For a model's answer: its session's id, and where its turn begins in the transcript."""
    agent_id: str = "main"
    """Whose workspace its files are in."""
    spoken_for: Payer | None = None
    """Set if a voice note is to follow the final reply."""
    caused_by: str | None = None
    """For a plugin's send: the key of the person whose message led to it, so that it is forgotten with them."""


class Handle(Record, frozen=True):
    """Marks a row whose outcome a plugin can ask for."""

    id: int
    """The row's own."""
    action: Literal["send", "edit", "delete", "react", "unreact"]
    subject: int | None = None
    """The id of the `send` that it is about."""
    message_id: str | None = None
    """In place of a subject, the platform's id of any message."""
    emoji: str = ""

    @property
    def shows(self) -> bool:
        return self.action in ("send", "edit")


class Posted(Record, frozen=True):
    """How a message with a handle stands in its chat."""

    plugin_id: str
    to: Conversation
    in_history: bool = False
    message_ids: tuple[str, ...] = ()
    version: int = 0
    """The id of the row that last changed it."""
    has_files: bool = False
    is_deleted: bool = False


class OutboundMessage(Record, frozen=True):
    """Raw until it has `chunks`: then it is cleared, and `payload` is what the stages and hooks made of it."""

    to: Conversation
    payload: ReplyPayload
    kind: ReplyKind = "final"
    origin: Origin = Origin()
    owes: tuple[str, ...] = ()
    """The stages and guards that it must pass."""
    hidden: tuple[str, ...] = ()
    """Credentials. The payload holds placeholders for them, and only the chunks hold the values."""
    is_apology: bool = False
    is_notice: bool = False
    """The payload was given as a `Notice`."""
    tag: str | None = None
    """The name under which its buttons can be removed later."""
    verbatim: tuple[str, ...] = ()
    """Consecutive lines of its text. If a guard changes one, it is sent with no way to answer it."""
    closes: str | None = None
    """Nothing is sent: the earlier messages with this tag lose their buttons."""
    chunks: tuple[Chunk, ...] | None = None
    aliases: tuple[str, ...] = ()
    """Those of its chunks' media that stand for a file under a new name."""
    handle: Handle | None = None

    @property
    def has_payload(self) -> bool:
        return not self.closes and (self.handle is None or self.handle.shows)

    @property
    def is_change(self) -> bool:
        """It acts on a message that is already in the chat."""
        return self.handle is not None and self.handle.action != "send"


class TaggedMessage(Record, frozen=True):
    """A platform message whose buttons are to be removed some day."""

    to: Conversation
    message_id: str
    bare: Chunk
    """How it reads without them."""


class Progress(Struct, omit_defaults=True):
    sent: int = 0
    """How many chunks are behind us."""
    message_id: str | None = None
    in_flight: bool = False
    """A send of the next chunk has begun, and its result is unknown. On disk before the send leaves."""
    doubts: int = 0
    """How many earlier sends of the next chunk may have worked."""
    first_tried: float = 0
    replaces: tuple[str, str] | None = None
    """The chat id and message id of the preview that the first chunk is edited into."""
    clearings: int = 0
    """How often a host has read it back raw and begun on its stages."""
    not_before: float = 0
    reason: str | None = None
    """Why it is waiting or held."""
    is_retried: bool = False
    """It is held because a guard failed, and the host still tries it again by itself."""
    message_ids: tuple[str, ...] = ()
    """Of the chunks that were sent."""


class OutboxItem(Struct):
    id: int
    queue: str
    state: Literal["queued", "held", "preview"]
    since: float
    progress: Progress
    message: OutboundMessage

    @property
    def key(self) -> str:
        """Names the next chunk to the platform, the same on every attempt."""
        return f"{self.id:x}-{self.progress.sent}"

    def hold(self, reason: str) -> None:
        """Take it out of the order, for the operator. The reason is saved with it."""
        self.state = "held"
        self.since = time.time()
        self.progress.reason = reason
        self.progress.replaces = None
        self.progress.is_retried = False


Speaker = Callable[[OutboxItem], Awaitable[str | None]]
"""Gives the path of a cleared row's voice note, or `None` if it has no words to say. Raises `NotSpoken`."""


class Handles(Protocol):
    async def posted(self, id: int) -> Posted | None: ...

    def keep(self, id: int, posted: Posted) -> Awaitable[object]: ...

    def settle(self, id: int, outcome: SendOutcome) -> Awaitable[object]: ...


class Outbox(Protocol):
    """Calls take effect in the order made, awaited or not. Awaiting one waits until it is on disk."""

    @property
    def handles(self) -> Handles: ...

    def new_item(self, queue: str, message: OutboundMessage, owes: tuple[str, ...] = ()) -> OutboxItem:
        """An item with its secrets masked, not yet saved. `owes` names the stages and guards that it must pass."""
        ...

    def save(self, row: OutboxItem) -> Awaitable[object]: ...

    def update(self, row: OutboxItem) -> Awaitable[object]:
        """As `save`, but it never adds the row."""
        ...

    async def move(self, row: OutboxItem) -> bool:
        """Save its state and progress. False if an operator has dropped it."""
        ...

    def save_progress(self, row: OutboxItem) -> Awaitable[object]: ...

    def remove(self, row: OutboxItem) -> Awaitable[object]: ...

    def keep_aside(self, row: OutboxItem) -> Awaitable[object]:
        """Keep what it said, as the guards left it, for its chat's history."""
        ...

    def forget_aside(self, row: OutboxItem) -> Awaitable[object]:
        """For a row with a handle: what its message said, unless the history has it by now."""
        ...

    def add_to_chain(self, to: Conversation, message_id: str) -> Awaitable[object]:
        """Remember that a reply to this message continues that chain."""
        ...

    def mark_private(self, to: Conversation, message_id: str) -> Awaitable[object]:
        """Remember that this message shows a credential, so that a quote of it is dropped."""
        ...

    def keep_buttons(self, to: Conversation, buttons: Sequence[Button], message_id: str) -> Awaitable[object]:
        """Remember that these were offered as commands, so that no others can be typed."""
        ...

    def keep_sent(self, row: OutboxItem, chunk: Chunk, message_id: str, seconds: float) -> Awaitable[object]:
        """Keep a chunk that the platform may yet report as not delivered."""
        ...

    def keep_answer(self, row: OutboxItem, to: Conversation) -> None:
        """Remember which messages show a model's answer, so that people can rate it."""

    def tag(self, to: Conversation, tag: str, message: TaggedMessage) -> Awaitable[object]: ...

    def untag(self, to: Conversation, tag: str, message: TaggedMessage) -> Awaitable[object]: ...

    def mark_unshown(self, to: Conversation, tag: str) -> Awaitable[object]:
        """The guards have cancelled the message with this tag, or changed its `verbatim` lines."""
        ...

    async def tagged(self, to: Conversation, tag: str) -> list[TaggedMessage]: ...


def with_channel_data(
    chunks: Sequence[Chunk], message: OutboundMessage, payload: ReplyPayload
) -> tuple[Chunk, ...]:
    # Plain text shows what somebody else wrote, such as the very address that a question asks about.
    if message.origin.has_outside_text or (payload.presentation and payload.presentation.plain):
        chunks = [replace(chunk, link_previews=False) for chunk in chunks]
    place, inbound_data = message.origin.inbound_data or (None, None)
    if place != message.to:
        inbound_data = None
    if not (inbound_data or payload.channel_data):
        return tuple(chunks)
    return tuple(
        replace(chunk, channel_data=chunk.channel_data or payload.channel_data, inbound_data=inbound_data)
        for chunk in chunks
    )


def placeholder(index: int) -> str:
    return f"⟦code{index + 1}⟧"


def conceal(text: str, hidden: tuple[str, ...]) -> str:
    for index, value in enumerate(hidden):
        text = text.replace(value, placeholder(index))
    return text


def reveal(text: str, hidden: tuple[str, ...]) -> str:
    for index, value in enumerate(hidden):
        text = text.replace(placeholder(index), value)
    return text
