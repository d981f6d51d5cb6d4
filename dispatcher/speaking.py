"""The voice note that follows a reply's text. It is made from the cleared payload, so no guard is passed by."""

import logging
from collections.abc import Callable

from ..hooks.channel import Refused
from ..hooks.language import Text, _
from ..hooks.messages import CHOICE, ReplyPayload
from ..hooks.tracing import note
from .outbox import OutboundMessage, Outbox, OutboxItem, Speaker
from .route import Route
from .sender import ChunkSender, Doubtful

log = logging.getLogger("replylane.lane")

NOT_SPOKEN = _("I could not send that as a voice note, so you have it as text alone.")


class NotSpoken(Exception):
    def __init__(self, reason: str, words: Text = NOT_SPOKEN) -> None:
        super().__init__(reason)
        self.words = words


class _VoiceSender(ChunkSender):
    counts_refusals = False
    sends_own_files = True


def _is_answer(message: OutboundMessage) -> bool:
    """A final reply, or what the `message` tool says. The host's remarks in a turn are plain, or have its buttons."""
    if message.kind == "block" or message.is_notice or message.payload.is_error or message.hidden:
        return False
    shown = message.payload.presentation
    if message.kind == "final" or shown is None:
        return True
    return not shown.plain and all(
        (each.data or "").startswith(CHOICE) for row in shown.buttons for each in row
    )


async def speak(
    speaker: Speaker | None, route: Route, outbox: Outbox, row: OutboxItem, on_delay: Callable[[], None]
) -> Text | None:
    """Send it as the row's last chunk. Gives what to tell the chat if there is no voice note after all."""
    message = row.message
    if not _is_answer(message):
        return None
    await outbox.save_progress(row)  # speech is slow, and a crash meanwhile must not repeat the text
    try:
        if speaker is None:
            raise NotSpoken("[speech] is no longer in the config")
        if not any(chunk.media for chunk in route.channel.render(ReplyPayload(media_url="voice.ogg"))):
            raise NotSpoken("this channel takes no files")
        if path := await speaker(row):
            chunk = route.channel.render(ReplyPayload(media_url=path))[0]
            await _VoiceSender(route, outbox, row, on_delay).deliver(chunk, "voice note")
    except (NotSpoken, Refused, Doubtful) as error:
        reason = str(error) or "two sends may or may not have worked"
        log.warning("a reply to %s was not spoken: %s", message.to.key, reason)
        note("speech", "", f"failed: {reason}")
        return error.words if isinstance(error, NotSpoken) else NOT_SPOKEN
    return None
