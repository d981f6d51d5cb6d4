"""Scheduled jobs. Each write names the version that it replaces, so two hosts cannot both make it."""

from typing import Literal

from msgspec import Struct, structs
from msgspec.json import Decoder

from ....hooks.messages import ChatType, Conversation
from ....hooks.pairing import Person
from ...store.database import Database, Written
from ...store.values import to_json

Kind = Literal["at", "every", "cron"]
SessionChoice = Literal["main", "fresh"]


class Job(Struct, kw_only=True):
    id: str
    name: str
    prompt: str
    kind: Kind
    when: str
    """The time, interval or cron expression."""
    timezone: str
    session: SessionChoice
    creator: Person
    conversation: Conversation | None
    """Where it answers. `None` is the creator's direct chat."""
    chat_type: ChatType
    tools: tuple[str, ...] | None
    """Those of the turn that made it. `None` if the operator did."""
    created: float
    due: float | None
    """When the next run is due, or when the present one was."""
    has_outside_text: bool = False
    """The model wrote its prompt with outside text in view, so each run counts as having read some."""
    addresses: tuple[str, ...] = ()
    """Those in such a prompt that the model did not make up."""
    is_paused: bool = False
    is_trial: bool = False
    """A one-time job is run before its time, and keeps that time."""
    version: int = 0
    run_id: int | None = None
    """The inbox item that is running it."""
    disabled_because: str | None = None
    failures: int = 0
    undelivered: int = 0
    """Like `failures`, it counts runs in a row."""
    last_run: float | None = None
    last_run_id: int | None = None
    """Also the id of its trace."""
    last_status: Literal["ok", "error", "skipped", "delayed", "not delivered"] | None = None
    last_error: str | None = None

    @property
    def state(self) -> Literal["waiting", "running", "paused", "disabled"]:
        if self.run_id:
            return "running"
        return "disabled" if self.disabled_because else "paused" if self.is_paused else "waiting"

    @property
    def next_run(self) -> float | None:
        return self.due if self.state == "waiting" else None

    def answer_in(self, group: str, thread: str | None) -> None:
        channel = self.creator.channel
        self.conversation = Conversation(channel, self.creator.account_id, group, thread)
        # As the channel's own messages have it, since it is part of the session's key.
        self.chat_type = "channel" if channel == "discord" else "group"

    def listed(self) -> dict[str, object]:
        """For JSON listings. The runs' ids are text, because JavaScript would round them."""
        ids = {name: (id := getattr(self, name)) and str(id) for name in ("run_id", "last_run_id")}
        return {**structs.asdict(self), "state": self.state, "next_run": self.next_run, **ids}


_job = Decoder(Job).decode
_ENDING = 2
"""In `is_running`, from `end_run` until the run has saved its job."""


class JobTable:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, job: Job, cap: int) -> Written:
        """Gives no row if the creator has `cap` jobs already."""
        sql = """INSERT INTO schedules (id, creator, version, is_running, due, body)
        SELECT $1, $2, $6, 0, $3, $4
        WHERE (SELECT count(*) FROM schedules WHERE creator = $2) < $5 RETURNING 1"""
        return self._db.write(sql, job.id, job.creator.key, job.next_run, to_json(job), cap, job.version)

    def save(self, job: Job) -> Written:
        """Gives no row if the job was changed or removed since it was read, or its run is about to save it."""
        sql = f"""UPDATE schedules SET version = version + 1, is_running = $3, due = $4, body = $5
        WHERE id = $1 AND version = $2 AND (is_running <> {_ENDING} OR $3 = 0) RETURNING 1"""
        read_at, is_running = job.version, int(job.state == "running")
        job.version += 1
        return self._db.write(sql, job.id, read_at, is_running, job.next_run, to_json(job))

    async def end_run(self, job: Job) -> Job:
        """Gives the job as it was edited while it ran, and keeps further edits out until the run saves it."""
        sql = f"UPDATE schedules SET is_running = {_ENDING} WHERE id = $1 AND is_running > 0 RETURNING body"
        latest = [_job(body) for (body,) in await self._db.fetch(sql, job.id)]
        return next((each for each in latest if each.run_id == job.run_id), job)

    def delete(self, id: str) -> Written:
        return self._db.write("DELETE FROM schedules WHERE id = $1 RETURNING 1", id)

    async def get(self, id: str) -> Job | None:
        return next(iter(await self._read("WHERE id = $1", id)), None)

    async def of(self, creator: Person) -> list[Job]:
        return await self._read("WHERE creator = $1 ORDER BY due IS NULL, due, id", creator.key)

    async def soonest(self, limit: int) -> list[Job]:
        return await self._read("ORDER BY due IS NULL, due, id LIMIT $1", limit)

    async def due(self, now: float, limit: int) -> list[Job]:
        return await self._read("WHERE due <= $1 ORDER BY due LIMIT $2", now, limit)

    async def disabled(self) -> list[Job]:
        idle = await self._read("WHERE due IS NULL AND is_running = 0")
        return [job for job in idle if job.disabled_because]

    async def outlook(self) -> tuple[float | None, int]:
        """When the next job is due, and how many are running."""
        sql = """SELECT (SELECT min(due) FROM schedules WHERE due IS NOT NULL),
        (SELECT count(*) FROM schedules WHERE is_running = 1)"""
        [(due, running)] = await self._db.fetch(sql)
        return due, running

    async def _read(self, clause: str, *params: object) -> list[Job]:
        rows = await self._db.fetch(f"SELECT body FROM schedules {clause}", *params)
        return [_job(body) for (body,) in rows]
