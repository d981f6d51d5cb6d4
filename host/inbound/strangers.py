"""Senders who are not let in yet: they redeem a code, or are sent one to be paired."""

import asyncio
import logging
import time
from collections.abc import Awaitable

from ...dispatcher.outbox import Origin
from ...dispatcher.payloads import Notice
from ...dispatcher.secrets import Secrets
from ...hooks import catalog, events
from ...hooks.language import _, closest_language
from ...hooks.messages import InboundMessage, Presentation
from ...hooks.pairing import Person, Standing
from ...hooks.runner import HookRunner
from ...hooks.tracing import current_trace, note
from ...pairing import MAX_PENDING, PairingService, person_of
from ..cluster import Cluster
from ..runtime.tasks import Tasks
from ..store import Store
from ..store.tracer import MessageTrace
from .conversations import Conversations

log = logging.getLogger("replylane.pairing")

WELCOME = {
    "owner": _("You are an owner of this bot. Pairing requests come to this chat, and /pairing lists them."),
    "approved": _("Welcome! You can talk to this bot now."),
}
NOT_TOLD = {
    "pending": "their request is waiting for an owner",
    "denied": "their request was denied",
    "full": f"{MAX_PENDING} requests are pending, so they got no code; approve their id, or send an invite",
}


class Strangers:
    def __init__(
        self,
        store: Store,
        pairing: PairingService,
        conversations: Conversations,
        cluster: Cluster,
        hooks: HookRunner,
        secrets: Secrets,
        tasks: Tasks,
    ) -> None:
        self._store = store
        self._pairing = pairing
        self._conversations = conversations
        self._cluster = cluster
        self._hooks = hooks
        self._secrets = secrets
        self._tasks = tasks
        self._applying: set[Person] = set()
        self._full_until: dict[tuple[str, str], float] = {}

    async def redeem(
        self, message: InboundMessage, standing: Standing | None, trace: MessageTrace
    ) -> Standing | None:
        """An invite or a claim code ends here: no hook and no transcript sees it."""
        if message.is_group or message.sender.is_bot or standing == "blocked":
            return None
        if granted := await self._pairing.redeem(message, standing):
            trace.note("access", "", f"used a code, and is now {granted}")
            self._conversations.post(
                message.conversation,
                Notice(WELCOME[granted]),
                trace=trace,
                language=self._language_of(message),
            )
        return granted

    def _language_of(self, message: InboundMessage) -> str:
        return closest_language(message.sender.language) or self._conversations.language_in(
            message.conversation
        )

    def apply(self, message: InboundMessage, trace: MessageTrace) -> list[Awaitable[None]]:
        person = person_of(message)
        if person in self._applying or time.monotonic() < self._full_until.get(
            (person.channel, person.account_id), 0
        ):
            trace.note(
                "access",
                "",
                f"ignored: not paired; {NOT_TOLD['pending' if person in self._applying else 'full']}",
            )
            return []
        self._applying.add(person)
        task = self._tasks.spawn(self._request_pairing(message, trace), "a pairing request")
        task.add_done_callback(lambda task: self._applying.discard(person))
        return [asyncio.shield(task)]

    async def _request_pairing(self, message: InboundMessage, trace: MessageTrace) -> None:
        current_trace.set(trace)
        async with self._cluster.exclusive(f"pairing {person_of(message).key}"):  # webhooks land anywhere
            await self._send_code(message)

    async def _send_code(self, message: InboundMessage) -> None:
        to = message.conversation
        request = await self._pairing.request(message, self._language_of(message))
        if isinstance(request, str):
            if request == "full":  # a flood of strangers must not cost a write each
                self._full_until[to.channel, to.account_id] = time.monotonic() + 0.5
            return note("access", "", f"ignored: not paired; {NOT_TOLD[request]}")
        note("access", "", "ignored: not paired; a pairing code was made for them")
        log.info("%s asks to be paired: see `replylane pairing list`", request.person.key)
        self._secrets.add_code(request.code)
        notice = _(
            "This bot is private, and its owner has to let you in.\n\nYour id: {id}\n"
            "Your pairing code: {code}\n\n"
            "Within the hour, the owner can approve you with:\nreplylane pairing approve {code}",
            id=message.sender.id,
            code=request.code,
        )
        with self._store.db.atomic():
            self._conversations.post(
                to,
                Notice(notice, presentation=Presentation(plain=True)),
                hidden=(request.code,),
                origin=Origin(sender_id=message.sender.id),
                language=self._language_of(message),
            )
            told = self._store.pairing.mark_told(request.person)
        await told
        if self._hooks.has(catalog.CHANNEL_PAIRING_REQUESTED):
            event = events.ChannelPairingRequestedEvent(
                channel=to.channel,
                account_id=to.account_id,
                sender_id=message.sender.id,
                code=request.code,
                metadata={"name": message.sender.name, "username": message.sender.username},
            )
            context = events.MessageContext(
                channel_id=to.channel,
                account_id=to.account_id,
                conversation_id=to.key,
                conversation=to,
                sender_id=message.sender.id,
                sender_name=message.sender.name,
                message_id=message.message_id,
            )
            self._hooks.emit(catalog.CHANNEL_PAIRING_REQUESTED, event, context)
