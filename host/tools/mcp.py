"""The configured MCP servers, as tools. The SDK is imported only if there is one."""

import asyncio
import importlib
from collections.abc import Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING

from ...hooks.health import Health
from ...hooks.proxies import Proxies
from ...hooks.tools import Tool
from ..config.tools import McpServerSettings
from ..documents import Picture
from .outputs import TakePicture

if TYPE_CHECKING:
    from .mcp_server import McpServer


async def _leave_out(picture: Picture) -> str:
    return "[A picture, which cannot be shown]"


class McpServers:
    def __init__(
        self,
        settings: Mapping[str, McpServerSettings],
        proxies: Proxies | None = None,
        show: TakePicture = _leave_out,
    ) -> None:
        if settings and find_spec("mcp") is None:
            raise ModuleNotFoundError(
                "MCP servers need the `mcp` extra. In the checkout, run: pip install '.[mcp]'", name="mcp"
            )
        self._settings = settings
        self._show = show
        self._proxies = proxies or Proxies()
        self._servers: list[McpServer] = []

    async def start(self, wait: float = 10) -> None:
        """Connect to all. One that takes longer than `wait` seconds adds its tools when it is ready."""
        if not self._settings:
            return
        # The import takes about a second, during which the loop should run.
        await asyncio.to_thread(importlib.import_module, ".mcp_server", __package__)
        from .mcp_server import McpServer

        self._servers = [
            McpServer(name, settings, self._proxies, self._show) for name, settings in self._settings.items()
        ]
        await asyncio.wait([server.connect().ready for server in self._servers], timeout=wait)

    def tools(self) -> list[Tool]:
        """Ask at each turn: this also retries, in the background, any server that has never answered."""
        return [tool for server in self._servers for tool in server.tools()]

    def healths(self) -> dict[str, Health]:
        return {server.name: server.health for server in self._servers}

    async def check(self) -> dict[str, int | str]:
        """By server: its number of tools, or why it did not connect."""
        found: dict[str, int | str] = {}
        for server in self._servers:
            client = await asyncio.shield(server.connect().ready)
            found[server.name] = client if isinstance(client, str) else len(server.tools())
        return found

    async def close(self) -> None:
        servers, self._servers = self._servers, []
        await asyncio.gather(*(server.close() for server in servers))
