"""The first step: decides who may talk, and stores what they sent before the platform is acknowledged."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Sequence
from typing import TYPE_CHECKING

from ...hooks import catalog, events
from ...hooks.messages import InboundMessage, Presentation, ReplyPayload
from ...hooks.pairing import Person, Standing
from ...hooks.tracing import current_trace, note
from ...pairing import MAX_PENDING, judge, needs_mention, person_of
from ..store import StoreError
from ..store.database import Written
from ..store.inbox import Job
from ..tracing import MessageTrace

if TYPE_CHECKING:
    from ..account import Account
    from ..host import Host

log = logging.getLogger("replylane.pairing")

NO_MENTION = "ignored: the bot was not mentioned"
WELCOME = {
    "owner": "You are an owner of this bot. Pairing requests come to this chat, and /pairing lists them.",
    "approved": "Welcome! You can talk to this bot now.",
}
NOT_TOLD = {
    "pending": "their request is waiting for an owner",
    "denied": "their request was denied",
    "full": f"{MAX_PENDING} requests are pending, so they got no code; approve their id, or send an invite",
}


class Admission:
    def __init__(self, host: "Host", account: "Account") -> None:
        self._host = host
        self._account = account
        self._in_order = asyncio.Lock()
        self._applying: set[Person] = set()
        self._full_until = 0.0

    async def accept(self, messages: Sequence[InboundMessage]) -> None:
        store = self._host.store
        if store.db.trouble:
            raise StoreError(store.db.trouble)
        if not messages:
            return
        reading = store.pairing.standings([person_of(message) for message in messages])
        admitted: list[tuple[MessageTrace, Written]] = []
        applications: list[Awaitable[None]] = []
        async with self._in_order:
            standings = await reading
            for message in messages:
                person = person_of(message)
                trace = self._host.tracer.trace(store.ids.next(), message.conversation, message.sender.id)
                if granted := await self._redeem(message, standings.get(person), trace):
                    standings[person] = granted
                    continue
                access, chat_ids = (
                    self._account.config.settings,
                    self._account.chat_ids(message.conversation.chat_id),
                )
                verdict = judge(access, message, standings.get(person), chat_ids)
                if verdict.may_pair and not (message.button or message.is_edit):
                    applications += self._apply(message, trace)
                elif not verdict.allowed:
                    trace.note("access", "", f"ignored: {verdict.reason}")
                elif needs_mention(access, message, chat_ids) and not message.album_id:
                    trace.note("access", "", NO_MENTION)  # an album is judged whole, at intake
                else:
                    trace.note("access", "", f"admitted: {verdict.reason}")
                    queue = self._account.home(message.conversation).key
                    admitted += self._store(Job(trace.id, queue, message, verdict.is_owner), trace)
        await asyncio.gather(*applications)
        cursors = {message.conversation: message.cursor for message in messages if message.cursor is not None}
        advanced = [store.inbox.advance_cursor(*cursor) for cursor in cursors.items()]
        for trace, written in admitted:
            if not (await written)[0]:
                trace.note("inbox", "", "ignored: a repeat of an earlier message")
        for written in advanced:
            await written

    def _store(self, job: Job, trace: MessageTrace) -> list[tuple[MessageTrace, Written]]:
        try:
            return [(trace, self._host.conversations.enqueue(job))]
        except (TypeError, ValueError) as error:  # offering it again would only hold up those behind it
            log.error("%s: a malformed message was dropped: %s", self._account.key, type(error).__name__)
            trace.note("inbox", "", "ignored: the channel gave a message that is not valid text or JSON")
            return []

    async def _redeem(
        self, message: InboundMessage, standing: Standing | None, trace: MessageTrace
    ) -> Standing | None:
        """An invite or a claim code ends here: no hook and no transcript sees it."""
        if message.is_group or message.sender.is_bot or standing == "blocked":
            return None
        if self._account.config.settings.dm_policy == "disabled":
            return None
        if granted := await self._host.pairing.redeem(message, standing):
            trace.note("access", "", f"used a code, and is now {granted}")
            self._host.conversations.post(message.conversation, WELCOME[granted], trace=trace)
        return granted

    def _apply(self, message: InboundMessage, trace: MessageTrace) -> list[Awaitable[None]]:
        person = person_of(message)
        if person in self._applying or time.monotonic() < self._full_until:
            trace.note(
                "access",
                "",
                f"ignored: not paired; {NOT_TOLD['pending' if person in self._applying else 'full']}",
            )
            return []
        self._applying.add(person)
        task = self._host.tasks.spawn(self._request_pairing(message, trace), "a pairing request")
        task.add_done_callback(lambda _: self._applying.discard(person))
        return [asyncio.shield(task)]

    async def _request_pairing(self, message: InboundMessage, trace: MessageTrace) -> None:
        current_trace.set(trace)
        async with self._host.cluster.exclusive(
            f"pairing {person_of(message).key}"
        ):  # webhooks land anywhere
            await self._send_code(message)

    async def _send_code(self, message: InboundMessage) -> None:
        host, to = self._host, message.conversation
        request = await host.pairing.request(message)
        if isinstance(request, str):
            if request == "full":  # a flood of strangers must not cost a write each
                self._full_until = time.monotonic() + 0.5
            return note("access", "", f"ignored: not paired; {NOT_TOLD[request]}")
        note("access", "", "ignored: not paired; they were sent a pairing code")
        log.info("%s asks to be paired: see `replylane pairing list`", request.person.key)
        host.secrets.add_code(request.code)
        notice = (
            f"This bot is private, and its owner has to let you in.\n\nYour id: {message.sender.id}\n"
            f"Your pairing code: {request.code}\n\n"
            f"Within the hour, the owner can approve you with:\nreplylane pairing approve {request.code}"
        )
        with host.store.db.atomic():
            host.conversations.post(
                to, ReplyPayload(notice, presentation=Presentation(plain=True)), hidden=(request.code,)
            )
            told = host.store.pairing.mark_told(request.person)
        await told
        if host.hooks.has(catalog.CHANNEL_PAIRING_REQUESTED):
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
            )
            host.hooks.emit(catalog.CHANNEL_PAIRING_REQUESTED, event, context)
