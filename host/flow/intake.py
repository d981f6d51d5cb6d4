"""Takes a conversation's messages in order, never waiting for a turn: buttons, `/stop`, and the claim hooks."""

import asyncio
import logging
import time
from collections import deque
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from ...hooks import catalog, events
from ...hooks.messages import ReplyPayload
from ...hooks.tracing import current_trace, note
from ...pairing import needs_mention
from ..tools.message import CHOICE
from . import commands
from .admission import NO_MENTION
from .exchange import Exchange, notice

if TYPE_CHECKING:
    from .queue import Queue

log = logging.getLogger("replylane.flow")

ALBUM_QUIET_SECONDS = 0.8

_INTAKE_HOOKS = (catalog.MESSAGE_RECEIVED, catalog.INBOUND_CLAIM, catalog.BEFORE_DISPATCH)


class Intake:
    def __init__(self, queue: "Queue") -> None:
        self.waiting: deque[Exchange] = deque()
        self.task: asyncio.Task[None] | None = None
        self._queue = queue
        self._host = queue.host
        self._last_arrival = 0.0

    def add(self, exchange: Exchange) -> None:
        self.waiting.append(exchange)
        if exchange.message.album_id:
            self._last_arrival = time.monotonic()
        if self.task is None:
            self.task = self._host.conversations.tasks.spawn(self._work(), "intake")

    async def _work(self) -> None:
        try:
            while self.waiting and self._host.conversations.is_working:
                exchange = self.waiting.popleft()
                current_trace.set(exchange.trace)
                try:
                    await self._take(exchange)
                except asyncio.CancelledError:
                    exchange.uncount_start()
                    raise
                except Exception as error:
                    log.exception("message %d failed at intake", exchange.job.id)
                    note("intake", "", f"failed ({type(error).__name__})")
                    exchange.conclude(notice(commands.FAILED))
        finally:
            self.task = None
            self._queue.rest()

    async def _take(self, exchange: Exchange) -> object:
        host, job, original = self._host, exchange.job, None
        if exchange.message.is_edit:
            if (original := self._queue.turns.find(exchange)) is None:
                return exchange.drop("intake", "ignored: an edit of a message that is no longer waiting")
        elif exchange.message.album_id and not await self._gather_album(exchange):
            return exchange.drop("access", NO_MENTION)
        await self._restate(exchange)
        is_hooked = any(map(host.hooks.has, _INTAKE_HOOKS))
        if is_hooked and not await exchange.begin():
            return None
        if host.hooks.has(catalog.MESSAGE_RECEIVED) and original is None and exchange.message.button is None:
            self._announce(exchange)
        if exchange.is_urgent and original is None:
            return await commands.answer(exchange)
        if await self._is_claimed(exchange):
            return original and self._queue.turns.remove(original, "replaced by its edit")
        if original:
            return self._queue.turns.apply_edit(original, exchange)
        if is_hooked:  # otherwise the turn's own first write will do
            host.store.inbox.mark(job, "turn", 0)
        job.phase, job.starts = "turn", 0
        return self._queue.turns.add(exchange)

    async def _gather_album(self, lead: Exchange) -> bool:
        """An album has no end marker, so wait for a pause. False if it was not meant for the bot."""
        for _ in range(10):
            if (seconds := self._last_arrival + ALBUM_QUIET_SECONDS - time.monotonic()) > 0:
                await asyncio.sleep(seconds)
        album = (lead.message.album_id, lead.message.sender.id, False)
        parts = [
            e for e in self.waiting if (e.message.album_id, e.message.sender.id, e.message.is_edit) == album
        ]
        self.waiting = deque(exchange for exchange in self.waiting if exchange not in parts)
        self._queue.merge(lead, parts)
        return not self._needs_mention(lead)

    async def _restate(self, exchange: Exchange) -> None:
        """Turn a choice button into its text, and drop a quote of a message that shows a pairing code."""
        message = exchange.message
        if (
            message.button
            and message.button.startswith(CHOICE)
            and not message.button.startswith(CHOICE + "/")
        ):
            exchange.job.message = replace(message, text=message.button.removeprefix(CHOICE), button=None)
        elif message.quote and await self._host.store.outbox.is_private(
            message.conversation, message.quote.message_id
        ):
            exchange.job.message = replace(message, quote=None)
        else:
            return
        self._host.store.inbox.rewrite(exchange.job)

    def _announce(self, exchange: Exchange) -> None:
        message = exchange.message
        event = events.MessageReceivedEvent(
            **_described(exchange),
            from_=message.sender.id,
            thread_id=message.conversation.thread_id,
            media=message.attachments,
            metadata={"sender_name": message.sender.name, "is_group": message.is_group},
        )
        self._host.hooks.emit(
            catalog.MESSAGE_RECEIVED, event, events.MessageContext(**exchange.message_fields())
        )

    async def _is_claimed(self, exchange: Exchange) -> bool:
        hooks, message = self._host.hooks, exchange.message
        binding = (
            None if commands.is_authorized(exchange) else self._queue.setting("binding", events.PluginBinding)
        )
        if binding is None and not hooks.has(catalog.BEFORE_DISPATCH):
            return False
        try:
            async with asyncio.timeout(self._host.config.settings.limits.intake_seconds):
                if binding and await self._offer_to_bound(exchange, binding):
                    return True
                binding = None
                event = events.BeforeDispatchEvent(
                    **_described(exchange),
                    body=message.text,
                    channel=message.conversation.channel,
                    is_group=message.is_group,
                )
                claim = await hooks.run(
                    catalog.BEFORE_DISPATCH, event, events.MessageContext(**exchange.message_fields())
                )
        except TimeoutError:
            log.warning("the claim hooks for message %d ran out of time", exchange.job.id)
            note("intake", "", "timed out")
            if binding:
                exchange.conclude(_bound_notice(binding, "failed"))
            return binding is not None
        if claim:
            exchange.conclude(claim.text)
        return claim is not None

    async def _offer_to_bound(self, exchange: Exchange, binding: events.PluginBinding) -> bool:
        host, message = self._host, exchange.message
        event = events.InboundClaimEvent(
            **_described(exchange),
            body_for_agent=message.text,
            channel=message.conversation.channel,
            conversation_id=message.conversation.key,
            is_group=message.is_group,
            was_mentioned=message.was_mentioned,
            command_authorized=True,
            sender_is_owner=exchange.job.is_owner,
            media=message.attachments,
        )
        context = events.MessageContext(**exchange.message_fields(), plugin_binding=binding)
        status, result = await host.hooks.claim_bound(binding.plugin_id, event, context)
        if status != "no_handler":
            verb = "failed" if status == "error" else "passed"
            exchange.conclude(result.reply if result else _bound_notice(binding, verb))
            return True
        is_loaded = binding.plugin_id in host.plugins.plugins
        if is_loaded and host.takes_turns(binding):
            return False
        problem = "takes no messages" if is_loaded else "is not loaded"
        note("inbound_claim", binding.plugin_id, problem)
        if self._queue.setting("excused", events.PluginBinding) != binding:
            text = f"This chat is bound to the plugin {binding.plugin_id}, which {problem}. I will answer instead."
            host.conversations.post(message.conversation, notice(text))
            await host.conversations.remember(message.conversation, "excused", binding)
        return False

    def _needs_mention(self, exchange: Exchange) -> bool:
        chat_ids = exchange.account.chat_ids(exchange.message.conversation.chat_id)
        return needs_mention(exchange.account.config.settings, exchange.message, chat_ids)


def _bound_notice(binding: events.PluginBinding, verb: str) -> ReplyPayload:
    return notice(f"The plugin {binding.plugin_id} {verb} on that message. This chat stays bound to it.")


def _described(exchange: Exchange) -> dict[str, Any]:
    message, quote = exchange.message, exchange.message.quote
    return {
        "content": message.text,
        "message_id": message.message_id,
        "sender_id": message.sender.id,
        "session_key": exchange.session_key,
        "timestamp": message.timestamp,
        "reply_to_id": quote and quote.message_id,
        "reply_to_body": quote and quote.text,
        "reply_to_sender": quote and quote.author,
    }
