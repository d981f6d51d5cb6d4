"""A message that the platform took, and later said that it could not deliver."""

import asyncio
import logging

from ....dispatcher.pipeline import SendPipeline
from ....hooks.messages import Conversation
from ...store import Store
from ...store.tracer import Tracer

log = logging.getLogger("replylane.lane")

LOOKS = 8
LOOK_SECONDS = 0.25


async def hold_undelivered(
    store: Store, tracer: Tracer, pipeline: SendPipeline, to: Conversation, message_id: str, reason: str
) -> bool:
    """Put it before the operator, as any other reply that was refused. A repeated report changes nothing."""
    for _ in range(LOOKS):  # the report can overtake the answer to the send
        if row := await store.outbox.sent(to, message_id):
            row.hold(f"reported as not delivered: {reason}")
            if await store.outbox.hold_sent(to, message_id, row):
                log.warning("reply %d to %s is held: %s", row.id, to.key, row.progress.reason)
                origin = row.message.origin
                trace = tracer.trace(origin.trace_id or row.id, to, origin.sender_id)
                trace.note("reply", row.message.kind, f"held as {row.id}: {row.progress.reason}")
                pipeline.report(
                    row.message, row.message.payload, error=row.progress.reason, message_ids=(message_id,)
                )
            return True
        await asyncio.sleep(LOOK_SECONDS)
    log.warning("message %s to %s was not delivered, and is no longer known: %s", message_id, to.key, reason)
    return False
