"""Tells when several messages from one sender are one thought, which gets one answer."""

from itertools import dropwhile

from msgspec.structs import replace

from ...hooks.messages import InboundMessage

LONG_CHARACTERS = 1900
"""Some apps cut a paste at a paragraph, well short of the limit. On Discord, people cut it by hand."""
PASTE_SECONDS = 3
FOLLOW_SECONDS = 30
LEAD_IN_SECONDS = 60
CUT_WAIT_SECONDS = 1.5


def continues(earlier: InboundMessage, later: InboundMessage) -> bool:
    """Whether `later` is the rest of `earlier`, as long as that has no answer yet."""
    if earlier.sender.id != later.sender.id or later.is_edit or later.button or later.text.startswith("/"):
        return False
    if later.quote and later.quote != earlier.quote:  # it answers something else
        return False
    gap = (later.timestamp or 0) - (earlier.timestamp or 0)
    if _is_long(earlier):
        return gap <= (FOLLOW_SECONDS if later.is_forward else PASTE_SECONDS)
    is_bare_mention = earlier.text == earlier.bot_name and not earlier.quote
    return gap <= FOLLOW_SECONDS and (is_bare_mention or _is_material(earlier) or _is_material(later))


def lead_in(talk: list[InboundMessage], asked: InboundMessage) -> list[InboundMessage]:
    """The parts that came before the mention: the asker's own, from a file, a forward or a long text on."""
    since = (asked.timestamp or 0) - LEAD_IN_SECONDS
    own = (
        each
        for each in talk
        if each.sender.id == asked.sender.id and (each.timestamp or 0) >= since
        if not (each.text.startswith("/") or (asked.quote and asked.quote.message_id == each.message_id))
    )
    return list(dropwhile(lambda each: not (each.attachments or each.is_forward or _is_long(each)), own))


def _is_long(message: InboundMessage) -> bool:
    return message.is_cut or len(message.text) >= LONG_CHARACTERS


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


def joined(lead: InboundMessage, messages: list[InboundMessage]) -> InboundMessage:
    """`lead`, which is one of them, with the words and files of all."""
    pieces = (each.text + ("" if each.is_cut else "\n\n") for each in messages if each.text)
    return replace(
        lead,
        text="".join(pieces).removesuffix("\n\n"),
        attachments=tuple(attachment for message in messages for attachment in message.attachments),
        was_mentioned=any(message.was_mentioned for message in messages),
        has_outside_text=any(message.is_forward or message.has_outside_text for message in messages),
        album_id=None,
        bot_name=next((message.bot_name for message in messages if message.bot_name), None),
        is_cut=messages[-1].is_cut,
    )
