"""The `Channel` for one Discord bot."""

import asyncio
import logging
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

import msgspec

from ...hooks.channel import (
    ChannelFailed,
    Chunk,
    Finding,
    Inbox,
    MessageGone,
    NamedIds,
    NotSent,
    Pacing,
    Rate,
    Refused,
)
from ...hooks.language import ENGLISH, _
from ...hooks.messages import Attachment, Conversation, InboundMessage, is_url
from ...hooks.settings import Settings
from .. import voice
from ..base import BaseChannel
from ..formatting import Formatting
from . import checks, errors, outgoing, wire
from .content import files_of
from .event_queue import EventQueue
from .gateway import GatewayClient
from .history import History
from .internals import MultipartParameters, Route
from .parsing import ChannelLocation, EventParser
from .rest import RestClient, check_size
from .settings import DiscordSettings

log = logging.getLogger(__name__)

_CANNOT_REPLY = (160002, 50035)  # no Read Message History; a reference that Discord finds invalid
_THREAD_NOTICE = 18  # "so-and-so started a thread"
_HAS_THREAD = 160004
_NO_SUCH_MEMBER = (10004, 10007)  # the guild or the member is unknown
_CLOCK_SKEW = 2.0
_PAGES_TO_SEARCH = 10


class DiscordChannel(BaseChannel):
    name: ClassVar[str] = "discord"
    settings_model: ClassVar[type[Settings]] = DiscordSettings
    settings: DiscordSettings
    formatting = Formatting(
        markup="discord",
        max_length=2000,
        unit="utf16",
        max_caption=2000,
        buttons_per_row=5,
        max_button_rows=5,
        uncaptioned=voice.SUFFIXES,
    )
    # Discord allows 50 requests a second in all. Typing takes up to 7, and logging in and lookups need the rest.
    pacing = Pacing(chat=Rate(5, 5), bot=Rate(35, 1), counts_threads_apart=True)
    idempotent_for = 60  # Discord promises "a few minutes"
    can_edit = True
    can_react = True
    can_open_thread = True
    gives_roles = True
    group_type = "channel"
    typing_lasts = 10

    def __init__(self, account_id: str, settings: DiscordSettings) -> None:
        super().__init__(account_id, settings)
        self.shards = settings.shards
        self._opened: RestClient | None = None
        self._opening: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        """By channel. Only each answer says how many more threads it may have, so a burst would overshoot."""
        self._sent: deque[tuple[str, str]] = deque(maxlen=1000)
        """The ids and keys of the latest sends, since history may leave nonces out."""

    @property
    def _rest(self) -> RestClient:
        if self._opened is None:
            raise NotSent("not logged in to Discord")
        return self._opened

    async def open(self, inbox: Inbox) -> None:
        await self.close()
        rest = RestClient(self.settings)
        try:
            user, application = await rest.identity()
        except BaseException as error:
            await rest.close()
            if isinstance(error, errors.BadToken):
                raise ChannelFailed(str(error)) from None
            raise
        content = self.settings.message_content
        if content is None:
            content = application.may_read_content
            if not content:
                log.warning(
                    "In Discord servers, the bot can read only what mentions it. %s", errors.INTENT_FIX
                )
        self._application_id = application.id
        self._parser = EventParser(user.id, self.conversation)
        self._gateway = GatewayClient(rest, self.settings, message_content=content)
        self._opened = rest

    async def close(self) -> None:
        rest = self._opened
        self._opened = None
        if rest:
            await rest.close()

    async def receive(self, inbox: Inbox, shard: int) -> None:
        tasks = asyncio.TaskGroup()
        events = EventQueue(self._rest, self._parser, inbox, tasks, shard, self.shards)
        try:
            async with tasks:
                tasks.create_task(events.store())
                await self._gateway.run(shard, events)
        except ExceptionGroup as group:
            raise group.exceptions[0] from None
        finally:
            await events.hand_over()

    async def send(self, to: Conversation, chunk: Chunk, key: str) -> str:
        body = outgoing.message_body(chunk) | {"nonce": key, "enforce_nonce": True}
        file = None
        if chunk.media and is_url(chunk.media):
            body["embeds"] = [outgoing.embed(chunk.media)]
        elif chunk.media:
            file = await asyncio.to_thread(outgoing.file_field, Path(chunk.media))
            if voice.is_voice(file["value"]) and not (chunk.text or chunk.buttons):
                with suppress(errors.Rejected):  # a server can forbid voice messages
                    sound = file | {"content_type": "audio/ogg"}
                    return await self._reply(to, chunk, body | outgoing.voice_fields(file), sound)
        return await self._reply(to, chunk, body, file)

    async def _reply(
        self, to: Conversation, chunk: Chunk, body: dict[str, Any], file: dict[str, Any] | None
    ) -> str:
        if chunk.reply_to_id:
            reference = {"message_id": chunk.reply_to_id, "fail_if_not_exists": False}
            try:
                return await self._post(to, body | {"message_reference": reference}, file)
            except errors.Rejected as error:
                if error.code not in _CANNOT_REPLY:
                    raise
        return await self._post(to, body, file)

    async def _post(self, to: Conversation, body: dict[str, Any], file: dict[str, Any] | None) -> str:
        form = [{"name": "payload_json", "value": msgspec.json.encode(body).decode()}, file] if file else None
        route = Route("POST", "/channels/{channel_id}/messages", channel_id=_channel_id(to))
        message_id: str = (await self._rest.request(route, json=body, form=form))["id"]
        self._sent.append((message_id, body["nonce"]))
        return message_id

    async def find(self, to: Conversation, chunk: Chunk, key: str, since: float) -> str | None:
        """The last match, since without a nonce an earlier message may read the same."""
        keys = dict(self._sent)
        found = None
        after = wire.snowflake_at(since - _CLOCK_SKEW)
        for _attempt in range(_PAGES_TO_SEARCH):
            try:
                page, after = await self._rest.history(_channel_id(to), after)
            except Refused:
                break
            for message in page:
                nonce = message.nonce or keys.get(message.id)
                if message.author.id == self._parser.bot_id and (
                    str(nonce) == key if nonce else _looks_like(message, chunk)
                ):
                    found = message.id
            if after is None:
                break
        return found

    async def edit(self, to: Conversation, message_id: str, chunk: Chunk) -> None:
        params = MultipartParameters(outgoing.message_body(chunk), None, None)
        await self._rest.edit_message(_channel_id(to), message_id, params=params)

    async def delete(self, to: Conversation, message_id: str) -> None:
        with suppress(MessageGone):
            await self._rest.delete_message(_channel_id(to), message_id)

    async def react(self, to: Conversation, message_id: str, emoji: str, *, remove: bool = False) -> None:
        change = self._rest.remove_own_reaction if remove else self._rest.add_reaction
        if message_id == to.thread_id:  # the thread began with it, and only a forum keeps that in the thread
            with suppress(Refused):
                return await change(to.chat_id, message_id, emoji)
        await change(_channel_id(to), message_id, emoji)

    async def typing(self, to: Conversation) -> None:
        await self._rest.send_typing(_channel_id(to))

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        if not attachment.ref:
            raise Refused(_("stickers and polls cannot be read"))
        check_size(attachment.size or 0, max_bytes)
        channel_id, message_id, file_id, url = attachment.ref.split(" ", 3)
        data = await self._rest.read_file(url, max_bytes)
        if data is None:  # links expire, and the message has fresh ones
            with suppress(Refused):
                message = msgspec.convert(await self._rest.get_message(channel_id, message_id), wire.Message)
                if fresh := next((file.url for file in files_of(message) if file.id == file_id), None):
                    data = await self._rest.read_file(fresh, max_bytes)
        if data is None:
            raise Refused(_("the file is no longer on Discord"))
        return data

    async def opening_post(self, thread: Conversation) -> InboundMessage | None:
        """It has its thread's id. A forum keeps it in the thread, and any other channel in itself."""
        if thread.thread_id is None:
            return None
        known = self._parser.locations.get(thread.thread_id)
        guild_id = known.guild_id if known and known.guild_id else "unknown"
        for channel_id, parent_id in ((thread.thread_id, thread.chat_id), (thread.chat_id, None)):
            with suppress(MessageGone, errors.Rejected):
                post = msgspec.convert(
                    await self._rest.get_message(channel_id, thread.thread_id), wire.Message
                )
                if post.type != _THREAD_NOTICE:
                    return self._parser.parse(post, ChannelLocation(guild_id, parent_id))
        return None

    async def message_link(self, conversation: Conversation, message_id: str) -> str | None:
        with suppress(NotSent, Refused):
            if guild_id := (await History(self._rest, self._parser).locate(conversation.chat_id)).guild_id:
                place = f"https://discord.com/channels/{guild_id}/{_channel_id(conversation)}"
                # The message that a thread began with may be outside it.
                return place if message_id == conversation.thread_id else f"{place}/{message_id}"
        return None

    async def open_thread(self, thread: Conversation, title: str) -> None:
        """A message can have only one thread, which takes the message's id."""
        path = "/channels/{channel_id}/messages/{message_id}/threads"
        route = Route("POST", path, channel_id=thread.chat_id, message_id=thread.thread_id)
        name = outgoing.shorten(title, 100)
        try:
            async with self._opening[thread.chat_id]:
                await self._rest.request(route, json={"name": name, "auto_archive_duration": 1440})
        except errors.Rejected as error:
            if error.code != _HAS_THREAD:
                raise

    def parent_ids(self, chat_id: str) -> Sequence[str]:
        return self._parser.parent_ids(chat_id) if self._opened else ()

    async def roles_of(self, group_id: str, user_id: str) -> Sequence[str]:
        try:
            return msgspec.convert(await self._rest.get_member(group_id, user_id), wire.Member).roles
        except errors.Rejected as error:
            if error.code not in _NO_SUCH_MEMBER:
                raise
            return ()

    async def leave(self, group_id: str) -> None:
        try:
            await self._rest.leave_guild(group_id)
        except errors.Rejected as error:
            if error.code not in _NO_SUCH_MEMBER:
                raise

    async def direct_chat(self, user_id: str) -> Conversation:
        return self.conversation((await self._rest.start_private_message(user_id))["id"])

    async def set_commands(self, commands: Mapping[str, str]) -> None:
        await self.set_menus(commands, ENGLISH, {})

    async def set_menus(
        self, commands: Mapping[str, str], language: str, translations: Mapping[str, Mapping[str, str]]
    ) -> None:
        wanted = outgoing.slash_commands(commands, language, translations)
        registered = await self._rest.localized_commands(self._application_id)
        if outgoing.menu_of(registered) != outgoing.menu_of(wanted):
            await self._rest.bulk_upsert_global_commands(self._application_id, wanted)

    async def check(self, *, hears_all_in_groups: bool) -> list[Finding]:
        return await checks.check(self.settings, hears_all_in_groups=hears_all_in_groups)

    async def check_ids(self, ids: NamedIds) -> list[Finding]:
        return await checks.check_ids(self.settings, ids)


def _channel_id(to: Conversation) -> str:
    return to.thread_id or to.chat_id


def _looks_like(message: wire.Message, chunk: Chunk) -> bool:
    has_media = bool(message.attachments or message.embeds)
    return message.content.strip() == chunk.text.strip() and (has_media or not chunk.media)
