"""What messages of one conversation do to each other: join a turn, interrupt it, or stop it."""

from itertools import takewhile
from typing import cast

from ...hooks.messages import Attachment
from ..agent.attachments import MAX_ATTACHMENTS
from ..agent.history import IMAGE_TOKENS
from ..config import Config
from ..config.schema import QueueMode
from ..runtime.text import BYTES_PER_TOKEN, tokens_in
from .active import ActiveMessage

UNKNOWN_BYTES = 256 * 2**10
AUDIO_BYTES_PER_TOKEN = 400  # speech at a voice note's lowest bit rate


def queue_mode(active: ActiveMessage, config: Config) -> QueueMode:
    chosen = cast(QueueMode | None, active.queue.setting("queue_mode", str))
    return chosen or active.route.settings.queue_mode or config.settings.session.queue_mode


def can_join(lead: ActiveMessage, other: ActiveMessage) -> bool:
    """Only one sender's typed messages share a turn, since rights follow the sender."""
    if lead.item.background or other.item.background or lead.command or other.command:
        return False
    same_rights = lead.person == other.person and lead.item.is_owner == other.item.is_owner
    return same_rights and lead.session_key == other.session_key


def joiners(lead: ActiveMessage) -> list[ActiveMessage]:
    """The next waiting messages, as far as they may share `lead`'s turn."""

    def may_join(other: ActiveMessage) -> bool:
        return can_join(lead, other) and not (other.item.starts or other.item.has_steps)

    return list(takewhile(may_join, lead.queue.turns.waiting))


def collectable(
    lead: ActiveMessage, *, inseparable: int, tokens: int, media_bytes: int
) -> list[ActiveMessage]:
    """Those joiners that fit one turn with `lead`. A turn has room for one quote.

    The size of their files does not keep out the first `inseparable` of them.
    """
    found: list[ActiveMessage] = []
    attachments, text_tokens = [*lead.message.attachments], tokens_in(lead.message.text)
    for other in joiners(lead):
        attachments += other.message.attachments
        text_tokens += tokens_in(other.message.text)
        files = attachments if len(found) >= inseparable else []
        if (
            other.message.quote not in (None, lead.message.quote)
            or len(attachments) > MAX_ATTACHMENTS
            or text_tokens + sum(map(_tokens_of, files)) > tokens
            or sum(each.size or 0 for each in files) > media_bytes
        ):
            break
        found.append(other)
    return found


def _tokens_of(attachment: Attachment) -> int:
    """Before it is downloaded."""
    if attachment.kind == "image" or (attachment.mime_type or "").startswith("image/"):
        return IMAGE_TOKENS
    size = UNKNOWN_BYTES if attachment.size is None else attachment.size
    return size // (AUDIO_BYTES_PER_TOKEN if attachment.kind == "audio" else BYTES_PER_TOKEN)


def stoppable(asker: ActiveMessage) -> list[ActiveMessage]:
    """What this sender's `/stop` would end. Commands and reminders that wait are not what they mean."""
    intake, turns = asker.queue.intake, asker.queue.turns
    found = [
        each
        for each in (intake.running, *intake.waiting, *turns.waiting)
        if each and each.item.id < asker.item.id and each.person == asker.person
        if not (each.item.background or each.command or each.is_urgent)
    ]
    begun = [each for each in turns.begun if asker.item.is_owner or each.person == asker.person]
    # Nobody is told that a job waits for a model, so it goes only when there is nothing else to stop.
    found += [each for each in begun if not (found and each is turns.parked and each.item.background)]
    return [each for each in found if not (each.stopped or each.is_concluded)]


def withdraw(active: ActiveMessage, why: str) -> None:
    """Drop a message whose turn has not begun. If it is in a claim hook right now, what that returns is not sent."""
    intake, turns = active.queue.intake, active.queue.turns
    if active in turns.waiting:
        turns.waiting.remove(active)
        active.drop("queue", why)
    elif active in intake.waiting:
        intake.waiting.remove(active)
        active.drop("intake", why)
    elif active is intake.running and active.item.phase == "intake":
        active.drop("intake", why)
