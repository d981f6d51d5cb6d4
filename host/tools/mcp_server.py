"""One MCP server: its connection, which is opened again after a failure, and its tools."""

import asyncio
import base64
import logging
import math
import os
import re
import time
import zlib
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import anyio
import httpx2
import msgspec
from mcp import Client, StdioServerParameters, stdio_client, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from ...hooks.health import Health
from ...hooks.models import ToolSchema
from ...hooks.proxies import Proxies
from ...hooks.tools import Audience, Effect, ToolContext, ToolError
from ..config.tools import McpServerSettings
from ..documents.process import Unreadable, read_document
from .function import TOOL_NAME
from .outputs import TakePicture

log = logging.getLogger(__name__)

RETRY_SECONDS = 30
IDLE_SECONDS = 5
"""After this long a connection is tried first, since a call that fails may have run, and cannot be repeated."""
MAX_TOOLS = 1000
MAX_PICTURES = 4

# Below this level, these log addresses that may hold keys, and the content of calls.
for _library in ("mcp", "httpx2", "httpcore2"):
    logging.getLogger(_library).setLevel(logging.WARNING)


@dataclass
class _Connection:
    ready: asyncio.Future[Client | str]
    """The client, or why there is none."""
    scope: anyio.CancelScope
    """Cancelling this, unlike the task, lets the SDK stop the server's process."""
    worked_at: float = math.inf


