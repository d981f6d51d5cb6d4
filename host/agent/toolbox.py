"""All of a host's tools, and who may use which."""

from collections.abc import Iterable, Mapping

import msgspec

from ...hooks.merge import allows_tool
from ...hooks.tools import Tool
from ..config import Config, ConfigError
from ..config.schema import AgentSettings
from ..runtime.text import tokens_in
from ..tools.function import FunctionTool
from ..tools.mcp import McpServers
from ..tools.outputs import TakePicture
from .request import TurnRequest


class Toolbox:
    """Built anew on each reload. It takes over the running MCP servers if their settings are the same."""

    def __init__(
        self,
        config: Config,
        own: Iterable[FunctionTool],
        of_plugins: Mapping[str, Tool],
        before: "Toolbox | None",
        show: TakePicture,
    ) -> None:
        self._settings = settings = config.settings.tools
        self._tools: dict[str, Tool] = {tool.name: tool for tool in own}
        if shared := of_plugins.keys() & {*self._tools, "exec"}:
            raise ConfigError(
                f"a plugin registers the tool {min(shared)}, which is built in. Give it another name"
            )
        self._tools |= of_plugins
        self._sizes: dict[str, int] = {}
        self._offers: dict[tuple[str, bool, bool], dict[str, Tool]] = {}
        self.mcp: McpServers = (
            before.mcp if before and before._settings.mcp == settings.mcp else _mcp_servers(config, show)
        )

    def __contains__(self, name: object) -> bool:
        return name in self._tools

    def available_to(self, request: TurnRequest) -> dict[str, Tool]:
        """In a fixed order, so that the prompt's prefix stays the same."""
        key = (request.agent_id, request.is_owner, request.is_private)
        if key not in self._offers:
            self._offers[key] = self._allowed(self._tools.items(), request)
        tools = self._offers[key]
        if remote := self.mcp.tools():
            tools = self._allowed(((tool.schema.name, tool) for tool in remote), request) | tools
        if (background := request.background) and background.tools is not None:
            tools = {name: tool for name, tool in tools.items() if name in background.tools}
        return tools

    def most_for(self, agent: AgentSettings) -> dict[str, Tool]:
        """What an owner in a direct chat is offered."""
        tools = {tool.schema.name: tool for tool in self.mcp.tools()} | self._tools
        return {name: tool for name, tool in tools.items() if allows_tool(agent.tools, name)}

    def tokens_of(self, tools: Mapping[str, Tool]) -> int:
        for name in tools.keys() - self._sizes.keys():
            self._sizes[name] = tokens_in(msgspec.json.encode(tools[name].schema).decode())
        return sum(self._sizes[name] for name in tools)

    def _allowed(self, tools: Iterable[tuple[str, Tool]], request: TurnRequest) -> dict[str, Tool]:
        def is_for_sender(name: str, tool: Tool) -> bool:
            if tool.audience == "owners":
                return request.has_owner_rights or allows_tool(self._settings.everyone, name)
            return tool.audience == "everyone" or request.is_private

        return {
            name: tool
            for name, tool in tools
            if allows_tool(request.agent.tools, name) and is_for_sender(name, tool)
        }


def _mcp_servers(config: Config, show: TakePicture) -> McpServers:
    servers = {
        name: server.model_copy(update={"cwd": config.path(server.cwd or ".")}) if server.command else server
        for name, server in config.settings.tools.mcp.items()
    }
    try:
        return McpServers(servers, config.proxies, show)
    except ModuleNotFoundError as error:
        raise ConfigError(f"{config.source}: tools.mcp: {error}") from None
