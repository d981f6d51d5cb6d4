"""Puts a Discord message into words: its mentions by name, and its embeds, components, forward and poll."""

import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

from ...hooks.messages import Attachment, MediaKind
from ..wording import forwarded, labelled, lines, poll, quoted
from . import wire

_TAG = re.compile(r"<(@[!&]?|#)(\d+)>|<a?(:\w+:)\d+>|<t:(\d{1,10})(?::\w)?>")
_MEDIA_KINDS: dict[str, MediaKind] = {"image": "image", "audio": "audio", "video": "video"}
_FILE_LIKE = ("image", "gifv")
"""Embeds that stand for a linked picture, which they hold as their thumbnail."""


def with_names(text: str, message: wire.Content, names: Mapping[str, str]) -> str:
    """`names` holds those of channels and roles, by id. A tag that cannot be resolved stays as it is."""
    if "<" not in text:
        return text
    members = {user.id: user.shown_name for user in message.mentions}

    def named(tag: re.Match[str]) -> str:
        sigil, id, emoji, seconds = tag.groups()
        if seconds:
            return f"{datetime.fromtimestamp(int(seconds), UTC):%Y-%m-%d %H:%M} UTC"
        name = members.get(id) or names.get(id)
        return emoji or (sigil[0] + name if name else tag[0])

    return _TAG.sub(named, text)


def text_of(message: wire.Content, typed: str, names: Mapping[str, str]) -> str:
    """`typed` is the message's `content`, or what is left of it."""
    parts = [typed, *map(_embed, message.embeds)]
    parts += (words for component in _walk(message.components) if (words := _component(component)))
    parts += (labelled("Sticker", sticker.name) for sticker in message.sticker_items)
    if message.poll:
        parts.append(_poll(message.poll))
    # Discord withholds a forward's author.
    forwards = (
        forwarded(None, text_of(s.message, s.message.content, names)) for s in message.message_snapshots
    )
    return lines(*forwards, with_names(lines(*parts), message, names))


def files_of(message: wire.Content) -> Iterator[wire.File]:
    """Pictures in embeds come through Discord's proxy, never from the address that their author chose."""
    yield from message.attachments
    media = [each.image or (each.thumbnail if each.type in _FILE_LIKE else None) for each in message.embeds]
    media += (each.media for each in _walk(message.components))
    for place, picture in enumerate(media):
        if picture and picture.proxy_url:
            yield wire.File(f"embedded-{place}", picture.proxy_url, is_embedded=True)
    for snapshot in message.message_snapshots:
        yield from files_of(snapshot.message)


def attachments_of(message: wire.Content, channel_id: str, message_id: str) -> tuple[Attachment, ...]:
    found: list[Attachment] = []
    for file in files_of(message):
        mime_type = file.content_type and file.content_type.partition(";")[0]
        kind = (
            "image" if file.is_embedded else _MEDIA_KINDS.get((mime_type or "").partition("/")[0], "document")
        )
        ref = f"{channel_id} {message_id} {file.id} {file.url}"
        found.append(Attachment(kind, ref, mime_type, file.filename, file.size))
    return tuple(found)


def _embed(embed: wire.Embed) -> str:
    fields = (f"{field.name}: {field.value}" for field in embed.fields)
    body = lines(
        embed.author and embed.author.name, embed.description, *fields, embed.footer and embed.footer.text
    )
    return lines(labelled("Embed", embed.title, embed.url), quoted(body))


def _walk(components: tuple[wire.Component, ...]) -> Iterator[wire.Component]:
    for each in components:
        yield each
        yield from _walk((*each.components, *each.items, *filter(None, (each.accessory,))))


def _component(component: wire.Component) -> str | None:
    if component.label:
        return labelled("Button", component.label, component.url)
    if component.file:
        return labelled("File, not shown", component.name)
    return component.content


def _poll(asked: wire.Poll) -> str:
    votes = {each.id: each.count for each in asked.results.answer_counts} if asked.results else {}
    return poll(
        asked.question.text or "",
        ((each.poll_media.text or "", votes.get(each.answer_id)) for each in asked.answers),
    )
