"""The lane's storage, and the operator's view of it."""

import asyncio
import hashlib
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.json import Decoder
from msgspec.structs import replace

from ...dispatcher.outbox import OutboundMessage, OutboxItem, Progress, TaggedMessage
from ...dispatcher.secrets import Secrets
from ...hooks.channel import Chunk, press_code
from ...hooks.messages import Button, Conversation, Record
from ...hooks.pairing import Person
from ...hooks.sent import SendOutcome
from ..runtime.text import shorten
from .database import Database, Statement, Written
from .handles import HandleTable
from .questions import Question, QuestionTable
from .recent import Aside, RecentTable
from .state import StateTable
from .values import Ids, to_json

_progress = Decoder(Progress).decode
_letter = Decoder(OutboundMessage).decode

ROW_ENDING = "state, since, coalesce(progress, '{}'), letter FROM outbox LEFT JOIN progress USING (id)"
FIRST_LOOK_SECONDS = 0.01
LONGEST_LOOK_SECONDS = 0.5
PRIVATE_SECONDS = 30 * 86400
MAX_ASIDE_CHARACTERS = 8000
BUTTON_SCOPE = "typed button"
SENT_SCOPE = "sent"
UNDELIVERED_SCOPE = "undelivered"
TAG_SCOPE = "tagged"
UNSHOWN_SCOPE = "unshown"
TAG_SIGNAL = "tagged"
"""Something has happened to the question with this tag."""
TAG_SECONDS = 30 * 86400
ANSWER_SCOPE = "answer"
ANSWER_SECONDS = 7 * 86400


class SentAnswer(NamedTuple):
    trace_id: int
    entry: tuple[str, int]


def _answer_key(chat: Conversation, message_id: str) -> str:
    """It names nobody. Without the thread, as Telegram gives none with a reaction."""
    name = f"{chat.channel}:{chat.account_id}:{chat.chat_id} {message_id}"
    return hashlib.blake2b(name.encode(), digest_size=10).hexdigest()


class Press(Record, frozen=True):
    data: str
    message_id: str


def row_from(columns: Sequence[Any]) -> OutboxItem:
    id, queue, state, since, progress, letter = columns
    return OutboxItem(id, queue, state, since, _progress(progress), _letter(letter))


def _saving_progress(row: OutboxItem) -> Statement:
    sql = """INSERT INTO progress (id, progress)
    VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET progress = excluded.progress"""
    return sql, (row.id, to_json(row.progress))


def _aside_id(row: OutboxItem) -> int:
    """An edit takes the place of what its message said."""
    return (row.message.handle and row.message.handle.subject) or row.id


