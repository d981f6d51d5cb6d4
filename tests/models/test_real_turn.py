"""A real model calls a real MCP server's tool through the host. `.ci/real-model` starts the model."""

import os
import subprocess
import sys
import time

import pytest

from replylane.host.testing import OWNER, until

URL = os.environ.get("LIVE_MODEL_URL")
pytestmark = [pytest.mark.skipif(not URL, reason="LIVE_MODEL_URL is not set"), pytest.mark.sqlite_only]


@pytest.mark.timeout(300)
@pytest.mark.parametrize("provider", ["openai", "openai-responses", "anthropic"])
async def test_the_model_names_the_branch_that_the_tool_gave(bot, provider, tmp_path, monkeypatch):
    subprocess.run(["git", "init", "--quiet", "--initial-branch=violet-heron", tmp_path / "repo"], check=True)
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
    git = {"command": sys.executable, "args": ["-m", "mcp_server_git"], "cwd": "repo"}
    # A model this small chooses badly among many tools.
    await bot.start(watch, model=model, tools={"mcp": {"git": git}}, agent={"tools": ["*git_status"]})
    assert (await bot.host.tools.mcp.check())["git"] > 1
    # The prompt holds the time, and only the same prompt gets the same answer.
    now = time.time
    shift = 1_800_000_000 - now()
    monkeypatch.setattr(time, "time", lambda: now() + shift)
    bot.say('Which branch is the git repository at the path "." on?', OWNER)
    await until(lambda: endings, timeout=280)
    await bot.idle()

    assert endings == [None] and "violet-heron" in calls[0].result
    assert "violet-heron" in bot.chat.shown(OWNER)[-1]
    assert await bot.host.store.usage.tokens_today() > 0
