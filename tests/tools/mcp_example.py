"""A real MCP server for the tests: on stdio, or on HTTP or SSE over the listening socket whose descriptor is given."""

import os
import socket
import sys
import time

import anyio
import uvicorn
from mcp import types
from mcp.server import Server
from mcp.server.sse import SseServerTransport
from mcp.server.stdio import stdio_server

NAMES = ["echo", "pid", "fail", "die", "hang", "odd name.v2"]
SCHEMA = {"type": "object", "anyOf": [{"properties": {"text": {"type": "string"}}}]}
HINTS = {
    "pid": types.ToolAnnotations(read_only_hint=True, open_world_hint=False),
    "hang": types.ToolAnnotations(read_only_hint=True),
}


async def list_tools(ctx, params):
    at = int(params.cursor) if params and params.cursor else 0
    tools = [
        types.Tool(name=name, input_schema=SCHEMA, annotations=HINTS.get(name)) for name in NAMES[at : at + 4]
    ]
    return types.ListToolsResult(tools=tools, next_cursor=None if at else "4")


async def call_tool(ctx, params):
    text = params.arguments.get("text", "")
    if pictures := params.arguments.get("pictures"):
        return types.CallToolResult(
            content=[types.ImageContent(data=each, mime_type="image/png") for each in pictures]
        )
    if params.name == "die":
        os._exit(1)
    if params.name == "hang":
        time.sleep(60)
    if params.name == "pid":
        text = str(os.getpid())
    if params.name == "odd name.v2":
        text = ctx.request.headers.get(text, "") if ctx.request else os.environ.get(text, "")
    return types.CallToolResult(
        content=[types.TextContent(text=text)],
        structured_content=params.arguments.get("data"),
        is_error=params.name == "fail",
    )


async def serve_stdio():
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


async def serve_sse(scope, receive, send):
    if scope["method"] == "POST":
        return await sse.handle_post_message(scope, receive, send)
    async with sse.connect_sse(scope, receive, send) as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


sse = SseServerTransport("/messages/")
server = Server("example", on_list_tools=list_tools, on_call_tool=call_tool)
if sys.argv[1:]:
    app, lifespan = (serve_sse, "off") if sys.argv[2:] else (server.streamable_http_app(), "auto")
    config = uvicorn.Config(app, lifespan=lifespan, log_level="error")
    uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
else:
    anyio.run(serve_stdio)
