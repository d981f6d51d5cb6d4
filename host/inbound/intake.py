"""Takes a conversation's messages in order, never waiting for a turn, and passes on what no plugin claims."""

import asyncio
import time
from collections import deque

from msgspec.structs import replace

from ...hooks.tracing import current_trace
from ...pairing import needs_mention
from ..agent.message_tool import CHOICE
from ..store import Store
from .active import ActiveMessage
from .admission import NO_MENTION
from .chatter import Chatter
from .claims import INTAKE_HOOKS, SEND_HOOKS, Claims
from .commands import Commands
from .conversations import Conversations, Queue
from .crashes import CrashWatch
from .joining import withdraw
from .limits import RateLimits
from .questions import ThreadOpener
from .queue import SerialQueue
from .reactions import Reactions
from .thoughts import album_texts, joined, lead_in
from .turns import TurnRunner

ALBUM_QUIET_SECONDS = 0.8
ALBUM_ITEMS = 10


class Intake:
    def __init__(
        self,
        store: Store,
        conversations: Conversations,
        limits: RateLimits,
        crashes: CrashWatch,
        claims: Claims,
        commands: Commands,
        turns: TurnRunner,
        reactions: Reactions,
        threads: ThreadOpener,
    ) -> None:
        self._store = store
        self._conversations = conversations
        self._limits = limits
        self._crashes = crashes
        self._claims = claims
        self._commands = commands
        self._turns = turns
        self._reactions = reactions
        self._threads = threads

    def take(self, active: ActiveMessage) -> None:
        """A message that was just read from the store, in whichever phase it had reached."""
        current_trace.set(active.trace)
        item, queue = active.item, active.queue
        if item.starts or item.has_steps:
            active.trace.note("queue", "", "resumed after a restart")
            self._crashes.resume(active)
        if item.message.reaction:
            self._reactions.take(active)
        elif item.phase == "intake":
            if not self._limits.refuses(active):
                self._add(active.intake, active)
        elif queue.intake.task:  # it has passed intake, but must not overtake an earlier one that has not
            self._add(queue.intake, active)
        else:
            self._turns.add(active)

    def _add(self, line: SerialQueue[ActiveMessage], active: ActiveMessage) -> None:
        line.waiting.append(active)
        if active.message.album_id:
            active.queue.last_album_item = time.monotonic()
            self._turns.expect_album(active.queue)
        if line.task is None:
            line.task = self._conversations.tasks.spawn(self._work(active.queue, line), "intake")

    async def _work(self, queue: Queue, line: SerialQueue[ActiveMessage]) -> None:
        try:
            while line.waiting and self._conversations.is_working:
                line.running = active = line.waiting.popleft()
                if active.item.phase != "intake":
                    self._turns.add(active)
                    continue
                current_trace.set(active.trace)
                with self._crashes.never_stranded(active):
                    async with self._crashes.trial(active.item):
                        await (
                            self._take_edit(active) if active.message.is_edit else self._take_message(active)
                        )
        finally:
            line.task = line.running = None
            queue.rest()

    async def _take_message(self, active: ActiveMessage) -> None:
        if active.message.album_id:
            await self._gather_album(active)
            if needs_mention(active.message, active.rule):
                Chatter(active.route, self._store).keep(active.item.id, active.item.as_written, None)
                active.drop("access", NO_MENTION)
                return
        await self._restate(active)
        if active.message.is_group and not (
            active.command or active.message.button or active.item.background
        ):
            await self._join_lead_in(active)
        if not await self._begin(active):
            return
        if active.message.button is None:
            await self._claims.announce(active)
        if active.is_urgent:
            await self._claims.find_session(active, *SEND_HOOKS)
            return await self._commands.answer(active)
        await self._offer(active)
        if active.is_concluded:
            return
        # Only now, so that what a plugin has claimed leaves no empty thread under its words.
        if active.item.owes_thread and (reason := await self._threads.open(active)):
            self._crashes.pass_intake(active.item)
            self._threads.answer_in_place(active, reason)
        else:
            self._turns.add(active)

    async def _take_edit(self, edit: ActiveMessage) -> None:
        """The new text passes the claim hooks too, or an edit would be a way round them."""
        waiting = edit.queue.turns.waiting
        original = next((each for each in waiting if _is_edited_by(each, edit)), None)
        if original is None:
            edit.drop("intake", "ignored: an edit of a message that is no longer waiting")
            return
        if not await self._begin(edit):
            return
        await self._claims.announce(edit)
        await self._offer(edit)
        if edit.is_concluded:
            withdraw(original, "replaced by its edit")
        elif original in waiting:
            with self._store.db.atomic():
                original.item.message = replace(original.message, text=edit.message.text)
                self._store.inbox.rewrite(original.item)
                edit.drop("intake", f"an edit of {original.item.id}")
        else:
            edit.drop("intake", f"an edit of {original.item.id}, too late")

    async def _begin(self, active: ActiveMessage) -> bool:
        """With no plugin code to run here, nothing can crash, and the write is saved."""
        if not self._claims.runs_plugin_code:
            return True
        await self._claims.find_session(active, *INTAKE_HOOKS, *SEND_HOOKS)
        return not active.is_concluded and await self._crashes.begin(active)

    async def _offer(self, active: ActiveMessage) -> None:
        """A message that a plugin claims is concluded."""
        active.offered_to = self._claims.binding_of(active)
        if active.offered_to and not active.is_concluded:
            await self._claims.offer_to_bound(active, active.offered_to)
        if not active.is_concluded:
            await self._claims.offer_before_dispatch(active)

    async def _gather_album(self, lead: ActiveMessage) -> None:
        """An album has no end marker, so wait for a pause."""
        for _ in range(ALBUM_ITEMS):
            if (seconds := lead.queue.last_album_item + ALBUM_QUIET_SECONDS - time.monotonic()) > 0:
                await asyncio.sleep(seconds)
        line = lead.intake
        album = [each for each in line.waiting if each.message.album_id == lead.message.album_id]
        items = [each for each in album if each.person == lead.person and not each.message.is_edit]
        line.waiting = deque(each for each in line.waiting if each not in items)
        parts = [lead, *items]
        for part, text in zip(parts, album_texts([each.message for each in parts]), strict=True):
            part.item.message = replace(part.message, text=text)
        lead.merge(items)

    async def _join_lead_in(self, active: ActiveMessage) -> None:
        """Parts that were taken for talk become the message's own, so that every hook and guard sees them."""
        talk = await active.recent_talk()
        parts = lead_in(talk, active.message)
        active.may_follow_talk = len(talk) > len(parts)
        if not parts:
            return
        active.trace.note("intake", "", f"joined by {len(parts)} earlier messages of its sender")
        active.item.message = joined(active.message, [*parts, active.message])
        with self._store.db.atomic():
            self._store.inbox.rewrite(active.item)
            for part in parts:
                Chatter(active.route, self._store).forget(part)

    async def _restate(self, active: ActiveMessage) -> None:
        """Turn a choice button into its text, and drop a quote of a message that shows a pairing code."""
        message = active.message
        button, quote = message.button or "", message.quote
        if button.startswith(CHOICE) and not button.startswith(CHOICE + "/"):
            active.item.message = replace(message, text=button.removeprefix(CHOICE), button=None)
        elif quote and await self._is_private(active, quote.message_id):
            active.item.message = replace(message, quote=None)
        else:
            return
        self._store.inbox.rewrite(active.item)

    async def _is_private(self, active: ActiveMessage, message_id: str) -> bool:
        chats = filter(None, (active.message.conversation, active.item.asked_in))
        return any([await self._store.outbox.is_private(chat, message_id) for chat in chats])


def _is_edited_by(original: ActiveMessage, edit: ActiveMessage) -> bool:
    is_same = original.message.message_id == edit.message.message_id and original.person == edit.person
    return is_same and original.item.phase == "turn" and not original.item.has_steps