class McpServer:
    def __init__(
        self,
        name: str,
        settings: McpServerSettings,
        proxies: Proxies,
        show: TakePicture,
    ) -> None:
        self._show = show
        self.name = name
        self.health = Health()
        self._settings = settings
        self._proxies = proxies
        self._timeout = settings.timeout_ms / 1000
        self._tools: list[McpTool] | None = None
        self._connection: _Connection | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._tried_at = 0.0
        self._closed = False

    def tools(self) -> list["McpTool"]:
        if self._tools is None and time.monotonic() - self._tried_at >= RETRY_SECONDS:
            self.connect()
        return self._tools or []

    def connect(self) -> _Connection:
        if self._connection is None or self._connection.scope.cancel_called:
            self._tried_at = time.monotonic()
            scope = anyio.CancelScope(deadline=anyio.current_time() + self._timeout)
            self._connection = _Connection(asyncio.get_running_loop().create_future(), scope)
            task = asyncio.create_task(self._hold(self._connection), name=f"mcp {self.name}")
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        return self._connection

    async def call(self, tool: str, params: dict[str, Any], *, may_repeat: bool = True) -> str:
        await self._drop_if_dead()
        if self._closed:
            raise ToolError(f"The MCP server {self.name} is shut down.")
        connection = self.connect()
        client: Client | str = await asyncio.shield(connection.ready)
        if isinstance(client, str):
            raise ToolError(f"The MCP server {self.name} is unavailable: {client}.")
        try:
            async with asyncio.timeout(self._timeout):
                result = await client.call_tool(tool, params)
        except Exception as error:
            is_lost = isinstance(error, ConnectionClosedError | SessionNotFoundError)
            if isinstance(error, MCPError) and not is_lost:
                raise ToolError(f"The MCP server {self.name} refused the call: {error.message}") from None
            connection.scope.cancel()
            if may_repeat and isinstance(
                error, SessionNotFoundError
            ):  # it was turned away, so it did not run
                return await self.call(tool, params, may_repeat=False)
            raise ToolError(
                f"The MCP server {self.name} failed: {self._reason(error)}. "
                "The call may or may not have run. The next call connects again."
            ) from None
        connection.worked_at = time.monotonic()
        text = await _read(result, self._show)
        if result.is_error:
            raise ToolError(text)
        return text

    async def close(self) -> None:
        self._closed = True
        if self._connection:
            self._connection.scope.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=10)  # the SDK's own steps take at most 7 s

    async def _drop_if_dead(self) -> None:
        """Servers restart, and forget idle sessions. Not all say so with the 404 that the protocol asks for."""
        connection = self._connection
        if not connection or connection.scope.cancel_called:
            return
        if time.monotonic() - connection.worked_at < IDLE_SECONDS:
            return
        client = connection.ready.result()
        assert not isinstance(client, str)
        try:
            async with asyncio.timeout(self._timeout):
                await client.list_tools()  # the newest protocol has no ping
        except Exception:
            connection.scope.cancel()

    async def _hold(self, connection: _Connection) -> None:
        """The SDK's contexts must be entered and left by one task, which their failures cancel."""
        failure: Exception = TimeoutError()
        try:
            with connection.scope:
                async with self._client() as client:
                    self._tools = await self._list(client)
                    connection.scope.deadline = math.inf
                    connection.ready.set_result(client)
                    connection.worked_at = time.monotonic()
                    self.health.worked()
                    await anyio.sleep_forever()
        except Exception as error:
            failure = error
        finally:
            connection.scope.cancel()
            if not connection.ready.done():
                connection.ready.set_result(reason := self._reason(failure))
                if not self._closed:
                    self.health.failed(failure)
                    hint = " Run its command by hand to see why." if self._settings.command else ""
                    log.warning("The MCP server %s is unavailable: %s.%s", self.name, reason, hint)

    @asynccontextmanager
    async def _client(self) -> AsyncGenerator[Client]:
        settings = self._settings
        async with AsyncExitStack() as stack:
            if settings.url:
                headers = {name: value.get_secret_value().strip() for name, value in settings.headers.items()}
                proxy = self._proxies.for_url(settings.url.get_secret_value())
                way = httpx2.AsyncHTTPTransport(proxy=str(proxy) if proxy else None)
                http = httpx2.AsyncClient(
                    transport=way, headers=headers, timeout=httpx2.Timeout(self._timeout, read=None)
                )
                url = settings.url.get_secret_value()
                if settings.is_sse:  # it opens and closes the client itself
                    transport = sse_client(
                        url, httpx_client_factory=lambda headers=None, timeout=None, auth=None: http
                    )
                else:
                    await stack.enter_async_context(http)
                    transport = streamable_http_client(url, http_client=http, keep_open_on_network_error=True)
            else:
                env = {name: value.get_secret_value() for name, value in settings.env.items()}
                program = StdioServerParameters(
                    command=settings.command or "",
                    args=list(settings.args),
                    env=self._proxies.variables() | env,
                    cwd=settings.cwd,
                )
                # On the host's stderr, the server's would pass no masking.
                nowhere = stack.enter_context(Path(os.devnull).open("w"))  # noqa: SIM115
                transport = stdio_client(program, nowhere)
            yield await stack.enter_async_context(Client(transport, cache=None, validate_tool_results=False))

    async def _list(self, client: Client) -> list["McpTool"]:
        found: dict[str, types.Tool] = {}
        cursor = None
        for _ in range(MAX_TOOLS):
            page = await client.list_tools(cursor=cursor)
            found |= {tool.name: tool for tool in page.tools}
            if len(found) > MAX_TOOLS:
                break
            if not (cursor := page.next_cursor):
                # A fixed order keeps the prompt's prefix cacheable.
                return [McpTool(self, found[name]) for name in sorted(found)]
        raise ValueError(f"it lists more than {MAX_TOOLS} tools or pages")

    def _reason(self, error: BaseException) -> str:
        if inner := getattr(error, "exceptions", None):
            return self._reason(inner[0])
        if isinstance(error, TimeoutError):
            return f"no answer within {self._timeout:g} s"
        return str(error)[:300].rstrip(".") or type(error).__name__


