"""Live skills, proposals and the log of what happened to each proposal.

Each change is one transaction: it takes the lock, checks that what it was based on still holds, and writes.
"""

from functools import partial

import msgspec
from msgspec.structs import replace

from ....hooks.events import Evaluation, SkillBundle, SkillProposalChangedEvent
from ...store.database import Database, Statement, Written
from ...store.retention import DAY, HISTORY_DAYS, delete_in_batches
from ...store.values import to_json
from .records import Contents, EventPage, PendingEvent, Proposal, Review, Skill

MAX_PENDING = 50
PAGE_BYTES = 2**20

_decode = msgspec.json.decode
_LOCK: Statement = ("INSERT INTO skill_lock (id) VALUES (1) ON CONFLICT (id) DO UPDATE SET id = 1", ())
_LOGGED = "EXISTS (SELECT 1 FROM skill_events WHERE id = $1)"
_PUT = """INSERT INTO skills (name, tree, summary, bundle) SELECT $2, $3, $4, $5 WHERE {}
ON CONFLICT (name) DO UPDATE SET tree = excluded.tree, summary = excluded.summary, bundle = excluded.bundle
RETURNING name"""
_LIVE_TREE = "COALESCE((SELECT tree FROM skills WHERE name = {}), '')"


class SkillTables:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def live(self) -> list[Skill]:
        return [_decode(row[0], type=Skill) for row in await self._db.fetch("SELECT summary FROM skills")]

    async def get(self, name: str) -> tuple[Skill, SkillBundle] | None:
        rows = await self._db.fetch("SELECT summary, bundle FROM skills WHERE name = $1", name)
        return (_decode(rows[0][0], type=Skill), _decode(rows[0][1], type=SkillBundle)) if rows else None

    async def put(self, skill: Skill, bundle: SkillBundle, replaces: str) -> bool:
        """False unless the live tree hash is still `replaces`, which is empty for a new skill."""
        sql = _PUT.format(f"{_LIVE_TREE.format('$2')} = $1")
        _, written = await self._db.run(_LOCK, (sql, (replaces, *_columns(skill, bundle))))
        return bool(written)

    async def remove(self, name: str) -> Skill | None:
        _, rows = await self._db.run(_LOCK, ("DELETE FROM skills WHERE name = $1 RETURNING summary", (name,)))
        return _decode(rows[0][0], type=Skill) if rows else None

    def add_news(self, id: int, news: PendingEvent) -> Written:
        return self._db.write("INSERT INTO skill_news (id, news) VALUES ($1, $2)", id, to_json(news))

    async def has_news(self) -> bool:
        return bool(await self._db.fetch("SELECT 1 FROM skill_news LIMIT 1"))

    async def take_news(self) -> list[PendingEvent]:
        rows = await self._db.fetch("DELETE FROM skill_news RETURNING id, news")
        return [_decode(news, type=PendingEvent) for _, news in sorted(map(tuple, rows))]

    async def proposals(self, status: str | None, limit: int) -> list[Proposal]:
        sql = "SELECT summary FROM skill_proposals WHERE $1 IN ('', status) ORDER BY created DESC LIMIT $2"
        return [_decode(row[0], type=Proposal) for row in await self._db.fetch(sql, status or "", limit)]

    async def outdated(self) -> list[Proposal]:
        """The pending proposals whose live skill is no longer the one that they started from."""
        sql = f"""SELECT summary FROM skill_proposals
        WHERE status = 'pending' AND base <> {_LIVE_TREE.format("skill_proposals.name")} ORDER BY created"""
        return [_decode(row[0], type=Proposal) for row in await self._db.fetch(sql)]

    async def review(self, id: str) -> Review | None:
        sql = "SELECT summary, contents, evaluations FROM skill_proposals WHERE id = $1"
        for summary, contents, evaluations in await self._db.fetch(sql, id):
            return Review(
                _decode(summary, type=Proposal),
                _decode(contents, type=Contents),
                _decode(evaluations, type=tuple[Evaluation, ...]),
            )

    async def create(
        self, event: SkillProposalChangedEvent, new: Proposal, contents: Contents
    ) -> SkillProposalChangedEvent | None:
        """`None` if too many are pending."""
        has_room = "(SELECT COUNT(*) FROM skill_proposals WHERE status = 'pending') < $4"
        sql = f"""INSERT INTO skill_proposals
        (id, name, status, revision, base, created, summary, contents, evaluations)
        SELECT $2, $3, 'pending', 1, $4, $5, $6, $7, '[]' WHERE {_LOGGED}"""
        row = (new.id, new.name, new.base_sha256, new.created, to_json(new), to_json(contents))
        return await self._log(event, (has_room, (MAX_PENDING,)), (sql, row))

    async def change(
        self,
        event: SkillProposalChangedEvent,
        old: Proposal,
        new: Proposal,
        contents: Contents | None = None,
        goes_live: tuple[Skill, SkillBundle] | None = None,
    ) -> SkillProposalChangedEvent | None:
        """`None` unless the proposal is still pending at the same revision and, to go live, not outdated."""
        guard = "SELECT 1 FROM skill_proposals WHERE id = $2 AND status = 'pending' AND revision = $4"
        sql = f"""UPDATE skill_proposals SET status = $3, revision = $4, summary = $5,
        contents = COALESCE($6, contents), evaluations = COALESCE($7, evaluations) WHERE id = $2 AND {_LOGGED}"""
        has_evaluations = event.action in ("revised", "evaluation_completed")
        evaluations = to_json(event.evaluations) if has_evaluations else None
        row = (new.id, new.status, new.revision, to_json(new), contents and to_json(contents), evaluations)
        effects: list[Statement] = [(sql, row)]
        if goes_live:
            guard += f" AND base = {_LIVE_TREE.format('skill_proposals.name')}"
            effects.append((_PUT.format(_LOGGED), _columns(*goes_live)))
        return await self._log(event, (f"EXISTS ({guard})", (old.revision,)), *effects)

    async def events(self, after: int, limit: int, proposal_id: str | None) -> EventPage:
        """A page ends at `limit` events or at about `PAGE_BYTES`, and holds at least one."""
        sql = """SELECT sequence, CASE WHEN place = 1 OR (place <= $3 AND size <= $4) THEN event END FROM (
            SELECT sequence, event, ROW_NUMBER() OVER earlier AS place, SUM(LENGTH(event)) OVER earlier AS size
            FROM (SELECT sequence, event FROM skill_events WHERE sequence > $1 AND $2 IN ('', proposal_id)
                  ORDER BY sequence LIMIT $5) AS head
            WINDOW earlier AS (ORDER BY sequence)
        ) AS sized ORDER BY sequence"""
        rows = await self._db.fetch(sql, after, proposal_id or "", limit, PAGE_BYTES, limit + 1)
        page = [
            replace(_decode(event, type=SkillProposalChangedEvent), sequence=sequence)
            for sequence, event in rows
            if event
        ]
        return EventPage(page, page[-1].sequence if len(page) < len(rows) else None)

    async def prune(self, now: float) -> None:
        delete = partial(delete_in_batches, self._db)
        await delete(
            "skill_proposals", "id", "status <> 'pending' AND created < $1", now - HISTORY_DAYS * DAY
        )
        # The newest event stays, since the next one takes its number from it.
        is_older = "sequence < (SELECT max(sequence) FROM skill_events)"
        await delete(
            "skill_events", "sequence", f"{is_older} AND proposal_id NOT IN (SELECT id FROM skill_proposals)"
        )

    async def _log(
        self, event: SkillProposalChangedEvent, guard: Statement, *effects: Statement
    ) -> SkillProposalChangedEvent | None:
        """The event is added only if `guard` holds, and the effects, whose `$1` is its id, only with the event."""
        sql = f"""INSERT INTO skill_events (sequence, id, proposal_id, event)
        SELECT (SELECT COALESCE(MAX(sequence), 0) + 1 FROM skill_events), $1, $2, $3 WHERE {guard[0]}
        RETURNING sequence"""
        _, logged, *_ = await self._db.run(
            _LOCK,
            (sql, (event.event_id, event.proposal.id, to_json(event), *guard[1])),
            *((effect, (event.event_id, *params)) for effect, params in effects),
        )
        return replace(event, sequence=logged[0][0]) if logged else None


def _columns(skill: Skill, bundle: SkillBundle) -> tuple[str, ...]:
    return skill.name, bundle.tree_sha256, to_json(skill), to_json(bundle)
