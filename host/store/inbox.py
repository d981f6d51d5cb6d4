"""Accepted messages, from the commit that lets us acknowledge them to the commit that answers them."""

import contextlib
import logging
from collections.abc import Generator, Iterator
from typing import Literal, NamedTuple

import msgspec
from msgspec import DecodeError, Struct
from msgspec.json import Decoder
from msgspec.structs import replace

from ...dispatcher.outbox import OutboxItem
from ...hooks.messages import Conversation, InboundMessage, Record
from ...hooks.models import ChatMessage
from .database import Database, Statement, Written
from .outbox import ROW_ENDING, row_from
from .values import Ids, checked

log = logging.getLogger("replylane.store")

Phase = Literal["intake", "turn", "command", "held"]

CONVERSATION_SCOPE = "conversation"
"""The state scope of what a queue needs for every message. Keys are `<queue> <name>`."""
PAUSE = "pause"
"""Under this name a queue has the time until which no host may work on it. Its holder confirms by writing that time
to the scope of the same name, under the queue."""


class BackgroundTurn(Record, frozen=True):
    """What sets a turn that nobody typed apart from a message."""

    kind: str
    """Names the `TurnKind` that handles it."""
    id: str
    """What it runs for, in its kind's own terms."""
    agent_id: str | None = None
    session_key: str | None = None
    """By default, the conversation's own session."""
    tools: tuple[str, ...] | None = None
    """The most that it may use: the tools of the turn that set it going."""
    is_mute: bool = False
    """It may not use the `message` tool."""
    report_from: str | None = msgspec.field(default=None, name="hears")
    """The id of the background turn whose result it brings."""
    reply_to: Conversation | None = None
    """Where its answer goes, if not to its own chat."""
    has_outside_text: bool = False
    """Its prompt relays words that may be anyone's."""
    addresses: tuple[str, ...] = ()
    """Those in such a prompt that the model did not make up."""


class InboxItem(Struct, omit_defaults=True):
    """A message on its way. `id` is its trace's id too."""

    id: int
    queue: str
    message: InboundMessage
    is_owner: bool = False
    background: BackgroundTurn | None = msgspec.field(default=None, name="errand")
    has_steps: bool = False
    phase: Phase = "intake"
    starts: int = 0
    """How often work on its phase has begun. A start that is not followed by an end means a crash."""
    strikes: int = 0
    """How many of those crashes it may have caused."""
    marked_from: tuple[int, int] | None = None
    """Those two counts before this host began on it."""
    held_because: str | None = None
    waiting_since: float | None = None
    """When it first found no model to answer it."""
    was_told: bool = False
    """Whether its chat has heard of that."""
    is_staff: bool = False
    parent_ids: tuple[str, ...] = ()
    """What holds its chat, for a host that does not receive that chat."""
    asked_in: Conversation | None = None
    """Where it was written, if it was given a conversation of its own."""
    owes_thread: bool = False
    """Its conversation is a thread that may not exist yet."""

    @property
    def as_written(self) -> InboundMessage:
        return replace(self.message, conversation=self.asked_in) if self.asked_in else self.message

    @property
    def as_it_stands(self) -> InboundMessage:
        """Nothing can be sent to a thread that is yet to be opened."""
        return self.as_written if self.owes_thread else self.message


class Backlog(NamedTuple):
    """What the store holds for one queue, left encoded, since most of it is often known already."""

    items: dict[int, tuple[Phase, int, int, str]]
    rows: dict[int, tuple[str, float, str, str]]
    state: dict[str, str]

    def items_beyond(self, known: set[int]) -> Iterator[InboxItem]:
        for id in sorted(self.items.keys() - known):
            phase, starts, strikes, body = self.items[id]
            with _skipping_if_damaged(id):
                yield replace(_item(body), phase=phase, starts=starts, strikes=strikes, marked_from=None)

    def rows_beyond(self, known: set[int], queue: str) -> Iterator[OutboxItem]:
        for id in sorted(self.rows.keys() - known):
            with _skipping_if_damaged(id):
                yield row_from((id, queue, *self.rows[id]))


@contextlib.contextmanager
def _skipping_if_damaged(id: int) -> Generator[None]:
    try:
        yield
    except DecodeError as error:
        log.error("the stored row %d cannot be read, and is passed over: %s", id, error)


_item = Decoder(InboxItem).decode
_step = Decoder(ChatMessage).decode

BUSY_QUEUES = """SELECT queue FROM inbox WHERE job IS NOT NULL AND phase <> 'held'
UNION SELECT queue FROM outbox WHERE state <> 'held' UNION SELECT queue FROM outbox WHERE is_retried = 1"""
_BACKLOG = f"""SELECT 'job', id, phase, starts, CAST(strikes AS TEXT), job FROM inbox
WHERE queue = $1 AND job IS NOT NULL AND phase <> 'held'
UNION ALL SELECT 'row', id, {ROW_ENDING} WHERE queue = $1 AND (state <> 'held' OR is_retried = 1)
UNION ALL SELECT 'state', 0, key, 0, value, '' FROM state
WHERE scope = '{CONVERSATION_SCOPE}' AND key >= $1 || ' ' AND key < $1 || '!'"""


class StepLog:
    """What a message's turn has done so far, so that a restart repeats no model answer and no tool."""

    def __init__(self, inbox: "InboxTable", item: InboxItem) -> None:
        self._inbox = inbox
        self._item = item

    @property
    def exists(self) -> bool:
        return self._item.has_steps

    async def load(self) -> list[ChatMessage]:
        return await self._inbox.steps(self._item) if self.exists else []

    def add(self, seq: int, step: ChatMessage) -> Written:
        return self._inbox.add_step(self._item, seq, step)


