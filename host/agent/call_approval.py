"""Asks owners about a tool call, or takes up the question that it asked before a restart."""

import hashlib
import json
import re
import time
from typing import Any

from ...hooks.events import ApprovalRequest
from ...hooks.language import _, join
from ...hooks.tools import ToolContext
from ..store.approvals import Ending, Question
from .state import TurnState

ALWAYS_SCOPE = "allowed"
ALWAYS_SECONDS = 30 * 86400

_NEXT_ARGUMENT = re.compile(r'\n(?= "|\})')


async def is_always_allowed(turn: TurnState, ctx: ToolContext, request: ApprovalRequest) -> bool:
    return _offers_always(request) and bool(
        await turn.store.state.get(ALWAYS_SCOPE, _standing_key(turn, ctx, request))
    )


async def ask_about_call(
    turn: TurnState, ctx: ToolContext, params: dict[str, Any], request: ApprovalRequest
) -> Ending:
    pending, began = turn.pending_call, time.perf_counter()
    shown = f"{ctx.tool_name} {json.dumps(params, ensure_ascii=False, indent=1)}"
    # An answer holds only for what the owner saw, and not once the gate allows nothing but a denial.
    subject = _digest(shown, request.allowed_decisions == ("deny",))
    if pending.question and pending.question.subject != subject:
        pending.withdraw()
    if pending.question and await turn.approvals.has_lapsed(pending.question):
        pending.question = None
    pending.request = request
    question = pending.question or await _open(turn, request, shown, subject)
    async with turn.control.waiting_for_owner():
        ending = await turn.approvals.wait(question)
    pending.question = pending.request = None
    turn.approvals.report(request, ending, (time.perf_counter() - began) * 1000)
    if ending == "allow-always" and _offers_always(request):
        await turn.store.state.set(ALWAYS_SCOPE, _standing_key(turn, ctx, request), True, ALWAYS_SECONDS)
    return ending


async def _open(turn: TurnState, request: ApprovalRequest, shown: str, subject: str) -> Question:
    approvals, pending = turn.approvals, turn.pending_call
    pending.mark(turn.steps)
    here, places = (
        turn.request.message.conversation,
        await approvals.places_for(
            turn.request, turn.chat.dispatcher.origin.language, turn.config.settings.language
        ),
    )
    with turn.store.db.atomic():
        if places and here not in places:
            approvals.say_asked(here)
        pending.question = approvals.open(
            places,
            request,
            _NEXT_ARGUMENT.split(shown),
            about=join(
                "\n\n", [request.description, _("Asked for by {person}", person=turn.request.person.key)]
            ),
            message_id=int(turn.request.run_id),
            subject=subject,
        )
        pending.mark(turn.steps)
    return pending.question


def _offers_always(request: ApprovalRequest) -> bool:
    return "allow-always" in (request.allowed_decisions or ("allow-always",))


def _standing_key(turn: TurnState, ctx: ToolContext, request: ApprovalRequest) -> str:
    return _digest(ctx.session_id, turn.request.person.key, request.plugin_id, ctx.tool_name, request.title)


def _digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()
