import asyncio

import pytest
from lending import api_of, chat_of
from pydantic import BaseModel

from replylane.hooks import CapReached, ChatMessage, Image, ModelError, ToolContext
from replylane.host.testing import OWNER, USER, Answer, SimulatedModel, call


async def test_a_call_is_answered_and_counted(bot):
    api = await api_of(bot, model={"price": {"input": 1, "output": 2}})
    bot.model.reply("<think>hm</think>Yes.")
    token = max(bot.host.config.secrets(), key=len)
    answer = await api.complete([ChatMessage("user", f"Is {token} fine?")], system="Judge.")
    assert (answer.text, answer.model) == ("Yes.", "default") and answer.usage.cost > 0
    [request] = bot.model.requests
    assert request.system == "Judge." and not request.tools and token not in request.prompt
    usage = bot.host.store.usage
    assert await usage.tokens_today() == await usage.tokens_today("plugin:probe") == answer.usage.total > 0


@pytest.mark.parametrize("failure", ["down", "refusing", "slow"])
async def test_it_falls_back(bot, failure):
    answers = {
        "down": Answer(status=503),
        "refusing": Answer(status=400),
        "slow": Answer("", hold=asyncio.Event()),
    }
    async with SimulatedModel() as spare:
        api = await api_of(
            bot, model={"fallbacks": ["spare"], "retries": 0}, models={"spare": spare.settings}
        )
        bot.model.reply(answers[failure])
        answer = await api.complete("hi", seconds=2)
        assert (answer.text, answer.model) == ("You said: hi", "spare")
        assert (await api.complete("hi", model="spare")).model == "spare"


async def test_failures_are_named(bot):
    api = await api_of(bot, model={"retries": 0})
    with pytest.raises(LookupError, match="no model cheap"):
        await api.complete("hi", model="cheap")
    bot.model.reply(Answer(status=401))
    with pytest.raises(ModelError, match="refuses its key") as raised:
        await api.complete("hi")
    assert raised.value.kind == "auth"


async def test_the_bots_cap_holds(bot):
    api = await api_of(bot, limits={"daily_tokens": 1})
    await api.complete("hi")
    with pytest.raises(CapReached):
        await api.complete("hi")
    assert "allowance" in (await bot.ask("hi"))[0] and len(bot.model.requests) == 1


async def test_a_senders_cap_holds_for_that_sender(bot):
    api = await api_of(bot, limits={"daily_tokens_per_sender": 1})
    _, user = await chat_of(bot, api, USER)
    _, owner = await chat_of(bot, api, OWNER)
    for sender in (user, owner, owner, None, None):
        await api.complete("hi", sender=sender)
    with pytest.raises(CapReached):
        await api.complete("hi", sender=user)
    assert "allowance" in (await bot.ask("hi"))[0]


class Receipt(BaseModel):
    vendor: str
    total: float


async def test_an_answer_is_extracted_from_a_picture_as_a_type(bot):
    api = await api_of(bot)
    bot.model.reply('{"vendor": "Ada"}', 'Here:\n```json\n{"vendor": "Ada", "total": 4.5}\n```')
    prompt = [ChatMessage("user", "Read it.", (Image("image/png", b"\x89PNG"),))]
    assert await api.extract(Receipt, prompt) == Receipt(vendor="Ada", total=4.5)
    first, second = bot.model.requests
    assert '"total"' in first.system and "image/png" in str(first.raw) and "total" in second.prompt
    bot.model.reply("No.", "Still no.")
    with pytest.raises(ModelError, match="no valid Receipt"):
        await api.extract(Receipt, "Read it.")


async def test_a_model_without_eyes_does_not_guess(bot):
    api = await api_of(bot, model={"vision": False})
    with pytest.raises(ModelError, match="takes no pictures"):
        await api.complete([ChatMessage("user", "Read it.", (Image("image/png", b"\x89PNG"),))])


async def test_a_tool_can_ask_on_its_requesters_account(bot):
    def plugin(api):
        @api.tool
        async def think(ctx: ToolContext) -> str:
            """Think."""
            return (await api.complete("hm", sender=ctx.person)).text

    await bot.start(plugin)
    bot.model.reply(Answer(tool_calls=[call("think")]), "A thought.", "Done.")
    assert await bot.ask("hi") == ["Done."] and bot.model.requests[-1].tool_results == ["A thought."]
    assert [row.calls for row in await bot.host.store.usage.daily(1, f"telegram:{USER}")] == [3]
