"""From Discord's events to the host's messages."""

import re
from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ...hooks.messages import Conversation, InboundMessage, Quote, Reaction, Sender
from . import wire
from .content import attachments_of, text_of, with_names
from .outgoing import REPEAT_PAD

MAX_LOCATIONS = 100_000
_REPLY = 19
_WRITTEN = (0, _REPLY, 20, 23)  # the last two answer a command; the other types are Discord's own notices
_MENTION = re.compile(r" ?<@[!&]?(\d+)>")
_ADDRESS = re.compile(r"\s*<@[!&]?(\d+)>(?:[,:]|\s)\s*")


class ChannelLocation(NamedTuple):
    """Where a channel is. A direct chat has no guild, and only a thread has a parent."""

    guild_id: str | None
    parent_id: str | None = None
    category_id: str | None = None
    """A thread's is its parent's, and is looked up there."""


class EventParser:
    """Holds what a message leaves out: its thread's parent, which role is the bot's, and names."""

    def __init__(self, bot_id: str, conversation: Callable[[str, str | None], Conversation]) -> None:
        self.bot_id = bot_id
        self.locations: dict[str, ChannelLocation] = {}
        self.own_roles: dict[str, str | None] = {}
        """By guild: the role that Discord made for the bot, which people pick by mistake for the bot."""
        self._role_guilds: dict[str, str] = {}
        self.names: dict[str, str] = {}
        """Of guilds, channels and roles, by id."""
        self._conversation = conversation

    def learn_channel(self, channel: wire.Channel, guild_id: str | None = None) -> ChannelLocation:
        if len(self.locations) >= MAX_LOCATIONS:
            self.locations.clear()  # each is looked up again when it is next needed
        location = ChannelLocation(channel.guild_id or guild_id, channel.thread_parent, channel.category)
        self.locations[channel.id] = location
        self._learn_name(channel)
        return location

    def learn_roles(self, guild_id: str, roles: Sequence[wire.Role]) -> None:
        for role in roles:
            if role.id != guild_id:  # @everyone has its guild's id
                self._learn_name(role)
                self._role_guilds[role.id] = guild_id
        own = (role.id for role in roles if role.tags.get("bot_id") == self.bot_id)
        self.own_roles[guild_id] = next(own, self.own_roles.get(guild_id))

    def _learn_name(self, named: wire.Guild | wire.Channel | wire.Role) -> None:
        if named.name and (len(self.names) < MAX_LOCATIONS or named.id in self.names):
            self.names[named.id] = named.name

    def learn_guild(self, guild: wire.Guild) -> None:
        self._learn_name(guild)
        for channel in (*guild.channels, *guild.threads):
            self.learn_channel(channel, guild.id)
        if guild.roles:
            self.learn_roles(guild.id, guild.roles)

    def parent_ids(self, channel_id: str) -> tuple[str, ...]:
        if guild_id := self._role_guilds.get(channel_id):
            return (guild_id,)
        location = self.locations.get(channel_id)
        if location is None or location.guild_id is None:
            return ()
        category = self.locations.get(location.parent_id or "", location).category_id
        return (category, location.guild_id) if category else (location.guild_id,)

    def wants(self, message: wire.Message) -> bool:
        return message.author.id != self.bot_id and message.type in _WRITTEN

    def conversation(self, channel_id: str, location: ChannelLocation) -> Conversation:
        if location.parent_id:
            return self._conversation(location.parent_id, channel_id)
        return self._conversation(channel_id, None)

    def parse(self, event: wire.Event, location: ChannelLocation) -> InboundMessage:
        conversation = self.conversation(event.channel_id, location)
        if isinstance(event, wire.Interaction):
            return _interaction(event, conversation, self._chat_name(event.channel_id, location))
        if isinstance(event, wire.Reaction):
            return _reaction(event, conversation, self._chat_name(event.channel_id, location))
        if isinstance(event, wire.Deletion):
            return _deletion(event, conversation)
        own = (self.bot_id, self.own_roles.get(location.guild_id or ""))
        quote = self._quote(event)
        is_edit = isinstance(event, wire.Edit)
        typed = _without_address(event.content, own)
        is_command = typed.startswith("/") and not event.message_snapshots
        own_tag = next((tag[0].strip() for tag in _MENTION.finditer(typed) if tag[1] in own), None)
        return InboundMessage(
            conversation,
            _sender(event.author, event.member, is_webhook=event.webhook_id is not None),
            message_id=event.id,
            event_id=f"{event.id}:{event.edited_timestamp}" if is_edit else event.id,
            text=typed if is_command else text_of(event, typed, self.names),
            timestamp=wire.time_of(event.id),
            chat_type="channel" if location.guild_id else "direct",
            was_mentioned=own[1] in event.mention_roles or self._is_addressed(event, quote),
            attachments=attachments_of(event, event.channel_id, event.id),
            quote=quote,
            is_edit=is_edit,
            cursor=None if is_edit else int(event.id),
            chat_name=self._chat_name(event.channel_id, location),
            bot_name=own_tag and with_names(own_tag, event, self.names),
            is_forward=bool(event.message_snapshots),
            has_outside_text=bool(event.embeds or event.components),
        )

    def _is_addressed(self, message: wire.Message, quote: Quote | None) -> bool:
        """A reply lists whom it answers among its mentions, though it may open by turning to another bot."""
        address = _ADDRESS.match(message.content)
        if address and any(user.bot and user.id == address[1] for user in message.mentions):
            return self.bot_id in _MENTION.findall(message.content)
        is_reply = quote is not None and quote.from_self
        return is_reply or any(user.id == self.bot_id for user in message.mentions)

    def _chat_name(self, channel_id: str, location: ChannelLocation) -> str | None:
        if location.guild_id is None:
            return None
        ids = (location.guild_id, location.parent_id, channel_id)
        return " > ".join(self.names[id] for id in ids if id in self.names) or None

    def _quote(self, message: wire.Message) -> Quote | None:
        quoted = message.referenced_message
        if quoted is None or quoted.author is None:  # a reply to a deleted message has only the reference
            reference = message.message_reference if message.type == _REPLY else None
            return Quote(reference.message_id or "") if reference else None
        return Quote(
            quoted.id,
            text_of(quoted, quoted.content, self.names),
            quoted.author.shown_name,
            quoted.author.id == self.bot_id,
            attachments_of(quoted, message.channel_id, quoted.id),
        )


