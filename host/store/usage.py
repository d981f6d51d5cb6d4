"""Tokens by UTC day, sender and model."""

import time
from typing import NamedTuple

from ...hooks.models import Usage
from .database import Database, Written

EVERYONE = ""


class DailyUsage(NamedTuple):
    day: str
    model: str
    calls: int
    input: int
    output: int
    cache_read: int


def day_of(seconds: float) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(seconds))


class UsageTable:
    def __init__(self, db: Database, writer: int) -> None:
        self._db = db
        self._writer = writer

    def add(self, sender: str, model: str, usage: Usage) -> Written:
        sql = f"""INSERT INTO usage (sender, day, model, writer, calls, input, output, cache_read)
        VALUES ($1, $2, $3, $4, 1, $5, $6, $7), ('{EVERYONE}', $2, $3, $4, 1, $5, $6, $7)
        ON CONFLICT (sender, day, model, writer) DO UPDATE SET calls = usage.calls + 1, input = usage.input + $5,
        output = usage.output + $6, cache_read = usage.cache_read + $7"""
        key = (sender, day_of(time.time()), model, self._writer)
        return self._db.write(sql, *key, usage.input, usage.output, usage.cache_read)

    async def daily(self, days: int, sender: str = EVERYONE) -> list[DailyUsage]:
        """The last `days` days, today included, oldest first."""
        sql = """SELECT day, model, sum(calls), sum(input), sum(output), sum(cache_read) FROM usage
        WHERE sender = $1 AND day >= $2 GROUP BY day, model ORDER BY day, model"""
        return [
            DailyUsage(*row)
            for row in await self._db.fetch(sql, sender, day_of(time.time() - (days - 1) * 86400))
        ]

    async def tokens_today(self, sender: str = EVERYONE) -> int:
        return sum(row.input + row.output for row in await self.daily(1, sender))
