"""A person's part in the sessions that they share with others: their turns, and others' quotes of them."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from ....hooks.messages import Conversation
from ....hooks.models import ChatMessage
from ...runtime.text import one_line_name
from ...store import Store
from ...store.database import Statement
from ...store.people import SPEAKER
from ...store.personal import PersonalData, Subject, for_each
from ...store.sessions import Session
from ...store.values import to_json

PAGE = 2000
REMOVED_QUOTE = "[In reply to a message that was removed]"

_QUOTE = re.compile(r"\[(?:In reply to|This thread began with a post by) ([^\n]*)\](?:\n> .*)+")
_entry = msgspec.json.Decoder(ChatMessage).decode


@dataclass
class Part:
    session: Session
    names: set[str]
    lines: dict[int, tuple[float, ChatMessage]] = field(default_factory=dict[int, tuple[float, ChatMessage]])
    """Their turns whole, since an answer repeats what it answers."""
    quotes: dict[int, ChatMessage] = field(default_factory=dict[int, ChatMessage])
    """Others' entries, as they are to read."""
    in_doubt: int = 0
    """Lines from release 0.1.0 that may be theirs."""


def names_of(subject: Subject, chat: Conversation) -> set[str]:
    here = (
        each
        for each in subject.contacts
        if (each.channel, each.account_id) == (chat.channel, chat.account_id)
    )
    return {
        one_line_name(name)
        for each in here
        for name in (each.name or each.username, *subject.aliases)
        if name
    }


def without_quotes(text: str, names: Collection[str]) -> str:
    """A quote has only its author's name, so a namesake's goes too. It is a copy, and their own line stays."""
    return _QUOTE.sub(lambda quote: REMOVED_QUOTE if one_line_name(quote[1]) in names else quote[0], text)


async def parts_of(store: Store, subject: Subject) -> list[Part]:
    db = store.db
    ids = {
        id
        for (id,) in await for_each(
            db, "SELECT DISTINCT session_id FROM transcript WHERE sender = $1", subject.keys
        )
    }
    sql = """SELECT message FROM transcript WHERE sender = $1 AND message LIKE '{"role":"user"%group chat%'"""
    for (body,) in await for_each(db, sql, subject.keys):
        if signed := re.search(
            r"group chat.*; from (.+?)(?: \(@[^()]*\))?(?:; .* is you)?\]", _entry(body).stamp or ""
        ):
            subject.aliases.add(signed[1])
    parts: list[Part] = []
    sql = "SELECT body FROM sessions WHERE person IS NULL"
    shared = [*await db.fetch(sql), *await for_each(db, "SELECT body FROM sessions WHERE id = $1", ids)]
    for session in {
        each.id: each for each in (msgspec.json.decode(body, type=Session) for (body,) in shared)
    }.values():
        names = names_of(subject, session.conversation) if session.conversation else set[str]()
        is_main = session.key.split(":")[2:3] == ["main"]
        is_theirs = session.person in subject.keys
        if not is_theirs and (session.id in ids or is_main or await _mentions(store, session, names)):
            part = await _read(store, subject, Part(session, names), is_main)
            if part.lines or part.quotes or part.in_doubt or session.id in subject.summarized:
                parts.append(part)
    return parts


async def _mentions(store: Store, session: Session, names: set[str]) -> bool:
    sql = "SELECT 1 FROM transcript WHERE session_id = $1 AND replace(message, $2, '') <> message LIMIT 1"
    return (
        any(await store.db.run(*((sql, (session.id, to_json(name)[1:-1])) for name in names)))
        if names
        else False
    )


async def _read(store: Store, subject: Subject, part: Part, is_main: bool) -> Part:
    """A line with no sender is from release 0.1.0, and goes by the name that it begins with."""
    session, is_theirs, after = part.session, False, -1
    has_namesake = await _has_namesake(store, subject, part)
    sql = f"""SELECT seq, at, message, sender FROM transcript WHERE session_id = $1 AND seq > $2
    ORDER BY seq LIMIT {PAGE}"""
    while rows := await store.db.fetch(sql, session.id, after):
        after = rows[-1][0]
        for seq, at, body, sender in rows:
            entry = _entry(body)
            if sender or session.person:
                is_theirs = sender in subject.keys
            elif entry.role == "user":
                speaker = SPEAKER.match(entry.content)
                is_signed = bool(speaker and speaker[1] in part.names and not is_main)
                is_theirs = is_signed and not has_namesake
                part.in_doubt += is_main or (is_signed and has_namesake)
            if is_theirs:
                part.lines[seq] = (at, entry)
                continue
            if (content := without_quotes(entry.content, part.names)) != entry.content:
                part.quotes[seq] = replace(entry, content=content)
    return part


async def _has_namesake(store: Store, subject: Subject, part: Part) -> bool:
    found = [each for name in part.names for each in await store.people.resolve(name, "person")]
    return any(one_line_name(each.name) in part.names and each.key not in subject.keys for each in found)


async def _export(store: Store, subject: Subject) -> list[object]:
    return [
        {"session": part.session.key, "at": at, **msgspec.to_builtins(entry)}
        for part in await parts_of(store, subject)
        for at, entry in part.lines.values()
    ]


async def _forget(store: Store, subject: Subject) -> int:
    parts = await parts_of(store, subject)
    for part in parts:
        await store.db.run(*_removal(subject, part))
    if in_doubt := sum(part.in_doubt for part in parts):
        subject.out_of_reach.add(
            f"Shared sessions hold lines from release 0.1.0 that may be theirs or another's ({in_doubt:,}). "
            "Only deleting those sessions removes them."
        )
    return sum(len(part.lines) for part in parts)


def _removal(subject: Subject, part: Part) -> list[Statement]:
    session, where = part.session, "WHERE session_id = $1 AND seq = $2"
    statements: list[Statement] = [
        (f"DELETE FROM transcript {where}", (session.id, seq)) for seq in part.lines
    ]
    for seq, entry in part.quotes.items():
        statements.append((f"UPDATE transcript SET message = $3 {where}", (session.id, seq, to_json(entry))))
    is_summarized = any(seq < session.window_start for seq in (*part.lines, *part.quotes))
    if session.summary and (is_summarized or session.id in subject.summarized):
        session.summary = None
        subject.removed["summaries"] += 1
    if part.lines or part.quotes:
        subject.summarized.add(session.id)
    session.gaps = sorted({*session.gaps, *(seq for seq in part.lines if seq >= session.window_start)})
    return [*statements, ("UPDATE sessions SET body = $2 WHERE id = $1", (session.id, to_json(session)))]


LINES = PersonalData("lines in shared sessions", _export, _forget)
