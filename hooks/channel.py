"""What a channel and the host ask of each other. Write one by subclassing `replylane.channels.BaseChannel`."""

import hashlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol, TypeVar

from .dispatch import Dispatcher, StageSpec
from .language import _
from .messages import Attachment, Button, Conversation, InboundMessage, Record, ReplyPayload
from .settings import Settings

T = TypeVar("T")

Style = Literal["bold", "italic", "strike", "spoiler", "code", "pre", "link", "quote"]

REPEAT_MARK = _(" (possible repeat)")
"""Appended to a chunk that is resent after an uncertain send. `render` leaves room for it, in any language."""
PRESS_COMMAND = "press"
"""With a button's `press_code`, it presses that button on a platform that has none."""

right_to_send: ContextVar[Callable[[], bool]] = ContextVar("right_to_send", default=lambda: True)
"""During a send: whether the host still holds the conversation. Ask it as close to the socket as you can."""


def press_code(data: str) -> str:
    return hashlib.sha256(data.encode(errors="replace")).hexdigest()[:8]


class NotSent(Exception):
    """Provably nothing was posted (no connection, 429, 5xx), so a retry cannot repeat it."""

    def __init__(self, reason: str, *, retry_after: float | None = None) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class Refused(Exception):
    """The platform will never take this message. Any other error means "uncertain"."""


class Unreachable(Refused):
    """Nothing can be sent to this chat (blocked bot, missing chat), so no notice is tried either."""


class MessageGone(Refused):
    """The message to edit no longer exists."""


class ChatMoved(NotSent):
    """The chat has a new id, such as a group that became a supergroup."""

    def __init__(self, chat_id: str) -> None:
        super().__init__(f"the chat moved to {chat_id}")
        self.chat_id = chat_id


class ChannelFailed(Exception):
    """Someone has to mend it (bad token, missing intent), so the host retries seldom. The message names the fix."""


class Span(Record, frozen=True):
    """A style over `text[start:end]`, in code points. `detail` is a link's URL or a code block's language."""

    style: Style
    start: int
    end: int
    detail: str | None = None


class Chunk(Record, frozen=True):
    """One platform message. With `media`, the text is its caption."""

    text: str = ""
    spans: tuple[Span, ...] = ()
    media: str | None = None
    """An http(s) URL, or the absolute path of a file that the host has checked."""
    buttons: tuple[tuple[Button, ...], ...] = ()
    reply_to_id: str | None = None
    plain: str | None = None
    """Where `text` is HTML or Markdown: the same words with no markup."""
    typed_buttons: tuple[Button, ...] = ()
    """Those that `text` offers as commands. The host sees to them."""
    channel_data: dict[str, Any] | None = None
    """The payload's."""
    inbound_data: dict[str, Any] | None = None
    """The `channel_data` of the message that this answers, in the same conversation."""
    link_previews: bool = True
    """If false, keep the platform from fetching its links, also after an edit. They may carry private data."""


class MediaFile(Record, frozen=True):
    data: bytes
    name: str
    mime_type: str


class Rate(Record, frozen=True):
    """At most `count` messages in any `seconds`."""

    count: int
    seconds: float
    refills: bool = False
    """For `Pacing.bot`: a burst of `count`, and then one more every `seconds / count`."""


class Pacing(Record, frozen=True):
    """The platform's send limits. Edits and drafts count as sends."""

    chat: Rate | None = None
    group: Rate | None = None
    """Applies beside `chat` where the chat is not a direct one."""
    bot: Rate | None = None
    counts_threads_apart: bool = False
    """Each thread has the `chat` limit to itself."""


class Finding(Record, frozen=True):
    """One line of `replylane doctor`."""

    level: Literal["ok", "warning", "error"]
    subject: str
    detail: str
    fix: str | None = None


class NamedIds(Record, frozen=True):
    """The ids that an account's settings name, each with its key, for `Channel.check_ids`."""

    groups: Mapping[str, str]
    """Where the bot is admitted."""
    chats: Mapping[str, str]
    """Any other places."""
    roles: Mapping[str, str]
    people: Mapping[str, str]
    """Where a role's id would match nobody."""


class WebhookRequest(Record, frozen=True):
    method: str
    headers: Mapping[str, str]
    """Names match in any case."""
    query: Mapping[str, str]
    body: bytes


