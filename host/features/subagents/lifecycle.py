"""Tells the subagent hooks, and ends children from outside their own turn."""

import asyncio
import time

from ....hooks import catalog, events
from ....hooks.events.contexts import identity_fields
from ....hooks.messages import Conversation
from ....hooks.runner import HookRunner
from ...agent.sessions.lifecycle import Sessions
from ...inbound.active import ActiveMessage
from ...inbound.conversations import Conversations
from ...inbound.extensions import TurnObserver
from ...store.database import Database
from .table import Child, SubagentTable

SIGNAL = "stop_subagent"


def queue_of(child_id: str) -> str:
    return f"subagent:{child_id}"


def origin_of(to: Conversation) -> events.Origin:
    return events.Origin(to.channel, to.chat_id, to.account_id, to.thread_id)


def context_of(child: Child) -> events.TurnContext:
    """The requester's."""
    to = child.conversation
    known = events.RuntimeIdentity(child.announcement.agent_id, child.announcement.session_key)
    return events.TurnContext(
        **identity_fields(child.requester or known),
        run_id=child.id,
        conversation=to,
        channel=to.channel,
        account_id=to.account_id,
        chat_id=to.chat_id,
    )


class Children(TurnObserver):
    def __init__(
        self, db: Database, hooks: HookRunner, sessions: Sessions, conversations: Conversations
    ) -> None:
        self.table = SubagentTable(db)
        self._db = db
        self._hooks = hooks
        self._sessions = sessions
        self._conversations = conversations

    async def stop_for(self, asker: ActiveMessage) -> bool:
        """End the sender's subagents in this chat, or for an owner everyone's."""
        sender = None if asker.item.is_owner else asker.person.key
        children = await self.table.delete_in(asker.queue.name, sender)
        await self.kill(children, "stopped by /stop")
        return bool(children)

    def tell_progress(self, child: Child) -> None:
        phase = "ended" if child.outcome else "started"
        origin = origin_of(child.conversation)
        event = events.SubagentProgressEvent(phase, child.id, child.session_key, origin, child.outcome)
        self._hooks.emit(catalog.SUBAGENT_PROGRESS, event, context_of(child))

    async def tell_ended(self, child: Child) -> None:
        context, is_ok = context_of(child), child.outcome == "ok"
        self.tell_progress(child)
        ended = events.SubagentEndedEvent(
            target_session_key=child.session_key,
            reason="completed" if is_ok else child.result,
            outcome=child.outcome,
            error=child.result if child.outcome in ("error", "timeout") else None,
            run_id=child.id,
            ended_at=time.time(),
            account_id=child.conversation.account_id,
            send_farewell=bool(child.result) or not is_ok,
        )
        self._hooks.emit(catalog.SUBAGENT_ENDED, ended, context)
        outcome = "completed" if is_ok else "cancelled" if child.outcome == "killed" else "failed"
        event = events.TaskOutcomeEvent(
            "subagent", outcome, child.id, context.agent_id, {"label": child.label}
        )
        self._hooks.emit(catalog.TASK_OUTCOME, event, context)
        await self._sessions.archive(child.session_key)

    async def kill(self, children: list[Child], because: str) -> None:
        """Their rows are deleted already, so a turn of theirs that has yet to start never will."""
        working = [child for child in children if child.outcome is None]
        for child in working:
            child.outcome = "killed"
            child.result = because
            self.stop_here(child.id)
            self._db.signal(SIGNAL, child.id)
        await asyncio.gather(*(self.tell_ended(child) for child in working))

    def stop_here(self, child_id: str) -> None:
        queue = self._conversations.active.get(queue_of(child_id))
        for active in queue.turns.begun if queue else ():
            active.stop("stopped with its requester")
