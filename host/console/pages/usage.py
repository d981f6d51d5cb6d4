"""Tokens and money."""

import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

from ...store.usage import DailyUsage, Spent, day_of, dollars
from ..request import Context, PageRequest

PERIODS = (7, 30, 90, 365)


class Total(NamedTuple):
    name: str
    calls: int
    input: int
    output: int
    cache_read: int
    priced_tokens: int = 0
    cost: float = 0
    estimates: int = 0

    @property
    def tokens(self) -> int:
        return self.input + self.output

    @property
    def spent(self) -> Spent:
        return Spent(self.tokens, self.priced_tokens, self.cost, self.estimates > 0)


def _totals(rows: list[DailyUsage], name_of: Callable[[DailyUsage], str]) -> dict[str, Total]:
    groups = defaultdict[str, list[tuple[Any, ...]]](list)
    for row in rows:
        groups[name_of(row)].append(
            (row.calls, row.input, row.output, row.cache_read, row.priced_tokens, row.cost, row.estimates)
        )
    return {name: Total(name, *map(sum, zip(*group, strict=True))) for name, group in groups.items()}


def by_day(rows: list[DailyUsage], days: int) -> list[Total]:
    """Oldest first, with the days on which nothing was used."""
    used, now = _totals(rows, lambda row: row.day), time.time()
    names = [day_of(now - back * 86400) for back in reversed(range(days))]
    return [used.get(name) or Total(name, 0, 0, 0, 0) for name in names]


async def usage(request: PageRequest) -> Context:
    days = min(max(request.number("days", 30), 1), PERIODS[-1])
    rows = await request.host.store.usage.daily(days)
    return {
        "periods": PERIODS,
        "days": by_day(rows, days),
        "models": sorted(_totals(rows, lambda row: row.model).values(), key=lambda total: -total.tokens),
        "limit": request.host.config.settings.limits.daily_tokens,
        "cost_limit": request.host.config.settings.limits.daily_cost,
        "dollars": dollars,
        "spent": sum((row.spent for row in rows), Spent()),
    }


PAGES = [usage]
