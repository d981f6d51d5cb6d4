"""Runs one tool call: its gate, its approval, the tool itself. Whatever goes wrong becomes its result."""

import asyncio
import logging
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from ...hooks import catalog, events
from ...hooks.budget import Expired
from ...hooks.language import _
from ...hooks.models import ChatMessage, ToolCall
from ...hooks.runner import HookFailed
from ...hooks.tools import Requester, Tool, ToolContext, ToolError
from ...hooks.tracing import note
from ..runtime.text import shorten
from ..tools.arguments import as_meant, parse_arguments
from ..tools.function import FunctionTool
from .call_approval import ask_about_call, is_always_allowed, leave_out
from .character import ASK_TO_CHANGE, changes_character
from .contexts import context_fields
from .history import NO_RESULT, NOT_STARTED
from .risks import UNKNOWN_ADDRESS, Risk, risk_of, unattended_run
from .span_attributes import of_tool_call
from .state import TurnState, current_turn

log = logging.getLogger("replylane.agent")

READ_ONLY_TOOLS = ("read", "read_attachment", "web_fetch", "memory_search")

_ASK_FOR_EXEC = events.ApprovalRequest(
    title=_("Run a command?"),
    description=_("It runs on the bot's machine, as the bot's user."),
    severity="critical",
)
_ASK_AS_BEFORE = events.ApprovalRequest(
    title=_("Run this call?"),
    description=_("It was waiting for approval when the bot restarted."),
    allowed_decisions=("allow-once", "deny"),
)
_NOT_APPROVED = {
    "deny": "This call was denied. Do not try it again unless you are asked to.",
    "timeout": "Nobody approved this call in time, so it did not run.",
    "cancelled": "This call needs an owner's approval, and none could be asked.",
    "unshown": "This call did not run. It needs an owner's approval, and could not be shown to one in full.",
}

_LEFT_OUT = "This call needs an approval, and nobody attends this run. Go on without it, and say that you left it out."


class _Stopped(Exception):
    """The call did not reach its tool. `outcome` is for the trace."""

    def __init__(self, text: str, outcome: str) -> None:
        super().__init__(text)
        self.outcome = outcome


def had_side_effects(steps: Sequence[ChatMessage]) -> bool:
    return any(call.name not in READ_ONLY_TOOLS for step in steps for call in step.tool_calls)


def hook_context(turn: TurnState, ctx: ToolContext) -> events.ToolHookContext:
    return events.ToolHookContext(
        **context_fields(turn.request, turn.session.id, turn.session.turns + 1),
        tool_name=ctx.tool_name,
        tool_call_id=ctx.tool_call_id,
        requester=ctx.requester,
        abort_signal=ctx.abort_signal,
    )


async def run_tool(turn: TurnState, call: ToolCall) -> ChatMessage:
    began = time.perf_counter()
    ctx = _tool_context(turn, call)
    params: dict[str, Any] = {}
    token = current_turn.set(turn)
    try:
        tool = _find(turn, call.name)
        params = as_meant(_parse(call.arguments), tool.schema.parameters)
        if was_marked := await turn.has_outside_text():
            ctx.mark_outside_text()
        params = await _pass_gate(turn, tool, ctx, params)
        judged, tool = tool, _find(turn, call.name)  # an approval can take minutes
        if tool is not judged and _asks(tool, params) and not _asks(judged, params):
            raise _Stopped("The settings changed meanwhile, so this call did not run.", "blocked")
        await turn.pending_call.start()
        try:
            text, outcome = await tool.call(params, ctx), "ok"
        finally:  # an error can quote outside text too
            if not was_marked and (ctx.has_outside_text or not tool.trusted):
                turn.mark_outside_text(call.name)
    except asyncio.CancelledError:
        text = NO_RESULT if turn.pending_call.may_have_started else NOT_STARTED
        _report(turn, ctx, params, text, "cancelled", began)
        raise
    except _Stopped as error:
        text, outcome = str(error), error.outcome
    except ToolError as error:
        text, outcome = str(error), "error"
    except Expired as error:
        text, outcome = f"The tool {error}.", "timed out"
    except Exception as error:
        log.exception("the tool %s failed", call.name)
        kind = type(error).__name__
        text, outcome = f"The tool failed: {kind}: {error}", f"failed ({kind})"
    finally:
        current_turn.reset(token)
    turn.pending_call.end()
    text = shorten(turn.secrets.mask(text), turn.config.settings.tools.max_result_chars)
    text = text.encode(errors="replace").decode()  # a lone surrogate could not be stored
    _report(turn, ctx, params, text, outcome, began)
    images, turn.files.tool_images = tuple(turn.files.tool_images), []
    return ChatMessage("tool", text, images, tool_call_id=call.id, is_error=outcome != "ok")


def _find(turn: TurnState, name: str) -> Tool:
    """A reload may have removed a tool that was offered, and with it the handler that guarded it."""
    present = turn.toolbox.available_to(turn.request)
    if name in turn.tools and name in present:
        return present[name]
    choices = ", ".join(each for each in turn.tools if each in present) or "none"
    raise _Stopped(f"There is no tool {name[:64]!r} here. The tools are: {choices}.", "unknown tool")


