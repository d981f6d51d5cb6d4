"""A model obeys whatever it reads, so a session that holds outside text is marked. `risks.py` says what then asks."""

import hashlib

from ...hooks.merge import allows_tool
from ..config import Config
from ..store.sessions import Session
from ..store.state import StateTable
from .request import TurnRequest

SCOPE = "exposed"
ATTACHMENTS, FORWARDS, OTHER_PEOPLE = "attachments", "forwards", "other_people"
"""The sources that `tools.trusted` can name beside tools."""
_OWNERS = "owners"


def is_trusted(config: Config, source: str) -> bool:
    return allows_tool(config.settings.tools.trusted, source)


def mark(state: StateTable, config: Config, request: TurnRequest, session: Session) -> None:
    """It lasts as long as the session, since answers and summaries carry the words on."""
    seconds = config.settings.retention.session_days * 86400
    if not session.has_outside_text:  # the session itself is saved only when its turn ends
        state.set(SCOPE, session.id, True, seconds)
    session.has_outside_text = True
    if request.background:  # its report carries them on too
        state.set(SCOPE, f"run {request.background.id}", True, seconds)


async def is_marked(state: StateTable, session: Session) -> bool:
    return session.has_outside_text or bool(await state.get(SCOPE, session.id))


async def is_run_marked(state: StateTable, background_id: str) -> bool:
    return bool(await state.get(SCOPE, f"run {background_id}"))


async def is_relay(state: StateTable, request: TurnRequest) -> bool:
    """Whether the turn's prompt was written with outside text in view."""
    if (background := request.background) is None:
        return False
    reporter = background.report_from
    return background.has_outside_text or bool(reporter and await is_run_marked(state, reporter))


def joins_another(request: TurnRequest, session: Session) -> bool:
    """Whether someone else began this shared session. Owners count as one person."""
    speaker = (
        _OWNERS
        if request.is_owner
        else hashlib.sha256(f"{session.id} {request.identity}".encode()).hexdigest()[:16]
    )
    session.first_speaker = session.first_speaker or (_OWNERS if session.turns else speaker)
    return session.first_speaker != speaker