class OutboxTable:
    def __init__(self, db: Database, ids: Ids, state: StateTable, secrets: Secrets) -> None:
        self._secrets = secrets
        self._db = db
        self._ids = ids
        self._state = state
        self.handles = HandleTable(state, secrets)

    def new_item(self, queue: str, message: OutboundMessage, owes: tuple[str, ...] = ()) -> OutboxItem:
        """Every row of the outbox is built here, so that none holds a secret."""
        message = replace(message, payload=self._secrets.mask_payload(message.payload), owes=owes)
        if message.verbatim:
            message = replace(message, verbatim=tuple(map(self._secrets.mask, message.verbatim)))
        if message.chunks is not None:  # one chunk, set apart from its row
            message = replace(message, handle=None)
        id = message.handle.id if message.handle else self._ids.next()
        return OutboxItem(id, queue, "queued", time.time(), Progress(), message)

    def save(self, row: OutboxItem) -> Written:
        sql = """INSERT INTO outbox (id, queue, state, since, letter, is_retried)
        VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (id) DO UPDATE
        SET state = excluded.state, since = excluded.since, letter = excluded.letter,
        is_retried = excluded.is_retried"""
        body, is_retried = self._db.erasable(row.message), int(row.progress.is_retried)
        letter: Statement = (sql, (row.id, row.queue, row.state, row.since, body, is_retried))
        return (
            self._db.run(letter)
            if row.progress == Progress()
            else self._db.run(letter, _saving_progress(row))
        )

    def update(self, row: OutboxItem) -> Written:
        return self._db.write(
            "UPDATE outbox SET letter = $2 WHERE id = $1", row.id, self._db.erasable(row.message)
        )

    async def move(self, row: OutboxItem) -> bool:
        state = "UPDATE outbox SET state = $2, since = $3, is_retried = $4 WHERE id = $1 RETURNING 1"
        progress = """INSERT INTO progress (id, progress) SELECT id, $2 FROM outbox WHERE id = $1
        ON CONFLICT (id) DO UPDATE SET progress = excluded.progress"""
        moved, _ = await self._db.run(
            (state, (row.id, row.state, row.since, int(row.progress.is_retried))),
            (progress, (row.id, to_json(row.progress))),
        )
        return bool(moved)

    def save_progress(self, row: OutboxItem) -> Written:
        return self._db.run(_saving_progress(row))

    def remove(self, row: OutboxItem) -> Written:
        return self._db.write("DELETE FROM outbox WHERE id = $1", row.id)

    def keep_aside(self, row: OutboxItem) -> Written:
        payload = self._secrets.mask_payload(row.message.payload)
        files = (f"[Sent a file: {media.partition('?')[0].rpartition('/')[2]}]" for media in payload.media)
        rows = payload.presentation.buttons if payload.presentation else ()
        buttons = (f"[Button: {button.label}]" for buttons in rows for button in buttons)
        text = shorten("\n".join([payload.text or "", *files, *buttons]).strip(), MAX_ASIDE_CHARACTERS)
        to, origin = row.message.to, row.message.origin
        sender = origin.caused_by or (
            origin.sender_id and Person(to.channel, to.account_id, origin.sender_id).key
        )
        aside = Aside(text, time.time(), is_untrusted=origin.aside == "untrusted", sender=sender)
        if row.message.is_change:
            self.forget_aside(row)
        return RecentTable(self._db).add_aside(row.queue, _aside_id(row), aside)

    def forget_aside(self, row: OutboxItem) -> Written:
        return RecentTable(self._db).remove_aside(row.queue, _aside_id(row))

    async def wait_for_outcome(self, id: int, seconds: float) -> SendOutcome:
        """From the store, since another host may hold the lane."""
        deadline = time.monotonic() + seconds
        pause = FIRST_LOOK_SECONDS
        while True:
            outcome = await self.outcome(id)
            if outcome.status != "pending" or time.monotonic() >= deadline:
                return outcome
            await asyncio.sleep(min(pause, deadline - time.monotonic()))
            pause = min(pause * 2, LONGEST_LOOK_SECONDS)

    async def outcome(self, id: int) -> SendOutcome:
        """Of a row with a handle. An outcome is written before its row goes, so the row is read first."""
        if (row := await self.row(id)) is None:
            return await self.handles.outcome(id) or SendOutcome("cancelled")
        reason = row.progress.reason and self._secrets.mask(row.progress.reason)
        return SendOutcome("held" if row.state == "held" else "pending", reason=reason)

    def add_to_chain(self, to: Conversation, message_id: str) -> Written:
        return QuestionTable(self._db).keep(message_id, Question(to))

    def mark_private(self, to: Conversation, message_id: str) -> Written:
        return self._state.set("private", f"{to.key}:{message_id}", True, PRIVATE_SECONDS)

    async def is_private(self, conversation: Conversation, message_id: str) -> bool:
        return bool(await self._state.get("private", f"{conversation.key}:{message_id}", bool))

    def keep_buttons(self, to: Conversation, buttons: Sequence[Button], message_id: str) -> Written:
        with self._db.atomic():
            written = [
                self._state.set(
                    BUTTON_SCOPE, f"{to.key} {press_code(data)}", Press(data, message_id), TAG_SECONDS
                )
                for data in (button.data or button.label for button in buttons)
            ]
        return written[-1]

    async def press(self, conversation: Conversation, code: str) -> Press | None:
        return await self._state.get(BUTTON_SCOPE, f"{conversation.key} {code}", Press)

    def keep_sent(self, row: OutboxItem, chunk: Chunk, message_id: str, seconds: float) -> Written:
        """As a row of its own, which gets its id now, so that it cannot be held twice."""
        alone = self.new_item(row.queue, replace(row.message, chunks=(chunk,)))
        return self._state.set(SENT_SCOPE, f"{row.message.to.key} {message_id}", alone, seconds)

    async def sent(self, to: Conversation, message_id: str) -> OutboxItem | None:
        return await self._state.get(SENT_SCOPE, f"{to.key} {message_id}", OutboxItem)

    async def hold_sent(self, to: Conversation, message_id: str, row: OutboxItem) -> bool:
        """False if that was done before."""
        key = f"{to.key} {message_id}"
        if await self._state.get(UNDELIVERED_SCOPE, key, bool):
            return False
        with self._db.atomic():
            self._state.set(UNDELIVERED_SCOPE, key, True, TAG_SECONDS)
            saved = self.save(row)
        await saved
        return True

    def keep_answer(self, row: OutboxItem, to: Conversation) -> None:
        answer = row.message.origin.trace_id, row.message.origin.entry
        for id in row.progress.message_ids:
            self._state.set(ANSWER_SCOPE, _answer_key(to, id), answer, ANSWER_SECONDS)

    async def answer(self, chat: Conversation, message_id: str) -> SentAnswer | None:
        return await self._state.get(ANSWER_SCOPE, _answer_key(chat, message_id), SentAnswer)

    def tag(self, to: Conversation, tag: str, message: TaggedMessage) -> Written:
        return self._state.set(TAG_SCOPE, f"{tag} {to.key} {message.message_id}", message, TAG_SECONDS)

    def untag(self, to: Conversation, tag: str, message: TaggedMessage) -> Written:
        return self._state.delete(TAG_SCOPE, f"{tag} {to.key} {message.message_id}")

    def mark_unshown(self, to: Conversation, tag: str) -> Written:
        self._state.set(UNSHOWN_SCOPE, f"{tag} {to.key}", True, TAG_SECONDS)
        return self._db.signal(TAG_SIGNAL, tag)

    async def is_unshown(self, tag: str, places: Sequence[Conversation]) -> bool:
        """In all of these places."""
        marked = await self._state.items(UNSHOWN_SCOPE, bool, f"{tag} ")
        return all(f"{tag} {to.key}" in marked for to in places)

    async def tagged(self, to: Conversation, tag: str) -> list[TaggedMessage]:
        return list((await self._state.items(TAG_SCOPE, TaggedMessage, f"{tag} {to.key} ")).values())

    async def row(self, id: int) -> OutboxItem | None:
        rows = await self._db.fetch(f"SELECT id, queue, {ROW_ENDING} WHERE id = $1", id)
        return row_from(rows[0]) if rows else None

    async def rows(self, state: str, limit: int) -> list[OutboxItem]:
        """Newest first."""
        sql = f"SELECT id, queue, {ROW_ENDING} WHERE state = $1 ORDER BY id DESC LIMIT $2"
        return [row_from(columns) for columns in await self._db.fetch(sql, state, limit)]

    async def counts(self) -> dict[str, int]:
        rows = await self._db.fetch("SELECT state, count(*) FROM outbox GROUP BY state")
        return {row[0]: row[1] for row in rows}

    async def release(self, id: int, *, forgive_missing: bool = False) -> str | None:
        """Put a held row back in its lane, and give that lane's queue. `None` if no such row is held."""
        if (row := await self.row(id)) is None:
            return None
        letter = replace(row.message, owes=()) if forgive_missing else row.message
        sql = """UPDATE outbox SET state = 'queued', is_retried = 0, since = $2, letter = $3
        WHERE id = $1 AND state = 'held' RETURNING queue"""
        released = await self._db.fetch(sql, id, time.time(), self._db.erasable(letter))
        return released[0][0] if released else None

    async def drop(self, id: int) -> bool:
        return bool(
            await self._db.fetch("DELETE FROM outbox WHERE id = $1 AND state = 'held' RETURNING 1", id)
        )
