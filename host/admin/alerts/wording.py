"""An alert's message. It holds nobody's text, since it goes out even when a guard fails on it."""

from collections.abc import Sequence
from typing import NamedTuple

from ....dispatcher.outbox import OutboxItem
from ....hooks.messages import Button, Presentation, ReplyPayload
from ...store.inbox import InboxItem
from .news import News

BUTTON = "alert"
BATCH = "batch"
DIGEST_LINES = 10
WHY = "`replylane outbox list` says why."


class HeldItem(NamedTuple):
    """It leaves out the stored reason, which can quote a path or a link that the model wrote."""

    id: int
    line: str


class Message(NamedTuple):
    notice: ReplyPayload
    tag: str | None
    """Names its buttons, so that they can be removed."""


def held_reply(row: OutboxItem) -> HeldItem:
    if row.progress.is_retried:
        fate = "a guard failed on it, and it is being tried again"
    elif row.message.chunks is None:
        fate = "it did not pass its checks"
    elif row.progress.doubts:
        fate = "it may not have arrived"
    else:
        fate = "the platform did not take it"
    return HeldItem(row.id, f"A reply to {row.message.to.key} is held as {row.id}: {fate}.")


def held_message(item: InboxItem) -> HeldItem:
    return HeldItem(
        item.id, f"A message in {item.message.conversation.key} is held as {item.id}, unanswered."
    )


def messages(news: News, held: Sequence[HeldItem]) -> list[Message]:
    cleared = [f"All clear. This is over: {text.partition('. ')[0].rstrip('.')}." for text in news.cleared]
    if not news.is_digest:
        singles = [_message([text]) for text in (*cleared, *news.opened)]
        return singles + [_message([f"{each.line} {WHY}"], str(each.id)) for each in held]
    parts = [*_first(news.opened), *_first(cleared)]
    if held:
        count = "1 item was" if len(held) == 1 else f"{len(held)} items were"
        lines = _first([each.line for each in held])
        parts.append("\n".join([f"{count} held. {WHY}", *lines]))
    return [_message(parts, f"{BATCH}{news.batch}" if held else None)] if parts else []


def _first(lines: Sequence[str]) -> list[str]:
    more = len(lines) - DIGEST_LINES
    return [*lines[:DIGEST_LINES], *([f"And {more} more. See `replylane status`."] if more > 0 else [])]


def tag_of(what: str) -> str:
    return f"{BUTTON}-{what}"


def _message(parts: Sequence[str], what: str | None = None) -> Message:
    """`what` is the held item, or the batch of them, that its buttons are for."""
    text = "\n\n".join(parts)
    if what is None:
        return Message(ReplyPayload(text, presentation=Presentation(plain=True)), None)
    suffix = " all" if what.startswith(BATCH) else ""
    row = tuple(Button(verb.title() + suffix, f"{BUTTON}:{verb} {what}") for verb in ("retry", "drop"))
    return Message(ReplyPayload(text, presentation=Presentation((row,), plain=True)), tag_of(what))
