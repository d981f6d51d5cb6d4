"""One Matrix account, as a channel."""

import asyncio
import json
from contextlib import suppress

from ...hooks import Attachment, Conversation, InboundMessage
from ...hooks.language import _
from .. import (
    BaseChannel,
    ChannelFailed,
    Chunk,
    Finding,
    Formatting,
    Inbox,
    MessageGone,
    NotSent,
    Pacing,
    Rate,
    Refused,
    Unreachable,
)
from . import wire
from .client import Client
from .errors import BadToken
from .parsing import EventParser
from .receiving import Receiver, direct_room_key
from .settings import MatrixSettings
from .wire import Json

MAX_CONTENT = 24_000
"""An event holds 65,536 bytes. Encryption adds a third, and an edit repeats some of the text."""
MAX_UPLOAD = 50 * 2**20
EDIT_FALLBACK = 400
BURST = 10
PAGES_TO_SEARCH = 10
CLOCK_SKEW_SECONDS = 600


def _size(chunk: Chunk) -> int:
    """Both forms of the text travel, as JSON in which a character takes up to twelve bytes."""
    return len(json.dumps([chunk.text, chunk.plain]))


class MatrixChannel(BaseChannel):
    name = "matrix"
    settings_model = MatrixSettings
    settings: MatrixSettings
    formatting = Formatting(markup="html", max_length=MAX_CONTENT, max_caption=MAX_CONTENT, measure=_size)
    # A key holds only for one device, and another host may take over. So `find` is asked almost at once.
    idempotent_for = 1
    can_edit = True
    can_react = True
    can_stop_typing = True
    typing_lasts = 20
    command_prefix = "!"  # clients keep "/" for their own commands

    def __init__(self, account_id: str, settings: MatrixSettings) -> None:
        super().__init__(account_id, settings)
        limit = Rate(BURST, BURST * 60 / settings.messages_per_minute, refills=True)
        self.pacing = Pacing(chat=Rate(2, 1), bot=limit)
        self._opened: Client | None = None
        self._creating = asyncio.Lock()

    @property
    def _client(self) -> Client:
        if self._opened is None:
            raise NotSent("not logged in to Matrix")
        return self._opened

    async def open(self, inbox: Inbox) -> None:
        await self.close()
        client = Client(self.settings, inbox.folder)
        try:
            await client.log_in()
        except BaseException:
            await client.close()
            raise
        self._inbox = inbox
        self._opened = client

    async def close(self) -> None:
        client = self._opened
        self._opened = None
        if client:
            await client.close()

    async def receive(self, inbox: Inbox, shard: int) -> None:
        if self._opened is None:
            await self.open(inbox)
        client = self._client
        try:
            await Receiver(client, inbox, self.conversation).run()
        except BadToken:
            await self.close()  # the next call logs in again, or says why it cannot
            raise
        finally:
            client.stop_syncing()

    async def send(self, to: Conversation, chunk: Chunk, key: str) -> str:
        content = {"msgtype": "m.text"} | _words(chunk)
        if chunk.media:
            file = await self._inbox.fetch(chunk.media, MAX_UPLOAD)
            family = file.mime_type.partition("/")[0]
            content |= await self._client.upload(to.chat_id, file) | {
                "msgtype": f"m.{family}" if family in ("image", "audio", "video") else "m.file",
                "body": content["body"] or file.name,
                "filename": file.name,
                "info": {"mimetype": file.mime_type, "size": len(file.data)},
            }
        return await self._client.post(to.chat_id, content | _relation(to, chunk), key)

    async def find(self, to: Conversation, chunk: Chunk, key: str, since: float) -> str | None:
        start = None
        only = {"senders": [self.settings.user]}
        for _page in range(PAGES_TO_SEARCH):
            page = await self._client.history(to.chat_id, start, backwards=True, only=only)
            for event in page.events:
                if event.content.get(wire.SEND_KEY) == key:
                    return event.event_id
                if event.origin_server_ts / 1000 < since - CLOCK_SKEW_SECONDS:
                    return None
            start = page.next
            if start is None:
                break
        return None

    async def edit(self, to: Conversation, message_id: str, chunk: Chunk) -> None:
        original = (await self._client.event(to.chat_id, message_id)).content
        if not original:  # the server would take the edit, and no client would show it
            raise MessageGone("the message was deleted")
        kept = {
            key: original[key] for key in original.keys() & {"msgtype", "url", "file", "info", "filename"}
        }
        new = {"msgtype": "m.text"} | kept | _words(chunk)
        edit = {
            "msgtype": "m.text",
            "body": f"* {new['body'][:EDIT_FALLBACK]}",
            "m.mentions": {},
            "m.new_content": new,
            "m.relates_to": {"rel_type": "m.replace", "event_id": message_id},
        }
        await self._client.post(to.chat_id, edit)

    async def delete(self, to: Conversation, message_id: str) -> None:
        """Each edit is an event of its own, which would keep its text."""
        with suppress(MessageGone):
            for edit in await self._client.own_relations(to.chat_id, message_id, "m.replace"):
                await self._client.redact(to.chat_id, edit.event_id)
            await self._client.redact(to.chat_id, message_id)

    async def react(self, to: Conversation, message_id: str, emoji: str, *, remove: bool = False) -> None:
        relation = {"rel_type": "m.annotation", "event_id": message_id, "key": emoji}
        own = await self._client.own_relations(to.chat_id, message_id, "m.annotation")
        standing = [each for each in own if each.content.get("m.relates_to") == relation]
        if remove:
            for each in standing:
                await self._client.redact(to.chat_id, each.event_id)
        elif not standing:
            await self._client.post(to.chat_id, {"m.relates_to": relation}, kind=wire.REACTION)

    async def typing(self, to: Conversation) -> None:
        await self._client.typing(to.chat_id, self.typing_lasts)

    async def stop_typing(self, to: Conversation) -> None:
        await self._client.typing(to.chat_id, 0)

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        try:
            event = await self._client.event(*attachment.ref.split(" ", 1))
            return await self._client.download(wire.content_of(event), max_bytes)
        except (MessageGone, Unreachable):
            raise Refused(_("the file is no longer there")) from None

    async def opening_post(self, thread: Conversation) -> InboundMessage | None:
        if thread.thread_id is None:
            return None
        parser = EventParser(self._client, self.conversation, self._inbox)
        with suppress(Refused):
            return await parser.parse(
                thread.chat_id, await self._client.event(thread.chat_id, thread.thread_id)
            )
        return None

    async def direct_chat(self, user_id: str) -> Conversation:
        """The room in which they last wrote alone, unless they have left it or someone else has come."""
        key = direct_room_key(self.settings.user, user_id)
        async with self._creating:
            room_id = await self._inbox.checkpoint(key, str)
            with suppress(Refused):
                if room_id and (await self._client.room(room_id)).members.keys() == {
                    self.settings.user,
                    user_id,
                }:
                    return self.conversation(room_id)
            room_id = await self._client.create_direct_room(user_id)
            await self._inbox.set_checkpoint(key, room_id)
        return self.conversation(room_id)

    async def check(self, *, hears_all_in_groups: bool) -> list[Finding]:
        subject = f"{self.name}:{self.account_id}"
        client = Client(self.settings, None)
        try:
            await client.log_in()
            if self.settings.password:
                await client.log_out()
        except ChannelFailed as error:
            return [Finding("error", subject, "the login failed", str(error))]
        except (NotSent, ConnectionError) as error:
            return [Finding("error", subject, str(error), "Check `homeserver`, and try again in a minute.")]
        finally:
            await client.close()
        return [Finding("ok", subject, f"logged in as {self.settings.user}")]


def _words(chunk: Chunk) -> Json:
    """An empty list of mentions keeps a name or @room in the text from notifying anyone."""
    content: Json = {"body": chunk.text if chunk.plain is None else chunk.plain, "m.mentions": {}}
    if content["body"] != chunk.text:
        content |= {"format": "org.matrix.custom.html", "formatted_body": chunk.text}
    return content


def _relation(to: Conversation, chunk: Chunk) -> Json:
    answered = chunk.reply_to_id or to.thread_id
    if answered is None:
        return {}
    relation: Json = {"m.in_reply_to": {"event_id": answered}}
    if to.thread_id:
        relation |= {
            "rel_type": "m.thread",
            "event_id": to.thread_id,
            "is_falling_back": not chunk.reply_to_id,
        }
    return {"m.relates_to": relation}
