"""A Discord on loopback, for the real adapter to talk to. This file is what its users can do."""

import itertools
import re
import time
from typing import Any, ClassVar

from .contents import Content
from .discord_contents import content_fields
from .discord_gateway import BOT, BOT_ID, Json
from .discord_rest import DiscordRest
from .discord_world import Channel
from .platform import Upload, UserEvent


def _user(number: int, name: str | None = None, is_bot: bool = False) -> Json:
    if number == BOT_ID:
        return BOT
    return BOT | {"id": str(number), "username": f"user{number}", "global_name": name, "bot": is_bot}


def _mentions(content: str, bots: set[int]) -> Json:
    return {
        "mentions": [
            _user(each, is_bot=each in bots) for each in map(int, re.findall(r"<@!?(\d+)>", content))
        ],
        "mention_roles": re.findall(r"<@&(\d+)>", content),
        "mention_everyone": "@everyone" in content,
    }


class SimulatedDiscord(DiscordRest):
    """Each group is a text channel in a guild of its own, and guilds take the shards in turn.

    As on Discord, what is said while no session exists reaches the bot only through history.
    """

    channel: ClassVar[str] = "discord"
    bot_id = BOT_ID

    def __init__(self) -> None:
        super().__init__()
        self._guild_numbers = itertools.count()
        self._said: dict[int, Channel] = {}
        self._bots: set[int] = set()

    @property
    def settings(self) -> dict[str, Any]:
        return {"token": self.gateway.token, "api_root": f"{self.url}/api/v10"}

    @property
    def connected(self) -> bool:
        shards = self.gateway.shards_connected
        return bool(shards) and len(shards) >= self.gateway.identifies[-1].get("shard", (0, 1))[1]

    def group(
        self, name: str | None = None, *, beside: int | None = None, category: int | None = None
    ) -> int:
        """A channel in a guild that the bot joins now, or in the guild of the channel `beside`."""
        if beside:
            guild = self.server(beside)
            channel = self._add(Channel(self._new_id(), guild, name=name, category=category), guild)
            self.gateway.dispatch("CHANNEL_CREATE", channel.describe(), guild)
            return channel.id
        guild = (2**36 + next(self._guild_numbers)) << 22
        channel = self._add(Channel(self._new_id(), guild, name=name or "general"), guild)
        self.gateway.dispatch("GUILD_CREATE", self._describe_guild(guild), guild)
        return channel.id

    def thread(
        self, group: int, name: str | None = None, *, archived: bool = False, start: int | None = None
    ) -> int:
        """`start` is the message that it grows from. An archived one is unknown to the bot until someone posts."""
        guild = self._channels[group].guild
        assert guild, "only groups have threads"
        channel = self._add(
            Channel(start or self._new_id(), guild, group, archived=archived, name=name or "thread"), guild
        )
        if not archived:
            self.gateway.dispatch("THREAD_CREATE", channel.describe(), guild)
        return channel.id

    def say(
        self,
        user: int,
        text: str,
        *,
        chat: int | None = None,
        thread: int | None = None,
        mention: bool = False,
        reply_to: int | None = None,
        uploads: tuple[Upload, ...] = (),
        name: str | None = None,
        is_bot: bool = False,
        content: Content | None = None,
        fields: Json | None = None,
    ) -> int:
        """Several uploads make one message. `fields` overrides the message's, such as `type`."""
        channel = self.channel_state(thread or chat or user)
        text = f"<@{BOT_ID}> {text}" if mention else text
        if is_bot:
            self._bots.add(user)
        more = _mentions(text, self._bots) | {"attachments": [self._attach(upload) for upload in uploads]}
        if content:
            more |= content_fields(content, self._view(more | {"content": text}), self._proxied)
        if quoted := channel.messages.get(reply_to or 0):
            more["mentions"].append(quoted["author"])
        message = self._post(channel, _user(user, name, is_bot), text, reply_to, more | (fields or {}))
        self._said[int(message["id"])] = channel
        return int(message["id"])

    def post(self, user: int, text: str, *, chat: int, title: str = "post", **details: Any) -> int:
        """Open a forum post, and return the id that its thread and its first message share."""
        thread = self.thread(chat, title)
        return self.say(user, text, chat=chat, thread=thread, fields={"id": str(thread)}, **details)

    def _proxied(self, upload: Upload) -> str:
        return self._view({"attachments": [self._attach(upload)]})["attachments"][0]["url"]

    def edit(self, message_id: int, text: str) -> None:
        channel = self._said[message_id]
        self._change(channel, channel.messages[message_id], {"content": text} | _mentions(text, self._bots))

    def delete(self, *message_ids: int) -> None:
        """Delete messages from `say`, all of one chat. Several go in one event, as when a moderator purges them."""
        channel = self._said[message_ids[0]]
        ids = [channel.messages.pop(each)["id"] for each in message_ids]
        event: Json = {"channel_id": str(channel.id)} | ({"ids": ids} if ids[1:] else {"id": ids[0]})
        if channel.guild:
            event["guild_id"] = str(channel.guild)
            for id in ids:
                self.in_transit.add(UserEvent("edit", id, is_awaited=self.connected))
        self.gateway.dispatch("MESSAGE_DELETE_BULK" if ids[1:] else "MESSAGE_DELETE", event, channel.guild)

    def press(self, user: int, label: str, *, chat: int | None = None) -> None:
        for message in reversed(self.messages(chat or user)):
            for button in message.buttons:
                if button.label == label and button.data:
                    channel = self.channel_state(message.thread or chat or user)
                    data = {"component_type": 2, "custom_id": button.data}
                    carrier = self._view(channel.messages[message.id])
                    self._interact(user, channel, {"type": 3, "data": data, "message": carrier})
                    return
        raise AssertionError(f"chat {chat or user} has no button labelled {label!r}")

    def react(
        self, user: int, message_id: int, emoji: str, *, chat: int | None = None, remove: bool = False
    ) -> None:
        channel = next(each for each in self._channels.values() if message_id in each.messages)
        event: Json = {"user_id": str(user), "channel_id": str(channel.id), "message_id": str(message_id)}
        event["emoji"] = {"id": None, "name": emoji}
        if channel.guild:
            event["guild_id"] = str(channel.guild)
        if channel.guild and not remove:
            event["member"] = self._member(user) | {"user": _user(user)}
        self.in_transit.add(UserEvent("reaction", str(message_id), is_awaited=self.connected))
        self.gateway.dispatch(f"MESSAGE_REACTION_{'REMOVE' if remove else 'ADD'}", event, channel.guild)

    def slash(
        self,
        user: int,
        command: str,
        text: str = "",
        *,
        chat: int | None = None,
        thread: int | None = None,
        language: str = "en-US",
    ) -> int:
        """Run a registered slash command, and return the interaction's id."""
        assert command in self.commands, f"the bot has not registered /{command}"
        data: Json = {"type": 1, "name": command}
        if text:
            data["options"] = [{"type": 3, "name": "text", "value": text}]
        return self._interact(
            user, self.channel_state(thread or chat or user), {"type": 2, "data": data, "locale": language}
        )

    def _interact(self, user: int, channel: Channel, event: Json) -> int:
        number = self._new_id()
        self._interactions[number] = time.monotonic() + 3
        event |= {"id": str(number), "token": f"secret-{number}", "channel_id": str(channel.id)}
        if channel.guild:
            event |= {"guild_id": str(channel.guild), "member": self._member(user) | {"user": _user(user)}}
        else:
            event["user"] = _user(user)
        kind = "press" if "message" in event else "message"
        self.in_transit.add(UserEvent(kind, str(number), is_awaited=self.connected))
        self.gateway.dispatch("INTERACTION_CREATE", event, channel.guild)
        return number

    def dispatch(self, name: str, data: Any, *, chat: int | None = None) -> None:
        """Send any gateway event as it is, on the shard of `chat`."""
        self.gateway.dispatch(name, data, self.channel_state(chat).guild if chat else None)

    def disconnect(self, *, resumable: bool = True, code: int | None = None) -> None:
        """Cut every gateway connection, or close it with `code`."""
        self.gateway.drop(resumable=resumable, code=code)
