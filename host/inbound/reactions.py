"""Records thumbs, and hands reactions to the plugins that asked for them, in order, beside the chat's messages."""

import logging

from ...dispatcher.payloads import as_payload
from ...hooks.api import ReactionEvent
from ...hooks.messages import ReplyPayload
from ...hooks.tracing import current_trace, note
from ..store import Store
from .active import ActiveMessage
from .commands import speak_for_plugin
from .conversations import Conversations, Queue
from .crashes import CrashWatch
from .extensions import ExtensionSource, PluginCommand
from .feedback import has_thumb, record_vote

log = logging.getLogger("replylane.flow")

MAX_WAITING = 1000


class Reactions:
    """A reaction starts no turn, and does not count against its sender's limits."""

    def __init__(
        self,
        store: Store,
        conversations: Conversations,
        crashes: CrashWatch,
        extensions: ExtensionSource,
    ) -> None:
        self._store = store
        self._conversations = conversations
        self._crashes = crashes
        self._extensions = extensions

    def take(self, active: ActiveMessage) -> None:
        line = active.queue.reactions
        if not (self._extensions().plugin_reactions or has_thumb(active.message.reaction)):
            active.drop("intake", "a reaction")
        elif active.item.phase == "command":
            active.drop("reaction", "not run again after a restart")
        elif len(line.waiting) >= MAX_WAITING:
            log.warning("a reaction in %s is dropped: %d are waiting", active.queue.name, MAX_WAITING)
            active.drop("reaction", "ignored: too many are waiting")
        else:
            line.waiting.append(active)
            line.task = line.task or self._conversations.tasks.spawn(self._work(active.queue), "reactions")

    async def _work(self, queue: Queue) -> None:
        line = queue.reactions
        try:
            while line.waiting and self._conversations.is_working:
                active = line.waiting.popleft()
                current_trace.set(active.trace)
                with self._crashes.never_stranded(active):
                    await self._announce(active)
        finally:
            line.task = None
            queue.rest()

    async def _announce(self, active: ActiveMessage) -> None:
        if has_thumb(active.message.reaction):
            await record_vote(self._store, active)
        active.item.phase = "command"
        await self._store.inbox.save_phase(active.item)
        request, message = active.request(), active.message
        assert message.reaction
        event = ReactionEvent(
            conversation=message.conversation,
            message_id=message.message_id,
            sender=message.sender,
            added=message.reaction.added,
            removed=message.reaction.removed,
            session_key=request.session_key,
            sender_is_owner=request.is_owner,
            is_private=request.is_private,
            identity=request.identity,
            is_staff=request.is_staff,
        )
        replies = [
            await _call(handler, event)
            for handler in self._extensions().plugin_reactions
            if request.is_owner or not handler.owners_only
        ]
        if any(replies):
            speak_for_plugin(active)
        active.conclude(*replies)


async def _call(handler: PluginCommand, event: ReactionEvent) -> ReplyPayload | None:
    try:
        with handler.health.counting():
            reply = await handler.guarded.call(event)
        payload = None if reply is None else as_payload(reply)
    except Exception as error:
        handler.health.failed(error)
        log.exception("%s failed", handler.guarded.label)
        note("reaction", handler.description, f"failed ({type(error).__name__})")
        return None
    handler.health.worked()
    note("reaction", handler.description, "ran")
    return payload
