"""Gathers the messages of one thought into one turn, without making a lone message wait."""

import asyncio
import time
from itertools import pairwise, takewhile

from ..config import Config
from ..models.catalog import Models
from ..runtime.text import tokens_in
from ..store.values import time_of
from .active import ActiveMessage
from .joining import can_join, collectable, joiners, queue_mode
from .thoughts import CUT_WAIT_SECONDS, continues

LONGEST_WAIT_SECONDS = 10
LOOK_SECONDS = 0.02


def collectable_now(lead: ActiveMessage, config: Config, models: Models) -> list[ActiveMessage]:
    """The waiting messages that `lead`'s turn takes in: the rest of its thought, and others as the mode says."""
    if not lead.queue.turns.waiting:
        return []
    # Which model answers is settled later. Half of the room is left for the tools and the history.
    room = min(each.facts.room for each in models.by_id.values())
    tokens = (room - tokens_in(lead.request().agent.system_prompt)) // 2
    thought = _rest_of_thought(lead)
    # Files go with their question, however large they are. With none, each is better read whole.
    inseparable = len(thought) if any(each.message.text for each in (lead, *thought)) else 0
    media_bytes = config.settings.limits.media_bytes
    fitting = collectable(lead, inseparable=inseparable, tokens=tokens, media_bytes=media_bytes)
    return fitting if queue_mode(lead, config) in ("collect", "interrupt") else fitting[: len(thought)]


def _rest_of_thought(lead: ActiveMessage) -> list[ActiveMessage]:
    pairs = takewhile(
        lambda pair: continues(pair[0].last_part, pair[1].message), pairwise([lead, *joiners(lead)])
    )
    return [later for _, later in pairs]


def is_incomplete(lead: ActiveMessage, config: Config, models: Models) -> bool:
    """Whether more of its thought has come since its turn began, and can still be taken in."""
    if not (lead.queue.turns.waiting or lead.queue.intake.task) or not lead.may_start_again:
        return False
    return _awaits_album(lead) or bool(_rest_of_thought(lead) and collectable_now(lead, config, models))


async def wait_for_rest(lead: ActiveMessage) -> None:
    """Only where more is all but sure to come: after a text that was cut off, or for an album in intake."""
    began = time.monotonic()
    while not (lead.stopped or lead.command):
        last = (lead, *_rest_of_thought(lead))[-1]
        is_cut = last.message.is_cut and time.time() - time_of(last.item.id) < CUT_WAIT_SECONDS
        if not (is_cut or _awaits_album(lead)) or time.monotonic() - began > LONGEST_WAIT_SECONDS:
            return
        await asyncio.sleep(LOOK_SECONDS)


def _awaits_album(lead: ActiveMessage) -> bool:
    intake = lead.queue.intake
    first = intake.running or (intake.waiting[0] if intake.waiting else None)
    if not (first and first.message.album_id) or lead.queue.turns.waiting or lead.message.attachments:
        return False
    return can_join(lead, first) and continues(lead.last_part, first.message)
