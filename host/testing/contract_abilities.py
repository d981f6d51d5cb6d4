# pyright: reportUnusedFunction=false
"""The part of the contract that holds a channel to each ability that it declares."""

import inspect
import time
import uuid
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pytest

from ...channels import BaseChannel
from ...hooks.api import Invocation, PluginApi
from ...hooks.channel import Channel, Chunk, Refused
from ...hooks.messages import Conversation, InboundMessage, Presentation, ReplyPayload
from .custom import CustomPlatform
from .harness import USER, Bot
from .platform import Upload
from .server import PATIENCE, until

NOTES = b"Some notes, in a file."


class _Chat(NamedTuple):
    channel: Channel
    message: InboundMessage
    to: Conversation


async def finished(outcome: Any) -> Any:
    """The result of a platform's call, plain or async."""
    return await outcome if inspect.isawaitable(outcome) else outcome


def _key() -> str:
    return uuid.uuid4().hex[:20]


def _chunk(channel: Channel, text: str) -> Chunk:
    return channel.render(ReplyPayload(text))[0]


def _writes(channel: Channel, method: str) -> bool:
    return getattr(type(channel), method) is not getattr(BaseChannel, method)


def _formatting(channel: Channel, name: str) -> Any:
    return getattr(getattr(channel, "formatting", None), name, None)