class WebhookResponse(Record, frozen=True):
    status: int = 200
    body: str = ""
    content_type: str = "text/plain"


Endpoint = Callable[[WebhookRequest], Awaitable[WebhookResponse]]
WebhookHandler = Callable[[Mapping[str, str], bytes], Awaitable[int]]
"""Takes a POST's headers and body, and returns the HTTP status."""


class Inbox(Protocol):
    """The host, as one account's channel sees it."""

    @property
    def folder(self) -> Path:
        """A private folder of this account's, on this host alone, for a library that needs files."""
        ...

    async def accept(
        self, *messages: InboundMessage, checkpoints: Mapping[str, object] | None = None
    ) -> None:
        """Return once the messages are on disk; only then acknowledge them. Repeats are dropped.

        Calls take effect in the order in which they start. If it raises, offer the messages again later.
        `checkpoints`, such as a sync token, share the messages' commit. `None` as a value removes one.
        """

    async def chat_moved(self, old_chat_id: str, new_chat_id: str) -> None:
        """Move a chat's settings, history and jobs to its new id."""

    async def cursors(self) -> Mapping[Conversation, int]:
        """The highest `InboundMessage.cursor` accepted so far in each admitted conversation, latest first."""
        ...

    async def forget(self, conversation: Conversation) -> None:
        """Drop the cursor of a conversation that the bot can no longer read."""

    async def people_without_cursor(self) -> Mapping[str, float]:
        """The ids of admitted people whose direct chat has no cursor, each with when they were let in, or 0."""
        ...

    def admits_group(self, conversation: Conversation) -> bool:
        """Whether the bot answers in this group, or in this thread of one."""
        ...

    def lists_group(self, chat_id: str) -> bool:
        """Whether the config names this very chat under `groups`, or an owner has allowed it."""
        ...

    async def joined(self, group_id: str, name: str | None, by: str | None = None) -> None:
        """The bot was added to a group or server, by the sender `by`. Owners are asked about an unknown one."""

    async def left(self, group_id: str) -> None:
        """The bot was taken out of one, so an owner's word for it ends."""

    async def checkpoint(self, name: str, type: type[T]) -> T | None:
        """What `set_checkpoint` kept, on any host. A restored backup brings back none of its own."""

    async def set_checkpoint(self, name: str, value: object, seconds: float | None = None) -> None:
        """Keep a JSON value that says how far receiving has got. With `seconds`, it lapses."""

    def report(self, *, healthy: bool, detail: str = "") -> None:
        """Tell `replylane status` how receiving goes. Cheap enough to call after each poll."""

    def webhook(self, handler: WebhookHandler) -> str:
        """Serve `handler` on the host's HTTP server, and return its path there."""
        ...

    def serve(self, endpoint: Endpoint) -> str:
        """As `webhook`, for GET too and with a body in the answer, as a platform's challenge needs."""
        ...

    async def fetch(self, media: str, max_bytes: int) -> MediaFile:
        """The file behind `Chunk.media`, from public addresses only. Raises `Refused`, as `send` may."""
        ...

    async def delivery_failed(self, to: Conversation, message_id: str, reason: str) -> bool:
        """A message that `send` posted did not arrive. False if the host no longer has it, and so cannot hold it."""
        ...


