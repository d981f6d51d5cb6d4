"""Takes the buttons off messages that were sent under a tag."""

import logging

import tenacity

from ..hooks.channel import ChatMoved, Refused
from ..hooks.messages import Conversation
from .lane import DELIVER_SECONDS
from .outbox import Outbox, TaggedMessage
from .route import Route, paced

log = logging.getLogger("replylane.lane")

TRIES = 6  # the lane waits meanwhile
FIRST_BACKOFF_SECONDS = 0.25


def may_pass(error: BaseException) -> bool:
    return isinstance(error, Exception) and not isinstance(error, Refused | ChatMoved)


async def remove_buttons(route: Route, outbox: Outbox, to: Conversation, tag: str) -> None:
    for message in await outbox.tagged(to, tag):
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(may_pass),
            wait=tenacity.wait_exponential(FIRST_BACKOFF_SECONDS),
            stop=tenacity.stop_after_attempt(TRIES),
            reraise=True,
        )
        try:
            await retrying(_edit, route, message)
        except Exception as error:
            log.warning("the buttons of a message in %s cannot be removed: %r", to.key, error)
            if may_pass(error):
                continue  # it stays on record, so that a press can have this tried again
        outbox.untag(to, tag, message)


async def _edit(route: Route, message: TaggedMessage) -> None:
    async with paced(route, message.to, DELIVER_SECONDS):
        await route.channel.edit(message.to, message.message_id, message.bare)
