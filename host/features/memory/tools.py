"""The tools that save, find and forget notes."""

from typing import Any

from ....hooks.language import _, join
from ....hooks.messages import Button
from ....hooks.tools import ToolContext, ToolError
from ...agent import untrusted
from ...agent.ports import Poster
from ...agent.stamp import moment
from ...agent.state import TurnState, current_turn
from ...tools.function import FunctionTool
from ..undo import Removed, check_can_show, show_with_undo
from .earlier import search_earlier
from .notes import Note, NoteError, Notes
from .ranking import ranked
from .recall import SAVED, listed

BUTTON = "memory.note"
MAX_FOUND = 10
OWNERS_SHARE = "Only an owner can change the household's notes."
UNCONFIRMED = _("I had read outside text, so until you keep this note, I ask before I act.")


def memory_tools(poster: Poster) -> list[FunctionTool]:
    async def memory_save(text: str, ctx: ToolContext, household: bool = False) -> str:
        """Note a lasting fact as soon as the user tells you one. household: all users see it (owners only)."""
        turn = current_turn.get()
        check_can_show(turn, ctx)
        await _check_may_share({"household": household})
        try:
            note = await Notes(turn.store, ctx.identity, ctx.agent_id).add(
                turn.secrets.mask(text), shared=household, has_outside_text=ctx.has_outside_text
            )
        except NoteError as error:
            raise ToolError(str(error)) from None
        if note is None:
            return "That is saved already."
        _show_saved(turn, poster, note)
        return SAVED.format(note.id)

    async def memory_search(ctx: ToolContext, query: str = "") -> str:
        """Search this user's notes and earlier conversations by keywords."""
        turn = current_turn.get()
        notes = await Notes(turn.store, ctx.identity, ctx.agent_id).all()
        texts = {id: note.text for id, note in notes.items()}
        found = ranked(texts, query) if query.strip() else list(reversed(notes))
        shown = [notes[id] for id in found[:MAX_FOUND]]
        if any(note.has_outside_text for note in shown):
            ctx.mark_outside_text()
        earlier = await _earlier(turn, ctx, query) if query.strip() else []
        return "\n".join(
            filter(None, [f"{len(found)} of {len(notes)} notes match.", listed(shown), *earlier])
        )

    async def memory_forget(id: str, ctx: ToolContext) -> str:
        """Delete a note by its id."""
        turn = current_turn.get()
        check_can_show(turn, ctx)
        notes = Notes(turn.store, ctx.identity, ctx.agent_id)
        if not (note := (await notes.all()).get(id)):
            raise ToolError("There is no such note. Find its id with memory_search.")
        if note.shared_by and not turn.request.is_owner:
            raise ToolError(OWNERS_SHARE)
        with turn.store.db.atomic():
            Removed(turn.store, ctx.identity, "notes").keep(id, note)
            written = notes.delete(note)
        await written
        if note.has_outside_text:
            turn.chat.note_outside_text()
        show_with_undo(turn, poster, _("Forgotten: {note}", note=note.text), f"{BUTTON}:restore:{id}")
        return "Forgotten."

    return [
        FunctionTool(
            memory_save,
            audience="private",
            # Other people read the household's notes, so one can carry private words out.
            effect=lambda params, ctx: "undoable" if params.get("household") in (None, False) else "act",
            check=_check_may_share,
            trusted=True,
        ),
        FunctionTool(memory_search, audience="private", trusted=True),
        FunctionTool(memory_forget, audience="private", effect="undoable", trusted=True),
    ]


async def _check_may_share(params: dict[str, Any]) -> None:
    if params.get("household") and not current_turn.get().request.is_owner:
        raise ToolError(f"Nothing was saved. {OWNERS_SHARE} Save it for this user alone.")


def _show_saved(turn: TurnState, poster: Poster, note: Note) -> None:
    if note.shared_by:
        text = _("Noted for the household: {note}", note=note.text)
    else:
        text = _("Noted: {note}", note=note.text)
    keep = [Button(_("Keep"), f"{BUTTON}:keep:{note.id}")] if note.has_outside_text else []
    text = join("\n\n", [text, UNCONFIRMED]) if keep else text
    show_with_undo(turn, poster, text, f"{BUTTON}:drop:{note.id}", keep)


async def _earlier(turn: TurnState, ctx: ToolContext, query: str) -> list[str]:
    found = await search_earlier(turn, query)
    for session_id in {said.session_id for said in found.best}:
        for session in await turn.store.sessions.find(session_id):
            if await untrusted.is_marked(turn.store.state, session):
                ctx.mark_outside_text()
    lines = [f"- {moment(said.at, turn.timezone)}, {said.role}: {said.text}" for said in found.best]
    if found.searched_since:
        lines.append(
            f"[What was said before {moment(found.searched_since, turn.timezone)} was not searched.]"
        )
    return ["From earlier conversations:", *lines] if lines else []
