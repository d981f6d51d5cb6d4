"""Deletes what has outlived its use, so that the store stays bounded."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial

from ..config.schema import RetentionSettings
from .database import Database
from .feedback import IS_UNRATED
from .usage import day_of
from .values import id_at

EVERY_SECONDS = 300
DAY = 86400
DEDUPE_DAYS = 7
HELD_DAYS = 30
UNSETTLED_DAYS = 2  # the attachments of a turn that never ended
CURSOR_DAYS = 365
STRANGER_DAYS = 30  # the names of those who were never let in
HISTORY_DAYS = 400  # records of what was used and decided
BATCH = 1000  # small enough that replies do not wait behind it


async def regularly(prune_at: Callable[[float], Awaitable[None]]) -> None:
    while True:
        await asyncio.sleep(EVERY_SECONDS)
        await prune_at(time.time())


async def delete_in_batches(db: Database, table: str, key: str, condition: str, *params: object) -> None:
    oldest = f"SELECT {key} FROM {table} WHERE {condition} LIMIT {BATCH}"
    sql = f"DELETE FROM {table} WHERE ({key}) IN ({oldest}) RETURNING 1"
    while len(await db.fetch(sql, *params)) == BATCH:
        pass


async def prune(db: Database, settings: RetentionSettings, now: float) -> None:
    delete = partial(delete_in_batches, db)

    def ago(days: float) -> float:
        return now - days * DAY

    await delete("inbox", "id", "id < $1 AND phase = 'done'", id_at(ago(DEDUPE_DAYS)))
    await delete("inbox", "id", "id < $1 AND phase = 'held'", id_at(ago(HELD_DAYS)))
    await delete("steps", "job_id, seq", "job_id NOT IN (SELECT id FROM inbox WHERE job IS NOT NULL)")
    await delete("outbox", "id", "state <> 'queued' AND since < $1", ago(HELD_DAYS))
    expired = "SELECT id FROM attachments WHERE (is_kept = 1 AND at < $1) OR (is_kept = 0 AND at < $2)"
    for (id,) in await db.fetch(expired, ago(settings.attachment_days), ago(UNSETTLED_DAYS)):
        await db.write("DELETE FROM attachments WHERE id = $1", id)  # each can be large
    stale = "SELECT id FROM sessions WHERE updated < $1"
    await delete("transcript", "session_id, seq", f"session_id IN ({stale})", ago(settings.session_days))
    await delete("sessions", "id", "updated < $1", ago(settings.session_days))
    await delete("traces", "id", f"id < $1 AND {IS_UNRATED}", id_at(ago(settings.trace_days)))
    if surplus := await db.fetch("SELECT id FROM traces ORDER BY id DESC LIMIT 1 OFFSET $1", settings.traces):
        await delete("traces", "id", f"id <= $1 AND {IS_UNRATED}", surplus[0][0])
    await delete("state", "scope, key", "expires < $1", now)
    await delete("pairing_requests", "code", "expires < $1", now)
    await delete("tickets", "digest", "expires < $1", now)
    await delete("cursors", "account, conversation", "at < $1", ago(CURSOR_DAYS))
    await delete("usage", "sender, day, model, writer", "day < $1", day_of(ago(HISTORY_DAYS)))
    for tally in ("everyone", "person"):
        key = "tally, period, sender, agent, model, writer"
        await delete("spending", key, "tally = $1 AND period < $2", tally, day_of(ago(HISTORY_DAYS))[:7])
    has_standing = """SELECT 1 FROM people
    WHERE channel = names.channel AND account_id = names.account_id AND sender_id = names.id"""
    long_gone = f"seen < $1 AND (is_admitted = 0 OR seen < $2) AND NOT EXISTS ({has_standing})"
    kept_days = max(HISTORY_DAYS, settings.session_days)
    await delete(
        "names", "kind, key", long_gone, ago(max(STRANGER_DAYS, settings.trace_days)), ago(kept_days)
    )
    await delete("audit", "id", "id < $1", id_at(ago(HISTORY_DAYS)))
