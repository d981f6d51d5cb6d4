from pathlib import Path

import pytest

from replylane.host.testing import OWNER, Answer, call

PLUGINS = {
    "paths": [str(Path(__file__).parents[3] / "examples/judged_approval.py")],
    "entries": {"judged_approval": {"config": {"tools": ["shell"]}}},
}


@pytest.fixture
async def ran(bot):
    commands = []

    def tools(api):
        @api.tool
        async def shell(command: str) -> str:
            """Run a command."""
            commands.append(command)
            return "done"

    await bot.start(tools, plugins=PLUGINS)
    return commands


async def test_a_safe_call_runs_unasked(bot, ran):
    bot.model.reply(Answer(tool_calls=[call("shell", command="ls")]), "SAFE", "Listed.")
    assert await bot.ask("list", OWNER) == ["Listed."]
    assert ran == ["ls"] and '"command": "ls"' in bot.model.requests[1].prompt


@pytest.mark.parametrize("verdict", ["RISKY", "Not SAFE", Answer(status=400)])
async def test_anything_else_waits_for_an_owner(bot, ran, verdict):
    bot.model.reply(Answer(tool_calls=[call("shell", command="rm notes")]), verdict, "Left alone.")
    bot.say("tidy", OWNER)
    await bot.chat.wait_for(OWNER, "rm notes")
    await bot.press("Deny", OWNER)
    await bot.chat.wait_for(OWNER, "Left alone.")
    assert ran == []
