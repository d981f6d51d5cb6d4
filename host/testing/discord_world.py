"""What the simulated Discord knows: its channels, their messages, and the switches that tests turn."""

import time
from abc import ABC
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from discord import Permissions

from ...channels.discord.checks import PERMISSIONS
from .discord_gateway import BOT_ID, Gateway, Json
from .platform import SimulatedPlatform, Upload, UserEvent


def bits(permissions: set[str]) -> str:
    return str(Permissions(**dict.fromkeys(permissions, True)).value)


@dataclass
class Channel:
    """A direct chat has no guild, and only a thread has a parent."""

    id: int
    guild: int | None = None
    parent: int | None = None
    messages: dict[int, Json] = field(default_factory=dict[int, Json])
    order: list[int] = field(default_factory=list[int])
    """Every message id so far, deleted ones too, for paging."""
    archived: bool = False
    """An archived thread is left out of GUILD_CREATE, and takes no edits until someone posts in it."""
    forbidden: bool = False
    """The bot has lost access."""
    readable_history: bool = True
    """Without Read Message History, history is empty and replies are refused."""
    stalled: bool = False
    """Requests for history, and the answer to opening a thread, wait while this is set."""
    name: str | None = None
    category: int | None = None
    """By default, its guild's first."""
    denied: set[str] = field(default_factory=set[str])
    """The permissions that it takes from everyone, by discord.py's names. Its threads follow it."""
    allowed: set[str] = field(default_factory=set[str])
    """Those that it gives to the bot's role, which outweighs `denied`."""

    @property
    def chat(self) -> int:
        return self.parent or self.id

    def describe(self) -> Json:
        common = {"id": str(self.id), "last_message_id": str(self.order[-1]) if self.order else None}
        if self.guild is None:
            return common | {"type": 1}
        kind, parent = (11, self.parent) if self.parent else (0, self.category or self.guild + 2)
        return common | {
            "type": kind,
            "name": self.name,
            "guild_id": str(self.guild),
            "parent_id": str(parent),
            "permission_overwrites": [
                {"id": str(self.guild), "type": 0, "allow": "0", "deny": bits(self.denied)},
                {"id": str(self.guild + 1), "type": 0, "allow": bits(self.allowed), "deny": "0"},
            ],
        }


