"""The fields of Discord's objects that the adapter reads. Converting to these checks their types."""

from typing import Any

from msgspec import Struct

_THREAD_TYPES = (10, 11, 12)
_FORUM_TYPES = (15, 16)


def snowflake_at(timestamp: float) -> int:
    """The lowest id that Discord could give out at this time."""
    return max(0, int(timestamp * 1000) - 1420070400000) << 22


def time_of(snowflake: str) -> float:
    return ((int(snowflake) >> 22) + 1420070400000) / 1000


class User(Struct):
    id: str
    username: str | None = None
    global_name: str | None = None
    bot: bool = False
    member: "Member | None" = None
    """Only where a message mentions them."""

    @property
    def shown_name(self) -> str | None:
        return (self.member and self.member.nick) or self.global_name or self.username


class Member(Struct):
    roles: tuple[str, ...] = ()
    nick: str | None = None
    user: User | None = None


class Application(Struct):
    id: str
    flags: int = 0

    @property
    def may_read_content(self) -> bool:
        """Verified and unverified applications each have their own flag."""
        return bool(self.flags & (1 << 18 | 1 << 19))


class Overwrite(Struct):
    id: str
    allow: str = "0"
    deny: str = "0"


class Channel(Struct):
    id: str
    type: int = 0
    guild_id: str | None = None
    parent_id: str | None = None
    last_message_id: str | None = None
    name: str | None = None
    permission_overwrites: tuple[Overwrite, ...] = ()

    @property
    def is_for_text(self) -> bool:
        return self.type in (0, 5, *_FORUM_TYPES)

    @property
    def holds_messages(self) -> bool:
        """A forum holds only threads, and its `last_message_id` names the latest."""
        return self.type not in _FORUM_TYPES

    @property
    def thread_parent(self) -> str | None:
        return self.parent_id if self.type in _THREAD_TYPES else None

    @property
    def category(self) -> str | None:
        return None if self.type in _THREAD_TYPES else self.parent_id


class Role(Struct):
    id: str
    name: str | None = None
    tags: dict[str, Any] = {}


class Guild(Struct):
    id: str
    name: str | None = None
    channels: tuple[Channel, ...] = ()
    threads: tuple[Channel, ...] = ()
    roles: tuple[Role, ...] = ()
    permissions: str = "0"
    """The bot's, in the list of its own guilds."""


class Ready(Struct):
    guilds: tuple[Guild, ...] = ()


class File(Struct):
    id: str
    url: str
    filename: str | None = None
    content_type: str | None = None
    size: int | None = None
    is_embedded: bool = False
    """Ours, for a picture in an embed or a gallery."""


class Sticker(Struct):
    name: str = ""


class Media(Struct):
    proxy_url: str | None = None


class Labelled(Struct):
    """An embed's author, field or footer, or a poll's question or answer."""

    name: str | None = None
    value: str | None = None
    text: str | None = None


class Embed(Struct):
    type: str | None = None
    title: str | None = None
    url: str | None = None
    description: str | None = None
    author: Labelled | None = None
    fields: tuple[Labelled, ...] = ()
    footer: Labelled | None = None
    image: Media | None = None
    thumbnail: Media | None = None


class Component(Struct):
    """A button, or a part of a layout. Some bots write all their text in these."""

    content: str | None = None
    label: str | None = None
    url: str | None = None
    name: str | None = None
    media: Media | None = None
    file: Media | None = None
    accessory: "Component | None" = None
    components: "tuple[Component, ...]" = ()
    items: "tuple[Component, ...]" = ()


class PollAnswer(Struct):
    poll_media: Labelled
    answer_id: int = 0


class AnswerCount(Struct):
    id: int
    count: int


class PollResults(Struct):
    answer_counts: tuple[AnswerCount, ...] = ()


class Poll(Struct):
    question: Labelled
    answers: tuple[PollAnswer, ...] = ()
    results: PollResults | None = None


class Content(Struct, kw_only=True):
    """What a reader sees of a message."""

    content: str = ""
    mentions: tuple[User, ...] = ()
    attachments: tuple[File, ...] = ()
    embeds: tuple[Embed, ...] = ()
    components: tuple[Component, ...] = ()
    sticker_items: tuple[Sticker, ...] = ()
    poll: Poll | None = None
    message_snapshots: "tuple[Snapshot, ...]" = ()


class Snapshot(Struct):
    message: Content


class Quoted(Content):
    id: str = ""
    author: User | None = None


class Reference(Struct):
    message_id: str | None = None


class Message(Content):
    id: str
    channel_id: str
    author: User
    type: int = 0
    guild_id: str | None = None
    member: Member | None = None
    webhook_id: str | None = None
    nonce: str | int | None = None
    edited_timestamp: str | None = None
    mention_roles: tuple[str, ...] = ()
    message_reference: Reference | None = None
    referenced_message: Quoted | None = None


class Edit(Message):
    """A message as it reads after a change."""


class Option(Struct):
    value: Any = ""


class InteractionData(Struct):
    name: str | None = None
    options: tuple[Option, ...] = ()
    custom_id: str | None = None


class Interaction(Struct):
    """A button press, which has a `message`, or else a slash command."""

    id: str
    token: str
    channel_id: str
    data: InteractionData
    guild_id: str | None = None
    member: Member | None = None
    user: User | None = None
    message: Quoted | None = None
    locale: str | None = None


class Emoji(Struct):
    id: str | None = None
    name: str | None = None


class Reaction(Struct):
    user_id: str
    channel_id: str
    message_id: str
    emoji: Emoji
    guild_id: str | None = None
    member: Member | None = None
    id: str = ""
    """Ours, since Discord gives a reaction none."""
    is_removed: bool = False
    """Ours."""


class Deletion(Struct):
    id: str
    channel_id: str
    guild_id: str | None = None


Event = Message | Interaction | Reaction | Deletion
