"""The fields of Matrix's events that the adapter reads. Converting to these checks their types."""

from typing import Any, NamedTuple

import msgspec
from msgspec import Struct, field

Json = dict[str, Any]

MESSAGE = "m.room.message"
ENCRYPTED = "m.room.encrypted"
REACTION = "m.reaction"
SEND_KEY = "replylane.key"
"""In the content of the bot's messages, so that history tells whether a send worked."""


class Event(Struct):
    event_id: str
    sender: str
    type: str
    origin_server_ts: int
    content: Json = {}
    state_key: str | None = None
    redacts: str | None = None
    unsigned: Json = {}

    @property
    def is_unreadable(self) -> bool:
        return self.type == ENCRYPTED and "ciphertext" in self.content

    def membership_of(self, user: str) -> str | None:
        """What this event changes it to. A new display name changes nothing."""
        if self.type != "m.room.member" or self.state_key != user:
            return None
        now = self.content.get("membership")
        return None if now == self.unsigned.get("prev_content", {}).get("membership") else now


class Reference(Struct):
    event_id: str


class Relation(Struct):
    rel_type: str | None = None
    event_id: str | None = None
    key: str | None = None
    is_falling_back: bool = False
    reply_to: Reference | None = field(default=None, name="m.in_reply_to")


class Mentions(Struct):
    user_ids: tuple[str, ...] = ()


class FileInfo(Struct):
    mimetype: str | None = None
    size: int | None = None


class FileKey(Struct):
    k: str


class EncryptedFile(Struct):
    url: str
    key: FileKey
    iv: str
    hashes: dict[str, str]


class Content(Struct):
    msgtype: str = ""
    body: str = ""
    formatted_body: str | None = None
    filename: str | None = None
    url: str | None = None
    file: EncryptedFile | None = None
    info: FileInfo | None = None
    geo_uri: str | None = None
    mentions: Mentions | None = field(default=None, name="m.mentions")
    relation: Relation | None = field(default=None, name="m.relates_to")
    new_content: "Content | None" = field(default=None, name="m.new_content")

    @property
    def thread(self) -> str | None:
        return self.relation.event_id if self.relation and self.relation.rel_type == "m.thread" else None


def content_of(event: Event) -> Content:
    return msgspec.convert(event.content, Content)


class Room(NamedTuple):
    name: str | None
    members: dict[str, str | None]
    """Display names by id, of those who have joined or are invited."""
    is_encrypted: bool


class Timeline(NamedTuple):
    events: list[Event]
    gap_end: str | None
    """Set if the server left earlier events out."""
    has_joined: bool


class Batch(NamedTuple):
    token: str
    timelines: dict[str, Timeline]
    invites: dict[str, bool]
    """Whether each is to a direct chat."""
    left: list[str]


class Page(NamedTuple):
    events: list[Event]
    next: str | None
