"""What is noted about a person beside their words: values, traces, usage, decisions and their name."""

import re
from typing import Any

import msgspec
from msgspec.structs import replace

from ....pairing import AuditEntry
from ...features.memory.notes import notes_in
from ...store import Store
from ...store.cursors import CHECKPOINT_SCOPE
from ...store.inbox import PAUSE
from ...store.people import Contact
from ...store.personal import PersonalData, PersonalState, Subject, for_each, in_table, scope_of
from ...store.values import to_json
from .sessions import own_sessions

PAGE = 5000
NOT_PERSONAL = (CHECKPOINT_SCOPE, "host", "moved", "private", "told", "group told", "plugin:pairing_chat")
"""Scopes whose keys may name a chat, but which hold only ids, and keep the host from repeating or leaking something."""

_PERSON = "channel = $1 AND account_id = $2 AND sender_id = $3"


async def _values(store: Store, subject: Subject) -> list[dict[str, Any]]:
    """All under `scope_of` but notes, which are listed apart: plugins' values, votes, choices and permissions."""
    kept = await PersonalState(store.db).export(subject.identities)
    return [
        {"kept_by": keeper, "key": key, "value": value}
        for keepers in kept.values()
        for keeper, values in keepers.items()
        for key, value in values.items()
        if not (keeper == "memory" and notes_in({key: to_json(value)}))
    ]


async def _forget_values(store: Store, subject: Subject) -> int:
    return await PersonalState(store.db).forget(subject.identities)


def _value_line(each: dict[str, Any]) -> str:
    return f"{each['kept_by']} {each['key']}".strip() + f": {to_json(each['value'])}"


async def _settings(store: Store, subject: Subject) -> list[tuple[str, str]]:
    """The scope and key of any other value whose key names them, their direct chat or a session of theirs."""
    sessions = await own_sessions(store, subject)
    ids = {
        *subject.keys,
        *(chat.key for chat in subject.chats),
        *(each for each in subject.identities if ":" in each),
    }
    ids |= {each for session in sessions for each in (session.id, session.key)}
    names_them = re.compile(rf"(?:^|\s)(?:{'|'.join(map(re.escape, ids))})(?:$|\s|:thread:)").search
    found: list[tuple[str, str]] = []
    sql = f"SELECT scope, key FROM state WHERE (scope, key) > ($1, $2) ORDER BY scope, key LIMIT {PAGE}"
    rows = await store.db.fetch(sql, "", "")
    while rows:
        for scope, key in rows:
            is_anothers = (
                scope.startswith(scope_of(""))
                or scope in NOT_PERSONAL
                or PAUSE in (scope, key.split(" ")[-1])
            )
            if not is_anothers and (names_them(key) or (key in subject.identities and scope == "timezone")):
                found.append((scope, key))
        rows = await store.db.fetch(sql, *rows[-1])
    return found


async def _export_settings(store: Store, subject: Subject) -> list[dict[str, Any]]:
    return [
        {"scope": scope, "key": key, "value": await store.state.get(scope, key)}
        for scope, key in await _settings(store, subject)
        if scope in ("language", "timezone") or scope.startswith("plugin:")  # the rest is bookkeeping
    ]


async def _forget_settings(store: Store, subject: Subject) -> int:
    return len([await store.state.delete(*place) for place in await _settings(store, subject)])


async def _export_traces(store: Store, subject: Subject) -> list[object]:
    return [
        {
            "id": str(trace.id),
            "conversation": trace.conversation,
            "steps": [step._asdict() for step in trace.steps],
        }
        for contact in subject.contacts
        for trace in await store.traces.of([contact], 2**31)
    ]


async def _forget_traces(store: Store, subject: Subject) -> int:
    delete = "DELETE FROM traces WHERE {} substr(conversation || ':', 1, length($1)) = $1 RETURNING 1"
    own = (
        (delete.format("sender = $2 AND"), (f"{each.channel}:{each.account_id}:", each.id))
        for each in subject.contacts
    )
    to_them = ((delete.format(""), (f"{chat.key}:",)) for chat in subject.chats)
    return sum(map(len, await store.db.run(*own, *to_them)))


_USAGE = in_table("usage records", "usage", "sender", "day, model, calls, input, output, cache_read, cost")


async def _forget_usage(store: Store, subject: Subject) -> int:
    """The totals for everyone stay."""
    await for_each(
        store.db, "DELETE FROM spending WHERE tally = 'person' AND sender = $1", subject.identities
    )
    return await _USAGE.forget(store, subject)


async def _decisions(store: Store, subject: Subject) -> list[tuple[int, AuditEntry]]:
    sql = "SELECT id, body FROM audit WHERE replace(body, $1, '') <> body ORDER BY id"
    rows = await for_each(store.db, sql, (f'"subject":{to_json(key)}' for key in subject.keys))
    return [(id, msgspec.json.decode(body, type=AuditEntry)) for id, body in rows]


async def _export_decisions(store: Store, subject: Subject) -> list[object]:
    return [entry for _, entry in await _decisions(store, subject)]


async def _forget_decisions(store: Store, subject: Subject) -> int:
    """A request and an approval go. A block and an ownership stay, as does the audit log, all without the name."""
    db, count = store.db, 0
    for id, entry in await _decisions(store, subject):
        db.write("UPDATE audit SET body = $2 WHERE id = $1", id, to_json(replace(entry, name=None)))
    for contact in subject.contacts:
        key = (contact.channel, contact.account_id, contact.id)
        count += len(await db.fetch(f"DELETE FROM pairing_requests WHERE {_PERSON} RETURNING 1", *key))
        count += len(
            await db.fetch(f"DELETE FROM people WHERE {_PERSON} AND standing = 'approved' RETURNING 1", *key)
        )
        if member := await store.pairing.member(contact.person):
            await db.write(
                f"UPDATE people SET body = $4 WHERE {_PERSON}",
                *key,
                to_json(replace(member, name=None, was=None)),
            )
            stays = "block" if member.standing == "blocked" else "ownership"
            subject.out_of_reach.add(f"The {stays} of {contact.key} stays.")
    return count


async def _names(store: Store, subject: Subject) -> list[object]:
    return [each._asdict() for each in (await store.people.get(subject.keys)).values()]


async def _forget_names(store: Store, subject: Subject) -> int:
    sql = "DELETE FROM names WHERE kind = 'person' AND key = $1 RETURNING name || username"
    removed = await for_each(store.db, sql, subject.keys)
    for person in await store.pairing.standings([each.person for each in subject.contacts]):
        await store.people.save(Contact.of(person))
    return sum(bool(name) for (name,) in removed)


VALUES = PersonalData("stored values", _values, _forget_values, _value_line)
SETTINGS = PersonalData("settings", _export_settings, _forget_settings)
TRACES = PersonalData("traces", _export_traces, _forget_traces)
USAGE = _USAGE._replace(forget=_forget_usage)
DECISIONS = PersonalData("pairing records", _export_decisions, _forget_decisions)
NAMES = PersonalData("names", _names, _forget_names)
