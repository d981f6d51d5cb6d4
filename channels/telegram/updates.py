"""Turns Telegram's updates into the host's messages."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from telegram import CallbackQuery, Chat, Message, MessageReactionUpdated, ReactionType, Update, User

from ...hooks.messages import Conversation, InboundMessage, Quote, Reaction, Sender
from ..wording import forwarded, lines
from .content import Content, content_of, links_of, source_of
from .decoding import DRAFT_STOPPED, field_json, has_field
from .sending import MAX_TEXT
from .text import marked_text, names_bot, opens_with_a_bot, plain_text, without_address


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
        if update.message_reaction:
            return self._reaction(update.message_reaction, update.update_id)
        if stopped := update.api_kwargs.get(DRAFT_STOPPED):
            return self._stop(stopped)
        return self._press(update.callback_query) if update.callback_query else None

    def _message(self, message: Message, *, is_edit: bool) -> InboundMessage | None:
        sender = _sender(message)
        content = _content(message)
        written = plain_text(message) or (content.text if has_field(message, "rich_message") else "")
        # An edit without text is a live location that moved, or the like.
        if sender is None or not (written or ((content.text or content.attachments) and not is_edit)):
            return None
        direct = message.chat.type == "private"
        if message.is_automatic_forward or (not direct and self._commands_another_bot(message)):
            return None
        is_forward = has_field(message, "forward_origin")
        mentioned = not is_forward and self._is_named(message, content)  # those are someone else's words
        text = marked_text(message)
        text = _in_full(message, without_address(text, self.username) if mentioned else text, content)
        handle = f"@{self.username}"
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
            was_mentioned=mentioned
            or (quote is not None and quote.from_self and not opens_with_a_bot(message)),
            attachments=content.attachments,
            quote=quote,
            album_id=message.media_group_id,
            is_edit=is_edit,
            chat_name=_chat_name(message),
            bot_name=handle if mentioned and handle.lower() in text.lower() else None,
            is_forward=is_forward,
            has_outside_text=any(has_field(message, name) for name in ("via_bot", "contact", "venue")),
            is_cut=not is_forward and len((message.text or "").encode("utf-16-le")) >= 2 * MAX_TEXT,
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
            chat_name=_chat_name(press.message),
        )

    def _stop(self, stopped: dict[str, Any]) -> InboundMessage:
        """A draft's stop button. Drafts are only in direct chats, so the chat is also the sender."""
        chat = Chat.de_json(stopped["chat"])
        return InboundMessage(
            conversation=self.conversation(chat.id, stopped.get("message_thread_id")),
            sender=Sender(str(chat.id), chat.full_name, chat.username),
            message_id="",
            event_id=f"{self.bot_id}:stop:{chat.id:d}:{stopped['draft_id']}",
            text="/stop",
        )

    def _reaction(self, change: MessageReactionUpdated, update_id: int) -> InboundMessage | None:
        """Telegram names no topic here. The date counts whole seconds, so the update's id tells quick changes apart."""
        if change.actor_chat:
            sender = Sender(str(change.actor_chat.id), change.actor_chat.title, change.actor_chat.username)
        elif change.user:
            sender = _person(change.user)
        else:
            return None
        old = [_emoji(each) for each in change.old_reaction]
        new = [_emoji(each) for each in change.new_reaction]
        return InboundMessage(
            conversation=self.conversation(change.chat.id, None),
            sender=sender,
            message_id=str(change.message_id),
            event_id=f"{self.bot_id}:reaction:{change.date.timestamp():.0f}:{update_id}",
            timestamp=change.date.timestamp(),
            chat_type="direct" if change.chat.type == "private" else "group",
            chat_name=change.chat.title,
            reaction=Reaction(
                added=tuple(each for each in new if each not in old),
                removed=tuple(each for each in old if each not in new),
            ),
        )

    def _where(self, message: Message) -> Conversation:
        # Plain reply chains carry a thread id too, and the General topic has none.
        topic = message.message_thread_id if message.is_topic_message else None
        return self.conversation(message.chat.id, topic)

    def _commands_another_bot(self, message: Message) -> bool:
        for entity in message.entities or message.caption_entities:
            if entity.type == "bot_command" and entity.offset == 0:
                addressee = plain_text(message)[: entity.length].partition("@")[2]
                return addressee.lower() not in ("", self.username.lower())
        return False

    def _is_named(self, message: Message, content: Content) -> bool:
        in_rich_text = content.mentions & {str(self.bot_id), self.username.lower()}
        return bool(in_rich_text) or names_bot(message, self.bot_id, self.username)

    def _quote(self, message: Message) -> Quote | None:
        quoted = message.reply_to_message
        # In a topic, whatever replies to nothing is linked to the message that opened the topic.
        if quoted is None or has_field(quoted, "forum_topic_created"):
            return _quote_from_elsewhere(message)
        author = _sender(quoted)
        content = _content(quoted)
        return Quote(
            message_id=str(quoted.message_id),
            text=message.quote.text if message.quote else _in_full(quoted, marked_text(quoted), content),
            author=author.name if author else None,
            from_self=author is not None and author.id == str(self.bot_id),
            attachments=content.attachments,
        )


def migration(update: Update) -> tuple[str, str] | None:
    """The old and the new id of a group that became a supergroup. Each of the two chats announces it."""
    message = update.message
    if message and (message.migrate_to_chat_id or message.migrate_from_chat_id):
        here = message.chat.id
        return str(message.migrate_from_chat_id or here), str(message.migrate_to_chat_id or here)
    return None


def _emoji(reaction: ReactionType) -> str:
    fields = reaction.to_dict()
    return str(fields.get("emoji") or fields.get("custom_emoji_id") or reaction.type)


def _content(message: Message) -> Content:
    return Content() if message.text else content_of(message)


def _in_full(message: Message, typed: str, content: Content) -> str:
    is_forward = has_field(message, "forward_origin")
    if typed.startswith("/") and not is_forward:  # anything added would pass for a command's arguments
        return typed
    text = lines(typed, content.text, *links_of(message))
    return forwarded(source_of(field_json(message, "forward_origin") or {}), text) if is_forward else text


def _quote_from_elsewhere(message: Message) -> Quote | None:
    """A reply to another chat or topic brings the quoted words, the author and any media."""
    words = message.quote.text if message.quote else ""
    other = message.external_reply
    if other is None:
        return Quote(str(message.message_id), words) if words else None
    content = content_of(other)
    author = source_of(other.origin.to_dict())
    return Quote(str(message.message_id), lines(words, content.text), author, attachments=content.attachments)


def _chat_name(message: Message) -> str | None:
    """A topic's name comes only with those of its messages that reply to nothing."""
    topic = message.reply_to_message and message.reply_to_message.forum_topic_created
    return " > ".join(filter(None, (message.chat.title, topic and topic.name))) or None


def _sender(message: Message) -> Sender | None:
    if chat := message.sender_chat:  # `from` is then a placeholder that all such senders share
        return Sender(str(chat.id), chat.title, chat.username)
    return _person(message.from_user) if message.from_user else None


def _person(user: User) -> Sender:
    name = f"{user.first_name} {user.last_name or ''}".strip()
    return Sender(str(user.id), name or None, user.username, user.is_bot, language=user.language_code)
