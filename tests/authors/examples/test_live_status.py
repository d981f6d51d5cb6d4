import asyncio
from pathlib import Path

import pytest

from replylane.host.testing import USER, Answer, call

PLUGINS = {"paths": [str(Path(__file__).parents[3] / "examples/live_status.py")]}


pytestmark = pytest.mark.usefixtures("each_platform")


async def test_one_message_follows_the_tools_and_goes(bot):
    go = asyncio.Event()

    def tools(api):
        @api.tool
        async def look() -> str:
            """Look."""
            return "seen"

        @api.tool
        async def count() -> str:
            """Count."""
            await go.wait()
            return "3"

    await bot.start(tools, plugins=PLUGINS)
    bot.model.reply(Answer(tool_calls=[call("look")]), Answer(tool_calls=[call("count")]), "Three.")
    bot.say("how many?")
    await bot.chat.wait_for(USER, "count")
    assert [text.replace("`", "") for text in bot.chat.shown(USER)] == ["Working: look → count"]
    go.set()
    await bot.idle()
    assert bot.chat.shown(USER) == ["Three."]
