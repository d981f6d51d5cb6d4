"""Takes updates by polling or by webhook, and acknowledges each only once the inbox has it."""

import asyncio
import hmac
import logging
from collections.abc import Iterable, Mapping
from contextlib import suppress

import aiohttp
import msgspec

from ...hooks.channel import Inbox, NotSent, Refused
from ...hooks.messages import InboundMessage
from .api import CONNECT_SECONDS, Api
from .checks import delivery_error, host_of
from .errors import BadRequest, Uncertain
from .updates import Reader, migration
from .wire import ALLOWED_UPDATES, Numbered, Update

log = logging.getLogger(__name__)

POLL_SECONDS = 25
POLL_DEADLINE = 35.0
WEBHOOK_CHECK_SECONDS = 60.0
MAX_UNANSWERED_PRESSES = 100

_decode_batch = msgspec.json.Decoder(list[msgspec.Raw]).decode
_decode_update = msgspec.json.Decoder(Update).decode


class Receiver:
    def __init__(self, api: Api, reader: Reader, webhook_secret: str) -> None:
        self._api = api
        self._reader = reader
        self._secret = webhook_secret
        self._answers: set[asyncio.Task[None]] = set()

    async def poll(self, inbox: Inbox) -> None:
        """A failure ends the call, and the next one starts again from what is unacknowledged."""
        # When the deadline passes, aiohttp closes the connection that was waiting.
        deadline = aiohttp.ClientTimeout(total=POLL_DEADLINE, connect=CONNECT_SECONDS)
        request: dict[str, object] = {"timeout": 0}  # the first poll returns at once, to show the health
        while True:
            request["allowed_updates"] = ALLOWED_UPDATES
            batch = _decode_batch(await self._api.call("getUpdates", request, deadline))
            last_id = await self._take(inbox, batch)
            if batch and last_id is None:
                raise NotSent("Telegram sent updates without ids, which cannot be acknowledged")
            inbox.report(healthy=True, detail="polling")
            # An offset is used once: ids can restart lower, and a stale one would discard them.
            request = {"timeout": POLL_SECONDS}
            if last_id is not None:
                request["offset"] = last_id + 1

    async def handle_webhook(self, inbox: Inbox, headers: Mapping[str, str], body: bytes) -> int:
        offered = next((v for k, v in headers.items() if k.lower() == "x-telegram-bot-api-secret-token"), "")
        if not (offered.isascii() and hmac.compare_digest(offered, self._secret)):
            return 403
        try:
            await self._take(inbox, (body,))
        except Exception as error:
            log.error("A Telegram update could not be stored, and will come again: %r", error)
            return 503
        return 200

    async def watch_webhook(self, inbox: Inbox, url: str) -> None:
        """Point the bot's webhook at `url`, then keep reporting what Telegram says of it."""
        api = self._api
        before = await api.ask(lambda bot: bot.get_webhook_info())
        if before.url and before.url != url:
            log.warning("Replacing the Telegram bot's webhook at %s", host_of(before.url))
        try:
            await api.ask(
                lambda bot: bot.set_webhook(url, allowed_updates=ALLOWED_UPDATES, secret_token=self._secret)
            )
        except BadRequest as error:  # it may pass later: a new DNS name takes a while to resolve
            raise NotSent(
                f"{error}. channels.telegram.webhook_url must be public HTTPS, on port 443, 80, 88 or 8443."
            ) from None
        while True:
            info = await api.ask(lambda bot: bot.get_webhook_info())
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

    async def _take(self, inbox: Inbox, batch: Iterable[msgspec.Raw | bytes]) -> int | None:
        """Hand a batch over in order, and return its last update id."""
        last_id = None
        messages: list[InboundMessage] = []
        presses: list[str] = []
        for raw in batch:
            try:
                update = _decode_update(raw)
                message = self._reader.read(update)
            except ValueError as error:
                with suppress(ValueError):
                    last_id = msgspec.json.decode(raw, type=Numbered).update_id
                # msgspec names the field and never its value; other errors might quote the text.
                cause = error if isinstance(error, msgspec.DecodeError) else type(error).__name__
                log.warning("Skipped a malformed Telegram update: %s", cause)
                continue
            last_id = update.update_id
            if update.callback_query:
                presses.append(update.callback_query.id)
            if message:
                messages.append(message)
            elif moved := migration(update):
                if messages:
                    await inbox.accept(*messages)
                    messages.clear()
                await inbox.chat_moved(*moved)
        if messages:
            await inbox.accept(*messages)
        for press in presses[: MAX_UNANSWERED_PRESSES - len(self._answers)]:
            task = asyncio.create_task(self._answer(press))
            self._answers.add(task)
            task.add_done_callback(self._answers.discard)
        return last_id

    async def _answer(self, press: str) -> None:
        """Stop the button's spinner, which stops by itself if this fails."""
        with suppress(NotSent, Refused, Uncertain):
            await self._api.ask(lambda bot: bot.answer_callback_query(press))
