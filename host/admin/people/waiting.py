"""A person's words on their way: in the inbox, in the outbox, and in what a chat's next turn will be shown."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

import msgspec
from msgspec.structs import replace

from ....dispatcher.outbox import OutboundMessage, OutboxItem
from ....hooks.messages import InboundMessage, Quote
from ....hooks.models import ChatMessage
from ...runtime.text import one_line_name
from ...store import Store
from ...store.inbox import InboxItem
from ...store.outbox import SENT_SCOPE, TAG_SCOPE
from ...store.personal import PersonalData, Subject, for_each
from ...store.recent import ASIDE_SCOPE, CHATTER_SCOPE, Aside
from .shared_lines import names_of, without_quotes

PAGE = 500


async def queues_of(store: Store, subject: Subject) -> set[str]:
    """Those that have work of theirs, or work that quotes them."""
    items = [
        item
        async for item in _inbox(store)
        if _is_from(subject, item.message) or _quotes(subject, item.message)
    ]
    return {item.queue for item in items} | {queue for _, queue, _ in await _replies(store, subject)}


async def _rows(
    store: Store, table: str, column: str, type: type[Any]
) -> AsyncIterator[tuple[int, str, Any]]:
    """A damaged row is passed over, as everywhere."""
    ids = [id for (id,) in await store.db.fetch(f"SELECT id FROM {table} WHERE {column} IS NOT NULL")]
    sql = f"SELECT id, queue, {column} FROM {table} WHERE id = $1 AND {column} IS NOT NULL"
    for start in range(0, len(ids), PAGE):
        for id, queue, body in await for_each(store.db, sql, ids[start : start + PAGE]):
            with contextlib.suppress(msgspec.DecodeError):
                yield id, queue, msgspec.json.decode(body, type=type)


async def _inbox(store: Store) -> AsyncIterator[InboxItem]:
    async for _, _, item in _rows(store, "inbox", "job", InboxItem):
        yield item


def _is_from(subject: Subject, message: InboundMessage) -> bool:
    return subject.is_sender(message.conversation, message.sender.id)


def _quotes(subject: Subject, message: InboundMessage) -> bool:
    quote, chat = message.quote, message.conversation
    if not (quote and message.is_group and (quote.text or quote.attachments)) or quote.from_self:
        return False
    return one_line_name(quote.author) in names_of(subject, chat)


async def _messages(store: Store, subject: Subject) -> list[InboundMessage]:
    return [item.message async for item in _inbox(store) if _is_from(subject, item.message)]


async def _forget_messages(store: Store, subject: Subject) -> int:
    """That each was seen stays, so that the platform cannot bring it back."""
    count = 0
    async for item in _inbox(store):
        if _is_from(subject, item.message):
            count += 1
            asked = await store.db.fetch("SELECT id FROM approvals WHERE job_id = $1", item.id)
            for (question,) in asked:  # what stays of a question is there only to take its buttons away
                for key in await store.state.items(TAG_SCOPE, prefix=f"{question} "):
                    store.state.delete(TAG_SCOPE, key)
            await store.inbox.finish(item)
        elif item.message.quote and _quotes(subject, item.message):
            item.message = replace(item.message, quote=Quote(item.message.quote.message_id))
            names = names_of(subject, item.message.conversation)
            sql = "SELECT seq, message FROM steps WHERE job_id = $1"
            for seq, body in await store.db.fetch(sql, item.id):
                step = msgspec.json.decode(body, type=ChatMessage)
                body = store.db.erasable(replace(step, content=without_quotes(step.content, names)))
                store.db.write(
                    "UPDATE steps SET message = $3 WHERE job_id = $1 AND seq = $2", item.id, seq, body
                )
            await store.inbox.rewrite(item)
    return count


def _is_for(subject: Subject, message: OutboundMessage) -> bool:
    to, origin = message.to, message.origin
    return subject.owns(to) or subject.is_sender(to, origin.sender_id) or origin.caused_by in subject.keys


async def _replies(store: Store, subject: Subject) -> list[tuple[int, str, OutboundMessage]]:
    """Also what their messages caused elsewhere, such as a question to the owners."""
    sql = "SELECT id, conversation FROM traces WHERE sender = $1"
    traces = {
        id
        for contact in subject.contacts
        for id, chat in await store.db.fetch(sql, contact.id)
        if chat.startswith(f"{contact.channel}:{contact.account_id}:")
    }
    traces |= {item.id async for item in _inbox(store) if _is_from(subject, item.message)}
    return [
        (id, queue, message)
        async for id, queue, message in _rows(store, "outbox", "letter", OutboundMessage)
        if _is_for(subject, message) or message.origin.trace_id in traces
    ]


async def _export_replies(store: Store, subject: Subject) -> list[object]:
    return [{"to": each.to, "text": each.payload.text} for _, _, each in await _replies(store, subject)]


async def _forget_replies(store: Store, subject: Subject) -> int:
    for key, row in (await store.state.items(SENT_SCOPE, OutboxItem)).items():
        if _is_for(subject, row.message):
            store.state.delete(SENT_SCOPE, key)
    ids = [id for id, _, _ in await _replies(store, subject)]
    return len(await for_each(store.db, "DELETE FROM outbox WHERE id = $1 RETURNING 1", ids))


async def _talk(store: Store, subject: Subject) -> dict[tuple[str, str], InboundMessage | Aside]:
    """By scope and key, the expired too."""
    sql = f"SELECT scope, key, value FROM state WHERE scope IN ('{CHATTER_SCOPE}', '{ASIDE_SCOPE}')"
    found: dict[tuple[str, str], InboundMessage | Aside] = {}
    for scope, key, value in await store.db.fetch(sql):
        said = msgspec.json.decode(value, type=Aside if scope == ASIDE_SCOPE else InboundMessage)
        if said.sender in subject.keys if isinstance(said, Aside) else _is_from(subject, said):
            found[scope, key] = said
    return found


async def _export_talk(store: Store, subject: Subject) -> list[object]:
    return list((await _talk(store, subject)).values())


async def _forget_talk(store: Store, subject: Subject) -> int:
    return len([await store.state.delete(*place) for place in await _talk(store, subject)])


MESSAGES = PersonalData("waiting or held messages", _messages, _forget_messages)
REPLIES = PersonalData("unsent replies", _export_replies, _forget_replies)
TALK = PersonalData("overheard messages", _export_talk, _forget_talk)
