"""Tells the subagent hooks, and ends children from outside their own turn."""

import asyncio
import time
from typing import TYPE_CHECKING

from ...hooks import catalog, events
from ...hooks.messages import Conversation
from ..store.subagents import Child

if TYPE_CHECKING:
    from ..host import Host

SIGNAL = "stop_subagent"


def queue_of(child_id: str) -> str:
    return f"subagent:{child_id}"


def origin_of(to: Conversation) -> events.Origin:
    return events.Origin(to.channel, to.chat_id, to.account_id, to.thread_id)


def context_of(child: Child) -> events.TurnContext:
    """The requester's."""
    to = child.conversation
    return events.TurnContext(
        agent_id=child.announcement.agent_id,
        session_key=child.announcement.session_key,
        run_id=child.id,
        conversation=to,
        channel=to.channel,
        account_id=to.account_id,
        chat_id=to.chat_id,
    )


def tell_progress(host: "Host", child: Child) -> None:
    phase = "ended" if child.outcome else "started"
    origin = origin_of(child.conversation)
    event = events.SubagentProgressEvent(phase, child.id, child.session_key, origin, child.outcome)
    host.hooks.emit(catalog.SUBAGENT_PROGRESS, event, context_of(child))


async def tell_ended(host: "Host", child: Child) -> None:
    context, is_ok = context_of(child), child.outcome == "ok"
    tell_progress(host, child)
    ended = events.SubagentEndedEvent(
        target_session_key=child.session_key,
        reason="completed" if is_ok else child.result,
        outcome=child.outcome,
        error=child.result if child.outcome in ("error", "timeout") else None,
        run_id=child.id,
        ended_at=time.time(),
        account_id=child.conversation.account_id,
    )
    host.hooks.emit(catalog.SUBAGENT_ENDED, ended, context)
    outcome = "completed" if is_ok else "cancelled" if child.outcome == "killed" else "failed"
    event = events.TaskOutcomeEvent("subagent", outcome, child.id, context.agent_id, {"label": child.label})
    host.hooks.emit(catalog.TASK_OUTCOME, event, context)
    await host.sessions.archive(child.session_key)


async def kill(host: "Host", children: list[Child], because: str) -> None:
    """Their rows are deleted already, so a turn of theirs that has yet to start never will."""
    working = [child for child in children if child.outcome is None]
    for child in working:
        child.outcome, child.result = "killed", because
        stop_here(host, child.id)
        host.store.db.signal(SIGNAL, child.id)
    await asyncio.gather(*(tell_ended(host, child) for child in working))


def stop_here(host: "Host", child_id: str) -> None:
    if (queue := host.conversations.active.get(queue_of(child_id))) and queue.turns.running:
        queue.turns.running.stop("stopped with its requester")
