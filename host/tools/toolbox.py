"""All of a host's tools, and who may use which."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import msgspec

from ...hooks import catalog, events
from ...hooks.merge import allows_tool
from ...hooks.tools import Tool, ToolContext
from ..agent import exposure
from ..agent.history import tokens_in
from ..agent.state import current_turn
from ..agent.tool_calls import hook_context
from ..config import Config, ConfigError
from ..config.schema import AgentSettings
from ..plugins.registry import Registry
from .files import apply_patch_tool, read_tool
from .function import FunctionTool
from .mcp import McpServers
from .message import message
from .web_fetch import web_fetch_tool

if TYPE_CHECKING:
    from ..flow.exchange import Exchange


class Toolbox:
    """Built anew on each reload. It takes over the running MCP servers if their settings are the same."""

    def __init__(
        self, config: Config, plugins: Registry, more: Iterable[FunctionTool], before: "Toolbox | None"
    ) -> None:
        self._settings = settings = config.settings.tools
        own = [FunctionTool(message), read_tool(config.workspace), apply_patch_tool(config.workspace), *more]
        if settings.web_fetch.enabled:
            own.append(web_fetch_tool(settings.web_fetch, _note_page))
        if settings.exec.enabled:
            from .exec import exec_tool

            own.append(exec_tool(settings.exec, config.workspace, _exec_environment))
        self._tools: dict[str, Tool] = {tool.name: tool for tool in own}
        if shared := plugins.tools.keys() & {*self._tools, "exec"}:
            raise ConfigError(
                f"a plugin registers the tool {min(shared)}, which is built in. Give it another name"
            )
        self._tools |= plugins.tools
        self._sizes: dict[str, int] = {}
        self._offers: dict[tuple[str, bool, bool], dict[str, Tool]] = {}
        self.mcp: McpServers = (
            before.mcp if before and before._settings.mcp == settings.mcp else _mcp_servers(config)
        )

    def available_to(self, exchange: "Exchange") -> dict[str, Tool]:
        """In a fixed order, so that the prompt's prefix stays the same."""
        key = (exchange.agent_id, exchange.job.is_owner, exchange.is_private)
        if key not in self._offers:
            self._offers[key] = self._allowed(self._tools.items(), exchange)
        tools = self._offers[key]
        if remote := self.mcp.tools():
            tools = self._allowed(((tool.schema.name, tool) for tool in remote), exchange) | tools
        if (errand := exchange.job.errand) and errand.tools is not None:
            tools = {name: tool for name, tool in tools.items() if name in errand.tools}
        return tools

    def most_for(self, agent: AgentSettings) -> dict[str, Tool]:
        """What an owner in a direct chat is offered."""
        tools = {tool.schema.name: tool for tool in self.mcp.tools()} | self._tools
        return {name: tool for name, tool in tools.items() if allows_tool(agent.tools, name)}

    def tokens_of(self, tools: Mapping[str, Tool]) -> int:
        for name in tools.keys() - self._sizes.keys():
            self._sizes[name] = tokens_in(msgspec.json.encode(tools[name].schema).decode())
        return sum(self._sizes[name] for name in tools)

    def _allowed(self, tools: Iterable[tuple[str, Tool]], exchange: "Exchange") -> dict[str, Tool]:
        def is_for_sender(name: str, tool: Tool) -> bool:
            if tool.audience == "owners":
                has_rights = exchange.job.is_owner and exchange.is_private
                return has_rights or allows_tool(self._settings.everyone, name)
            return tool.audience == "everyone" or exchange.is_private

        return {
            name: tool
            for name, tool in tools
            if allows_tool(exchange.agent.tools, name) and is_for_sender(name, tool)
        }


def _mcp_servers(config: Config) -> McpServers:
    servers = {
        name: server.model_copy(update={"cwd": config.path(server.cwd or ".")}) if server.command else server
        for name, server in config.settings.tools.mcp.items()
    }
    try:
        return McpServers(servers)
    except ModuleNotFoundError as error:
        raise ConfigError(f"{config.source}: tools.mcp: {error}") from None


def _note_page() -> None:
    """From the first contact on, since even an error can quote the server."""
    turn = current_turn.get()
    if turn.host.config.settings.tools.web_fetch.ask_after:
        exposure.mark(turn.exchange, turn.session.id)


async def _exec_environment(ctx: ToolContext) -> Mapping[str, str]:
    turn = current_turn.get()
    event = events.ResolveExecEnvEvent(tool_name=ctx.tool_name, session_key=ctx.session_key)
    return await turn.host.hooks.run(catalog.RESOLVE_EXEC_ENV, event, hook_context(turn, ctx)) or {}
