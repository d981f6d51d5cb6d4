"""Takes updates by polling or by webhook, and acknowledges each only once the inbox has it."""

import asyncio
import hmac
import logging
import math
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
from telegram import ChatMember, Update

from ...hooks.channel import Inbox, NotSent, Refused
from ...hooks.messages import InboundMessage
from .api import TelegramClient, decode_json
from .checks import delivery_error, host_of
from .decoding import ALLOWED_UPDATES, decode_update
from .errors import RIVAL_POLLER, BadRequest, RivalPoller, Uncertain
from .updates import UpdateParser, migration

log = logging.getLogger(__name__)

POLL_SECONDS = 10
"""Until a poll is due back, a Telegram that hangs looks like one that has no news."""
OVERDUE_SECONDS = 3.0
POLL_DEADLINE = 35.0
SHORTEST_IDLE_POLL = 0.5
"""A proxy may answer a long poll at once, with nothing or with the same updates again."""
RIVAL_SECONDS = 90.0
"""Two pollers take turns, so good polls come between the 409s. Two of those in this time prove a rival."""
RIVAL_PAUSE_SECONDS = 2.0
"""It does not grow, since the rival takes every message meanwhile."""
WEBHOOK_CHECK_SECONDS = 60.0
MAX_UNANSWERED_PRESSES = 100

_decode_message = msgspec.json.Decoder(InboundMessage).decode


