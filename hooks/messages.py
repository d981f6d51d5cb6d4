"""What comes in from a chat, and what goes out to one."""

from typing import Any, Literal

from msgspec import Struct

ChatType = Literal["direct", "group", "channel"]
ReplyKind = Literal["tool", "block", "final"]
MediaKind = Literal["image", "audio", "video", "document", "other"]

CHOICE = "say:"
"""Starts the data of a button that stands for typing the rest."""


class Record(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The base of every value that plugins see: frozen, and convertible to and from JSON."""


class Conversation(Record, frozen=True):
    """Where messages are exchanged: a direct chat, a group, or one thread in a group.

    A forum topic and a Discord thread both keep their parent in `chat_id`, so access rules follow the parent.
    """

    channel: str
    account_id: str
    chat_id: str
    thread_id: str | None = None
    chain_id: str | None = None
    """Names a chain of replies that has a history of its own. The platform knows no such place."""

    @property
    def key(self) -> str:
        chat = f"{self.channel}:{self.account_id}:{self.chat_id}"
        return chat + self.part

    @property
    def part(self) -> str:
        """What follows the chat in a key."""
        thread = "" if self.thread_id is None else f":thread:{self.thread_id}"
        return thread if self.chain_id is None else f"{thread}:chain:{self.chain_id}"


class Sender(Record, frozen=True):
    """Only `id` is vouched for by the platform. The sender chose the names."""

    id: str
    name: str | None = None
    username: str | None = None
    is_bot: bool = False
    role_ids: tuple[str, ...] = ()
    language: str | None = None
    """The language of their app, such as `de` or `pt-BR`, where the platform gives it."""


class Attachment(Record, frozen=True):
    """Inbound media, not yet downloaded. `ref` means something to its channel alone, and holds no secret."""

    kind: MediaKind
    ref: str
    mime_type: str | None = None
    name: str | None = None
    size: int | None = None


class Quote(Record, frozen=True):
    """The message that a sender replied to."""

    message_id: str
    text: str = ""
    author: str | None = None
    from_self: bool = False
    attachments: tuple[Attachment, ...] = ()


class Reaction(Record, frozen=True):
    """How one person changed their reactions to a message. Each is an emoji, or a platform's id for a custom one."""

    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()


class InboundMessage(Record, frozen=True):
    """A message, an edit of one, a button press, or a reaction."""

    conversation: Conversation
    sender: Sender
    message_id: str
    event_id: str
    """The same each time the platform repeats this event, and unique within the account for ever."""
    text: str = ""
    """What was typed, and in words whatever else is no file: a forward, a link, an embed, a place, a poll."""
    timestamp: float | None = None
    chat_type: ChatType = "direct"
    was_mentioned: bool = False
    """In a group: the bot was mentioned, replied to, or named in a command."""
    attachments: tuple[Attachment, ...] = ()
    quote: Quote | None = None
    album_id: str | None = None
    """Messages that share it arrive apart but make one turn."""
    is_edit: bool = False
    button: str | None = None
    """The `data` of the button that was pressed; `message_id` is then the message that carries it."""
    cursor: int | None = None
    """For a channel that catches up from history: this message's position. See `Inbox.cursors`."""
    channel_data: dict[str, Any] | None = None
    chat_name: str | None = None
    """A group's name, with that of its thread or server."""
    bot_name: str | None = None
    """How `text` names the bot, if it does."""
    is_forward: bool = False
    is_cut: bool = False
    """Its text fills the platform's limit, so the sender's next message may go on in the middle of a word."""
    reaction: Reaction | None = None
    """`message_id` is then the message that was reacted to. A reaction starts no turn."""
    is_deleted: bool = False
    """With `is_edit`: the message is gone, so it leaves its group's talk. `sender` may be empty."""
    has_outside_text: bool = False
    """`text` holds words that the sender did not write, such as a link's preview. A forward need not say so."""

    @property
    def is_group(self) -> bool:
        return self.chat_type != "direct"


class Button(Record, frozen=True):
    """Opens `url`, or sends `data` (at most 64 bytes) back as a press."""

    label: str
    data: str | None = None
    url: str | None = None


class Presentation(Record, frozen=True):
    buttons: tuple[tuple[Button, ...], ...] = ()
    """Rows of buttons, under the payload's last message."""
    plain: bool = False
    """Show the text exactly as it is: Markdown, reasoning tags and control tokens mean nothing in it."""


class ReplyPayload(Record, frozen=True):
    """One reply, whole: the lane splits it after every stage and hook has seen it."""

    text: str | None = None
    media_url: str | None = None
    """An http(s) URL, or the path of a file in the workspace."""
    media_urls: tuple[str, ...] = ()
    reply_to_id: str | None = None
    is_error: bool = False
    presentation: Presentation | None = None
    channel_data: dict[str, Any] | None = None
    trusted_local_media: bool = False
    """Its maker vouches for its local files, so they may lie outside the workspace. Hooks cannot see or grant it."""

    @property
    def media(self) -> tuple[str, ...]:
        return (self.media_url, *self.media_urls) if self.media_url else self.media_urls


def is_url(media: str) -> bool:
    """Any other item of a payload's media names a local file."""
    return media.lower().startswith(("http://", "https://"))
