"""The real SDKs against stand-ins for Gemini's own API and Bedrock's, on loopback."""

import json
import struct
import subprocess
import sys
import zlib

import pytest
from aiohttp import web
from proxy_server import ProxyServer

from replylane.hooks import ChatMessage, ModelError, ModelRequest, Proxies
from replylane.hooks.models import Image
from replylane.host.config import ConfigError
from replylane.host.config.models import ModelSettings
from replylane.host.models.pydantic_ai import PydanticAIProvider
from replylane.host.testing.server import SimulatedServer

KEY = "a-key-for-the-stand-in"


class Service(SimulatedServer):
    """Calls `add` once, with signed reasoning, and then answers."""

    def __init__(self):
        self.requests = []
        self.refusal = None
        self.finishes = True

    def routes(self):
        return [web.post("/v1beta/models/{model}", self.gemini), web.post("/model/{model}/{_}", self.bedrock)]

    async def gemini(self, request):
        assert request.headers["x-goog-api-key"] == KEY
        self.requests.append(await request.json())
        if self.refusal:
            status, message = self.refusal
            return web.json_response({"error": {"code": status, "message": message}}, status=status)
        if "functionResponse" in json.dumps(self.requests[-1]):
            parts = [{"text": "hidden", "thought": True}, {"text": "It is "}, {"text": "3."}]
        else:
            parts = [
                {"functionCall": {"name": "add", "args": {"a": 1, "b": 2}}, "thoughtSignature": "c2lnbmVk"}
            ]
        chunks = [{"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in parts]
        if self.finishes:
            chunks[-1]["candidates"][0]["finishReason"] = "STOP"
            chunks[-1]["usageMetadata"] = {"promptTokenCount": 100, "candidatesTokenCount": 10}
        text = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)
        return web.Response(text=text, content_type="text/event-stream")

    async def bedrock(self, request):
        assert request.headers["Authorization"] == f"Bearer {KEY}"
        self.requests.append(await request.json())
        if "toolResult" in json.dumps(self.requests[-1]):
            stop = "end_turn"
            events = [delta(0, text="It is "), delta(0, text="3.")]
        else:
            stop = "tool_use"
            events = [
                delta(0, reasoningContent={"text": "hidden"}),
                delta(0, reasoningContent={"signature": "c2lnbmVk"}),
                frame(
                    "contentBlockStart",
                    contentBlockIndex=1,
                    start={"toolUse": {"toolUseId": "t1", "name": "add"}},
                ),
                delta(1, toolUse={"input": '{"a": 1, "b": 2}'}),
            ]
        usage = {"inputTokens": 100, "outputTokens": 10, "totalTokens": 110}
        events += [frame("messageStop", stopReason=stop), frame("metadata", usage=usage)]
        return web.Response(body=frame("messageStart", role="assistant") + b"".join(events))


def frame(kind, **fields):
    """One message of AWS's event stream encoding."""
    headers = b"".join(
        bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value
        for name, value in {b":message-type": b"event", b":event-type": kind.encode()}.items()
    )
    body = json.dumps(fields).encode()
    message = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    message += struct.pack(">I", zlib.crc32(message)) + headers + body
    return message + struct.pack(">I", zlib.crc32(message))


def delta(index, **fields):
    return frame("contentBlockDelta", contentBlockIndex=index, delta=fields)


@pytest.fixture
async def service():
    async with Service() as service:
        yield service


def model(url, name="google:gemini-3.5-flash", **keys):
    return {"provider": "pydantic-ai", "name": name, "base_url": url, "api_key": KEY} | keys


def adder(api):
    @api.tool
    async def add(a: int, b: int) -> str:
        """Add two numbers."""
        return f"the sum is {a + b}"


@pytest.mark.sqlite_only
@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"name": "bedrock:us.anthropic.claude-sonnet-5-5", "provider_options": {"region_name": "us-east-1"}},
    ],
)
async def test_a_tool_loop_keeps_its_signature_and_takes_the_proxy(bot, service, keys):
    async with ProxyServer(password="a password of some length") as proxy:
        far = service.url.replace("127.0.0.1", "far.invalid")
        await bot.start(
            adder, proxy=proxy.url, model=model(far, **keys), agent={"system_prompt": "Count well."}
        )
        assert await bot.ask("1+2?") == ["It is 3."]

    second = json.dumps(service.requests[1])
    assert all(part in second for part in ("Count well.", "1+2?", "c2lnbmVk", "the sum is 3"))
    assert await bot.host.store.usage.tokens_today() == 220 and set(proxy.hosts) == {"far.invalid"}


async def ask(service, *images, **keys):
    settings = ModelSettings(**model(service.url, **keys))
    request = ModelRequest(settings.name, "Be brief.", (ChatMessage("user", "hi", images),))
    return await PydanticAIProvider(settings, Proxies()).complete(request, len)


@pytest.mark.parametrize(
    ("status", "message", "kind"),
    [
        (400, "The input token count (9) exceeds the maximum number of tokens allowed (8).", "overflow"),
        (400, "Unknown field.", "rejected"),
        (403, f"The key {KEY} is suspended.", "auth"),
        (429, "Slow down.", "rate_limit"),
        (503, "Overloaded.", "unavailable"),
    ],
)
async def test_a_refusal_is_classed_after_one_attempt(service, status, message, kind):
    service.refusal = status, message
    with pytest.raises(ModelError) as caught:
        await ask(service)
    assert (caught.value.kind, len(service.requests)) == (kind, 1) and KEY not in str(caught.value)


async def test_an_answer_that_is_cut_off_is_no_answer(service):
    service.finishes = False
    with pytest.raises(ModelError) as caught:
        await ask(service)
    assert caught.value.kind == "broken_stream"


@pytest.mark.parametrize("vision", [True, False])
async def test_an_image_is_sent_unless_vision_is_off(service, vision):
    await ask(service, Image("image/png", b"pixels"), vision=vision)
    assert ("cGl4ZWxz" in json.dumps(service.requests[0])) == vision


@pytest.mark.sqlite_only
@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ({"name": "gemini"}, "SERVICE:MODEL"),
        ({"name": "nobody:x"}, "nobody"),
        ({"provider_options": {"reginn": "x"}}, "reginn"),
    ],
)
async def test_a_wrong_setting_stops_the_start(bot, service, keys, advice):
    with pytest.raises(ConfigError, match=f"model: .*{advice}"):
        await bot.start(model=model(service.url, **keys))


def test_the_library_loads_only_when_named():
    program = "import sys, replylane.host.app.host; print('pydantic_ai' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