@pytest.mark.asyncio
class AbilityContract:
    patience: float = PATIENCE
    """Seconds for which a test waits to see an effect."""

    async def _start(self, bot: Bot, *plugins: object, **channel: Any) -> None:
        await bot.start(*plugins, channel={"streaming": False, "queue_mode": "followup"} | channel)
        await until(lambda: bot.chat.connected)

    async def _greet(
        self, bot: Bot, ability: str, has: Callable[[Channel], object], *plugins: object, **details: Any
    ) -> _Chat:
        """Skips the test unless the channel declares the ability. The chat then shows one answer."""
        await self._start(bot, *plugins)
        [account] = bot.host.accounts
        if not has(account.channel):
            pytest.skip(f"the channel does not declare {ability}")
        heard: list[InboundMessage] = []
        note = account.inbox.on_received

        def on_received(messages: Sequence[InboundMessage]) -> None:
            heard.extend(messages)
            if note:
                note(messages)

        account.inbox.on_received = on_received
        assert len(await bot.ask("hello", **details)) == 1
        return _Chat(account.channel, heard[-1], heard[-1].conversation)

    async def _sees(self, bot: Bot, what: str, condition: Callable[[], object]) -> None:
        try:
            await until(condition, self.patience)
        except AssertionError:
            raise AssertionError(
                f"the user never saw {what}; the chat shows {bot.chat.shown(USER)}"
            ) from None

    async def _shows(self, bot: Bot, *texts: str) -> None:
        """After the first answer."""
        if isinstance(bot.chat, CustomPlatform):
            await bot.chat.catch_up()
        await self._sees(bot, f"just {list(texts)}", lambda: bot.chat.shown(USER)[1:] == list(texts))

    async def test_an_edit_replaces_the_text_and_is_safe_to_repeat(self, bot: Bot) -> None:
        channel, _, to = await self._greet(bot, "can_edit", lambda channel: channel.can_edit)
        message_id = await channel.send(to, _chunk(channel, "draft"), _key())
        for _ in range(2):
            await channel.edit(to, message_id, _chunk(channel, "final"))
        await self._shows(bot, "final")

    async def test_a_delete_removes_the_message_and_is_safe_to_repeat(self, bot: Bot) -> None:
        channel, _, to = await self._greet(bot, "can_edit", lambda channel: channel.can_edit)
        message_id = await channel.send(to, _chunk(channel, "oops"), _key())
        await self._shows(bot, "oops")
        for _ in range(2):
            await channel.delete(to, message_id)
        await self._shows(bot)

    async def test_a_draft_shows_and_leaves_no_message(self, bot: Bot) -> None:
        channel, _, to = await self._greet(bot, "can_draft", lambda channel: _writes(channel, "can_draft"))
        if not channel.can_draft(to):
            pytest.skip("the channel has no drafts in a direct chat")
        await channel.draft(to, 1, _chunk(channel, "thinking"))
        await self._sees(bot, "the draft", lambda: "thinking" in bot.chat.ever_shown(USER))
        await channel.draft(to, 1, Chunk())
        await self._shows(bot)

    async def test_a_second_send_under_one_key_posts_nothing(self, bot: Bot) -> None:
        channel, _, to = await self._greet(bot, "idempotent_for", lambda channel: channel.idempotent_for)
        key = _key()
        ids = {await channel.send(to, _chunk(channel, "once"), key) for _ in range(2)}
        await channel.send(to, _chunk(channel, "once"), _key())
        await self._shows(bot, "once", "once")
        assert len(ids) == 1

    async def test_find_tells_a_send_that_worked_from_one_that_did_not(self, bot: Bot) -> None:
        channel, _, to = await self._greet(bot, "find", lambda channel: _writes(channel, "find"))
        chunk, key, since = _chunk(channel, "was it sent?"), _key(), time.time()
        assert await channel.find(to, chunk, key, since) is None
        message_id = await channel.send(to, chunk, key)
        assert await channel.find(to, chunk, key, since) == message_id

    async def test_the_typing_sign_shows(self, bot: Bot) -> None:
        channel, _, to = await self._greet(bot, "typing_lasts", lambda channel: channel.typing_lasts)
        await channel.typing(to)
        await self._sees(bot, "the typing sign", lambda: bot.chat.typing[USER])

    async def test_the_typing_sign_is_taken_away(self, bot: Bot) -> None:
        channel, _, to = await self._greet(bot, "can_stop_typing", lambda channel: channel.can_stop_typing)
        await channel.typing(to)
        await self._sees(bot, "the typing sign", lambda: USER in bot.chat.typing_now)
        await channel.stop_typing(to)
        await self._sees(bot, "the typing sign go", lambda: USER not in bot.chat.typing_now)

    async def test_a_reaction_comes_and_goes_and_is_safe_to_repeat(self, bot: Bot) -> None:
        channel, message, to = await self._greet(bot, "can_react", lambda channel: channel.can_react)
        reactions = bot.chat.reactions.values()
        for _ in range(2):
            await channel.react(to, message.message_id, "👍")
        await self._sees(bot, "the reaction", lambda: {"👍"} in reactions)
        for _ in range(2):
            await channel.react(to, message.message_id, "👍", remove=True)
        await self._sees(bot, "the reaction go", lambda: not any(reactions))

    async def test_a_users_file_is_downloaded_unless_it_is_too_large(self, bot: Bot) -> None:
        uploads = (Upload("notes.txt", "text/plain", NOTES),)
        channel, message, _ = await self._greet(
            bot, "download", lambda channel: _writes(channel, "download"), uploads=uploads
        )
        [attachment] = message.attachments
        assert await channel.download(attachment, 1000) == NOTES
        with pytest.raises(Refused):
            await channel.download(attachment, len(NOTES) - 1)

    async def test_a_file_reaches_the_user(self, bot: Bot) -> None:
        channel, _, to = await self._greet(
            bot, "max_caption", lambda channel: _formatting(channel, "max_caption") is not None
        )
        file = bot.folder / "notes.txt"
        file.write_bytes(NOTES)
        for chunk in channel.render(ReplyPayload("Here", media_url=str(file))):
            await channel.send(to, chunk, _key())
        uploads = lambda: [each.upload.data for each in bot.chat.messages(USER) if each.upload]  # noqa: E731
        await self._sees(bot, "the file", lambda: uploads() == [NOTES])
        await self._sees(bot, "its caption", lambda: "Here" in bot.chat.shown(USER))

    async def test_a_button_is_pressed_or_else_typed(self, bot: Bot) -> None:
        def order(api: PluginApi) -> None:
            @api.command("menu", "Offer tea")
            async def offer(call: Invocation) -> ReplyPayload:
                return ReplyPayload(
                    "Tea?", presentation=Presentation(((api.button("Yes", "order", "tea"),),))
                )

            @api.on_button("order")
            async def take(call: Invocation) -> str:
                return f"One {call.args}."

        channel, _, _ = await self._greet(bot, "commands", lambda channel: True, order)
        offered = await bot.ask(f"{channel.command_prefix}menu")
        if _formatting(channel, "buttons_per_row"):
            await self._sees(bot, "the button", lambda: any(each.buttons for each in bot.chat.messages(USER)))
            await bot.press("Yes")
        else:
            bot.say("\n".join(offered).rpartition("Yes: ")[2])
        await self._sees(bot, "the press answered", lambda: "One tea." in bot.chat.shown(USER))

    async def test_a_users_direct_chat_reaches_them(self, bot: Bot) -> None:
        channel, message, _ = await self._greet(bot, "direct_chat", lambda channel: True)
        await channel.send(await channel.direct_chat(message.sender.id), _chunk(channel, "psst"), _key())
        await self._shows(bot, "psst")
