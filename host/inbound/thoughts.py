"""Tells when several messages from one sender are one thought, which gets one answer."""

from ...hooks.messages import InboundMessage

LONG_CHARACTERS = 1900
"""Some apps cut a paste at a paragraph, well short of the limit. On Discord, people cut it by hand."""
PASTE_SECONDS = 3
FOLLOW_SECONDS = 30
CUT_WAIT_SECONDS = 1.5


def continues(earlier: InboundMessage, later: InboundMessage) -> bool:
    """Whether `later` is the rest of `earlier`, as long as that has no answer yet."""
    if earlier.sender.id != later.sender.id or later.is_edit or later.button or later.text.startswith("/"):
        return False
    if later.quote and later.quote != earlier.quote:  # it answers something else
        return False
    gap = (later.timestamp or 0) - (earlier.timestamp or 0)
    if earlier.is_cut or len(earlier.text) >= LONG_CHARACTERS:
        return gap <= (FOLLOW_SECONDS if later.is_forward else PASTE_SECONDS)
    is_bare_mention = earlier.text == earlier.bot_name and not earlier.quote
    return gap <= FOLLOW_SECONDS and (is_bare_mention or _is_material(earlier) or _is_material(later))


def _is_material(message: InboundMessage) -> bool:
    """Something to ask about. A voice note is a message of its own, like a typed one."""
    return message.is_forward or any(each.kind != "audio" for each in message.attachments)


def album_texts(album: list[InboundMessage]) -> list[str]:
    """Where several items have captions, each says which one it belongs to."""
    if album[0].is_forward:  # each item repeats the line that names the source
        return [each.text if "\n" in each.text or each is album[0] else "" for each in album]
    if sum(bool(each.text) for each in album) < 2:
        return [each.text for each in album]
    return [
        each.text and f"[Caption of attachment {place}] {each.text}" for place, each in enumerate(album, 1)
    ]


def joined_text(messages: list[InboundMessage]) -> str:
    pieces = (each.text + ("" if each.is_cut else "\n\n") for each in messages if each.text)
    return "".join(pieces).removesuffix("\n\n")