def _without_address(text: str, own: Container[str | None]) -> str:
    """Drops a mention of the bot that opens the text or goes with a command. A bare mention stays."""
    address = _ADDRESS.match(text)
    rest = text[address.end() :] if address and address[1] in own else text
    if rest.startswith("/"):
        rest = _MENTION.sub(lambda tag: "" if tag[1] in own else tag[0], rest)
    return (rest or text).strip()


def _sender(user: wire.User, member: wire.Member | None, *, is_webhook: bool = False) -> Sender:
    name = (member and member.nick) or user.global_name or user.username
    return Sender(user.id, name, user.username, user.bot or is_webhook, member.roles if member else ())


def _interaction(
    event: wire.Interaction, conversation: Conversation, chat_name: str | None
) -> InboundMessage:
    user = event.member.user if event.member else event.user
    if user is None:
        raise ValueError("an interaction without a user")
    data = event.data
    words = (f"/{data.name}", *(str(option.value) for option in data.options)) if data.name else ()
    return InboundMessage(
        conversation,
        replace(_sender(user, event.member), language=event.locale),
        message_id=event.message.id if event.message else event.id,
        event_id=event.id,
        text=" ".join(words),
        timestamp=wire.time_of(event.id),
        chat_type="channel" if event.guild_id else "direct",
        was_mentioned=True,
        button=data.custom_id and data.custom_id.rstrip(REPEAT_PAD),
        chat_name=chat_name,
    )


def _deletion(event: wire.Deletion, conversation: Conversation) -> InboundMessage:
    """Discord names neither the author nor who deleted it."""
    return InboundMessage(
        conversation,
        Sender(""),
        message_id=event.id,
        event_id=f"{event.id}:deleted",
        chat_type="channel",
        is_edit=True,
        is_deleted=True,
    )


def _reaction(event: wire.Reaction, conversation: Conversation, chat_name: str | None) -> InboundMessage:
    """A custom emoji is `name:id`, the form in which Discord takes one back."""
    name = event.emoji.name or "_"
    emoji = (f"{name}:{event.emoji.id}" if event.emoji.id else name,)
    user = (event.member and event.member.user) or wire.User(event.user_id)
    return InboundMessage(
        conversation,
        _sender(user, event.member),
        message_id=event.message_id,
        event_id=event.id,
        chat_type="channel" if event.guild_id else "direct",
        chat_name=chat_name,
        reaction=Reaction(removed=emoji) if event.is_removed else Reaction(added=emoji),
    )
