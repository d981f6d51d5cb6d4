import pytest
from agent_kit import Tools

from replylane.hooks.models import ToolCall
from replylane.host.testing import Answer

pytestmark = pytest.mark.sqlite_only


@pytest.mark.parametrize("protocol", ["settings", "responses_settings", "anthropic_settings"])
async def test_a_call_that_is_sent_twice_runs_once_and_another_with_its_id_runs_too(bot, protocol):
    tools = Tools()
    await bot.start({"tools": tools}, model=getattr(bot.model, protocol))
    made = [ToolCall(id, "echo", f'{{"text":"{text}"}}') for id, text in ["1a", "2b", "1a", "2c", "3a"]]
    bot.model.reply(Answer(tool_calls=made), "Done.")
    assert await bot.ask("go") == ["Done."]
    assert await bot.ask("next") == ["You said: next"]
    assert sorted(tools.ran) == ["a", "a", "b", "c"]
    assert (bot.model.requests[-1].tool_results, bot.model.refusals) == (["a", "b", "c", "a"], [])
