"""A person's notes and the household's. Each has a key of its own, so two chats that save at once lose nothing."""

import secrets
import time
from collections.abc import Iterator, Mapping

import msgspec

from ....hooks.messages import Record
from ...config.schema import MAIN
from ...runtime.errors import OperatorError
from ...store import Store
from ...store.database import Written
from ...store.personal import scope_of
from ...store.recent import END_OF_NOTES, NOTE_PREFIX, household_scope

MAX_NOTES = 200
MAX_CHARACTERS = 500


class NoteError(OperatorError):
    """The message says why a note was not saved, in words for a person or a model."""


class Note(Record, frozen=True):
    text: str
    id: str = ""
    at: float = 0
    shared_by: str | None = None
    """The identity of the owner who gave it to the household."""
    has_outside_text: bool = False
    """It was saved with outside text in view, and counts as such until its person keeps it."""


_value = msgspec.json.Decoder(Note | str).decode


def notes_in(values: Mapping[str, str]) -> dict[str, Note]:
    """By id, oldest first."""

    def decoded() -> Iterator[Note]:
        for key, value in values.items():
            try:
                note = _value(value)
            except msgspec.ValidationError:
                continue  # the state of somebody's own plugin named `memory`
            yield Note(note, key.removeprefix(NOTE_PREFIX)) if isinstance(note, str) else note

    return {note.id: note for note in sorted(decoded(), key=lambda note: (note.at, note.id))}


class Notes:
    """Those that one person sees: their own, and the household's. It needs no running host."""

    def __init__(self, store: Store, identity: str, agent_id: str = MAIN) -> None:
        self._store = store
        self._identity = identity
        self._own = scope_of(identity)
        self._household = household_scope(agent_id)

    async def all(self) -> dict[str, Note]:
        sql = "SELECT key, value FROM state WHERE scope IN ($1, $2) AND key >= $3 AND key < $4"
        rows = await self._store.db.fetch(sql, self._own, self._household, NOTE_PREFIX, END_OF_NOTES)
        return notes_in(dict(map(tuple, rows)))

    async def add(self, text: str, *, shared: bool = False, has_outside_text: bool = False) -> Note | None:
        """`None` if it is saved already. Raises `NoteError`. Only pass `shared` for an owner."""
        text = " ".join(text.replace("\0", " ").encode(errors="replace").decode().split())
        if not 0 < len(text) <= MAX_CHARACTERS:
            raise NoteError(f"A note has 1 to {MAX_CHARACTERS} characters.")
        notes = await self.all()
        beside = [note.text for note in notes.values() if bool(note.shared_by) == shared]
        if text in beside:
            return None
        if len(beside) >= MAX_NOTES:
            raise NoteError(f"There are {MAX_NOTES} notes, which is the limit. Forget one first.")
        while (id := secrets.token_hex(3)) in notes:
            pass
        note = Note(text, id, time.time(), self._identity if shared else None, has_outside_text)
        await self.put(note)
        return note

    def put(self, note: Note) -> Written:
        return self._store.state.set(*self._place(note), note)

    def delete(self, note: Note) -> Written:
        return self._store.state.delete(*self._place(note))

    def _place(self, note: Note) -> tuple[str, str]:
        return self._household if note.shared_by else self._own, NOTE_PREFIX + note.id
