"""A plugin's sends, and the handles on them that `replylane.hooks.sent` documents."""

import logging
from collections.abc import Sequence

from msgspec.structs import replace

from ...dispatcher.lane import Delivery
from ...dispatcher.normalize import clean
from ...dispatcher.outbox import Handle, Origin, OutboundMessage, Posted
from ...dispatcher.payloads import as_payload
from ...dispatcher.pipeline import sending_plugins
from ...hooks.dispatch import PayloadLike
from ...hooks.messages import Conversation, ReplyPayload
from ...hooks.sent import SendOutcome
from ...hooks.tracing import current_trace
from ..agent.state import current_turn
from ..store.tracer import MessageTrace
from .calling import Caller, from_any_thread
from .checking import checked_conversation, checked_name, checked_seconds
from .services import PluginServices


class Sends:
    """One for each plugin. Call it on the host's loop."""

    def __init__(self, services: PluginServices, plugin_id: str, caller: Caller, log: logging.Logger) -> None:
        self.caller = caller
        self._store = services.store
        self._routes = services.routes
        self._conversations = services.conversations
        self._plugin_id = plugin_id
        self._log = log

    async def send(
        self,
        to: Conversation,
        payload: PayloadLike,
        hidden: Sequence[str],
        in_history: bool,
        handle: Handle | None = None,
    ) -> bool:
        if isinstance(hidden, str):
            raise TypeError("hidden takes a list of strings")
        origin = self._origin(to, in_history)
        if origin is None:
            return False
        stored = self._conversations.post(to, payload, origin=origin, hidden=tuple(hidden), handle=handle)
        return stored is not None and await stored is not None

    async def post(
        self, to: Conversation, payload: PayloadLike, hidden: Sequence[str], in_history: bool
    ) -> "HostSentMessage":
        self._routes.of(checked_conversation(to))
        id = self._store.ids.next()
        posted = Posted(self._plugin_id, to, in_history and not hidden)
        kept = self._store.outbox.handles.keep(id, posted)
        await self.send(to, payload, hidden, in_history, Handle(id, "send", id))
        await kept
        return HostSentMessage(self, id)

    async def message(self, id: str) -> "HostSentMessage":
        await self._posted(id)
        return HostSentMessage(self, int(id))

    async def edit(self, id: int, payload: PayloadLike, hidden: Sequence[str]) -> "HostSending":
        if as_payload(payload).media:
            raise ValueError("an edit changes text and buttons, and cannot add a file")
        if clean(as_payload(payload)).skip:
            raise ValueError("an edit needs text. To remove the message, delete it")
        posted = await self._posted(id)
        handle = Handle(self._store.ids.next(), "edit", id)
        await self.send(posted.to, payload, hidden, posted.in_history, handle)
        return HostSending(self, handle.id)

    async def delete(self, id: int) -> "HostSending":
        posted = await self._posted(id)
        return await self._change(posted.to, Handle(self._store.ids.next(), "delete", id))

    async def react(self, id: int, emoji: str, remove: bool) -> "HostSending":
        posted = await self._posted(id)
        return await self._change(posted.to, replace(self._reaction(emoji, remove), subject=id))

    async def react_in(self, to: Conversation, message_id: str, emoji: str, remove: bool) -> "HostSending":
        message_id = checked_name(message_id, "a message id")
        return await self._change(to, replace(self._reaction(emoji, remove), message_id=message_id))

    async def outcome(self, id: int, seconds: float) -> SendOutcome:
        return await self._store.outbox.wait_for_outcome(id, checked_seconds(seconds))

    def _reaction(self, emoji: str, remove: bool) -> Handle:
        action = "unreact" if remove else "react"
        return Handle(self._store.ids.next(), action, None, emoji=checked_name(emoji, "an emoji"))

    async def _change(self, to: Conversation, handle: Handle) -> "HostSending":
        """It has no payload, so no hook hears of it, and it cannot lead to another."""
        self._routes.of(checked_conversation(to))
        await self._conversations.deliver(Delivery(OutboundMessage(to, ReplyPayload(), handle=handle)))
        return HostSending(self, handle.id)

    async def _posted(self, id: int | str) -> Posted:
        posted = await self._store.outbox.handles.posted(int(id)) if str(id).isdecimal() else None
        if posted is None or posted.plugin_id != self._plugin_id:
            raise LookupError(f"this plugin has posted no message {id!r} in the last 30 days")
        return posted

    def _origin(self, to: Conversation, in_history: bool) -> Origin | None:
        self._routes.of(checked_conversation(to))
        ancestors = sending_plugins.get()
        if self._plugin_id in ancestors:
            self._log.debug("a send was dropped: this plugin's own send led to it")
            return None
        turn = current_turn.get(None)  # set while a tool runs
        trace = current_trace.get()
        return replace(
            turn.chat.origin if turn else Origin(),
            caused_by=trace.person if isinstance(trace, MessageTrace) else None,
            plugins=(*ancestors, self._plugin_id),
            aside="untrusted" if in_history else None,
        )


class HostSending:
    def __init__(self, sends: Sends, id: int) -> None:
        self._sends = sends
        self._caller = sends.caller
        self._id = id

    @from_any_thread
    async def outcome(self, seconds: float = 60) -> SendOutcome:
        return await self._sends.outcome(self._id, seconds)


class HostSentMessage(HostSending):
    @property
    def id(self) -> str:
        return str(self._id)

    @from_any_thread
    async def edit(self, payload: PayloadLike, *, hidden: Sequence[str] = ()) -> HostSending:
        return await self._sends.edit(self._id, payload, hidden)

    @from_any_thread
    async def delete(self) -> HostSending:
        return await self._sends.delete(self._id)

    @from_any_thread
    async def react(self, emoji: str, *, remove: bool = False) -> HostSending:
        return await self._sends.react(self._id, emoji, remove)
