"""One Telegram bot, as a channel."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

import msgspec

from ...hooks.channel import ChannelFailed, Chunk, Finding, Inbox, MessageGone, Pacing, Rate, Refused
from ...hooks.messages import Attachment, Conversation
from ..base import BaseChannel
from ..formatting import Formatting
from . import checks, sending
from .api import Api
from .errors import TOKEN_FIX, BadRequest, BadToken
from .receiving import Receiver
from .settings import TelegramSettings
from .updates import MAX_DOWNLOAD, Reader
from .wire import User


class TelegramChannel(BaseChannel):
    name = "telegram"
    settings_model = TelegramSettings
    settings: TelegramSettings
    formatting = Formatting(
        markup="spans",
        max_length=sending.MAX_TEXT,
        unit="utf16",
        max_spans=sending.MAX_ENTITIES,
        max_caption=sending.MAX_CAPTION,
        buttons_per_row=8,
        max_button_rows=12,  # 96 buttons, of the 100 that a message may have
    )
    # Telegram allows about 1 a second in a chat, 20 a minute in a group, and 30 a second in all.
    pacing = Pacing(chat=Rate(1, 1.1), group=Rate(19, 61), bot=Rate(28, 1.05))
    can_edit = True
    typing_lasts = 5

    def __init__(self, account_id: str, settings: TelegramSettings) -> None:
        super().__init__(account_id, settings)
        self._api = Api(settings)
        self._username: str | None = None
        self._receiver: Receiver | None = None
        self._webhook_url: str | None = None

    async def open(self, inbox: Inbox) -> None:
        try:
            me = msgspec.json.decode(await self._api.call("getMe", {}), type=User)
        except BadToken as error:
            raise ChannelFailed(f"{error}. {TOKEN_FIX}") from None
        self._username = me.username
        reader = Reader(me.id, me.username or "", self.conversation)
        self._receiver = Receiver(self._api, reader, self.settings.webhook_secret.get_secret_value())
        if self.settings.webhook_url:
            path = inbox.webhook(partial(self._receiver.handle_webhook, inbox))
            self._webhook_url = self.settings.webhook_url + path

    async def receive(self, inbox: Inbox, shard: int) -> None:
        assert self._receiver, "`open` comes first"
        try:
            if self._webhook_url:
                await self._receiver.watch_webhook(inbox, self._webhook_url)
            else:
                await self._receiver.poll(inbox)
        except Exception as error:
            inbox.report(healthy=False, detail=str(error))
            if isinstance(error, BadToken):
                raise ChannelFailed(f"{error}. {TOKEN_FIX}") from None
            raise

    async def close(self) -> None:
        if self._receiver:
            await self._receiver.close()
        await self._api.aclose()

    def is_group(self, to: Conversation) -> bool:
        return not to.chat_id.isdecimal()  # groups have negative ids, and public ones also a @name

    async def send(self, to: Conversation, chunk: Chunk, key: str) -> str:
        return str(await sending.send(self._api, to, chunk))

    async def edit(self, to: Conversation, message_id: str, chunk: Chunk) -> None:
        await sending.edit(self._api, to, message_id, chunk)

    async def delete(self, to: Conversation, message_id: str) -> None:
        with suppress(MessageGone):
            await self._api.ask(lambda bot: bot.delete_message(to.chat_id, int(message_id)))

    def can_draft(self, to: Conversation) -> bool:
        return not self.is_group(to)

    async def draft(self, to: Conversation, draft_id: int, chunk: Chunk) -> None:
        """Telegram cannot withdraw a draft, but an empty one replaces its text with a placeholder."""
        request = sending.address(to) | {"draft_id": draft_id or -1}  # 0 is not allowed
        await sending.write(self._api, "sendMessageDraft", request, Chunk(chunk.text, chunk.spans))

    async def typing(self, to: Conversation) -> None:
        await self._api.call("sendChatAction", sending.address(to) | {"action": "typing"})

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        limit = min(max_bytes, MAX_DOWNLOAD)
        too_large = Refused(f"the file is larger than {limit / 2**20:.3g} MB")
        if (attachment.size or 0) > limit:
            raise too_large
        try:
            file = await self._api.ask(lambda bot: bot.get_file(attachment.ref))
        except BadRequest as error:
            raise (too_large if error.says("too big") else Refused("the file is not available")) from None
        if (file.file_size or 0) > limit:
            raise too_large
        if (data := await self._api.download(file.file_path or "/", limit)) is None:
            raise too_large
        return data

    async def set_commands(self, commands: Mapping[str, str]) -> None:
        """One name that Telegram does not allow would fail the whole menu. Such commands still work typed."""
        menu = [
            {"command": name, "description": (description.strip() or name)[:256]}
            for name, description in commands.items()
            if re.fullmatch(r"[a-z0-9_]{1,32}", name)
        ]
        await self._api.call("setMyCommands", {"commands": menu[:100]})

    def invite_link(self, code: str) -> str | None:
        if self._username and re.fullmatch(r"[A-Za-z0-9_-]{1,64}", code):
            return f"https://t.me/{self._username}?start={code}"
        return None

    async def check(self, *, hears_all_in_groups: bool) -> list[Finding]:
        subject = f"{self.name}:{self.account_id}"
        return await checks.check(self.settings, subject, hears_all_in_groups=hears_all_in_groups)
