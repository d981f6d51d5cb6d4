"""A person's own sessions, those of their jobs and subagents too, the files that they sent, and what commands made."""

import asyncio
import base64
from pathlib import Path

import msgspec

from ...store import Store
from ...store.attachments import KeptFile
from ...store.personal import PersonalData, Subject, for_each
from ...store.sessions import Session
from ...store.values import to_json
from ...tools.outputs import delete_folder, folders_of
from .shared_lines import names_of


async def own_sessions(store: Store, subject: Subject) -> list[Session]:
    rows = await for_each(
        store.db, "SELECT body, is_current FROM sessions WHERE person = $1 ORDER BY id", subject.keys
    )
    return [
        msgspec.structs.replace(msgspec.json.decode(body, type=Session), is_current=bool(now))
        for body, now in rows
    ]


async def _export_sessions(store: Store, subject: Subject) -> list[object]:
    exported: list[object] = []
    for session in await own_sessions(store, subject):
        entries = await store.sessions.entries(session.id, 0, session.message_count)
        messages = [{"at": at, **msgspec.to_builtins(entry)} for _, at, entry in entries]
        exported.append({**msgspec.to_builtins(session), "messages": messages})
    return exported


async def _forget_sessions(store: Store, subject: Subject) -> int:
    sessions = await own_sessions(store, subject)
    for session in sessions:
        session.summary = None
        store.sessions.delete(session)
        await store.db.signal("deleted", to_json(session))
    return len(sessions)


async def _files(store: Store, subject: Subject) -> list[tuple[str, KeptFile]]:
    """With each, its session's id."""
    sql = """SELECT about, body, person FROM attachments JOIN sessions ON sessions.id = session_id
    WHERE person IS NULL OR person = $1"""
    found: dict[tuple[str, int], KeptFile] = {}
    for about, body, person in await for_each(store.db, sql, subject.keys):
        file, session = msgspec.json.decode(about, type=KeptFile), msgspec.json.decode(body, type=Session)
        is_quoted = session.conversation and file.quoted_from in names_of(subject, session.conversation)
        if person or is_quoted or file.sender in subject.keys:
            found[session.id, file.number] = file
    return [(id, file) for (id, _), file in found.items()]


async def _export_files(store: Store, subject: Subject) -> list[object]:
    exported: list[object] = []
    for id, file in await _files(store, subject):
        if not file.quoted_from or file.sender not in subject.keys:  # or it is someone else's
            data = await store.attachments.read(id, file.number, "original") or b""
            about = msgspec.to_builtins(file.attachment)
            exported.append({"session": id, **about, "base64": base64.b64encode(data).decode()})
    return exported


async def _forget_files(store: Store, subject: Subject) -> int:
    sql = "DELETE FROM attachments WHERE session_id = $1 AND number = $2"  # each can be large
    return len([await store.db.write(sql, id, file.number) for id, file in await _files(store, subject)])


async def _outputs(store: Store, subject: Subject) -> list[Path]:
    """Also of the sessions that they share, where it cannot be told whose command made a file."""
    sessions = [each for key in subject.keys for each in await store.sessions.of_person(key, 2**31)]
    return await asyncio.to_thread(
        lambda: [folder for each in sessions for folder in folders_of(subject.state_dir, each.id)]
    )


async def _export_outputs(store: Store, subject: Subject) -> list[str]:
    return [str(folder) for folder in await _outputs(store, subject)]


async def _forget_outputs(store: Store, subject: Subject) -> int:
    awaited = "SELECT 1 FROM outbox WHERE replace(letter, $1, '') <> letter LIMIT 1"  # by someone else
    folders = [
        each for each in await _outputs(store, subject) if not await store.db.fetch(awaited, f"{each.name}/")
    ]
    return len([await asyncio.to_thread(delete_folder, folder) for folder in folders])


OUTPUTS = PersonalData("folders of commands' output", _export_outputs, _forget_outputs)
SESSIONS = PersonalData("sessions", _export_sessions, _forget_sessions)
FILES = PersonalData("files", _export_files, _forget_files)
