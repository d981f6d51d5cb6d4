"""Offers a message to the plugins that may take it in the agent's place. Each function says whether one did."""

import asyncio
import logging
from typing import Any

from ...hooks import catalog, events
from ...hooks.tracing import note
from . import commands
from .contexts import message_fields
from .exchange import Exchange, notice

log = logging.getLogger("replylane.flow")

INTAKE_HOOKS = (catalog.MESSAGE_RECEIVED, catalog.INBOUND_CLAIM, catalog.BEFORE_DISPATCH)


def announce(exchange: Exchange) -> None:
    hooks, message = exchange.host.hooks, exchange.message
    if hooks.has(catalog.MESSAGE_RECEIVED):
        event = events.MessageReceivedEvent(
            **_described(exchange),
            from_=message.sender.id,
            thread_id=message.conversation.thread_id,
            media=message.attachments,
            metadata={"sender_name": message.sender.name, "is_group": message.is_group},
        )
        hooks.emit(catalog.MESSAGE_RECEIVED, event, events.MessageContext(**message_fields(exchange)))


def binding_of(exchange: Exchange) -> events.PluginBinding | None:
    """A command that its sender may use goes past a binding."""
    binding = exchange.queue.setting("binding", events.PluginBinding)
    return None if binding is None or commands.is_authorized(exchange) else binding


async def offer_to_bound(exchange: Exchange, binding: events.PluginBinding) -> bool:
    host, message, plugin = exchange.host, exchange.message, binding.plugin_id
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
    context = events.MessageContext(**message_fields(exchange), plugin_binding=binding)
    try:
        async with asyncio.timeout(host.config.settings.limits.intake_seconds):
            status, result = await host.hooks.claim_bound(plugin, event, context)
    except TimeoutError:
        _ran_out(exchange)
        status, result = "error", None
    if status == "no_handler":
        await _excuse(exchange, binding)
        return False
    verb = "failed" if status == "error" else "passed"
    stays = notice(f"The plugin {plugin} {verb} on that message. This chat stays bound to it.")
    exchange.conclude(result.reply if result else stays)
    return True


async def offer_before_dispatch(exchange: Exchange) -> bool:
    host, message = exchange.host, exchange.message
    if not host.hooks.has(catalog.BEFORE_DISPATCH):
        return False
    event = events.BeforeDispatchEvent(
        **_described(exchange),
        body=message.text,
        channel=message.conversation.channel,
        is_group=message.is_group,
    )
    context = events.MessageContext(**message_fields(exchange))
    try:
        async with asyncio.timeout(host.config.settings.limits.intake_seconds):
            claim = await host.hooks.run(catalog.BEFORE_DISPATCH, event, context)
    except TimeoutError:
        _ran_out(exchange)
        return False
    if claim:
        exchange.conclude(claim.text)
    return claim is not None


async def offer_turn(exchange: Exchange) -> bool:
    """A plugin that takes the turn answers through the dispatcher. The caller concludes."""
    hooks = exchange.host.hooks
    if not hooks.has(catalog.REPLY_DISPATCH) or exchange.job.errand:
        return False
    binding = None if exchange.command else binding_of(exchange)
    binding = binding if binding and _runs_outside_agent(exchange, binding) else None
    context = events.ReplyDispatchContext(
        **message_fields(exchange),
        plugin_binding=binding,
        dispatcher=exchange.dispatcher,
        abort_signal=exchange.abort_signal,
        dispatch_kind="acp" if binding else "agent",
    )
    event = events.ReplyDispatchEvent(
        ctx=exchange.message, session_key=exchange.session_key, run_id=exchange.run_id
    )
    return await hooks.run(catalog.REPLY_DISPATCH, event, context) is not None


def _runs_outside_agent(exchange: Exchange, binding: events.PluginBinding) -> bool:
    return any(
        handler.plugin_id == binding.plugin_id and "acp" in (handler.eligible_dispatch_kinds or ())
        for handler in exchange.host.hooks.handlers(catalog.REPLY_DISPATCH)
    )


async def _excuse(exchange: Exchange, binding: events.PluginBinding) -> None:
    """Tell the chat, once for each binding, that nothing serves it."""
    if _runs_outside_agent(exchange, binding):
        return
    host, chat = exchange.host, exchange.message.conversation
    problem = "takes no messages" if binding.plugin_id in host.plugins.plugins else "is not loaded"
    note("inbound_claim", binding.plugin_id, problem)
    if exchange.queue.setting("excused", events.PluginBinding) != binding:
        text = (
            f"This chat is bound to the plugin {binding.plugin_id}, which {problem}. I will answer instead."
        )
        host.conversations.post(chat, notice(text))
        await host.conversations.remember(chat, "excused", binding)


def _ran_out(exchange: Exchange) -> None:
    log.warning("the claim hooks for message %d ran out of time", exchange.job.id)
    note("intake", "", "timed out")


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
