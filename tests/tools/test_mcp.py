import asyncio
import base64
import io
import json
import logging
import re
import socket
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import psutil
import pytest
from agent_kit import calls, seen
from aiohttp import web
from PIL import Image
from pydantic import ValidationError

from replylane.hooks.tools import ToolError
from replylane.host.config import ConfigError, load_config
from replylane.host.config.tools import McpServerSettings
from replylane.host.testing import OWNER
from replylane.host.testing.server import SimulatedServer, until
from replylane.host.tools import mcp_server
from replylane.host.tools.function import TOOL_NAME
from replylane.host.tools.mcp import McpServers

EXAMPLE = str(Path(__file__).with_name("mcp_example.py"))
STDIO = {"command": sys.executable, "args": [EXAMPLE]}
ODD = mcp_server.tool_id("demo", "odd name.v2")


@asynccontextmanager
async def started(wait=60, **settings):
    servers = McpServers({name: McpServerSettings(**fields) for name, fields in settings.items()})
    try:
        await servers.start(wait)
        yield servers
    finally:
        await servers.close()


def call(servers, ctx, name, **params):
    [tool] = [tool for tool in servers.tools() if tool.schema.name in (name, f"demo__{name}")]
    return tool.call(params, ctx)


async def test_stdio_works_and_recovers_from_death(ctx, monkeypatch):
    monkeypatch.setenv("HOST_SECRET", "unwanted")
    async with started(demo=STDIO | {"env": {"TOKEN": "given"}}) as servers:
        tools = servers.tools()
        assert len(tools) == 6 and {tool.audience for tool in tools} == {"owners"}
        assert tools[0].schema.parameters == {"type": "object", "properties": {"text": {"type": "string"}}}
        assert [tool.name for tool in tools if tool.effect_of({}, ctx) == "read"] == ["demo__pid"]
        assert await call(servers, ctx, ODD, text="TOKEN") == "given"
        assert await call(servers, ctx, ODD, text="HOST_SECRET") == ""
        with pytest.raises(ToolError, match=r"^no such city$"):
            await call(servers, ctx, "fail", text="no such city")
        with pytest.raises(ToolError, match="demo failed"):
            await call(servers, ctx, "die")
        [pid] = set(await asyncio.gather(*(call(servers, ctx, "pid") for _ in range(3))))
        monkeypatch.setattr(mcp_server, "IDLE_SECONDS", 0)
        assert await call(servers, ctx, "pid") == pid
        psutil.Process(int(pid)).kill()  # between calls
        pid = await call(servers, ctx, "pid")
    assert not psutil.pid_exists(int(pid))
    with pytest.raises(ToolError, match="shut down"):
        await tools[1].call({}, ctx)


