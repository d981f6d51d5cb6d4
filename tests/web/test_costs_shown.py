import pytest

from replylane.hooks import Usage
from replylane.host.store.usage import dollars


@pytest.mark.parametrize(
    ("amount", "text"),
    [(0, "$0.00"), (0.004, "$0.004"), (0.0458, "$0.046"), (0.1, "$0.10"), (1234.5, "$1,234.50")],
)
def test_a_small_amount_is_not_rounded_to_nothing(amount, text):
    assert dollars(amount) == text


async def test_the_console_and_the_metrics_tell_known_costs_from_unknown_ones(bot, web):
    await bot.start(limits={"daily_cost": 5})
    await bot.host.store.usage.add("telegram:5", "priced", Usage(90, 10, cost=0.25))
    await bot.host.store.usage.add("telegram:5", "unlisted", Usage(40, 10))

    page = (await web.get("usage")).text
    assert "priced $0.25 90 10 0 1" in page and "unlisted unknown 40 10 0 1" in page
    assert "$0.25 + unknown of $5.00" in page
    metrics = (await web.get("metrics")).html
    assert 'replylane_cost_dollars_today{model="priced"} 0.25' in metrics
    assert 'replylane_cost_dollars_today{model="unlisted"}' not in metrics
    assert 'replylane_unpriced_tokens_today{model="unlisted"} 50' in metrics


async def test_they_mark_estimates(bot, web):
    await bot.start()
    await bot.host.store.usage.add("telegram:5", "counted", Usage(90, 10))
    assert "estimated" not in (await web.get("usage")).text

    await bot.host.store.usage.add("telegram:5", "guessed", Usage(40, 10, is_estimate=True))
    page = (await web.get("usage")).text
    assert (
        "guessed (estimated) unknown 40" in page
        and "counted unknown 90" in page
        and "Today (estimated)" in page
    )
    assert 'replylane_estimated_calls_today{model="guessed"} 1' in (await web.get("metrics")).html
