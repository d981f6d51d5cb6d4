"""From Discord's events to the host's messages."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from ...hooks.messages import Attachment, Conversation, InboundMessage, MediaKind, Quote, Sender
from . import wire
from .outgoing import REPEAT_PAD

MAX_LOCATIONS = 100_000
_WRITTEN_BY_PEOPLE = (0, 19)  # a plain message and a reply; the other types are Discord's own notices
_MENTION = re.compile(r"<@[!&]?(\d+)> ?")
_MEDIA_KINDS: dict[str, MediaKind] = {"image": "image", "audio": "audio", "video": "video"}


class ChannelLocation(NamedTuple):
    """Where a channel is. A direct chat has no guild, and only a thread has a parent."""

    guild_id: str | None
    parent_id: str | None = None


class EventParser:
    """Holds the two facts that a message leaves out: its thread's parent, and which role is the bot's."""

    def __init__(self, bot_id: str, conversation: Callable[[str, str | None], Conversation]) -> None:
        self.bot_id = bot_id
        self.locations: dict[str, ChannelLocation] = {}
        self.own_roles: dict[str, str | None] = {}
        """By guild: the role that Discord made for the bot, which people pick by mistake for the bot."""
        self._conversation = conversation

    def learn_channel(self, channel: wire.Channel, guild_id: str | None = None) -> ChannelLocation:
        if len(self.locations) >= MAX_LOCATIONS:
            self.locations.clear()  # each is looked up again when it is next needed
        location = ChannelLocation(channel.guild_id or guild_id, channel.thread_parent)
        self.locations[channel.id] = location
        return location

    def learn_roles(self, guild_id: str, roles: Iterable[wire.Role]) -> None:
        own = (role.id for role in roles if role.tags.get("bot_id") == self.bot_id)
        self.own_roles[guild_id] = next(own, self.own_roles.get(guild_id))

    def learn_guild(self, guild: wire.Guild) -> None:
        for channel in (*guild.channels, *guild.threads):
            self.learn_channel(channel, guild.id)
        if guild.roles:
            self.learn_roles(guild.id, guild.roles)

    def wants(self, message: wire.Message) -> bool:
        return message.author.id != self.bot_id and message.type in _WRITTEN_BY_PEOPLE

    def conversation(self, channel_id: str, location: ChannelLocation) -> Conversation:
        if location.parent_id:
            return self._conversation(location.parent_id, channel_id)
        return self._conversation(channel_id, None)

    def parse(self, event: wire.Event, location: ChannelLocation) -> InboundMessage:
        conversation = self.conversation(event.channel_id, location)
        if isinstance(event, wire.Interaction):
            return _interaction(event, conversation)
        own = (self.bot_id, self.own_roles.get(location.guild_id or ""))
        quote = self._quote(event)
        is_edit = isinstance(event, wire.Edit)
        return InboundMessage(
            conversation,
            _sender(event.author, event.member, is_webhook=event.webhook_id is not None),
            message_id=event.id,
            event_id=f"{event.id}:{event.edited_timestamp}" if is_edit else event.id,
            text=_MENTION.sub(lambda found: "" if found[1] in own else found[0], event.content).strip(),
            timestamp=wire.time_of(event.id),
            chat_type="channel" if location.guild_id else "direct",
            was_mentioned=any(user.id == self.bot_id for user in event.mentions)
            or own[1] in event.mention_roles
            or (quote is not None and quote.from_self),
            attachments=_attachments(event),
            quote=quote,
            is_edit=is_edit,
            cursor=None if is_edit else int(event.id),
        )

    def _quote(self, message: wire.Message) -> Quote | None:
        if message.message_snapshots:  # a forward, whose author Discord withholds
            return Quote(message.id, message.message_snapshots[0].message.content)
        quoted = message.referenced_message
        if quoted is None or quoted.author is None:
            return None
        author = quoted.author
        return Quote(
            quoted.id, quoted.content, author.global_name or author.username, author.id == self.bot_id
        )


def _sender(user: wire.User, member: wire.Member | None, *, is_webhook: bool = False) -> Sender:
    name = (member and member.nick) or user.global_name or user.username
    return Sender(user.id, name, user.username, user.bot or is_webhook, member.roles if member else ())


def _attachments(message: wire.Message) -> tuple[Attachment, ...]:
    found: list[Attachment] = []
    for file in message.attachments:
        mime_type = file.content_type and file.content_type.partition(";")[0]
        kind = _MEDIA_KINDS.get((mime_type or "").partition("/")[0], "document")
        ref = f"{message.channel_id} {message.id} {file.id} {file.url}"
        found.append(Attachment(kind, ref, mime_type, file.filename, file.size))
    found += (Attachment("other", "", name=sticker.name) for sticker in message.sticker_items)
    if message.poll:
        found.append(Attachment("other", "", name="poll"))
    return tuple(found)


def _interaction(event: wire.Interaction, conversation: Conversation) -> InboundMessage:
    user = event.member.user if event.member else event.user
    if user is None:
        raise ValueError("an interaction without a user")
    data = event.data
    words = (f"/{data.name}", *(str(option.value) for option in data.options)) if data.name else ()
    return InboundMessage(
        conversation,
        _sender(user, event.member),
        message_id=event.message.id if event.message else event.id,
        event_id=event.id,
        text=" ".join(words),
        timestamp=wire.time_of(event.id),
        chat_type="channel" if event.guild_id else "direct",
        was_mentioned=True,
        button=data.custom_id and data.custom_id.rstrip(REPEAT_PAD),
    )
