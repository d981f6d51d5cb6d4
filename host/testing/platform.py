"""What the simulated chat platforms share, so that one test can run on each."""

import contextlib
from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from ...hooks.messages import Button, InboundMessage
from .server import PATIENCE, SimulatedServer, until

FaultKind = Literal["rate_limit", "unavailable", "refused", "cut_before", "cut_after", "hang"]


@dataclass(frozen=True)
class Fault:
    """How one send or edit goes wrong. Only `cut_after` takes effect, and then loses its response."""

    kind: FaultKind
    retry_after: float = 1


@dataclass
class Upload:
    """A file that a simulated user attaches, or that the bot sent."""

    name: str
    mime_type: str
    data: bytes = b""
    url: str | None = None


@dataclass
class BotMessage:
    """One of the bot's messages, as a reader sees it now."""

    id: Any
    """A number, or a string on a platform that has such ids."""
    text: str
    thread: int | None = None
    reply_to: int | None = None
    buttons: list[Button] = field(default_factory=list[Button])
    upload: Upload | None = None
    raw: dict[str, Any] = field(default_factory=dict[str, Any])
    """The request that last wrote it, in the platform's own terms."""


@dataclass(eq=False)
class UserEvent:
    """Something that a user did, with what is known to recognize it by."""

    kind: Literal["message", "edit", "press", "reaction"]
    id: str | None = None
    text: str | None = None
    sender_id: str | None = None
    is_awaited: bool = False
    is_replayed: bool = False
    """Whether a bot that was away gets it when it comes back."""

    def likeness(self, message: InboundMessage, *, is_repeat: bool) -> int:
        """Zero if the message is another one."""
        kind = "press" if message.button is not None else "edit" if message.is_edit else "message"
        kind = "reaction" if message.reaction else kind
        if kind != self.kind or (is_repeat and kind != "message"):
            return 0
        has_id = self.id in (message.message_id, message.event_id)
        has_text = self.text == message.text and not is_repeat
        if has_id or has_text or self.id is None:
            return 1 + has_id + has_text + (self.sender_id == message.sender.id)
        return 0


class InTransit:
    """What users did that the host has yet to receive. A count would let one message pass for another."""

    def __init__(self) -> None:
        self._events: list[UserEvent] = []
        self._received_ids: set[str] = set()
        self.known_chats: set[str] = set()
        """The chats and threads from which the host has received a message."""

    @property
    def is_awaited(self) -> bool:
        return any(event.is_awaited for event in self._events)

    def add(self, event: UserEvent) -> None:
        self._events.append(event)

    @contextlib.contextmanager
    def awaiting(self) -> Generator[None]:
        """Wait for whatever is added in this block."""
        before = len(self._events)
        yield
        for event in self._events[before:]:
            event.is_awaited = True

    def arrived(self, message: InboundMessage) -> None:
        is_repeat = message.event_id in self._received_ids
        self._received_ids.add(message.event_id)
        if message.cursor is not None:
            self.known_chats.add(message.conversation.thread_id or message.conversation.chat_id)
        likeness = {event: event.likeness(message, is_repeat=is_repeat) for event in self._events}
        if any(likeness.values()):
            self._events.remove(max(likeness, key=likeness.__getitem__))  # of equals, the oldest

    def await_only_replayed(self) -> None:
        for event in self._events:
            event.is_awaited = event.is_replayed

    def clear(self) -> None:
        self._events.clear()


class SimulatedPlatform(SimulatedServer, ABC):
    """Chats are named by number. A user's direct chat has the user's number, and `group()` makes the others."""

    channel: ClassVar[str]

    def __init__(self) -> None:
        self.chats: defaultdict[int, dict[Any, BotMessage]] = defaultdict(dict)
        self.history: defaultdict[int, list[str]] = defaultdict(list)
        self.typing: defaultdict[int, int] = defaultdict(int)
        self.typing_now: set[int] = set()
        """The chats that show the sign, where a bot can take it away."""
        self.reactions: defaultdict[Any, set[str]] = defaultdict(set)
        """The bot's own, by message id."""
        self.commands: dict[str, str] = {}
        self.downloads = 0
        self.enforce_rate_limits = False
        """Whether sending faster than the real platform allows earns a 429."""
        self.rate_limited = 0
        self.fault_for: Callable[[int], Fault | None] = lambda chat: None
        """Asked before each send or edit, once the faults queued by `fail` are used up."""
        self.on_text: Callable[[int, str], None] = lambda chat, text: None
        self.in_transit = InTransit()
        self._faults: defaultdict[int, deque[Fault | None]] = defaultdict(deque)

    @property
    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """The keys under `[channels.<channel>]` that point an adapter here."""

    @property
    @abstractmethod
    def connected(self) -> bool:
        """Whether a bot is listening."""

    @property
    def is_received(self) -> bool:
        """Whether the host has stored or ignored all that is sure to reach it."""
        return not self.in_transit.is_awaited

    @abstractmethod
    def group(self) -> int:
        """Make a group that has the bot in it."""

    @abstractmethod
    def thread(self, group: int) -> int:
        """Make a forum topic or thread in a group."""

    @abstractmethod
    def say(
        self,
        user: int,
        text: str,
        *,
        chat: int | None = None,
        thread: int | None = None,
        mention: bool = False,
        reply_to: int | None = None,
        uploads: tuple[Upload, ...] = (),
        name: str | None = None,
        is_bot: bool = False,
    ) -> int:
        """Write as a user, and return the message's id. Several uploads make an album."""

    @abstractmethod
    def edit(self, message_id: int, text: str) -> None:
        """Edit a message from `say`."""

    @abstractmethod
    def press(self, user: int, label: str, *, chat: int | None = None) -> None:
        """Press the chat's newest button with this label."""

    def react(
        self, user: int, message_id: int, emoji: str, *, chat: int | None = None, remove: bool = False
    ) -> None:
        """Put a user's reaction on any message of the chat, or take it off."""
        raise NotImplementedError(f"the users of {type(self).__name__} cannot react")

    def fail(self, chat: int, *faults: Fault | FaultKind | None) -> None:
        """Make the chat's next sends or edits go wrong, in order. `None` lets one through."""
        self._faults[chat].extend(Fault(fault) if isinstance(fault, str) else fault for fault in faults)

    def messages(self, chat: int) -> list[BotMessage]:
        """The bot's messages that stand in a chat and its threads."""
        return list(self.chats[chat].values())

    def shown(self, chat: int) -> list[str]:
        return [message.text for message in self.chats[chat].values()]

    def ever_shown(self, chat: int) -> list[str]:
        """Every send, edit, caption and draft, including those since changed or deleted."""
        return list(self.history[chat])

    async def wait_for(self, chat: int, text: str, timeout: float = PATIENCE) -> BotMessage:
        """Wait for a message of the bot's that contains `text`."""
        try:
            return await until(
                lambda: next((m for m in self.messages(chat) if text in m.text), None), timeout
            )
        except AssertionError:
            raise AssertionError(f"chat {chat} never showed {text!r}; it shows {self.shown(chat)}") from None

    def _next_fault(self, chat: int) -> Fault | None:
        return self._faults[chat].popleft() if self._faults.get(chat) else self.fault_for(chat)

    def _show(self, chat: int, text: str) -> None:
        self.history[chat].append(text)
        self.on_text(chat, text)