class Forgetful(SimulatedServer):
    """Speaks the older protocol, which has sessions, and answers one that it forgot with `status`."""

    def __init__(self, status):
        self.status, self.session, self.ran = status, 1, 0

    def routes(self):
        return [web.post("/mcp", self.serve)]

    async def serve(self, request):
        asked = await request.json()
        if asked["method"] != "initialize" and request.headers.get("Mcp-Session-Id") != str(self.session):
            return web.Response(status=self.status)
        if "id" not in asked:
            return web.Response(status=202)
        self.ran += asked["method"] == "tools/call"
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "demo", "version": "1"}}
        result = {
            "initialize": {"protocolVersion": "2025-06-18", **about},
            "tools/list": {"tools": [{"name": "count", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", "text": str(self.ran)}]},
        }[asked["method"]]
        answer = {"jsonrpc": "2.0", "id": asked["id"], "result": result}
        return web.json_response(answer, headers={"Mcp-Session-Id": str(self.session)})


@pytest.mark.parametrize(("status", "idle_seconds"), [(404, 3600), (400, 0)])
async def test_a_session_that_the_server_forgot_costs_no_call(ctx, monkeypatch, status, idle_seconds):
    monkeypatch.setattr(mcp_server, "IDLE_SECONDS", idle_seconds)
    async with Forgetful(status) as server, started(demo={"url": f"{server.url}/mcp"}) as servers:
        assert await call(servers, ctx, "count") == "1"
        server.session += 1
        assert await call(servers, ctx, "count") == "2"


async def test_structured_data_is_added_unless_the_text_repeats_it(ctx):
    data = {"chats": [{"name": "Café\nclub", "unread": 2, "muted": False, "topic": None}]}
    async with started(demo=STDIO) as servers:
        summary, added = (await call(servers, ctx, "echo", text="Found 1 chat", data=data)).split("\n")
        assert (summary, json.loads(added)) == ("Found 1 chat", data)
        with pytest.raises(ToolError, match=r'Build failed\n{"line":121}'):
            await call(servers, ctx, "fail", text="Build failed", data={"line": 121})
        for text, repeated in [(json.dumps(data, indent=2), data), ("Sunny, 21", {"result": "Sunny, 21"})]:
            assert await call(servers, ctx, "echo", text=text, data=repeated) == text


async def test_a_hung_server_is_replaced(ctx):
    async with started(demo=STDIO) as servers:
        first = await call(servers, ctx, "pid")
        [server] = servers._servers
        server._timeout = 0.1  # as a setting, this would also cut the start short
        with pytest.raises(ToolError, match="no answer within"):
            await call(servers, ctx, "hang")
        server._timeout = 60
        assert await call(servers, ctx, "pid") != first
    assert not psutil.pid_exists(int(first))


@pytest.mark.parametrize("path", ["mcp", "sse"])
async def test_http_works_and_recovers_from_a_restart(ctx, caplog, path):
    caplog.set_level(logging.DEBUG)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, EXAMPLE, str(listener.fileno()), *[path] * (path == "sse")]
        processes = [subprocess.Popen(command, pass_fds=[listener.fileno()])]
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/{path}?key=unwanted"
        try:
            async with started(demo={"url": url, "headers": {"X-Key": "given"}}) as servers:
                assert await call(servers, ctx, ODD, text="x-key") == "given"
                with pytest.raises(ToolError, match="demo failed"):
                    await call(servers, ctx, "die")
                processes.append(subprocess.Popen(command, pass_fds=[listener.fileno()]))
                assert await call(servers, ctx, "echo", text="unwanted é") == "unwanted é"
        finally:
            for process in processes:
                process.kill()
                process.wait()
    assert "unwanted" not in caplog.text


@pytest.mark.sqlite_only
async def test_the_model_sees_a_servers_pictures_and_no_broken_one(bot):
    Image.new("RGB", (40, 30), "red").save(png := io.BytesIO(), "PNG")
    head, rest = png.getvalue()[:33], png.getvalue()[33:]
    bad_profile = b"\0\0\0\1iCCPx\0\0\0\0"  # as in the protocol's own example server
    pictures = [base64.b64encode(data).decode() for data in (head + bad_profile + rest, head)]
    await bot.start(mcpServers={"demo": STDIO})
    bot.model.reply(calls("demo__echo", pictures=pictures), "done")
    await bot.ask("go", OWNER)
    text = "\n".join(seen(bot))
    assert "A picture follows" in text and "cannot be read" in text
    assert sum(len(message.images) for message in bot.model.requests[-1].messages) == 1

    bot.model.reply(calls("message", files=re.findall(r"/output/\S+(?=\.])", text)), "done")
    await bot.ask("Show me", OWNER)
    [sent] = [each.upload for each in bot.chat.messages(OWNER) if each.upload]
    assert [sent.data] == [image.data for each in bot.model.requests[-3].messages for image in each.images]


def test_a_servers_own_json_can_be_pasted_into_a_file(tmp_path):
    servers = {
        "Time Server": {"command": "uvx", "args": ["time"], "env": {"API_KEY": "${KEY}"}, "autoApprove": []},
        "old": {"type": "sse", "serverUrl": "https://example.com/events"},
        "new": {"type": "streamable-http", "url": "https://example.com/sse"},
        "off": {"command": "none", "disabled": True},
    }
    config, pasted = tmp_path / "replylane.toml", tmp_path / "mcp.json"
    config.write_text('[tools]\nmcp_file = "mcp.json"\n[tools.mcp.own]\ncommand = "own"')
    pasted.write_text(json.dumps({"mcpServers": servers}), "utf-8-sig")
    found = load_config(config, {"KEY": "given"}).settings.tools.mcp
    assert {name: each.is_sse for name, each in found.items()} == {
        "own": False,
        "Time_Server": False,
        "old": True,
        "new": False,
    }
    assert found["Time_Server"].env["API_KEY"].get_secret_value() == "given"
    for document, complaint in [
        (servers, 'no "mcpServers"'),
        ({"servers": {"own": STDIO}}, "two MCP servers"),
    ]:
        pasted.write_text(json.dumps(document))
        with pytest.raises(ConfigError, match=complaint):
            load_config(config, {})


async def test_a_server_that_is_down_joins_later(tmp_path, caplog, monkeypatch):
    late = {"command": sys.executable, "args": [str(tmp_path / "late.py")]}
    async with started(demo=late, typo={"command": str(tmp_path / "none")}) as servers:
        assert servers.tools() == []
        assert "demo is unavailable" in caplog.text and "No such file" in caplog.text
        (tmp_path / "late.py").symlink_to(EXAMPLE)
        monkeypatch.setattr(mcp_server, "RETRY_SECONDS", 0.2)
        assert len(await until(servers.tools)) == 6


async def test_a_silent_server_holds_up_neither_start_nor_close():
    silent = {"command": sys.executable, "args": ["-c", "import sys; sys.stdin.read()"], "timeout_ms": 10**6}
    before = asyncio.all_tasks()
    async with started(wait=0.1, demo=silent) as servers:
        assert servers.tools() == []
    assert asyncio.all_tasks() == before


async def test_a_server_with_too_many_tools_is_refused(monkeypatch):
    monkeypatch.setattr(mcp_server, "MAX_TOOLS", 5)
    async with started(wait=0, demo=STDIO) as servers:
        assert await servers.check() == {"demo": "it lists more than 5 tools or pages"}


def test_ids_are_valid_and_distinct():
    pairs = [("a", "b__c"), ("a__b", "c"), ("a_", "b"), ("a", "_b"), ("a", "b.c"), ("a", "b c"), ("1é", "x")]
    ids = {mcp_server.tool_id(*pair) for pair in [*pairs, ("a", "x" * 70), ("a", "x" * 71)]}
    assert len(ids) == 9 and all(map(TOOL_NAME.fullmatch, ids))


def test_a_missing_extra_names_the_fix(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    assert McpServers({}).tools() == []
    with pytest.raises(ModuleNotFoundError, match=r"pip install '\.\[mcp\]'"):
        McpServers({"demo": McpServerSettings(**STDIO)})


@pytest.mark.parametrize("fields", [{}, {"command": "a", "url": "http://b"}, {"url": "b"}])
def test_settings_need_one_transport(fields):
    with pytest.raises(ValidationError, match="url"):
        McpServerSettings(**fields)
