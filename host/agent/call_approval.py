"""Asks about a tool call, or takes up the question that it asked before a restart. An unattended run asks nothing."""

import hashlib
import json
import re
import time
from typing import Any

from msgspec.structs import replace

from ...hooks.events import ApprovalRequest
from ...hooks.language import Text, _, join
from ...hooks.tools import ToolContext
from ..store.approvals import Ending, Question
from ..store.permissions import Offer, Permission, PermissionTable
from ..store.retention import DAY
from .addresses import FETCH
from .approvals import Places
from .risks import Risk, action_of, unattended_run
from .state import TurnState

SESSION_ALWAYS_SECONDS = 30 * DAY

_NEXT_ARGUMENT = re.compile(r'\n(?= "|\})')


async def is_always_allowed(
    turn: TurnState, ctx: ToolContext, params: dict[str, Any], request: ApprovalRequest
) -> bool:
    """For a plugin's question, or the one about a command."""
    table = PermissionTable(turn.store.db)
    return any([await table.has(each) for each in _standing(turn, ctx, params, request, None)])


async def leave_out(
    turn: TurnState, ctx: ToolContext, params: dict[str, Any], request: ApprovalRequest, risk: Risk | None
) -> None:
    """Tell whoever could have said yes, at most once a day, with a button that lets later runs do it."""
    turn.pending_call.withdraw()
    turn.approvals.report(request, "cancelled")
    if turn.request.is_mute:
        return
    table, permissions = PermissionTable(turn.store.db), _standing(turn, ctx, params, request, risk)
    id = _digest(*permissions)[:16]
    if (earlier := await table.offered(id)) and time.time() - earlier.at < DAY:
        return
    action = join(", ", map(action_of, permissions)) if risk else _("use {tool}", tool=ctx.tool_name)
    lines = [_("Nobody was there to ask, so a background run did not {action}.", action=action)]
    places = await _places(turn, risk)
    if list(places) != [turn.request.message.conversation]:
        lines.append(_asker(turn))
    with turn.store.db.atomic():
        if permissions:
            table.offer(id, Offer(permissions, risk and risk.decider, time.time()))
        details = _NEXT_ARGUMENT.split(_shown(ctx, params))
        turn.approvals.offer(places, join("\n", lines), details, id if permissions else None)


async def ask_about_call(
    turn: TurnState, ctx: ToolContext, params: dict[str, Any], request: ApprovalRequest, risk: Risk | None
) -> Ending:
    pending, began, shown = turn.pending_call, time.perf_counter(), _shown(ctx, params)
    # An answer holds only for what the owner saw, and not once the gate allows nothing but a denial.
    subject = _digest(shown, request.allowed_decisions == ("deny",))
    if pending.question and pending.question.subject != subject:
        pending.withdraw()
    if pending.question and await turn.approvals.has_lapsed(pending.question):
        pending.question = None
    pending.request = request
    question = pending.question or await _open(turn, request, risk, shown, subject)
    async with turn.control.waiting_for_owner():
        ending = await turn.approvals.wait(question)
    pending.question = pending.request = None
    turn.approvals.report(request, ending, (time.perf_counter() - began) * 1000)
    if ending == "allow-always":
        permissions = _standing(turn, ctx, params, request, risk)
        await PermissionTable(turn.store.db).grant(permissions, None if risk else SESSION_ALWAYS_SECONDS)
    return ending


async def _open(
    turn: TurnState, request: ApprovalRequest, risk: Risk | None, shown: str, subject: str
) -> Question:
    approvals, pending = turn.approvals, turn.pending_call
    pending.mark(turn.steps)
    here, places = turn.request.message.conversation, await _places(turn, risk)
    about = [] if risk and list(places) == [here] else [request.description, _asker(turn)]
    with turn.store.db.atomic():
        if places and here not in places:
            approvals.say_asked(here)
        pending.question = approvals.open(
            places,
            request,
            _NEXT_ARGUMENT.split(shown),
            about=join("\n\n", filter(None, about)),
            message_id=int(turn.request.run_id),
            subject=subject,
            decider=risk and risk.decider,
            is_brief=risk is not None,
        )
        pending.mark(turn.steps)
    return pending.question


async def _places(turn: TurnState, risk: Risk | None) -> Places:
    language = turn.chat.dispatcher.origin.language
    if risk and risk.decider:
        return {turn.request.message.conversation: language}
    return await turn.approvals.places_for(turn.request, language, turn.config.settings.language)


def _asker(turn: TurnState) -> Text:
    return _("Asked for by {person}", person=turn.request.person.key)


def _shown(ctx: ToolContext, params: dict[str, Any]) -> str:
    if ctx.tool_name == FETCH and params.keys() == {"url"}:
        return str(params["url"])
    return f"{ctx.tool_name} {json.dumps(params, ensure_ascii=False, indent=1)}"


def _standing(
    turn: TurnState, ctx: ToolContext, params: dict[str, Any], request: ApprovalRequest, risk: Risk | None
) -> tuple[Permission, ...]:
    """What Always grants. For an unattended run it holds in that job alone."""
    run, choices = unattended_run(turn), request.allowed_decisions or ("allow-always",)
    if risk:
        return tuple(replace(each, within=run or "") for each in risk.permissions)
    question = f"{request.plugin_id}: {request.title}" if request.plugin_id else ""
    if "allow-always" in choices:
        return (
            Permission(ctx.identity, "tool", ctx.tool_name, run or f"session {ctx.session_id}", question),
        )
    if run and "allow-once" in choices:  # only this very call
        arguments = json.dumps(params, ensure_ascii=False, sort_keys=True)
        call = turn.secrets.mask(f"{ctx.tool_name} {arguments}")
        return (Permission(ctx.identity, "command", call, run, question),)
    return ()


def _digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()
