import time

import pytest

from replylane.hooks import ChatMessage, ModelReply, Usage
from replylane.host.config import ConfigError
from replylane.host.models import price_list
from replylane.host.testing import OWNER, USER, Answer

PRICE = {"price": {"input": 1000, "output": 2000, "cache_read": 100}}
"""By the million, so a token in costs a tenth of a cent."""


def costing(dollars):
    return Answer("Done.", usage=Usage(input=round(dollars * 1000)))


async def alerts(bot):
    return [alert.text for alert in (await bot.host.store.alerts.current()).values()]


async def test_a_price_in_the_config_gives_the_cost(bot):
    await bot.start(model=PRICE)
    bot.model.reply(Answer("Done.", usage=Usage(input=1000, output=100, cache_read=500)))
    await bot.ask("hi", OWNER)

    [shown] = await bot.ask("/usage", OWNER)
    assert shown.count("1,100 tokens, $0.75") == 3


@pytest.mark.sqlite_only
async def test_the_providers_own_figure_counts_unless_the_config_has_a_price(bot):
    await bot.start()
    bot.model.reply(*[Answer("Done.", usage=Usage(1000, cost=0.0042))] * 2)
    await bot.ask("hi")
    assert "1,000 tokens, $0.0042" in (await bot.ask("/usage"))[0]

    await bot.host.reload(bot.config(model=PRICE))
    await bot.ask("hi")
    assert (await bot.host.store.usage.today()).cost == pytest.approx(1.0042)


@pytest.mark.sqlite_only
async def test_a_listed_model_takes_the_lists_price(bot, monkeypatch):
    listed = price_list._at_service("openai", None, "gpt-4o-mini")
    monkeypatch.setattr(price_list, "_at_service", lambda *_: listed)  # as if the simulator were OpenAI
    await bot.start()
    bot.model.reply(Answer("Done.", usage=Usage(2000, 1000)))
    await bot.ask("hi")
    assert "$0.0009" in (await bot.ask("/usage"))[0]


@pytest.mark.sqlite_only
async def test_an_unknown_cost_is_never_shown_as_free(bot):
    await bot.start(limits={"daily_cost": 5})
    bot.model.reply(costing(1), costing(1))
    await bot.ask("hi")
    assert "1,000 tokens, cost unknown" in (await bot.ask("/usage"))[0]
    [alert] = await alerts(bot)
    assert "price of simulated is unknown" in alert

    await bot.host.reload(bot.config(model=PRICE))
    await bot.ask("hi")
    assert "2,000 tokens, $1.00 + unknown" in (await bot.ask("/usage"))[0]


async def test_owners_hear_at_80_percent_and_the_cap_holds_until_midnight(bot, monkeypatch):
    await bot.start(model=PRICE, limits={"daily_cost": 2})
    bot.model.reply(costing(1.5), costing(0.2), costing(0.4))
    await bot.ask("one")
    assert await alerts(bot) == []
    await bot.ask("two")
    [alert] = await alerts(bot)
    assert "80% or more of limits.daily_cost: $1.70 of $2.00" in alert
    await bot.ask("three")
    await bot.stop()

    await bot.start()
    assert "allowance is used up" in (await bot.ask("four"))[0] and len(bot.model.requests) == 3
    assert "has reached limits.daily_cost" in " ".join(await alerts(bot))
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 86400)
    assert "80%" not in " ".join(await alerts(bot))
    assert (await bot.host.store.usage.today()).cost == 0


@pytest.mark.sqlite_only
async def test_owners_hear_once_a_day_that_a_sender_nears_their_cap(bot):
    await bot.start(model=PRICE, limits={"daily_cost_per_sender": 1})
    bot.model.reply(costing(0.7), costing(0.9), costing(0.2), costing(0.8))
    await bot.ask("hi")
    await bot.ask("hi", OWNER)
    assert await alerts(bot) == []
    await bot.ask("more")
    await bot.ask("hi", USER + 1)
    assert await alerts(bot) == [
        "A sender has used 80% or more of limits.daily_cost_per_sender: $0.90 of $1.00."
    ]


@pytest.mark.sqlite_only
async def test_a_senders_cap_spares_others_and_owners(bot):
    await bot.start(model=PRICE, limits={"daily_cost_per_sender": 1})
    bot.model.reply(costing(1), costing(1))
    await bot.ask("hi")
    await bot.ask("hi", OWNER)

    assert "Your daily allowance" in (await bot.ask("more"))[0]
    assert "$1.00 of $1.00" in (await bot.ask("/usage"))[0]
    assert await bot.ask("more", OWNER) == await bot.ask("more", USER + 1) == ["You said: more"]


@pytest.mark.sqlite_only
async def test_a_price_stays_with_its_model_when_a_plugin_names_another(bot):
    def router(api):
        api.on("before_model_resolve", lambda event: {"model_override": "another"})

    await bot.start(router, model=PRICE)
    await bot.ask("hi")
    assert "cost unknown" in (await bot.ask("/usage"))[0]


@pytest.mark.sqlite_only
@pytest.mark.parametrize("figure", [-1.0, float("nan"), float("inf")])
async def test_a_senseless_figure_does_not_undo_the_count(bot, figure):
    class Provider:
        async def complete(self, request, on_text):
            return ModelReply(ChatMessage("assistant", "Done."), usage=Usage(10, cost=figure))

    await bot.start({"own": lambda api: api.model_provider("own", Provider())}, model={"provider": "own"})
    await bot.ask("hi")
    assert "cost unknown" in (await bot.ask("/usage"))[0]


@pytest.mark.sqlite_only
@pytest.mark.parametrize(
    "keys", [{"limits": {"daily_cost": 0}}, {"model": {"price": {"input": -1, "output": 1}}}]
)
async def test_an_amount_must_make_sense(bot, keys):
    with pytest.raises(ConfigError, match=r"daily_cost|price\.input"):
        bot.config(**keys)
