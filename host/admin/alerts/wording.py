"""An alert's message. It holds nobody's text, since it goes out even when a guard fails on it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ....dispatcher.outbox import OutboxItem
from ....hooks.language import Text, _, join, ngettext, translate
from ....hooks.messages import Button, Presentation, ReplyPayload
from ...store.inbox import InboxItem
from .news import News

BUTTON = "alert"
BATCH = "batch"
DIGEST_LINES = 10
WHY = _("`replylane outbox list` says why.")


class HeldItem(NamedTuple):
    """It leaves out the stored reason, which can quote a path or a link that the model wrote."""

    id: int
    line: Text


class Message(NamedTuple):
    notice: ReplyPayload
    tag: str | None
    """Names its buttons, so that they can be removed."""


def held_reply(row: OutboxItem) -> HeldItem:
    if row.progress.is_retried:
        fate = _("a guard failed on it, and it is being tried again")
    elif row.message.chunks is None:
        fate = _("it did not pass its checks")
    elif row.progress.doubts:
        fate = _("it may not have arrived")
    else:
        fate = _("the platform did not take it")
    return HeldItem(
        row.id, _("A reply to {chat} is held as {id}: {fate}.", chat=row.message.to.key, id=row.id, fate=fate)
    )


def held_message(item: InboxItem) -> HeldItem:
    return HeldItem(
        item.id,
        _("A message in {chat} is held as {id}, unanswered.", chat=item.message.conversation.key, id=item.id),
    )


def messages(news: News, held: Sequence[HeldItem], language: str) -> list[Message]:
    cleared = [
        _("All clear. This is over: {cause}.", cause=_first_sentence(translate(text, language)))
        for text in news.cleared
    ]
    if not news.is_digest:
        singles = [_message([text]) for text in (*cleared, *news.opened)]
        return singles + [_message([join(" ", [each.line, WHY])], str(each.id)) for each in held]
    parts = [*_first(news.opened), *_first(cleared)]
    if held:
        count = ngettext("{count} item was held.", "{count} items were held.", len(held))
        lines = _first([each.line for each in held])
        parts.append(join("\n", [join(" ", [count, WHY]), *lines]))
    return [_message(parts, f"{BATCH}{news.batch}" if held else None)] if parts else []


def _first_sentence(text: str) -> str:
    return re.split(r"\.(?: |$)|。", text)[0]


def _first(lines: Sequence[str]) -> list[str]:
    more = len(lines) - DIGEST_LINES
    return [
        *lines[:DIGEST_LINES],
        *([_("And {more} more. See `replylane status`.", more=more)] if more > 0 else []),
    ]


def tag_of(what: str) -> str:
    return f"{BUTTON}-{what}"


def _message(parts: Sequence[str], what: str | None = None) -> Message:
    """`what` is the held item, or the batch of them, that its buttons are for."""
    text = join("\n\n", parts)
    if what is None:
        return Message(ReplyPayload(text, presentation=Presentation(plain=True)), None)
    retry, drop = (_("Retry all"), _("Drop all")) if what.startswith(BATCH) else (_("Retry"), _("Drop"))
    row = (Button(retry, f"{BUTTON}:retry {what}"), Button(drop, f"{BUTTON}:drop {what}"))
    return Message(ReplyPayload(text, presentation=Presentation((row,), plain=True)), tag_of(what))
