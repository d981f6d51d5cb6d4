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
from ...store.people import SPEAKER, is_main
from ...store.personal import PersonalData, Subject, for_each
from ...store.questions import SCOPE as QUESTION_SCOPE
from ...store.questions import Question
from ...store.sessions import Session
from ...store.values import to_json

PAGE = 2000
LOOKS = 50
QUOTE_LETTERS = 20
REMOVED_QUOTE = "[In reply to a message that was removed]"

_QUOTE = re.compile(r"\[(?:In reply to|This thread began with a post by) ([^\n]*)\](?:\n> .*)+")
_BETWEEN_WORDS = re.compile(r"[\W_]+")
_SIGNED = re.compile(r"group chat.*; from (.+?)(?: \(@[^()]*\))?(?:; .* is you)?\]")
_CHAT_NAME = re.compile(r'(?<=group chat) ".*"(?=; from |\]$)')
_session = msgspec.json.Decoder(Session).decode
_entry = msgspec.json.Decoder(ChatMessage).decode


@dataclass
class Part:
    session: Session
    names: set[str]
    is_their_thread: bool
    lines: dict[int, tuple[float, ChatMessage]] = field(default_factory=dict[int, tuple[float, ChatMessage]])
    """Their turns whole, since an answer repeats what it answers."""
    quotes: dict[int, ChatMessage] = field(default_factory=dict[int, ChatMessage])
    """Others' entries, as they are to read."""
    answers: list[str] = field(default_factory=list[str])
    """The `_letters` of the bot's answers to them, which others may have quoted."""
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


def without_quotes(text: str, names: Collection[str], answers: Collection[str] = ()) -> str:
    """A quote has only its author's name, so a namesake's goes too. It is a copy, and their own line stays."""

    def is_theirs(quote: re.Match[str]) -> bool:
        if quote[1] != "you":
            return one_line_name(quote[1]) in names
        return _repeats(quote[0].partition("\n")[2], answers)

    return _QUOTE.sub(lambda quote: REMOVED_QUOTE if is_theirs(quote) else quote[0], text)


def _repeats(quoted: str, answers: Collection[str]) -> bool:
    """Also by the starts of its lines, since a chat shows an answer in pieces, and without its links' addresses."""
    starts = [each[:QUOTE_LETTERS] for each in map(_letters, quoted.split("\n")) if each[QUOTE_LETTERS:]]
    return _letters(quoted) in answers or any(start in answer for start in starts for answer in answers)


def _letters(text: str) -> str:
    return _BETWEEN_WORDS.sub("", text)


async def threads_of(store: Store, subject: Subject) -> dict[str, Conversation]:
    """Those that are named after a question of theirs, by their key in the store."""
    questions = await store.state.items(QUESTION_SCOPE, Question)
    return {
        key: each.conversation
        for key, each in questions.items()
        if subject.is_sender(each.conversation, each.asker)
    }


async def parts_of(store: Store, subject: Subject) -> list[Part]:
    await _learn_aliases(store, subject)
    threads = set((await threads_of(store, subject)).values())
    sql = "SELECT DISTINCT session_id FROM transcript WHERE sender = $1"
    ids = {id for (id,) in await for_each(store.db, sql, subject.keys)} | subject.summarized
    rows = [
        *await store.db.fetch("SELECT id, body, person FROM sessions WHERE person IS NULL"),
        *await for_each(store.db, "SELECT id, body, person FROM sessions WHERE id = $1", ids),
    ]
    sessions = {
        id: replace(_session(body), person=person) for id, body, person in rows if person not in subject.keys
    }
    parts = [
        Part(
            each,
            names_of(subject, each.conversation) if each.conversation else set(),
            each.conversation in threads,
        )
        for each in sessions.values()
    ]
    ids |= await _mentioning(store, [each for each in parts if each.session.id not in ids])
    parts = [
        each for each in parts if each.session.id in ids or each.is_their_thread or is_main(each.session.key)
    ]
    for part in parts:
        await _read(store, subject, part)
    return [
        each
        for each in parts
        if each.lines or each.quotes or each.in_doubt or each.session.id in subject.summarized
    ]


async def _learn_aliases(store: Store, subject: Subject) -> None:
    sql = """SELECT message FROM transcript WHERE sender = $1 AND message LIKE '{"role":"user"%group chat%'"""
    for (body,) in await for_each(store.db, sql, subject.keys):
        if signed := _SIGNED.search(_entry(body).stamp or ""):
            subject.aliases.add(signed[1])


async def _mentioning(store: Store, parts: list[Part]) -> set[str]:
    """The ids of the sessions in which a name of theirs stands anywhere."""
    sql = "SELECT session_id FROM transcript WHERE session_id = $1 AND replace(message, $2, '') <> message LIMIT 1"
    looks = [(sql, (part.session.id, to_json(name)[1:-1])) for part in parts for name in part.names]
    found = [await store.db.run(*looks[start : start + LOOKS]) for start in range(0, len(looks), LOOKS)]
    return {id for results in found for rows in results for (id,) in rows}


async def _read(store: Store, subject: Subject, part: Part) -> None:
    """A line with no sender is from release 0.1.0, and goes by the name that it begins with."""
    session, is_theirs, after = part.session, False, -1
    is_unsigned = is_main(session.key)
    has_namesake: bool | None = None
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
                is_signed = bool(speaker and speaker[1] in part.names and not is_unsigned)
                if is_signed and has_namesake is None:
                    has_namesake = await _has_namesake(store, subject, part)
                is_theirs = is_signed and not has_namesake
                part.in_doubt += is_unsigned or (is_signed and not is_theirs)
            if is_theirs:
                part.lines[seq] = (at, entry)
                if entry.role == "assistant":
                    part.answers.append(_letters(entry.content))
                continue
            stamp = entry.stamp and part.is_their_thread and _CHAT_NAME.sub("", entry.stamp)
            rest = replace(
                entry,
                content=without_quotes(entry.content, part.names, part.answers),
                stamp=stamp or entry.stamp,
            )
            if rest != entry:
                part.quotes[seq] = rest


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


async def _export_threads(store: Store, subject: Subject) -> list[object]:
    threads = await threads_of(store, subject)
    return [
        str(each)
        for each in (await store.people.get((chat.key for chat in threads.values()), "chat")).values()
    ]


async def _forget_threads(store: Store, subject: Subject) -> int:
    threads = await threads_of(store, subject)
    for key in threads:
        store.state.delete(QUESTION_SCOPE, key)
    sql = "DELETE FROM names WHERE kind = 'chat' AND key = $1 RETURNING 1"
    return len(await for_each(store.db, sql, {chat.key for chat in threads.values() if chat.thread_id}))


THREADS = PersonalData("titles of their threads", _export_threads, _forget_threads)
LINES = PersonalData("lines in shared sessions", _export, _forget)
