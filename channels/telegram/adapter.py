"""One Telegram bot, as a channel."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

from telegram import BotCommand, ReactionTypeCustomEmoji, ReactionTypeEmoji
from telegram.constants import ChatAction, ReactionEmoji

from ...hooks.channel import (
    ChannelFailed,
    Chunk,
    Finding,
    Inbox,
    MessageGone,
    NamedIds,
    Pacing,
    Rate,
    Refused,
    Unreachable,
)
from ...hooks.language import _
from ...hooks.messages import Attachment, Conversation
from ..base import BaseChannel
from . import checks, sending
from .admins import ADMIN, Administrators
from .api import TelegramClient
from .errors import TOKEN_FIX, BadRequest, BadToken
from .files import MAX_DOWNLOAD
from .formatting import FORMATTING
from .receiving import UpdateReceiver
from .settings import CLOUD_ROOT, TelegramSettings
from .updates import UpdateParser

MAX_COMMANDS = 100
MAX_DESCRIPTION = 256
MAX_MENU_BYTES = 4000
"""For names and descriptions together. Telegram documents no such limit, but refuses menus not much larger."""


def _bare(emoji: str) -> str:
    return emoji.replace("\ufe0f", "")


_LISTED_REACTIONS = {_bare(emoji.value): emoji.value for emoji in ReactionEmoji}


class TelegramChannel(BaseChannel):
    name = "telegram"
    settings_model = TelegramSettings
    settings: TelegramSettings
    formatting = FORMATTING
    # Telegram allows about 1 a second in a chat with short bursts, 20 a minute in a group, and 30 a second in all.
    pacing = Pacing(chat=Rate(3, 3.3), group=Rate(19, 61), bot=Rate(28, 1.05))
    can_edit = True
    can_react = True
    typing_lasts = 5

    def __init__(self, account_id: str, settings: TelegramSettings) -> None:
        super().__init__(account_id, settings)
        self._client = TelegramClient(settings)
        self._admins = Administrators(self._client)
        self._username: str | None = None
        self._receiver: UpdateReceiver | None = None
        self._webhook_url: str | None = None

    async def open(self, inbox: Inbox) -> None:
        try:
            me = await self._client.call(lambda bot: bot.get_me())
        except BadToken as error:
            raise ChannelFailed(f"{error}. {TOKEN_FIX}") from None
        self._username = me.username
        parser = UpdateParser(me.id, me.username or "", self.conversation)
        self._receiver = UpdateReceiver(self._client, parser, self.settings.webhook_secret.get_secret_value())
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
        await self._client.aclose()

    def is_group(self, to: Conversation) -> bool:
        return not to.chat_id.isdecimal()  # groups have negative ids, and public ones also a @name

    async def send(self, to: Conversation, chunk: Chunk, key: str) -> str:
        return str(await sending.send(self._client, to, chunk))

    async def edit(self, to: Conversation, message_id: str, chunk: Chunk) -> None:
        await sending.edit(self._client, to, message_id, chunk)

    async def delete(self, to: Conversation, message_id: str) -> None:
        with suppress(MessageGone):
            await self._client.call(
                lambda bot: bot.delete_message(to.chat_id, sending.numeric_id(message_id))
            )

    async def react(self, to: Conversation, message_id: str, emoji: str, *, remove: bool = False) -> None:
        """A bot has one reaction on a message, from a fixed list and in that list's spelling."""
        if emoji.isdecimal():
            reaction = ReactionTypeCustomEmoji(emoji)
        else:
            reaction = ReactionTypeEmoji(_LISTED_REACTIONS.get(_bare(emoji), emoji))
        number = sending.numeric_id(message_id)
        await self._client.call(
            lambda bot: bot.set_message_reaction(to.chat_id, number, [] if remove else [reaction])
        )

    def can_draft(self, to: Conversation) -> bool:
        return self.settings.drafts and not self.is_group(to)

    async def draft(self, to: Conversation, draft_id: int, chunk: Chunk) -> None:
        """Telegram cannot withdraw a draft, but an empty one replaces its text with a placeholder."""
        await sending.draft(self._client, to, draft_id or -1, chunk)  # 0 is not allowed

    async def typing(self, to: Conversation) -> None:
        topic = sending.topic_id(to)
        await self._client.call(lambda bot: bot.send_chat_action(to.chat_id, ChatAction.TYPING, topic))

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        limit = min(max_bytes, MAX_DOWNLOAD) if self.settings.api_root == CLOUD_ROOT else max_bytes
        too_large = _too_large(limit)
        if (attachment.size or 0) > limit:
            raise too_large
        try:
            # `get_file` would look on our disk, and make a URL of any path that it does not find.
            file = await self._client.call_unparsed("getFile", {"file_id": attachment.ref})
        except BadRequest as error:
            if error.says("too big"):
                raise _too_large(MAX_DOWNLOAD) from None
            raise Refused(_("the file is not available")) from None
        if file.get("file_size", 0) > limit:
            raise too_large
        data = await self._client.download(file.get("file_path", ""), limit)
        if data is None:
            raise too_large
        return data

    async def roles_of(self, group_id: str, user_id: str) -> Sequence[str]:
        return (ADMIN,) if await self._admins.include(group_id, user_id) else ()

    async def leave(self, group_id: str) -> None:
        with suppress(Unreachable):  # it is not in the group
            await self._client.call(lambda bot: bot.leave_chat(group_id))

    async def set_menus(
        self, commands: Mapping[str, str], language: str, translations: Mapping[str, Mapping[str, str]]
    ) -> None:
        await self.set_commands(commands)
        for code, menu in translations.items():
            if len(code) == 2:  # Telegram takes only ISO 639-1 codes
                await self.set_commands(menu, code)

    async def set_commands(self, commands: Mapping[str, str], language: str | None = None) -> None:
        """One name that Telegram does not allow would fail the whole menu. Such commands still work typed."""
        names = [name for name in commands if re.fullmatch(r"[a-z0-9_]{1,32}", name)][:MAX_COMMANDS]
        descriptions = {name: commands[name].strip() or name for name in names}
        length = MAX_DESCRIPTION
        while (
            sum(len(name) + len(text[:length].encode()) for name, text in descriptions.items())
            > MAX_MENU_BYTES
        ):
            length -= 1
        menu = [BotCommand(name, text[:length]) for name, text in descriptions.items()]
        await self._client.call(lambda bot: bot.set_my_commands(menu, language_code=language))

    def invite_link(self, code: str) -> str | None:
        if self._username and re.fullmatch(r"[A-Za-z0-9_-]{1,64}", code):
            return f"https://t.me/{self._username}?start={code}"
        return None

    async def message_link(self, conversation: Conversation, message_id: str) -> str | None:
        """Only a supergroup's messages have links."""
        if (number := -int(conversation.chat_id) - 10**12) <= 0:
            return None
        topic = f"?thread={conversation.thread_id}" if conversation.thread_id else ""
        return f"https://t.me/c/{number}/{message_id}{topic}"

    async def check(self, *, hears_all_in_groups: bool) -> list[Finding]:
        subject = f"{self.name}:{self.account_id}"
        return await checks.check(self.settings, subject, hears_all_in_groups=hears_all_in_groups)

    async def check_ids(self, ids: NamedIds) -> list[Finding]:
        return await checks.check_groups(self.settings, ids.groups)


def _too_large(limit: int) -> Refused:
    return Refused(_("the file is larger than {size:.3g} MB", size=limit / 2**20))
