"""What a person does with their notes directly: `/memory`, and the buttons under a note."""

from msgspec.structs import replace

from ....hooks.language import Text, _, join, ngettext
from ....hooks.messages import ReplyPayload
from ...inbound.active import ActiveMessage
from ...store import Store
from ..undo import NOTHING_TO_UNDO, Removed, answer_press
from .notes import Note, Notes

USAGE = _("/memory forget ID deletes a note, and /memory forget all deletes all of your own.")
HOW_TO_KEEP = _("A note with a ? was saved after I had read outside text. /memory keep ID confirms it.")


async def memory_command(store: Store, active: ActiveMessage, args: str) -> Text:
    request = active.request()
    if not request.is_private:
        return _("Your notes are private. Ask me in a direct chat.")
    table = Notes(store, request.identity, request.agent_id)
    notes = await table.all()
    verb, *ids = args.lower().replace(",", " ").split() or ["list"]
    if verb in ("list", "show") and not ids:
        if any(note.has_outside_text for note in notes.values()):
            active.note_outside_text()
        return _listing(list(notes.values()))
    if verb not in ("forget", "delete", "keep") or not ids:
        return USAGE
    if ids == ["all"] and verb != "keep":
        ids = [id for id, note in notes.items() if not note.shared_by]
    if missing := [id for id in ids if id not in notes]:
        return _("There is no note {id}, so nothing has changed.", id=missing[0][:40])
    chosen = [notes[id] for id in dict.fromkeys(ids)]
    if not request.is_owner and any(note.shared_by for note in chosen):
        return _("Only an owner can change the household's notes.")
    for note in chosen:
        await (table.put(replace(note, has_outside_text=False)) if verb == "keep" else table.delete(note))
    if verb == "keep":
        return _("Kept.")
    return ngettext("Deleted {count} note.", "Deleted {count} notes.", len(chosen))


def _listing(notes: list[Note]) -> Text:
    if not notes:
        return _("I have no notes about you.")
    parts: list[str] = []
    for heading, is_shared in ((_("My notes about you:"), False), (_("The household's notes:"), True)):
        lines = [
            f"{note.id}{' ?' if note.has_outside_text else ''} – {note.text}"
            for note in notes
            if bool(note.shared_by) == is_shared
        ]
        if lines:
            parts.append(join("\n", [heading, "\n".join(lines)]))
    has_doubts = any(note.has_outside_text for note in notes)
    return join("\n\n", [*parts, USAGE, *[HOW_TO_KEEP] * has_doubts])


async def press(store: Store, active: ActiveMessage) -> ReplyPayload:
    request = active.request()
    verb, _colon, id = (active.message.button or "").partition(":")[2].partition(":")
    table, removed = (
        Notes(store, request.identity, request.agent_id),
        Removed(store, request.identity, "notes"),
    )
    note = await removed.get(id, Note) if verb == "restore" else (await table.all()).get(id)
    if note is None or (note.shared_by and not request.is_owner):
        return answer_press(active, NOTHING_TO_UNDO)
    if verb == "drop":
        await table.delete(note)
        return answer_press(active, _("Undone: the note {id} is deleted.", id=id))
    if verb == "keep":
        await table.put(replace(note, has_outside_text=False))
        return answer_press(active, _("Kept."))
    with store.db.atomic():
        removed.drop(id)
        written = table.put(note)
    await written
    return answer_press(active, _("Undone: the note {id} is back.", id=id))