class DiscordWorld(SimulatedPlatform, ABC):
    def __init__(self) -> None:
        super().__init__()
        self.gateway = Gateway(lambda: [self._describe_guild(guild) for guild in self._guilds])
        self.clock: Callable[[], float] = time.time
        """Dates the ids. Set it back before the first message to write old ones."""
        self.nonce_lifetime = 180.0
        self.history_shows_nonces = False
        self.roles: dict[int, list[int]] = {}
        """Each user's role ids, in every guild."""
        self.role_names: dict[int, str] = {}
        self.permissions = {name for name, is_set in PERMISSIONS if is_set}
        """What the bot's role may do in every guild. At first, just what the invite link asks for."""
        self.thread_limit = (50, 300)
        """So many new threads in one channel, in so many seconds. Discord has such a limit, and does not state it."""
        self.threads_opened: dict[int, str] = {}
        """The bot's, with their names."""
        self.left: list[int] = []
        """The guilds that the bot has left."""
        self.pinged: list[str] = []
        """Each mention by the bot that would have notified someone."""
        self.acknowledged: dict[int, Json] = {}
        """The bot's response to each interaction."""
        self.requests: Counter[str] = Counter()
        """By method and path, with each id written as `#`."""
        self._channels: dict[int, Channel] = {}
        self._guilds: defaultdict[int, list[Channel]] = defaultdict(list)
        self._files: dict[int, Upload] = {}
        self._link_generation = 0
        self._interactions: dict[int, float] = {}
        self._last_id = 0

    def channel_state(self, number: int) -> Channel:
        """A chat or thread, to change what the bot may do there. Any new number is a direct chat."""
        return self._channels.get(number) or self._channels.setdefault(number, Channel(number))

    def bot_role(self, group: int) -> int:
        """The role that Discord made for the bot in this group's guild."""
        return (self._channels[group].guild or 0) + 1

    def server(self, group: int) -> int:
        return self._channels[group].guild or 0

    def category(self, group: int) -> int:
        return self._channels[group].category or self.server(group) + 2

    def remove_bot(self, guild: int) -> None:
        for channel in self._guilds.pop(guild):
            channel.forbidden = True
        self.gateway.dispatch("GUILD_DELETE", {"id": str(guild)}, guild)

    def _add(self, channel: Channel, guild: int) -> Channel:
        self._channels[channel.id] = channel
        self._guilds[guild].append(channel)
        return channel

    def expire_links(self) -> None:
        """Make every attachment URL given out so far stop working."""
        self._link_generation += 1

    def _new_id(self) -> int:
        self._last_id = max(self._last_id + 1, (int(self.clock() * 1000) - 1420070400000) << 22)
        return self._last_id

    def _describe_guild(self, guild: int) -> Json:
        channels = self._guilds[guild]
        return {
            "id": str(guild),
            "name": "Simulated server",
            "roles": [
                {"id": str(guild)},
                {"id": str(guild + 1), "name": "Lane", "tags": {"bot_id": str(BOT_ID)}},
                *({"id": str(id), "name": name} for id, name in self.role_names.items()),
            ],
            "channels": [channel.describe() for channel in channels if not channel.parent],
            "threads": [
                channel.describe() for channel in channels if channel.parent and not channel.archived
            ],
        }

    def _member(self, user: int) -> Json:
        return {"roles": [str(role) for role in self.roles.get(user, ())], "nick": None}

    def _attach(self, upload: Upload) -> Json:
        number = self._new_id()
        self._files[number] = upload
        return {
            "id": str(number),
            "filename": upload.name,
            "content_type": upload.mime_type,
            "size": len(upload.data),
        }

    def _view(self, message: Json) -> Json:
        """A message with links that work now."""
        if not message["attachments"]:
            return message
        link = f"{self.url}/attachments/{{}}?ex={self._link_generation}"
        return message | {"attachments": [f | {"url": link.format(f["id"])} for f in message["attachments"]]}

    def _post(self, channel: Channel, author: Json, content: str, reply_to: int | None, more: Json) -> Json:
        number = int(more["id"]) if str(more.get("id")).isdecimal() else self._new_id()
        message: Json = {
            "id": str(number),
            "channel_id": str(channel.id),
            "type": 19 if reply_to else 0,
            "author": author,
            "content": content,
            "edited_timestamp": None,
            "mentions": [],
            "mention_roles": [],
            "attachments": [],
            "embeds": [],
            **more,
        }
        if reply_to:
            quoted = channel.messages.get(reply_to)
            message["message_reference"] = {"message_id": str(reply_to)}
            message["referenced_message"] = quoted and self._view(quoted) | {"referenced_message": None}
        channel.messages[number] = message
        channel.order.append(number)
        channel.archived = False
        self._announce("MESSAGE_CREATE", channel, message)
        return message

    def _change(self, channel: Channel, message: Json, changes: Json) -> None:
        message |= changes | {"edited_timestamp": datetime.now(UTC).isoformat()}
        self._announce("MESSAGE_UPDATE", channel, message)

    def _announce(self, name: str, channel: Channel, message: Json) -> None:
        """Only the gateway adds the guild and the member."""
        if message["author"]["id"] != str(BOT_ID) and message["type"] in (0, 19):  # a bot ignores the rest
            kind = "message" if name == "MESSAGE_CREATE" else "edit"
            is_replayed = kind == "message" and str(channel.id) in self.in_transit.known_chats
            is_awaited = self.connected or is_replayed
            self.in_transit.add(
                UserEvent(kind, message["id"], is_awaited=is_awaited, is_replayed=is_replayed)
            )
        event = self._view(message)
        if channel.guild:
            event = event | {
                "guild_id": str(channel.guild),
                "member": self._member(int(event["author"]["id"])),
            }
        self.gateway.dispatch(name, event, channel.guild)
