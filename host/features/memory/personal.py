"""A person's notes, and those that they gave to the household, for the operator."""

from ...store import Store
from ...store.personal import PersonalData, Subject, for_each, scope_of
from ...store.recent import END_OF_NOTES, NOTE_PREFIX, household_scope
from .notes import Note, notes_in

_NOTES = f"SELECT scope, key, value FROM state WHERE key >= '{NOTE_PREFIX}' AND key < '{END_OF_NOTES}' AND"


async def _notes(store: Store, subject: Subject) -> dict[tuple[str, str], Note]:
    """By scope and key."""
    own = await for_each(store.db, f"{_NOTES} scope = $1", map(scope_of, subject.identities))
    shared = await store.db.fetch(
        f"{_NOTES} scope >= $1 AND scope < $2", household_scope(""), household_scope("\U0010ffff")
    )
    return {
        (scope, key): note
        for rows, is_own in ((own, True), (shared, False))
        for scope, key, value in rows
        for note in notes_in({key: value}).values()
        if is_own or note.shared_by in subject.identities
    }


async def _export(store: Store, subject: Subject) -> list[Note]:
    return sorted((await _notes(store, subject)).values(), key=lambda note: note.at)


async def _forget(store: Store, subject: Subject) -> int:
    return len([await store.state.delete(*place) for place in await _notes(store, subject)])


def _line(note: Note) -> str:
    return f"{note.text} (for the household)" if note.shared_by else note.text


NOTES = PersonalData("notes", _export, _forget, _line)
