"""Offers a message to the plugins that may take it in the agent's place."""

import asyncio
from typing import Any

from msgspec.structs import replace

from ...hooks import catalog, events
from ...hooks.events import PluginBinding
from ...hooks.expiring import ExpiringDispatcher
from ...hooks.hook import Hook
from ...hooks.language import _
from ...hooks.runner import HookRunner
from ...hooks.tracing import note
from ..agent.contexts import message_fields
from ..agent.sessions.lifecycle import Sessions
from ..config import ConfigSource
from .active import ActiveMessage, notice
from .commands import Commands, speak_for_plugin
from .conversations import Conversations
from .extensions import ExtensionSource

INTAKE_HOOKS = (catalog.MESSAGE_RECEIVED, catalog.INBOUND_CLAIM, catalog.BEFORE_DISPATCH)
_CLAIM_HOOKS = (
    catalog.INBOUND_CLAIM,
    catalog.BEFORE_DISPATCH,
    catalog.REPLY_DISPATCH,
    catalog.BEFORE_AGENT_REPLY,
)
SEND_HOOKS = (catalog.REPLY_PAYLOAD_SENDING, catalog.MESSAGE_SENDING, catalog.MESSAGE_SENT)


class Claims:
    def __init__(
        self,
        hooks: HookRunner,
        config: ConfigSource,
        conversations: Conversations,
        commands: Commands,
        extensions: ExtensionSource,
        sessions: Sessions,
    ) -> None:
        self._sessions = sessions
        self._hooks = hooks
        self._config = config
        self._conversations = conversations
        self._commands = commands
        self._extensions = extensions

    @property
    def runs_plugin_code(self) -> bool:
        """Whether a message's intake does."""
        return any(map(self._hooks.has, INTAKE_HOOKS))

    async def find_session(self, active: ActiveMessage, *hooks: Hook[Any, Any, Any]) -> None:
        """Outside a turn its id costs a read, which is made only if a handler of these hooks takes a context."""
        if any(each.takes_context for hook in hooks for each in self._hooks.handlers(hook)):
            active.enter_session(await self._sessions.current_id(active.request()))

    async def announce(self, active: ActiveMessage) -> None:
        message = active.message
        if self._hooks.has(catalog.MESSAGE_RECEIVED):
            event = events.MessageReceivedEvent(
                **_described(active),
                from_=message.sender.id,
                thread_id=active.item.as_it_stands.conversation.thread_id,
                media=message.attachments,
                metadata={"sender_name": message.sender.name, "is_group": message.is_group},
            )
            context = events.MessageContext(**_context_fields(active))
            if not active.is_urgent and any(map(self._hooks.has, _CLAIM_HOOKS)):
                await self._hooks.emit_ahead(catalog.MESSAGE_RECEIVED, event, context)
            else:
                self._hooks.emit(catalog.MESSAGE_RECEIVED, event, context)

    def binding_of(self, active: ActiveMessage) -> PluginBinding | None:
        """A command that its sender may use goes past a binding."""
        binding = active.queue.setting("binding", PluginBinding)
        return None if binding is None or self._commands.is_authorized(active) else binding

    async def offer_to_bound(self, active: ActiveMessage, binding: PluginBinding) -> None:
        message, plugin = active.message, binding.plugin_id
        event = events.InboundClaimEvent(
            **_described(active),
            body_for_agent=message.text,
            channel=message.conversation.channel,
            conversation_id=message.conversation.key,
            is_group=message.is_group,
            was_mentioned=message.was_mentioned,
            command_authorized=active.command is None or self._commands.is_authorized(active),
            sender_is_owner=active.item.is_owner,
            media=message.attachments,
        )
        context = events.MessageContext(**_context_fields(active), plugin_binding=binding)
        seconds = self._config().settings.limits.intake_seconds
        status, result = await self._hooks.claim_bound(plugin, event, context, seconds)
        if status == "no_handler":
            await self._excuse(active, binding)
            return
        stays = notice(
            _("The plugin {plugin} failed on that message. This chat stays bound to it.", plugin=plugin)
            if status == "error"
            else _("The plugin {plugin} passed on that message. This chat stays bound to it.", plugin=plugin)
        )
        if result and result.reply is not None:
            speak_for_plugin(active)
        active.conclude(result.reply if result else stays)

    async def offer_before_dispatch(self, active: ActiveMessage) -> None:
        message = active.message
        if not self._hooks.has(catalog.BEFORE_DISPATCH):
            return
        event = events.BeforeDispatchEvent(
            **_described(active),
            body=message.text,
            channel=message.conversation.channel,
            is_group=message.is_group,
            media=message.attachments,
            reply_to_self=bool(message.quote and message.quote.from_self),
            is_command=active.command is not None,
        )
        context = events.MessageContext(**_context_fields(active))
        seconds = self._config().settings.limits.intake_seconds
        claim = await self._hooks.run(catalog.BEFORE_DISPATCH, event, context, limit_seconds=seconds)
        if claim and claim.text:
            speak_for_plugin(active)
        if claim:
            active.conclude(claim.text)

    async def offer_turn(self, active: ActiveMessage) -> bool:
        """A plugin that takes the turn answers through the dispatcher. The caller concludes."""
        if not self._hooks.has(catalog.REPLY_DISPATCH) or active.item.background:
            return False
        binding = None if active.command else self.binding_of(active)
        binding = binding if binding and self._runs_outside_agent(binding) else None
        await self.find_session(active, catalog.REPLY_DISPATCH, *SEND_HOOKS)
        request, given_up = active.request(), asyncio.Event()
        context = events.ReplyDispatchContext(
            **_context_fields(active),
            plugin_binding=binding,
            dispatcher=ExpiringDispatcher(active.dispatcher, given_up.is_set),
            abort_signal=active.abort_signal,
            dispatch_kind="acp" if binding else "agent",
        )
        event = events.ReplyDispatchEvent(
            ctx=active.message,
            session_key=request.session_key,
            run_id=request.run_id,
            is_command=active.command is not None,
        )
        origin = active.dispatcher.origin
        speak_for_plugin(active)
        try:
            return await self._hooks.run(catalog.REPLY_DISPATCH, event, context) is not None
        except asyncio.CancelledError:
            if not active.stopped:  # after `/stop`, it may still say how far it came
                given_up.set()
            raise
        finally:
            active.dispatcher.origin = origin

    def _runs_outside_agent(self, binding: PluginBinding) -> bool:
        return any(
            handler.plugin_id == binding.plugin_id and "acp" in (handler.eligible_dispatch_kinds or ())
            for handler in self._hooks.handlers(catalog.REPLY_DISPATCH)
        )

    async def _excuse(self, active: ActiveMessage, binding: PluginBinding) -> None:
        """Tell the chat, once for each binding, that nothing serves it."""
        if self._runs_outside_agent(binding):
            return
        chat, plugin = active.message.conversation, binding.plugin_id
        problem = _("takes no messages") if plugin in self._extensions().plugin_ids else _("is not loaded")
        note("inbound_claim", plugin, str(problem))
        if active.queue.setting("excused", PluginBinding) != binding:
            text = _(
                "This chat is bound to the plugin {plugin}, which {problem}. I will answer instead.",
                plugin=plugin,
                problem=problem,
            )
            self._conversations.post(chat, notice(text), language=active.language)
            await self._conversations.remember(chat, "excused", binding)


def _context_fields(active: ActiveMessage) -> dict[str, Any]:
    return message_fields(replace(active.request(), message=active.item.as_it_stands), active.session_id)


def _described(active: ActiveMessage) -> dict[str, Any]:
    message, quote = active.message, active.message.quote
    return {
        "content": message.text,
        "is_edit": message.is_edit,
        "message_id": message.message_id,
        "sender_id": message.sender.id,
        "session_key": active.session_key,
        "timestamp": message.timestamp,
        "reply_to_id": quote and quote.message_id,
        "reply_to_body": quote and quote.text,
        "reply_to_sender": quote and quote.author,
    }
