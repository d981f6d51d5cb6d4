"""What a simulated user can put in a message besides text and uploads. Give one to `say` as `content`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .platform import Upload


@dataclass
class Forward:
    """The message's text and uploads were first written by `source`, whom Discord does not name."""

    source: str = "Someone"


@dataclass
class Link:
    """`words`, which must be in the text, lead to `url`."""

    words: str
    url: str


@dataclass
class Mention:
    """`@name`, which must be in the text, means this user."""

    user: int
    name: str


@dataclass
class Poll:
    question: str
    options: Sequence[str]


@dataclass
class Sticker:
    """Telegram gives a sticker's emoji, and Discord its name."""

    emoji: str


@dataclass
class Embed:
    """Discord only."""

    title: str
    description: str = ""
    fields: Mapping[str, str] = field(default_factory=dict[str, str])
    image: Upload | None = None


@dataclass
class Location:
    """Telegram only. With a title, it is a venue."""

    latitude: float
    longitude: float
    title: str | None = None
    address: str = ""


@dataclass
class Contact:
    """Telegram only."""

    name: str
    phone: str


@dataclass
class VideoNote:
    """Telegram only."""

    data: bytes


@dataclass
class Video:
    """Telegram only: a video or a GIF, with the still that the platform makes of it."""

    still: Upload
    is_gif: bool = False


@dataclass
class Rich:
    """Telegram only: a rich message's blocks, as the Bot API writes them."""

    blocks: Sequence[Mapping[str, Any]]


Content = Forward | Link | Mention | Poll | Sticker | Embed | Location | Contact | Video | VideoNote | Rich
