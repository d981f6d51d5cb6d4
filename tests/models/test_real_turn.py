"""A real model calls a real MCP server's tool through the host. `.ci/real-model` starts the model."""

import json
import os
import sys

import pytest

from replylane.host.testing import OWNER, until

URL = os.environ.get("LIVE_MODEL_URL")
pytestmark = [pytest.mark.skipif(not URL, reason="LIVE_MODEL_URL is not set"), pytest.mark.sqlite_only]


@pytest.mark.timeout(300)
@pytest.mark.parametrize("provider", ["openai", "openai-responses", "anthropic"])
async def test_the_model_tells_the_time_that_the_tool_gave(bot, provider):
    calls, endings = [], []

    def watch(api):
        api.on("after_tool_call", lambda event: calls.append(event))
        api.on("agent_end", lambda event: endings.append(event.error))

    model = {
        "provider": provider,
        "base_url": URL,
        "name": os.environ.get("LIVE_MODEL_NAME", "live"),
        "api_key": os.environ.get("LIVE_MODEL_KEY"),
        "temperature": 0,
        "max_output_tokens": 150,
    }
    clock = {"command": sys.executable, "args": ["-m", "mcp_server_time", "--local-timezone", "UTC"]}
    # A model this small chooses badly among many tools.
    await bot.start(watch, model=model, tools={"mcp": {"clock": clock}}, agent={"tools": ["*convert_time"]})
    assert await bot.host.tools.mcp.check() == {"clock": 2}
    bot.say("When it is 09:10 in Asia/Tokyo, what time is it in Asia/Kathmandu?", OWNER)
    await until(lambda: endings and calls, timeout=280)
    await bot.idle()

    # Neither zone has summer time, and the model cannot work this out by itself.
    assert endings == [None] and "T05:55:00+05:45" in json.dumps(calls[0].result)
    assert "5:55" in bot.chat.shown(OWNER)[-1]
    assert await bot.host.store.usage.tokens_today() > 0