class UpdateReceiver:
    def __init__(self, client: TelegramClient, parser: UpdateParser, webhook_secret: str) -> None:
        self._client = client
        self._parser = parser
        self._secret = webhook_secret
        self._answers: set[asyncio.Task[None]] = set()

    async def poll(self, inbox: Inbox) -> None:
        """A failure ends the call, and the next one starts again from what is unacknowledged."""
        parameters = {"timeout": 0}  # the first poll returns at once, to show the health
        earlier_conflict = last_conflict = -math.inf
        while True:
            asked = parameters
            began = time.monotonic()
            try:
                batch = await self._get_updates(inbox, parameters)
            except RivalPoller:
                earlier_conflict, last_conflict = last_conflict, time.monotonic()
                inbox.report(healthy=False, detail=RIVAL_POLLER)
                await asyncio.sleep(RIVAL_PAUSE_SECONDS)
                parameters = {"timeout": 0}
                continue
            await self._store(inbox, batch)
            # An offset is used once: ids can restart lower, and a stale one would discard them.
            parameters = {"timeout": POLL_SECONDS}
            if batch:
                parameters["offset"] = _last_update_id(batch) + 1
            has_rival = time.monotonic() - earlier_conflict < RIVAL_SECONDS
            inbox.report(healthy=not has_rival, detail=RIVAL_POLLER if has_rival else "polling")
            has_news = bool(batch) and parameters != asked
            if asked["timeout"] and not has_news:
                await asyncio.sleep(began + SHORTEST_IDLE_POLL - time.monotonic())

    async def handle_webhook(self, inbox: Inbox, headers: Mapping[str, str], body: bytes) -> int:
        offered = next((v for k, v in headers.items() if k.lower() == "x-telegram-bot-api-secret-token"), "")
        if not (offered.isascii() and hmac.compare_digest(offered, self._secret)):
            return 403
        try:
            update = decode_json(body)
        except ValueError:
            log.warning("Skipped a malformed Telegram update: it is not JSON")
            return 200
        try:
            await self._store(inbox, [update])
        except Exception as error:
            log.error("A Telegram update could not be stored, and will come again: %r", error)
            return 503
        return 200

    async def watch_webhook(self, inbox: Inbox, url: str) -> None:
        """Point the bot's webhook at `url`, then keep reporting what Telegram says of it."""
        before = await self._client.call(lambda bot: bot.get_webhook_info())
        if before.url and before.url != url:
            log.warning("Replacing the Telegram bot's webhook at %s", host_of(before.url))
        try:
            await self._client.call(
                lambda bot: bot.set_webhook(url, allowed_updates=ALLOWED_UPDATES, secret_token=self._secret)
            )
        except BadRequest as error:  # it may pass later: a new DNS name takes a while to resolve
            raise NotSent(
                f"{error}. channels.telegram.webhook_url must be public HTTPS, on port 443, 80, 88 or 8443."
            ) from None
        while True:
            info = await self._client.call(lambda bot: bot.get_webhook_info())
            if not info.url:
                raise NotSent("another program removed the bot's webhook")
            if info.url != url:  # taking it back would start a tug of war
                problem = f"another program moved the bot's webhook to {host_of(info.url)}"
            else:
                problem = delivery_error(info)
            inbox.report(healthy=problem is None, detail=problem or "webhook")
            await asyncio.sleep(WEBHOOK_CHECK_SECONDS)

    async def close(self) -> None:
        for task in self._answers:
            task.cancel()
        await asyncio.gather(*self._answers, return_exceptions=True)

    async def _get_updates(self, inbox: Inbox, parameters: Mapping[str, int]) -> list[Any]:
        """An overdue poll is reported at once and waited for still, since the link may only be slow."""
        report = partial(inbox.report, healthy=False, detail="Telegram is not answering: a poll is overdue")
        overdue = asyncio.get_running_loop().call_later(parameters["timeout"] + OVERDUE_SECONDS, report)
        try:
            # Unparsed, since `Bot.get_updates` fails a whole batch over one update that it cannot parse.
            return await self._client.call_unparsed(
                "getUpdates", {**parameters, "allowed_updates": ALLOWED_UPDATES}, POLL_DEADLINE
            )
        finally:
            overdue.cancel()

    async def _store(self, inbox: Inbox, batch: Iterable[Any]) -> None:
        """Hand a batch of updates over, in order."""
        messages: list[InboundMessage] = []
        presses: list[str] = []
        for data in batch:
            try:
                update = decode_update(data)
                message = self._parse(update)
            except Exception as error:  # the library raises all kinds, whose text might quote the message
                log.warning("Skipped a malformed Telegram update: %s", type(error).__name__)
                continue
            if update.callback_query:
                presses.append(update.callback_query.id)
            if message:
                messages.append(message)
            elif tell := _news(inbox, update):
                if messages:
                    await inbox.accept(*messages)
                    messages.clear()
                await tell()
        if messages:
            await inbox.accept(*messages)
        for press in presses[: MAX_UNANSWERED_PRESSES - len(self._answers)]:
            task = asyncio.create_task(self._answer(press))
            self._answers.add(task)
            task.add_done_callback(self._answers.discard)

    def _parse(self, update: Update) -> InboundMessage | None:
        message = self._parser.parse(update)
        # The library checks no types, and a message that the store cannot read back would block its chat.
        return _decode_message(msgspec.json.encode(message)) if message else None

    async def _answer(self, press: str) -> None:
        """Stop the button's spinner, which stops by itself if this fails."""
        with suppress(NotSent, Refused, Uncertain):
            await self._client.call(lambda bot: bot.answer_callback_query(press))


def _news(inbox: Inbox, update: Update) -> Callable[[], Awaitable[None]] | None:
    """Tells the inbox that a group has moved, or that the bot has come or gone."""
    if moved := migration(update):
        return partial(inbox.chat_moved, *moved)
    change = update.my_chat_member
    if change is None or change.chat.type not in ("group", "supergroup"):
        return None
    if not _is_in(change.new_chat_member):
        return partial(inbox.left, str(change.chat.id))
    if _is_in(change.old_chat_member):
        return None
    return partial(inbox.joined, str(change.chat.id), change.chat.title, str(change.from_user.id))


def _is_in(member: ChatMember) -> bool:
    return getattr(member, "is_member", member.status not in (ChatMember.LEFT, ChatMember.BANNED))


def _last_update_id(batch: list[Any]) -> int:
    for update in reversed(batch):
        match update:
            case {"update_id": int(update_id)}:
                return update_id
            case _:
                pass
    raise NotSent("Telegram sent updates without ids, which cannot be acknowledged")