def _asks(tool: Tool, params: dict[str, Any]) -> bool:
    return isinstance(tool, FunctionTool) and tool.asks is not None and tool.asks(params)


def _report(
    turn: TurnState, ctx: ToolContext, params: dict[str, Any], text: str, outcome: str, began: float
) -> None:
    ms = (time.perf_counter() - began) * 1000
    name = ctx.tool_name if ctx.tool_name in turn.tools else ""
    note("tool", name, outcome, ms, partial(of_tool_call, name, ctx))
    if turn.hooks.has(catalog.AFTER_TOOL_CALL):
        event = events.AfterToolCallEvent(
            tool_name=ctx.tool_name,
            params=params,
            run_id=ctx.run_id,
            tool_call_id=ctx.tool_call_id,
            result=text if outcome == "ok" else None,
            error=None if outcome == "ok" else text,
            duration_ms=ms,
        )
        turn.hooks.emit(catalog.AFTER_TOOL_CALL, event, hook_context(turn, ctx))


def _tool_context(turn: TurnState, call: ToolCall) -> ToolContext:
    request, person = turn.request, turn.request.person
    roles = request.message.sender.role_ids
    return ToolContext(
        tool_name=call.name,
        tool_call_id=call.id,
        agent_id=request.agent_id,
        session_key=request.session_key,
        session_id=turn.session.id,
        run_id=request.run_id,
        requester=Requester(person.channel, person.account_id, person.sender_id, request.is_owner, roles),
        conversation=request.message.conversation,
        is_private=request.is_private,
        identity=request.identity,
        abort_signal=turn.control.abort_signal,
        is_staff=request.is_staff,
        message=request.message,
    )


def _parse(arguments: str) -> dict[str, Any]:
    try:
        return parse_arguments(arguments)
    except (ValueError, RecursionError) as error:
        raise _Stopped(f"The arguments must be one JSON object: {error}.", "broken arguments") from None


async def _pass_gate(turn: TurnState, tool: Tool, ctx: ToolContext, params: dict[str, Any]) -> dict[str, Any]:
    """The parameters that may run."""
    hooks, decision = turn.hooks, None
    if hooks.has(catalog.BEFORE_TOOL_CALL):
        event = events.BeforeToolCallEvent(
            tool_name=ctx.tool_name, params=params, run_id=ctx.run_id, tool_call_id=ctx.tool_call_id
        )
        try:
            decision = await hooks.run(catalog.BEFORE_TOOL_CALL, event, hook_context(turn, ctx))
        except HookFailed as failure:
            raise _Stopped(f"This call was blocked, because {failure}.", "blocked") from None
    if decision and decision.block:
        raise _Stopped(f"This call was blocked. {decision.block_reason or ''}".strip(), "blocked")
    params = decision.params if decision and decision.params is not None else params
    request = decision and decision.require_approval
    own_question = _ASK_FOR_EXEC if _asks(tool, params) else None
    if changes_character(turn.config, turn.request, ctx.tool_name, params):
        own_question = ASK_TO_CHANGE
    if own_question:  # it asks each time, whatever a plugin offers
        request = request or own_question
        offered = request.allowed_decisions or ("allow-once",)
        request = replace(
            request, allowed_decisions=("deny",) if offered == ("deny",) else ("allow-once", "deny")
        )
    was_asked = request and await _get_approval(turn, ctx, params, request)
    if was_asked or own_question:  # somebody has seen this very call, now or for an earlier run
        return params
    if risk := await risk_of(turn, tool, ctx, params):
        if not (risk.decider or turn.request.is_owner) and risk.permissions[0].kind == "site":
            raise _Stopped(UNKNOWN_ADDRESS, "blocked")  # or a busy group would call its owners for each guess
        if isinstance(tool, FunctionTool) and tool.check:
            await tool.check(params)
        await _get_approval(turn, ctx, params, risk.request, risk)
    if turn.pending_call.question:  # the gate no longer asks, but an owner may have said no
        await _get_approval(turn, ctx, params, _ASK_AS_BEFORE)
    return params


async def _get_approval(
    turn: TurnState,
    ctx: ToolContext,
    params: dict[str, Any],
    request: events.ApprovalRequest,
    risk: Risk | None = None,
) -> bool:
    """False if an earlier "always" stands, so that nobody was asked. Raises unless the call may run."""
    if not risk and await is_always_allowed(turn, ctx, params, request):
        return False
    if unattended_run(turn):
        await leave_out(turn, ctx, params, request, risk)
        raise _Stopped(_LEFT_OUT, "left out: nobody attends the run")
    ending = await ask_about_call(turn, ctx, params, request, risk)
    if ending in _NOT_APPROVED:
        raise _Stopped(_NOT_APPROVED[ending], f"not approved ({ending})")
    turn.chat.show_typing()
    return True