class InboxTable:
    def __init__(self, db: Database, ids: Ids) -> None:
        self._db = db
        self._ids = ids

    def add(self, item: InboxItem) -> Written:
        """Gives no row, and does nothing, if the item's event has been seen."""
        to = checked(item.message, InboundMessage).conversation
        sql = """INSERT INTO inbox (id, event, queue, phase, starts, strikes, job)
        VALUES ($1, $2, $3, $4, 0, 0, $5) ON CONFLICT DO NOTHING RETURNING 1"""
        event = f"{to.channel}:{to.account_id}:{item.message.event_id}"
        return self._db.write(sql, item.id, event, item.queue, item.phase, self._db.erasable(item))

    async def busy_queues(self) -> list[str]:
        return [queue for (queue,) in await self._db.fetch(BUSY_QUEUES)]

    async def waiting_in(self, queue: str) -> int:
        sql = "SELECT count(*) FROM inbox WHERE queue = $1 AND job IS NOT NULL AND phase <> 'held'"
        [(count,)] = await self._db.fetch(sql, queue)
        return count

    def load(self, queue: str) -> Written:
        """Pass the result to `backlog`."""
        return self._db.run((_BACKLOG, (queue,)))

    def backlog(self, loaded: Written) -> Backlog:
        backlog = Backlog({}, {}, {})
        for kind, id, name, number, first, second in loaded.result()[0]:
            self._ids.saw(id)
            if kind == "job":
                backlog.items[id] = (name, int(number), int(first), second)
            elif kind == "row":
                backlog.rows[id] = (name, number, first, second)
            else:
                backlog.state[name.rpartition(" ")[2]] = first
        return backlog

    def save_phase(self, item: InboxItem) -> Written:
        sql = "UPDATE inbox SET phase = $2, starts = $3, strikes = $4 WHERE id = $1 AND job IS NOT NULL"
        return self._db.write(sql, item.id, item.phase, item.starts, item.strikes)

    def mark(self, item: InboxItem) -> Written:
        """Save the counts of work that begins. No message causes a power cut, so this waits for no sync."""
        with self._db.unsynced():
            return self.save_phase(item)

    def rewrite(self, item: InboxItem) -> Written:
        return self._db.write(
            "UPDATE inbox SET job = $2 WHERE id = $1 AND job IS NOT NULL", item.id, self._db.erasable(item)
        )

    def move(self, item: InboxItem) -> Written:
        """To the queue that it now names."""
        sql = "UPDATE inbox SET queue = $2, job = $3 WHERE id = $1 AND job IS NOT NULL"
        return self._db.write(sql, item.id, item.queue, self._db.erasable(item))

    def hold(self, item: InboxItem, reason: str) -> Written:
        """Set it aside for the operator, with the reason."""
        item.phase = "held"
        item.held_because = reason
        with self._db.atomic():
            self.rewrite(item)
            return self.save_phase(item)

    def finish(self, item: InboxItem) -> Written:
        """Forget all of the message but that it was seen."""
        statements: list[Statement] = [
            ("UPDATE inbox SET phase = 'done', job = NULL WHERE id = $1", (item.id,))
        ]
        if item.has_steps:
            statements.append(("DELETE FROM steps WHERE job_id = $1", (item.id,)))
        return self._db.run(*statements)

    def add_step(self, item: InboxItem, seq: int, message: ChatMessage) -> Written:
        if not item.has_steps:
            item.has_steps = True
            self.rewrite(item)
        return self._db.write(
            """INSERT INTO steps (job_id, seq, message)
            VALUES ($1, $2, $3)""",
            item.id,
            seq,
            self._db.erasable(message),
        )

    async def steps(self, item: InboxItem) -> list[ChatMessage]:
        rows = await self._db.fetch("SELECT message FROM steps WHERE job_id = $1 ORDER BY seq", item.id)
        return [_step(message) for (message,) in rows]

    async def held(self, limit: int) -> list[InboxItem]:
        # `+ 0` keeps SQLite from walking all finished rows in the order of their ids.
        sql = "SELECT job FROM inbox WHERE job IS NOT NULL AND phase = 'held' ORDER BY id + 0 DESC LIMIT $1"
        return [_item(body) for (body,) in await self._db.fetch(sql, limit)]

    async def held_item(self, id: int) -> InboxItem | None:
        rows = await self._db.fetch("SELECT job FROM inbox WHERE id = $1 AND phase = 'held'", id)
        return _item(rows[0][0]) if rows else None

    async def release(self, id: int) -> str | None:
        """Give a message that was set aside another go, and return its queue. Its recorded steps still count."""
        sql = """UPDATE inbox SET phase = 'intake', starts = 0, strikes = 0
        WHERE id = $1 AND phase = 'held' RETURNING queue"""
        rows = await self._db.fetch(sql, id)
        return rows[0][0] if rows else None

    async def drop(self, id: int) -> bool:
        sql = "UPDATE inbox SET phase = 'done', job = NULL WHERE id = $1 AND phase = 'held' RETURNING 1"
        return bool(await self._db.fetch(sql, id))

    async def counts(self) -> dict[str, int]:
        rows = await self._db.fetch("SELECT phase, count(*) FROM inbox WHERE job IS NOT NULL GROUP BY phase")
        return {row[0]: row[1] for row in rows}
