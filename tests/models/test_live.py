"""Both clients against a real server. Set `LIVE_MODEL_URL`, such as http://127.0.0.1:8080/v1, to run these.

`LIVE_MODEL_NAME` and `LIVE_MODEL_KEY` are optional. The overflow test sends 50,000 tokens, so it needs a
smaller window than that.
"""

import os

import aiohttp
import pytest

from replylane.hooks.models import ChatMessage, Image, ModelError, ModelRequest, ToolCall, ToolSchema
from replylane.host.config.models import ModelSettings
from replylane.host.models.anthropic import AnthropicProvider
from replylane.host.models.openai import OpenAIProvider
from replylane.host.testing import until

URL = os.environ.get("LIVE_MODEL_URL")
pytestmark = pytest.mark.skipif(not URL, reason="LIVE_MODEL_URL is not set")

CITY = {"type": "object", "properties": {"city": {"enum": ["Paris", "Rome"]}}, "required": ["city"]}
WEATHER = ToolSchema("weather", "Tell the weather in a city.", CITY)
QUESTION = ChatMessage("user", "What is the weather in Paris? Use the weather tool.")


@pytest.fixture(params=[OpenAIProvider, AnthropicProvider])
async def ask(request):
    async def ask(*messages, tools=(), limit=24, extra_body=None):
        settings = ModelSettings(
            base_url=URL,
            api_key=os.environ.get("LIVE_MODEL_KEY"),
            max_output_tokens=limit,
            temperature=0,
            extra_body=extra_body or {},
        )
        shown = []
        asked = ModelRequest(os.environ.get("LIVE_MODEL_NAME", "live"), "Be brief.", messages, tools)
        try:
            reply = await request.param(settings, http).complete(asked, shown.append)
        except ModelError as error:
            if request.param is AnthropicProvider and str(error).startswith("HTTP 404"):
                pytest.skip("the server does not speak Anthropic's protocol")
            raise
        assert "".join(shown) == reply.message.content
        return reply

    ask.must_call = {"tool_choice": "required" if request.param is OpenAIProvider else {"type": "any"}}
    async with aiohttp.ClientSession() as http:
        yield ask


@pytest.mark.parametrize("stream", [True, False])
async def test_an_answer_with_usage(ask, stream):
    reply = await ask(ChatMessage("user", "What is the capital of France?"), extra_body={"stream": stream})
    assert "Paris" in reply.message.content and reply.usage.input > 0 and reply.usage.output > 0


async def test_the_output_limit(ask):
    assert (await ask(ChatMessage("user", "Tell a long story."), limit=3)).stop == "length"


async def test_overflow(ask):
    with pytest.raises(ModelError) as caught:
        await ask(ChatMessage("user", "word " * 50_000))
    assert caught.value.kind == "overflow"


async def test_an_image_never_fails_the_turn(ask):
    gif = bytes.fromhex("47494638396101000100800000000000ffffff2c00000000010001000002024401003b")
    assert (await ask(ChatMessage("user", "Hello", images=(Image("image/gif", gif),)))).message.content


async def test_a_history_with_tool_calls_is_accepted(ask):
    calls = ToolCall("call00001", "weather", "{oops"), ToolCall("call00002", "weather", '{"city":"Paris"}')
    results = [
        ChatMessage("tool", text, tool_call_id=c.id) for c, text in zip(calls, ["", "Sun"], strict=True)
    ]
    reply = await ask(QUESTION, ChatMessage("assistant", tool_calls=calls), *results, tools=(WEATHER,))
    assert reply.usage.output > 0


async def test_a_tool_call(ask):
    reply = await ask(QUESTION, tools=(WEATHER,), limit=100, extra_body=ask.must_call)
    if not reply.message.tool_calls:
        pytest.skip(f"the model made no call, though one was required: {reply.message.content[:60]!r}")
    assert reply.message.tool_calls[0].name == "weather" and "city" in reply.message.tool_calls[0].arguments


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
async def test_a_conversation_through_the_host(bot, provider):
    """With the default window and tools, but for the web, as after a first install."""
    live = {
        "provider": provider,
        "base_url": URL,
        "name": os.environ.get("LIVE_MODEL_NAME", "live"),
        "api_key": os.environ.get("LIVE_MODEL_KEY"),
    }
    outcomes = []

    def watch(api):
        api.on("agent_end", lambda event: outcomes.append(event.error))

    async def ask(text):
        count = len(outcomes)
        bot.say(text)
        await until(lambda: len(outcomes) > count, timeout=100)
        await bot.idle()
        return "\n".join(bot.chat.shown(5))

    offline = {"web_fetch": {"enabled": False}}
    await bot.start(watch, model=live | {"temperature": 0, "max_output_tokens": 24}, tools=offline)
    assert "Paris" in await ask("What is the capital of France?")
    assert "Rome" in await ask("And what is the capital of Italy?")
    assert outcomes == [None, None] and await bot.host.store.usage.tokens_today() > 0
