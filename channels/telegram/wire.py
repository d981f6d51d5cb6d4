"""The parts of Telegram's updates that are read. Every other field is skipped unparsed."""

from msgspec import Raw, Struct, field

_ABSENT = Raw()


class User(Struct):
    id: int
    is_bot: bool = False
    first_name: str = ""
    last_name: str = ""
    username: str | None = None


class Chat(Struct):
    id: int
    type: str
    title: str | None = None
    username: str | None = None


class Entity(Struct):
    type: str
    offset: int
    length: int
    user: User | None = None


class File(Struct):
    file_id: str
    file_size: int | None = None
    file_name: str | None = None
    mime_type: str | None = None
    width: int = 0


class TextQuote(Struct):
    text: str


class Message(Struct):
    message_id: int
    chat: Chat
    date: int = 0
    edit_date: int = 0
    from_: User | None = field(name="from", default=None)
    sender_chat: Chat | None = None
    message_thread_id: int | None = None
    is_topic_message: bool = False
    text: str = ""
    entities: tuple[Entity, ...] = ()
    caption: str = ""
    caption_entities: tuple[Entity, ...] = ()
    reply_to_message: "Message | None" = None
    quote: TextQuote | None = None
    media_group_id: str | None = None
    migrate_to_chat_id: int | None = None
    migrate_from_chat_id: int | None = None
    photo: tuple[File, ...] = ()
    document: File | None = None
    voice: File | None = None
    audio: File | None = None
    is_automatic_forward: bool = False
    forward_origin: Raw = _ABSENT
    forum_topic_created: Raw = _ABSENT
    animation: Raw = _ABSENT
    checklist: Raw = _ABSENT
    contact: Raw = _ABSENT
    dice: Raw = _ABSENT
    game: Raw = _ABSENT
    location: Raw = _ABSENT
    paid_media: Raw = _ABSENT
    poll: Raw = _ABSENT
    rich_message: Raw = _ABSENT
    sticker: Raw = _ABSENT
    story: Raw = _ABSENT
    video: Raw = _ABSENT
    video_note: Raw = _ABSENT


UNREADABLE = (
    *("animation", "checklist", "contact", "dice", "game", "location", "paid_media"),
    *("poll", "rich_message", "sticker", "story", "video", "video_note"),
)
"""What people can send but the bot cannot read. A message with no content at all is a service message."""


class CallbackQuery(Struct):
    id: str
    from_: User = field(name="from")
    message: Message | None = None
    data: str | None = None


class Numbered(Struct):
    update_id: int


class Update(Numbered):
    message: Message | None = None
    edited_message: Message | None = None
    callback_query: CallbackQuery | None = None


ALLOWED_UPDATES = ("message", "edited_message", "callback_query")