class Channel(Protocol):
    """One account on one platform. Errors from sending are `NotSent`, `Refused`, or else uncertain."""

    name: ClassVar[str]
    settings_model: ClassVar[type[Settings]]
    """The channel's own keys under `[channels.<name>]`."""
    pacing: Pacing
    idempotent_for: float
    """Seconds for which sending under the same key cannot post twice. 0 if the platform has no such key."""
    can_edit: bool
    """With `edit` and `delete`, replies stream."""
    can_react: bool
    can_open_thread: bool
    gives_roles: bool
    """Whether its messages carry their sender's `role_ids`. If not, the host asks `roles_of`."""
    typing_lasts: float
    """Seconds for which one `typing` call shows. 0 if the platform has no indicator."""
    can_stop_typing: bool
    command_prefix: str
    """Starts a command, beside `/`, which some apps keep for themselves."""
    may_fail_for: float
    """Seconds after a send in which `Inbox.delivery_failed` may follow. The host keeps the message that long."""
    group_type: Literal["group", "channel"]
    """The `chat_type` that it gives to messages outside direct chats."""
    shards: int
    """How many `receive` calls together cover the account. Several hosts share them out."""

    def __init__(self, account_id: str, settings: Any) -> None: ...

    async def open(self, inbox: Inbox) -> None:
        """Get ready to send, or raise `ChannelFailed`. After any other error, the host tries again."""

    async def receive(self, inbox: Inbox, shard: int) -> None:
        """Feed the inbox until cancelled. After an error other than `ChannelFailed`, the host calls again."""

    async def close(self) -> None:
        """Let go of connections here, since sends go on for a moment after `receive` is cancelled."""

    def render(self, payload: ReplyPayload) -> list[Chunk]:
        """Format and split a payload. The same payload always gives the same chunks."""
        ...

    def is_group(self, to: Conversation) -> bool:
        """Whether `pacing.group` applies."""
        ...

    async def send(self, to: Conversation, chunk: Chunk, key: str) -> str:
        """Post once, with no retries, and return the message id. `key` (25 characters at most) names the chunk."""
        ...

    async def find(self, to: Conversation, chunk: Chunk, key: str, since: float) -> str | None:
        """The id of a send that may have worked at time `since`. Asked once `idempotent_for` has passed."""

    async def edit(self, to: Conversation, message_id: str, chunk: Chunk) -> None:
        """Replace a message's text and buttons. An edit that changes nothing succeeds."""

    async def delete(self, to: Conversation, message_id: str) -> None:
        """A message that is already gone counts as deleted."""

    async def react(self, to: Conversation, message_id: str, emoji: str, *, remove: bool = False) -> None:
        """Put the bot's reaction on anyone's message, or take it off. Safe to repeat. It may replace an earlier one."""

    def can_draft(self, to: Conversation) -> bool:
        """Whether previews here use `draft`, and not a message that is edited."""
        ...

    async def draft(self, to: Conversation, draft_id: int, chunk: Chunk) -> None:
        """Show text that is no message and goes by itself. An empty chunk withdraws it."""

    async def typing(self, to: Conversation) -> None: ...

    async def stop_typing(self, to: Conversation) -> None: ...

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        """Raise `Refused`, with words fit for the sender, if the file is too large or gone."""
        ...

    async def opening_post(self, thread: Conversation) -> InboundMessage | None:
        """The message with which a thread began, if the platform can fetch it."""

    async def open_thread(self, thread: Conversation, title: str) -> None:
        """Start it from the message whose id is its `thread_id`. One that exists already counts as opened."""

    def parent_ids(self, chat_id: str) -> Sequence[str]:
        """What holds a chat, narrowest first, such as its category and its server. Rules can name these.

        For a role's id, give its server, and the role then counts in the account's `allow_from`.
        """
        ...

    async def roles_of(self, group_id: str, user_id: str) -> Sequence[str]:
        """A member's role ids. `group_id` is the last of a chat's `parent_ids`, or else its own."""
        ...

    async def leave(self, group_id: str) -> None:
        """Take the bot out of a group or server. One that it is not in counts as left."""

    async def direct_chat(self, user_id: str) -> Conversation:
        """The conversation in which the bot writes to this user alone."""
        ...

    async def set_commands(self, commands: Mapping[str, str]) -> None:
        """Show these command names and descriptions in the platform's menu."""

    async def set_menus(
        self, commands: Mapping[str, str], language: str, translations: Mapping[str, Mapping[str, str]]
    ) -> None:
        """`commands` are in `language`. Define this in place of `set_commands` to have a menu for each language."""
        await self.set_commands(commands)

    def invite_link(self, code: str) -> str | None:
        """A link that makes whoever opens it send `/start <code>` to the bot."""

    async def message_link(self, conversation: Conversation, message_id: str) -> str | None:
        """A link that opens this message of a group for its members."""

    def prepare_dispatch(self, dispatcher: Dispatcher, message: InboundMessage) -> None:
        """Called before a message is answered, to append stages for that answer alone."""

    def stages(self) -> Sequence[StageSpec]:
        """Before-deliver stages for everything that this channel sends."""
        ...

    async def check(self, *, hears_all_in_groups: bool) -> list[Finding]:
        """Test the account against the live platform for `replylane doctor`, without `open`."""
        ...

    async def check_ids(self, ids: NamedIds) -> list[Finding]:
        """As `check`: whether each id names what it should, and the bot has the rights that it needs there."""
        ...
