"""Finds what a call could carry out or change, which with outside text in view needs a yes."""

from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from msgspec.structs import replace

from ...hooks.events import ApprovalRequest
from ...hooks.language import Text, _, join
from ...hooks.merge import allows_tool
from ...hooks.models import ChatMessage
from ...hooks.tools import Tool, ToolContext
from ..store.permissions import Permission, PermissionTable
from .addresses import FETCH, addresses_in, addresses_like, is_made_up, site_of
from .state import TurnState

UNKNOWN_ADDRESS = (
    "Here only addresses that a user gave or a page listed can be opened. Ask the user to send this one."
)


class Risk(NamedTuple):
    permissions: tuple[Permission, ...]
    """Those that the call lacks."""
    decider: str | None
    """The sender, if it is theirs to decide. Owners always can."""

    @property
    def request(self) -> ApprovalRequest:
        title = _("Text from outside may be behind this, so may I {action}?", action=self.action)
        return ApprovalRequest(title, "")

    @property
    def action(self) -> Text:
        return join(", ", map(action_of, self.permissions))


def action_of(permission: Permission) -> Text:
    if permission.kind == "site":
        return _("open {site}", site=permission.subject)
    if permission.kind == "chat":
        return _("write to {chat}", chat=permission.subject)
    if permission.kind == "command":
        return _("run {command}", command=permission.subject)
    return (
        _("change files") if permission.subject == "apply_patch" else _("use {tool}", tool=permission.subject)
    )


async def risk_of(turn: TurnState, tool: Tool, ctx: ToolContext, params: dict[str, Any]) -> Risk | None:
    if not ctx.has_outside_text:
        return None
    request, table, run = turn.request, PermissionTable(turn.store.db), unattended_run(turn)
    lacking = tuple([
        each
        for each in _needs(turn, tool, ctx, params)
        if not (await table.has(each) or (run and await table.has(replace(each, within=run))))
    ])  # fmt: skip
    is_own = not request.is_shared and tool.audience != "owners"
    return Risk(lacking, request.person.key if is_own else None) if lacking else None


def unattended_run(turn: TurnState) -> str | None:
    """Names the job, heartbeat or plugin that started the turn, if no person did. A person's subagents count as one."""
    request = turn.request
    if request.background is None:
        return None
    if request.trigger == "user":
        return "subagents"
    return f"{request.trigger} {request.background.id.partition(':')[0]}"  # an event's key follows the colon


def given_addresses(turn: TurnState, prompt: str) -> tuple[str, ...]:
    """Those in a prompt for a later run that could be opened now without a question, and so may be then."""
    messages = _in_view(turn)
    return tuple(each for each in addresses_like(prompt) if not is_made_up(each, messages, turn.tools))


def _in_view(turn: TurnState) -> list[ChatMessage]:
    handed_on = turn.request.background.addresses if turn.request.background else ()
    given = ChatMessage("user", "\n".join([turn.system_prompt, *handed_on]))
    return [given, *turn.history, *turn.talk, *turn.steps]


def _needs(turn: TurnState, tool: Tool, ctx: ToolContext, params: dict[str, Any]) -> list[Permission]:
    settings, name = turn.config.settings.tools, ctx.tool_name
    if allows_tool(settings.always_allow, name) or (name == FETCH and not settings.web_fetch.ask_after):
        return []
    needs: list[Permission] = []
    if tool.effect_of(params, ctx) == "act":
        to = params.get("to") if name == "message" else None
        needs.append(Permission(ctx.identity, "chat" if to else "tool", str(to or name)))
    messages = _in_view(turn)
    made_up = (url for url in addresses_in(name, params) if is_made_up(url, messages, turn.tools))
    return needs + [
        Permission(ctx.identity, "site", site)
        for site in dict.fromkeys(map(site_of, made_up))
        if not _is_listed(site, settings.always_allow)
    ]


def _is_listed(site: str, patterns: tuple[str, ...]) -> bool:
    """Only a pattern with a dot names sites, so `notes__*` cannot match a host."""
    is_plain = not set(site) & set("@\\/")
    return is_plain and any("." in pattern and fnmatchcase(site, pattern.lower()) for pattern in patterns)
