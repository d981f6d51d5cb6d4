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


class Channel(Struct):
    id: str
    type: int = 0
    guild_id: str | None = None
    parent_id: str | None = None
    last_message_id: str | None = None

    @property
    def holds_messages(self) -> bool:
        """A forum holds only threads, and its `last_message_id` names the latest."""
        return self.type not in _FORUM_TYPES

    @property
    def thread_parent(self) -> str | None:
        """Any other channel's `parent_id` is its category."""
        return self.parent_id if self.type in _THREAD_TYPES else None


class Role(Struct):
    id: str
    tags: dict[str, Any] = {}


class Guild(Struct):
    id: str
    channels: tuple[Channel, ...] = ()
    threads: tuple[Channel, ...] = ()
    roles: tuple[Role, ...] = ()


class Ready(Struct):
    guilds: tuple[Guild, ...] = ()


class File(Struct):
    id: str
    url: str
    filename: str | None = None
    content_type: str | None = None
    size: int | None = None


class Sticker(Struct):
    name: str = ""


class Quoted(Struct):
    id: str = ""
    content: str = ""
    author: User | None = None


class Snapshot(Struct):
    message: Quoted


class Message(Struct):
    id: str
    channel_id: str
    author: User
    type: int = 0
    content: str = ""
    guild_id: str | None = None
    member: Member | None = None
    webhook_id: str | None = None
    nonce: str | int | None = None
    edited_timestamp: str | None = None
    mentions: tuple[User, ...] = ()
    mention_roles: tuple[str, ...] = ()
    attachments: tuple[File, ...] = ()
    embeds: tuple[Any, ...] = ()
    sticker_items: tuple[Sticker, ...] = ()
    poll: Any = None
    referenced_message: Quoted | None = None
    message_snapshots: tuple[Snapshot, ...] = ()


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


Event = Message | Interaction
