"""Tokens and their cost, by UTC day, sender and model."""

import math
import time
from typing import NamedTuple

from msgspec import Struct

from ...hooks.models import Usage
from .database import Database, Written
from .spending import adding

EVERYONE = ""


class Spent(Struct, frozen=True):
    tokens: int = 0
    priced_tokens: int = 0
    """Those whose price was known, which make up `cost`."""
    cost: float = 0
    is_estimate: bool = False

    @classmethod
    def of(cls, usage: Usage) -> "Spent":
        priced_tokens = 0 if usage.cost is None else usage.total
        return cls(usage.total, priced_tokens, usage.cost or 0, usage.is_estimate)

    def __add__(self, other: "Spent") -> "Spent":
        return Spent(
            self.tokens + other.tokens,
            self.priced_tokens + other.priced_tokens,
            self.cost + other.cost,
            self.is_estimate or other.is_estimate,
        )

    @property
    def cost_text(self) -> str:
        if self.priced_tokens == self.tokens:
            return dollars(self.cost)
        return f"{dollars(self.cost)} + unknown" if self.priced_tokens else "unknown"


class Cap(NamedTuple):
    """A daily cap under `[limits]`, as it stands."""

    key: str
    limit: float
    spent: Spent
    """Today, by those whom it caps."""
    is_money: bool
    is_senders: bool

    def used(self, more: Spent) -> float:
        spent = self.spent + more
        return spent.cost if self.is_money else spent.tokens


def dollars(amount: float) -> str:
    """Under ten cents, with two digits that count."""
    places = 1 - math.floor(math.log10(amount)) if 0 < amount < 0.1 else 2
    whole, _, fraction = f"{amount:,.{places}f}".partition(".")
    return f"${whole}.{fraction.rstrip('0'):0<2}"


class DailyUsage(NamedTuple):
    day: str
    model: str
    calls: int
    input: int
    output: int
    cache_read: int
    priced_tokens: int
    cost: float
    estimates: int

    @property
    def spent(self) -> Spent:
        return Spent(self.input + self.output, self.priced_tokens, self.cost, self.estimates > 0)


def day_of(seconds: float) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(seconds))


class UsageTable:
    def __init__(self, db: Database, writer: int) -> None:
        self._db = db
        self._writer = writer
        self.zone = "UTC"
        """Of the days in reports. Caps go by UTC."""

    def add(self, sender: str, model: str, usage: Usage, agent: str = "") -> Written:
        sql = f"""INSERT INTO usage
        (sender, day, model, writer, calls, input, output, cache_read, priced_tokens, cost, estimates)
        VALUES ($1, $2, $3, $4, 1, $5, $6, $7, $8, $9, $10), ('{EVERYONE}', $2, $3, $4, 1, $5, $6, $7, $8, $9, $10)
        ON CONFLICT (sender, day, model, writer) DO UPDATE SET calls = usage.calls + 1, input = usage.input + $5,
        output = usage.output + $6, cache_read = usage.cache_read + $7,
        priced_tokens = usage.priced_tokens + $8, cost = usage.cost + $9, estimates = usage.estimates + $10"""
        key = (sender, day_of(time.time()), model, self._writer)
        spent = Spent.of(usage)
        counts = (usage.input, usage.output, usage.cache_read, spent.priced_tokens, spent.cost)
        return self._db.run(
            (sql, (*key, *counts, int(usage.is_estimate))),
            adding(self.zone, sender, agent, model, self._writer, usage),
        )

    async def daily(self, days: int, sender: str = EVERYONE) -> list[DailyUsage]:
        """The last `days` days, today included, oldest first."""
        sql = """SELECT day, model, sum(calls), sum(input), sum(output), sum(cache_read), sum(priced_tokens),
        sum(cost), sum(estimates)
        FROM usage WHERE sender = $1 AND day >= $2 GROUP BY day, model ORDER BY day, model"""
        return [
            DailyUsage(*row)
            for row in await self._db.fetch(sql, sender, day_of(time.time() - (days - 1) * 86400))
        ]

    async def today(self, sender: str = EVERYONE) -> Spent:
        return sum((row.spent for row in await self.daily(1, sender)), Spent())

    async def tokens_today(self, sender: str = EVERYONE) -> int:
        return (await self.today(sender)).tokens
