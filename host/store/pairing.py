"""Pairing's storage."""

from collections.abc import Awaitable
from typing import NamedTuple

from msgspec.json import Decoder

from ...hooks.language import ENGLISH, closest_language
from ...hooks.messages import Conversation
from ...hooks.pairing import Member, PairingRequest, Person, Standing
from ...pairing import AuditEntry, Ticket
from .database import Database, Statement, Written
from .languages import SCOPE as LANGUAGE_SCOPE
from .people import Directory
from .values import Ids, to_json

_member = Decoder(Member).decode
_request = Decoder(PairingRequest).decode
_ticket = Decoder(Ticket).decode
_entry = Decoder(AuditEntry).decode
_tag = Decoder(str).decode

_PERSON = "channel = $1 AND account_id = $2 AND sender_id = $3"
_MEMBER = f"SELECT body FROM people WHERE {_PERSON}"
_PROFILE = f"""SELECT (SELECT standing FROM people WHERE {_PERSON}),
(SELECT value FROM state WHERE scope = '{LANGUAGE_SCOPE}' AND key = $4),
(SELECT mark FROM names WHERE kind = 'person' AND key = $4)"""


class Profile(NamedTuple):
    standing: Standing | None
    language: str | None
    """As their platform last gave it."""
    mark: int | None
    """For `Directory.note`."""


def _key(person: Person) -> tuple[str, str, str]:
    return person.channel, person.account_id, person.sender_id


class PairingTables:
    def __init__(self, db: Database, ids: Ids) -> None:
        self._db = db
        self._ids = ids

    async def member(self, person: Person) -> Member | None:
        rows = await self._db.fetch(_MEMBER, *_key(person))
        return _member(rows[0][0]) if rows else None

    def profiles(self, people: list[Person]) -> Awaitable[dict[Person, Profile]]:
        """The read is queued now, not when the result is awaited."""
        people = list(set(people))
        reading = self._db.run(*((_PROFILE, (*_key(person), person.key)) for person in people))

        async def result() -> dict[Person, Profile]:
            found = zip(people, await reading, strict=True)
            return {
                person: Profile(standing, tag and _tag(tag), mark)
                for person, [(standing, tag, mark)] in found
            }

        return result()

    async def standings(self, people: list[Person]) -> dict[Person, Standing]:
        profiles = await self.profiles(people)
        return {person: each.standing for person, each in profiles.items() if each.standing}

    async def identify(self, given: Person) -> list[Person]:
        return await Directory(self._db).identify(given)

    async def members(self) -> list[Member]:
        rows = await self._db.fetch("SELECT body FROM people")
        return sorted((_member(body) for (body,) in rows), key=lambda member: member.at)

    async def latest_members(self, limit: int) -> list[Member]:
        """Newest first."""
        rows = await self._db.fetch("SELECT body FROM people ORDER BY at DESC LIMIT $1", limit)
        return [_member(body) for (body,) in rows]

    async def members_among(self, people: list[Person]) -> list[Member]:
        found = await self._db.run(*((_MEMBER, _key(person)) for person in people))
        return [_member(body) for rows in found for (body,) in rows]

    async def direct_chat(self, person: Person) -> tuple[Conversation, str] | None:
        contact = (await Directory(self._db).get([person.key])).get(person.key)
        if not (contact and contact.conversation):
            return None
        return contact.conversation, closest_language(
            (await self.profiles([person]))[person].language
        ) or ENGLISH

    async def pending(self, now: float) -> list[PairingRequest]:
        sql = "SELECT body FROM pairing_requests WHERE state <> 'denied' AND expires > $1 ORDER BY expires"
        return [_request(body) for (body,) in await self._db.fetch(sql, now)]

    async def open_request(self, request: PairingRequest, limit: int, now: float) -> PairingRequest | str:
        key = _key(request.person)
        *_, rows = await self._db.run(
            (f"DELETE FROM pairing_requests WHERE {_PERSON} AND expires <= $4", (*key, now)),
            (
                """INSERT INTO pairing_requests (channel, account_id, sender_id, code, state, expires, body)
                SELECT $1, $2, $3, $4, 'new', $5, $6
                WHERE (SELECT count(*) FROM pairing_requests
                       WHERE channel = $1 AND account_id = $2 AND state <> 'denied' AND expires > $7) < $8
                ON CONFLICT DO NOTHING""",
                (*key, request.code, request.expires, to_json(request), now, limit),
            ),
            (f"SELECT state, body FROM pairing_requests WHERE {_PERSON}", key),
        )
        state, body = rows[0] if rows else ("full", "")
        return _request(body) if state == "new" else state

    def mark_told(self, person: Person) -> Written:
        sql = f"UPDATE pairing_requests SET state = 'pending' WHERE {_PERSON} AND state = 'new'"
        return self._db.write(sql, *_key(person))

    async def decide(self, person: Person, member: Member | None, entry: AuditEntry) -> None:
        key = _key(person)
        change: Statement = (f"DELETE FROM people WHERE {_PERSON}", key)
        if member:
            change = (
                """INSERT INTO people (channel, account_id, sender_id, standing, body, at)
                VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (channel, account_id, sender_id)
                DO UPDATE SET standing = excluded.standing, body = excluded.body, at = excluded.at""",
                (*key, member.standing, to_json(member), member.at),
            )
        listing = """INSERT INTO names
        (kind, key, channel, account_id, id, name, username, is_admitted, seen, handle, words, mark)
        VALUES ('person', $4, $1, $2, $3, '', '', 0, 0, '', '', 0)
        ON CONFLICT DO NOTHING"""  # so that someone who never wrote is found too
        request = f"DELETE FROM pairing_requests WHERE {_PERSON}"
        await self._db.run(change, (request, key), (listing, (*key, person.key)), self._audit(entry))

    async def deny(self, person: Person, entry: AuditEntry) -> None:
        sql = f"UPDATE pairing_requests SET state = 'denied' WHERE {_PERSON}"
        await self._db.run((sql, _key(person)), self._audit(entry))

    async def add_ticket(self, digest: str, ticket: Ticket, entry: AuditEntry) -> None:
        sql = "INSERT INTO tickets (digest, expires, used_by, body) VALUES ($1, $2, NULL, $3)"
        await self._db.run((sql, (digest, ticket.expires, to_json(ticket))), self._audit(entry))

    async def ticket(self, digest: str) -> Ticket | None:
        rows = await self._db.fetch("SELECT body FROM tickets WHERE digest = $1", digest)
        return _ticket(rows[0][0]) if rows else None

    async def use_ticket(self, digest: str, by: str) -> bool:
        sql = "UPDATE tickets SET used_by = $2 WHERE digest = $1 AND coalesce(used_by, $2) = $2 RETURNING 1"
        return bool(await self._db.fetch(sql, digest, by))

    async def audit_log(self, limit: int) -> list[AuditEntry]:
        """The latest decisions, newest first."""
        rows = await self._db.fetch("SELECT body FROM audit ORDER BY id DESC LIMIT $1", limit)
        return [_entry(body) for (body,) in rows]

    def record(self, entry: AuditEntry) -> Written:
        return self._db.run(self._audit(entry))

    def _audit(self, entry: AuditEntry) -> Statement:
        return "INSERT INTO audit (id, body) VALUES ($1, $2)", (self._ids.next(), to_json(entry))
