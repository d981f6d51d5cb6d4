"""From a room's events to the host's messages."""

import re
from collections import OrderedDict
from collections.abc import Callable
from typing import Literal
from urllib.parse import unquote

import msgspec
from msgspec.structs import replace

from ...hooks import Attachment, Conversation, InboundMessage, Quote, Reaction, Sender
from .. import Inbox, Refused
from . import wire
from .client import Client
from .wire import Content, Event, Relation, Room

UNREADABLE = "[An encrypted message that could not be decrypted. Its sender may send it again.]"
REACTIONS_REMEMBERED = 5000

_MEDIA: dict[str, Literal["image", "audio", "video", "document"]] = {
    "m.image": "image",
    "m.audio": "audio",
    "m.video": "video",
    "m.file": "document",
}
_REPLY_FALLBACK = re.compile(r"\A> (?:\* )?<@[^\n]*\n(?:>[^\n]*\n)*\n")
_HTML_FALLBACK = re.compile(r"<mx-reply>.*</mx-reply>", re.S)


class EventParser:
    def __init__(
        self,
        client: Client,
        conversation: Callable[[str, str | None], Conversation],
        inbox: Inbox,
    ) -> None:
        self._client = client
        self._me = client.user
        self._conversation = conversation
        self._inbox = inbox
        self._reactions = OrderedDict[str, InboundMessage]()
        """By event id, since taking a reaction back erases what it was."""

    async def parse(self, room_id: str, event: Event) -> InboundMessage | None:
        """`None` for whatever is not someone speaking or reacting."""
        if event.sender == self._me or event.state_key is not None:
            return None
        if event.type == "m.room.redaction":
            return self._withdrawn_reaction(event)
        is_wanted = event.type in (wire.MESSAGE, wire.REACTION, "m.sticker") or event.is_unreadable
        if not (is_wanted and event.content):  # a deleted message has no content
            return None
        content = wire.content_of(event)
        if content.msgtype.startswith("m.key.verification"):
            return None
        room = await self._client.room(room_id)
        message = self._envelope(room_id, room, event, content)
        relation = content.relation or Relation()
        if relation.rel_type in ("m.annotation", "m.replace") and relation.event_id:
            return await self._about_another(message, room, content, relation)
        if event.type == wire.REACTION:
            return None
        quote = await self._quote(room_id, room, relation)
        text = UNREADABLE if event.is_unreadable else _text(event, content)
        return replace(
            self._with_text(message, room, content, text, quote),
            attachments=_attachments(room_id, event, content),
        )

    def _envelope(self, room_id: str, room: Room, event: Event, content: Content) -> InboundMessage:
        """Matrix has only rooms. One is direct if nobody else reads it, unless the config takes it for a group."""
        is_alone = room.members.keys() <= {self._me, event.sender}
        is_open_group = room.name and self._inbox.admits_group(self._conversation(room_id, None))
        is_direct = is_alone and not (is_open_group or self._inbox.lists_group(room_id))
        is_bot = content.msgtype == "m.notice"  # by convention, what bots write and never answer
        return InboundMessage(
            self._conversation(room_id, content.thread),
            Sender(event.sender, room.members.get(event.sender), is_bot=is_bot),
            message_id=event.event_id,
            event_id=event.event_id,
            timestamp=event.origin_server_ts / 1000,
            chat_type="direct" if is_direct else "group",
            chat_name=None if is_direct else room.name,
        )

    def _with_text(
        self, message: InboundMessage, room: Room, content: Content, text: str, quote: Quote | None
    ) -> InboundMessage:
        is_named = self._is_named(content, text)
        names = [name for name in (self._me, room.members.get(self._me)) if name and is_named]
        for name in names:
            text = re.sub(rf"\A@?{re.escape(name)}(?:[:,]\s*|\s+)(?=\S)", "", text)
        return replace(
            message,
            text=text,
            quote=quote,
            was_mentioned=is_named or bool(quote and quote.from_self),
            bot_name=next((name for name in names if name in text), None),
        )

    def _is_named(self, content: Content, text: str) -> bool:
        """Older clients and bridges list no mentions: they link the name, or write the id."""
        if content.mentions and self._me in content.mentions.user_ids:
            return True
        links = "" if content.mentions else unquote(_HTML_FALLBACK.sub("", content.formatted_body or ""))
        return bool(re.search(rf"{re.escape(self._me)}(?![\w-]|[.:]\w)", f"{text} {links}"))

    async def _about_another(
        self, message: InboundMessage, room: Room, content: Content, relation: Relation
    ) -> InboundMessage | None:
        """A reaction or an edit. Only the other message says which thread they are in."""
        room_id = message.conversation.chat_id
        found = await self._look_up(room_id, relation.event_id or "")
        if found is None:
            return None
        other, other_content = found
        here = self._conversation(room_id, other_content.thread)
        message = replace(message, conversation=here, message_id=other.event_id)
        if relation.rel_type == "m.annotation" and relation.key:
            message = replace(message, reaction=Reaction(added=(relation.key,)))
            self._reactions[message.event_id] = message
            if len(self._reactions) > REACTIONS_REMEMBERED:
                self._reactions.popitem(last=False)
            return message
        if content.new_content is None or other.sender != message.sender.id:
            return None
        edited = self._with_text(message, room, content.new_content, content.new_content.body, None)
        return replace(edited, is_edit=True)

    def _withdrawn_reaction(self, event: Event) -> InboundMessage | None:
        added = self._reactions.get(event.redacts or str(event.content.get("redacts")))
        if added is None or added.reaction is None:
            return None
        removed = Reaction(removed=added.reaction.added)
        return replace(
            added, event_id=event.event_id, timestamp=event.origin_server_ts / 1000, reaction=removed
        )

    async def _quote(self, room_id: str, room: Room, relation: Relation) -> Quote | None:
        if relation.reply_to is None or relation.is_falling_back:  # a thread's messages all look like replies
            return None
        found = await self._look_up(room_id, relation.reply_to.event_id)
        if found is None:
            return Quote(relation.reply_to.event_id)
        quoted, content = found
        return Quote(
            quoted.event_id,
            _text(quoted, await self._as_last_edited(room_id, quoted, content)),
            room.members.get(quoted.sender) or quoted.sender,
            quoted.sender == self._me,
            _attachments(room_id, quoted, content),
        )

    async def _as_last_edited(self, room_id: str, event: Event, content: Content) -> Content:
        """A streamed reply's own event holds only its first words."""
        edit_id = event.unsigned.get("m.relations", {}).get("m.replace", {}).get("event_id")
        found = edit_id and await self._look_up(room_id, edit_id)
        return (found[1].new_content if found and found[0].sender == event.sender else None) or content

    async def _look_up(self, room_id: str, event_id: str) -> tuple[Event, Content] | None:
        try:
            event = await self._client.event(room_id, event_id)
            return event, wire.content_of(event)
        except (Refused, msgspec.ValidationError):
            return None


def _text(event: Event, content: Content) -> str:
    if event.type == "m.sticker":
        return f"[Sticker: {content.body}]"
    if content.msgtype in _MEDIA:  # the body is a caption only beside a file name
        return content.body if content.filename not in (None, content.body) else ""
    if content.geo_uri:
        return f"[Location: {content.geo_uri}]"
    is_reply = content.relation and content.relation.reply_to
    text = _REPLY_FALLBACK.sub("", content.body) if is_reply else content.body
    return f"*{text}*" if content.msgtype == "m.emote" else text


def _attachments(room_id: str, event: Event, content: Content) -> tuple[Attachment, ...]:
    """The reference names the event, since an encrypted file's own address comes with its key."""
    if content.msgtype not in _MEDIA:
        return ()
    info = content.info or wire.FileInfo()
    name = content.filename or content.body
    return (
        Attachment(_MEDIA[content.msgtype], f"{room_id} {event.event_id}", info.mimetype, name, info.size),
    )