class McpTool:
    audience: Audience = "owners"
    trusted = False

    def __init__(self, server: McpServer, tool: types.Tool) -> None:
        self._server = server
        self._remote_name = tool.name
        hints = tool.annotations  # a read that reaches the open world can carry data there
        self._only_reads = bool(hints and hints.read_only_hint and hints.open_world_hint is False)
        self.name = tool_id(server.name, tool.name)
        self.schema = ToolSchema(self.name, tool.description or "", _parameters(tool.input_schema))

    def effect_of(self, params: dict[str, Any], ctx: ToolContext) -> Effect:
        return "read" if self._only_reads else "act"

    async def call(self, params: dict[str, Any], ctx: ToolContext) -> str:
        return await self._server.call(self._remote_name, params)


def tool_id(server: str, tool: str) -> str:
    """`server__tool`, or a shortened form with a checksum where that is invalid or ambiguous."""
    name = f"{server}__{tool}"
    if TOOL_NAME.fullmatch(name) and name.index("__") == len(server):
        return name
    safe = re.sub(r"^(?![A-Za-z])|[^A-Za-z0-9_-]", "_", name)
    return f"{safe[:55]}_{zlib.crc32(ascii((server, tool)).encode()):08x}"


def _parameters(schema: dict[str, Any]) -> dict[str, Any]:
    """Providers refuse the whole request over alternatives at a schema's top. The server still checks them."""
    plain = {key: value for key, value in schema.items() if key not in ("oneOf", "anyOf", "allOf", "not")}
    properties: dict[str, Any] = {}
    for part in (*schema.get("oneOf", ()), *schema.get("anyOf", ()), *schema.get("allOf", ()), schema):
        if not isinstance(part, bool):
            properties |= part.get("properties") or {}
    return plain | {"type": "object", "properties": properties}


async def _read(result: types.CallToolResult, show: TakePicture) -> str:
    parts: list[str] = []
    pictures = 0
    for block in result.content:
        match block:
            case (
                types.TextContent(text=text)
                | types.EmbeddedResource(resource=types.TextResourceContents(text=text))
            ):
                parts.append(text)
            case (
                types.ImageContent(data=data, mime_type=str(kind))
                | types.EmbeddedResource(resource=types.BlobResourceContents(blob=data, mime_type=str(kind)))
            ) if kind.startswith("image/"):
                pictures += 1
                is_shown = pictures <= MAX_PICTURES
                parts.append(
                    await _picture(data, kind, show) if is_shown else "[A further picture is left out.]"
                )
            case types.ResourceLink(uri=uri):
                parts.append(f"[link: {uri}]")
            case _:
                parts.append(f"[{block.type} content, which cannot be shown]")
    if result.structured_content is not None and (not parts or _has_further_data(result)):
        parts.append(msgspec.json.encode(result.structured_content).decode())
    return "\n".join(parts)


def _has_further_data(result: types.CallToolResult) -> bool:
    """Most servers repeat their content as structured data. Some give only a summary as content."""
    said = _words([block.model_dump(mode="json") for block in result.content])
    for block in result.content:
        if isinstance(block, types.TextContent):
            with suppress(msgspec.DecodeError):  # JSON's escapes would hide its words
                said |= _words(msgspec.json.decode(block.text))
    return not _words(result.structured_content) <= said


def _words(value: Any) -> set[str]:
    """Those of a JSON value, without its keys."""
    if isinstance(value, dict):
        return _words(list(cast(dict[str, Any], value).values()))
    if isinstance(value, list):
        return {word for each in cast(list[Any], value) for word in _words(each)}
    return set() if value is None else set(re.findall(r"\w+", str(value).casefold()))


async def _picture(data: str, mime_type: str, show: TakePicture) -> str:
    """It is checked and scaled as a user's would be, since a provider refuses a whole request over a bad one."""
    try:
        document = await read_document(base64.b64decode(data), "", mime_type, max_pictures=1)
    except (Unreadable, ValueError) as error:
        return f"[A picture, which cannot be read: {error}.]"
    if not document.pictures:
        return document.text
    return await show(document.pictures[0])
