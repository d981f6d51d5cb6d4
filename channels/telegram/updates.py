"""Turns Telegram's updates into the host's messages."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

from telegram import CallbackQuery, Message, Update, User

from ...hooks.messages import Attachment, Conversation, InboundMessage, Quote, Sender
from .decoding import has_field

MAX_DOWNLOAD = 20 * 2**20
PHOTO_TYPES = ("image/jpeg", "image/png", "image/webp")
_FILES = ("photo", "voice", "audio", "document")
_UNREADABLE = (
    *("animation", "checklist", "contact", "dice", "game", "location", "paid_media"),
    *("poll", "rich_message", "sticker", "story", "video", "video_note"),
)
"""What people can send but the bot cannot read. A message with no content at all is a service message."""


@dataclass(frozen=True)
class UpdateParser:
    """Event ids leave `update_id` out: it can restart lower, and another bot's token repeats it."""

    bot_id: int
    username: str
    conversation: Callable[[int, int | None], Conversation]

    def parse(self, update: Update) -> InboundMessage | None:
        """`None` for whatever is not someone speaking to this bot."""
        if message := update.message or update.edited_message:
            return self._message(message, is_edit=update.message is None)
        return self._press(update.callback_query) if update.callback_query else None

    def _message(self, message: Message, *, is_edit: bool) -> InboundMessage | None:
        sender = _sender(message)
        written = _text(message)
        attachment = None if message.text else _attachment(message)
        # An edit without text is a live location that moved, or the like.
        if sender is None or not (written or (attachment and not is_edit)):
            return None
        direct = message.chat.type == "private"
        if message.is_automatic_forward or (not direct and self._commands_another_bot(message)):
            return None
        text, mentioned = self._without_own_name(message)
        if written and has_field(message, "forward_origin"):
            # Someone else's words are no command and no mention.
            text = f"[Forwarded]\n{written}"
            mentioned = False
        quote = self._quote(message)
        date = message.edit_date if is_edit and message.edit_date else message.date
        event_id = f"{self.bot_id}:{message.chat.id:d}:{message.message_id:d}"
        if is_edit:  # the date counts whole seconds, so the text tells quick edits apart
            event_id += f":edit:{date.timestamp():.0f}:{zlib.crc32(written.encode()):x}"
        return InboundMessage(
            conversation=self._where(message),
            sender=sender,
            message_id=str(message.message_id),
            event_id=event_id,
            text=text,
            timestamp=date.timestamp(),
            chat_type="direct" if direct else "group",
            was_mentioned=mentioned or (quote is not None and quote.from_self),
            attachments=(attachment,) if attachment else (),
            quote=quote,
            album_id=message.media_group_id,
            is_edit=is_edit,
        )

    def _press(self, press: CallbackQuery) -> InboundMessage | None:
        if not isinstance(press.message, Message) or press.data is None:
            return None
        return InboundMessage(
            conversation=self._where(press.message),
            sender=_person(press.from_user),
            message_id=str(press.message.message_id),
            event_id=f"{self.bot_id}:press:{press.id}",
            chat_type="direct" if press.message.chat.type == "private" else "group",
            was_mentioned=True,
            button=press.data,
        )

    def _where(self, message: Message) -> Conversation:
        # Plain reply chains carry a thread id too, and the General topic has none.
        topic = message.message_thread_id if message.is_topic_message else None
        return self.conversation(message.chat.id, topic)

    def _commands_another_bot(self, message: Message) -> bool:
        for entity in message.entities or message.caption_entities:
            if entity.type == "bot_command" and entity.offset == 0:
                addressee = _text(message)[: entity.length].partition("@")[2]
                return addressee.lower() not in ("", self.username.lower())
        return False

    def _without_own_name(self, message: Message) -> tuple[str, bool]:
        """The text without `@bot`, and whether it named the bot. Only Telegram's own entities count."""
        text = _text(message)
        entities = message.entities or message.caption_entities
        if not entities:
            return text, False
        units = text.encode("utf-16-le")
        handle = f"@{self.username}".lower()
        pieces: list[str] = []
        position = 0
        for entity in entities:
            if entity.type in ("mention", "bot_command"):
                end = 2 * (entity.offset + entity.length)
                start = end - 2 * len(handle)
                if units[start:end].decode("utf-16-le", "replace").lower() == handle:
                    pieces.append(units[position:start].decode("utf-16-le").removesuffix(" "))
                    position = end
        if not pieces:
            return text, any(entity.user and entity.user.id == self.bot_id for entity in entities)
        rest = "".join(pieces) + units[position:].decode("utf-16-le")
        if not pieces[0]:
            rest = rest.removeprefix(",").removeprefix(":")
        return rest.strip() or text, True  # a bare mention stays, so that there is something to answer

    def _quote(self, message: Message) -> Quote | None:
        quoted = message.reply_to_message
        # In a topic, whatever replies to nothing is linked to the message that opened the topic.
        if quoted is None or has_field(quoted, "forum_topic_created"):
            # A reply to another chat or topic brings only the quoted words.
            return Quote(str(message.message_id), message.quote.text) if message.quote else None
        author = _sender(quoted)
        return Quote(
            message_id=str(quoted.message_id),
            text=message.quote.text if message.quote else _text(quoted),
            author=author.name if author else None,
            from_self=author is not None and author.id == str(self.bot_id),
        )


def migration(update: Update) -> tuple[str, str] | None:
    """The old and the new id of a group that became a supergroup. Each of the two chats announces it."""
    message = update.message
    if message and (message.migrate_to_chat_id or message.migrate_from_chat_id):
        here = message.chat.id
        return str(message.migrate_from_chat_id or here), str(message.migrate_to_chat_id or here)
    return None


def _text(message: Message) -> str:
    return message.text or message.caption or ""


def _sender(message: Message) -> Sender | None:
    if chat := message.sender_chat:  # `from` is then a placeholder that all such senders share
        return Sender(str(chat.id), chat.title, chat.username)
    return _person(message.from_user) if message.from_user else None


def _person(user: User) -> Sender:
    name = f"{user.first_name} {user.last_name or ''}".strip()
    return Sender(str(user.id), name or None, user.username, user.is_bot)


def _attachment(message: Message) -> Attachment | None:
    for name in _UNREADABLE:  # first, since an animation also fills `document`
        if has_field(message, name):
            return Attachment("other", "", name=name.replace("_", " "))
    if message.photo:
        file = max(message.photo, key=lambda size: ((size.file_size or 0) <= MAX_DOWNLOAD, size.width))
        return Attachment("image", file.file_id, "image/jpeg", size=file.file_size)
    if file := message.voice:
        return Attachment("audio", file.file_id, file.mime_type, "voice.ogg", file.file_size)
    if file := message.audio:
        return Attachment("audio", file.file_id, file.mime_type, file.file_name, file.file_size)
    if file := message.document:
        kind = "image" if file.mime_type in PHOTO_TYPES else "document"
        return Attachment(kind, file.file_id, file.mime_type, file.file_name, file.file_size)
    unparsed = next((name for name in _FILES if has_field(message, name)), None)
    return Attachment("other", "", name=unparsed) if unparsed else None
