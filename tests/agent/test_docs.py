import re
import tomllib
from pathlib import Path

import pytest
from agent_kit import calls, result

from replylane.host.admin.stories import stories
from replylane.host.config import parse_config
from replylane.host.testing import OWNER


def blocks(page, language):
    text = (Path(__file__).parents[2] / "docs" / f"{page}.md").read_text()
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


async def outcome(bot):
    bot.host.tracer.flush()
    [story] = await stories(bot.host.store, await bot.host.store.traces.find(1))
    return story.outcome.word


@pytest.mark.parametrize("page", ["models", "tools", "sessions"])
def test_each_config_example_is_valid(page, tmp_path):
    assert [parse_config(tomllib.loads(block), tmp_path) for block in blocks(page, "toml")]


async def test_the_refund_example_asks_first(bot):
    (bot.folder / "refunds.py").write_text(*blocks("tools", "python"))
    await bot.start(plugins={"paths": ["refunds.py"]})
    bot.model.reply(calls("refund", order=7), "done")
    bot.say("refund 7", OWNER)
    await bot.chat.wait_for(OWNER, "Refund?")
    assert await outcome(bot) == "waiting for an approval"
    await bot.press("Allow once", OWNER)
    await bot.idle()
    assert await outcome(bot) == "delivered"
    assert result(bot) == "Refunded order 7."
