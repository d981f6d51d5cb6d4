"""Puts pieces of a payload through the text guards one by one: labels, file names, the arguments of an approval."""

from collections.abc import Awaitable, Callable
from pathlib import PurePath
from urllib.parse import unquote

from msgspec.structs import replace

from ..hooks.language import _, translate
from ..hooks.messages import Button, Presentation, ReplyPayload, is_url
from ..hooks.tracing import note
from .outbox import OutboundMessage

MAX_DATA_BYTES = 64
HIDDEN = "[hidden]"
NOT_WHOLE = _("A guard hid part of this, so it cannot be approved here.")

TextGuard = Callable[[str], Awaitable[str | None]]
"""What the stages and hooks make of a text; `None` if they cancel it."""


async def guard_labels(
    message: OutboundMessage, payload: ReplyPayload, guard: TextGuard, new_names: dict[str, str] | None
) -> ReplyPayload:
    """Covers the buttons and files of `message` that the guards have left in `payload` as they were.

    A caller that can rename local files gives `new_names` to be filled. Otherwise such a file is left out.
    """
    original = message.payload
    lines: list[str] = []
    media: list[str] = []
    for item in payload.media:
        if item not in original.media or (name := await _rewritten_name(item, guard)) is None:
            media.append(item)
        elif new_names is not None and name != HIDDEN and not is_url(item):
            note("reply", "file", "renamed by a guard")
            new_names[item] = name
            media.append(item)
        else:
            note("reply", "file", "left out: a guard changed its name")
            lines.append(translate(_("File left out: {name}", name=name), message.origin.language))
    if lines:
        text = "\n\n".join(filter(None, (payload.text, *lines)))
        payload = replace(payload, text=text, media_url=None, media_urls=tuple(media))
    if payload.presentation and original.presentation:
        labels = {button.label for row in original.presentation.buttons for button in row}
        rows = [
            tuple([await _relabeled(each, guard) if each.label in labels else each for each in row])
            for row in payload.presentation.buttons
        ]
        payload = replace(payload, presentation=replace(payload.presentation, buttons=tuple(rows)))
    return payload


def shows_verbatim(message: OutboundMessage, payload: ReplyPayload | None) -> bool:
    return payload is not None and "\n".join(message.verbatim) in (payload.text or "")


async def guard_verbatim(message: OutboundMessage, payload: ReplyPayload, guard: TextGuard) -> ReplyPayload:
    """A question that the guards have not left whole shows what it can, and gives no way to answer."""
    if shows_verbatim(message, payload):  # as Markdown, it could still hide a part
        return replace(payload, presentation=replace(payload.presentation or Presentation(), plain=True))
    heading = (message.payload.text or "").partition("\n".join(message.verbatim))[0].strip()
    parts = [await _rewritten(part, guard) or part for part in message.verbatim]
    if tuple(parts) == message.verbatim:  # what was hidden spans several, so they must not be shown apart
        text = (payload.text or "").replace(message.tag or HIDDEN, HIDDEN)
    else:
        text = "\n".join([await _rewritten(heading, guard) or heading, *parts])
    remark = translate(NOT_WHOLE, message.origin.language)
    return ReplyPayload(f"{text.strip()}\n\n{remark}", presentation=Presentation(plain=True))


async def _rewritten(text: str, guard: TextGuard) -> str | None:
    """`None` if the text survives within the result, as it does when a footer is added."""
    if not text.strip():
        return None
    result = await guard(text) or ""
    return None if text.strip() in result else result if result.strip() else HIDDEN


async def _rewritten_name(media: str, guard: TextGuard) -> str | None:
    for name in dict.fromkeys((media, unquote(media)) if is_url(media) else (PurePath(media).name,)):
        if changed := await _rewritten(name, guard):
            return _first_line(changed)
    return None


async def _relabeled(button: Button, guard: TextGuard) -> Button:
    if (changed := await _rewritten(button.label, guard)) is None:
        return button
    label = _first_line(changed)
    # A choice's data repeats its label.
    data = button.data and button.data.replace(button.label, label)
    return Button(label, data and data.encode()[:MAX_DATA_BYTES].decode(errors="ignore"), button.url)


def _first_line(text: str) -> str:
    return text.strip().splitlines()[0]
