"""Accepted messages, from the commit that lets us acknowledge them to the commit that answers them."""

import contextlib
import logging
import time
from collections.abc import Generator, Iterator
from typing import Literal, NamedTuple

from msgspec import DecodeError, Struct
from msgspec.json import Decoder
from msgspec.structs import replace

from ...dispatcher.outbox import OutboxItem
from ...hooks.messages import Conversation, InboundMessage
from ...hooks.models import ChatMessage
from ..flow.errand import Errand
from .database import Database, Statement, Written
from .outbox import ROW_ENDING, row_from
from .values import Ids, checked, to_json

log = logging.getLogger("replylane.store")

Phase = Literal["intake", "turn", "command", "held"]

CONVERSATION_SCOPE = "conversation"
"""The state scope of what a queue needs for every message. Keys are `<queue> <name>`."""


class Job(Struct, omit_defaults=True):
    """A message on its way. `id` is its trace's id too."""

    id: int
    queue: str
    message: InboundMessage
    is_owner: bool = False
    errand: Errand | None = None
    has_steps: bool = False
    phase: Phase = "intake"
    starts: int = 0
    """How often work on its phase has begun. A start that is not followed by an end means a crash."""
    strikes: int = 0
    """How many of those crashes it may have caused."""
    marked_from: tuple[int, int] | None = None
    """Those two counts before this host began on it."""


class Backlog(NamedTuple):
    """What the store holds for one queue, left encoded, since most of it is often known already."""

    jobs: dict[int, tuple[Phase, int, int, str]]
    rows: dict[int, tuple[str, float, str, str]]
    state: dict[str, str]

    def jobs_beyond(self, known: set[int]) -> Iterator[Job]:
        for id in sorted(self.jobs.keys() - known):
            phase, starts, strikes, body = self.jobs[id]
            with _skipping_if_damaged(id):
                yield replace(_job(body), phase=phase, starts=starts, strikes=strikes, marked_from=None)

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


_job = Decoder(Job).decode
_step = Decoder(ChatMessage).decode
_conversation = Decoder(Conversation).decode

BUSY_QUEUES = """SELECT queue FROM inbox WHERE job IS NOT NULL AND phase <> 'held'
UNION SELECT queue FROM outbox WHERE state <> 'held'"""
_BACKLOG = f"""SELECT 'job', id, phase, starts, CAST(strikes AS TEXT), job FROM inbox
WHERE queue = $1 AND job IS NOT NULL AND phase <> 'held'
UNION ALL SELECT 'row', id, {ROW_ENDING} WHERE queue = $1 AND state <> 'held'
UNION ALL SELECT 'state', 0, key, 0, value, '' FROM state
WHERE scope = '{CONVERSATION_SCOPE}' AND key >= $1 || ' ' AND key < $1 || '!'"""


class InboxTable:
    def __init__(self, db: Database, ids: Ids) -> None:
        self._db = db
        self._ids = ids

    def add(self, job: Job) -> Written:
        """Gives no row, and does nothing, if the job's event has been seen."""
        to = checked(job.message, InboundMessage).conversation
        sql = """INSERT INTO inbox (id, event, queue, phase, starts, strikes, job)
        VALUES ($1, $2, $3, $4, 0, 0, $5) ON CONFLICT DO NOTHING RETURNING 1"""
        event = f"{to.channel}:{to.account_id}:{job.message.event_id}"
        return self._db.write(sql, job.id, event, job.queue, job.phase, self._db.erasable(job))

    async def busy_queues(self) -> list[str]:
        return [queue for (queue,) in await self._db.fetch(BUSY_QUEUES)]

    def load(self, queue: str) -> Written:
        """Pass the result to `backlog`."""
        return self._db.run((_BACKLOG, (queue,)))

    def backlog(self, loaded: Written) -> Backlog:
        backlog = Backlog({}, {}, {})
        for kind, id, name, number, first, second in loaded.result()[0]:
            self._ids.saw(id)
            if kind == "job":
                backlog.jobs[id] = (name, int(number), int(first), second)
            elif kind == "row":
                backlog.rows[id] = (name, number, first, second)
            else:
                backlog.state[name.rpartition(" ")[2]] = first
        return backlog

    def save_phase(self, job: Job) -> Written:
        sql = "UPDATE inbox SET phase = $2, starts = $3, strikes = $4 WHERE id = $1 AND job IS NOT NULL"
        return self._db.write(sql, job.id, job.phase, job.starts, job.strikes)

    def rewrite(self, job: Job) -> Written:
        return self._db.write(
            "UPDATE inbox SET job = $2 WHERE id = $1 AND job IS NOT NULL", job.id, self._db.erasable(job)
        )

    def finish(self, job: Job) -> Written:
        """Forget all of the message but that it was seen."""
        statements: list[Statement] = [
            ("UPDATE inbox SET phase = 'done', job = NULL WHERE id = $1", (job.id,))
        ]
        if job.has_steps:
            statements.append(("DELETE FROM steps WHERE job_id = $1", (job.id,)))
        return self._db.run(*statements)

    def add_step(self, job: Job, seq: int, message: ChatMessage) -> Written:
        if not job.has_steps:
            job.has_steps = True
            self.rewrite(job)
        return self._db.write(
            """INSERT INTO steps (job_id, seq, message)
            VALUES ($1, $2, $3)""",
            job.id,
            seq,
            self._db.erasable(message),
        )

    async def steps(self, job: Job) -> list[ChatMessage]:
        rows = await self._db.fetch("SELECT message FROM steps WHERE job_id = $1 ORDER BY seq", job.id)
        return [_step(message) for (message,) in rows]

    async def held(self, limit: int) -> list[Job]:
        # `+ 0` keeps SQLite from walking all finished rows in the order of their ids.
        sql = "SELECT job FROM inbox WHERE job IS NOT NULL AND phase = 'held' ORDER BY id + 0 DESC LIMIT $1"
        return [_job(body) for (body,) in await self._db.fetch(sql, limit)]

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

    def advance_cursor(self, conversation: Conversation, position: int) -> Written:
        sql = """INSERT INTO cursors (account, conversation, position, at)
        VALUES ($1, $2, $3, $4) ON CONFLICT (account, conversation)
        DO UPDATE SET position = excluded.position, at = excluded.at WHERE excluded.position > cursors.position"""
        account = f"{conversation.channel}:{conversation.account_id}"
        return self._db.write(sql, account, to_json(conversation), position, time.time())

    async def cursors(self, account: str) -> dict[Conversation, int]:
        sql = "SELECT conversation, position FROM cursors WHERE account = $1 ORDER BY at DESC"
        return {_conversation(body): position for body, position in await self._db.fetch(sql, account)}
