"""Tokens and their cost for reports: by the days of the config's zone, and by model, person and agent."""

import time
from collections.abc import Sequence
from datetime import date, datetime
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

from ...hooks.models import Usage
from .database import Database, Statement

Grouping = Literal["model", "person", "agent", "day"]

_COUNTS = ("calls", "input", "output", "cache_read", "priced_tokens", "cost", "estimates")
_SUMS = ", ".join(f"sum({count})" for count in _COUNTS)
_CALL = "1, $7, $8, $9, $10, $11, $12"
_ADD = f"""INSERT INTO spending (tally, period, sender, agent, model, writer, {", ".join(_COUNTS)})
VALUES ('everyone', $1, '', $4, $5, $6, {_CALL}),
('person', $1, $3, $4, $5, 0, {_CALL}), ('person', $2, $3, $4, $5, 0, {_CALL})
ON CONFLICT (tally, period, sender, agent, model, writer)
DO UPDATE SET {", ".join(f"{count} = spending.{count} + excluded.{count}" for count in _COUNTS)}"""


class Total(NamedTuple):
    name: str
    calls: int = 0
    input: int = 0
    output: int = 0
    cache_read: int = 0
    priced_tokens: int = 0
    cost: float = 0
    estimates: int = 0

    @classmethod
    def of(cls, name: str, parts: "Sequence[Total]") -> "Total":
        return cls._make([name, *(sum(getattr(part, count) for part in parts) for count in _COUNTS)])

    @property
    def tokens(self) -> int:
        return self.input + self.output

    def without(self, part: "Total") -> "Total":
        return self._make(
            [self.name, *(max(0, getattr(self, count) - getattr(part, count)) for count in _COUNTS)]
        )


def today_in(zone: str) -> date:
    return datetime.fromtimestamp(time.time(), ZoneInfo(zone)).date()


def adding(zone: str, sender: str, agent: str, model: str, writer: int, usage: Usage) -> Statement:
    day = today_in(zone).isoformat()
    priced_tokens = 0 if usage.cost is None else usage.total
    counts = (
        usage.input,
        usage.output,
        usage.cache_read,
        priced_tokens,
        usage.cost or 0.0,
        int(usage.is_estimate),
    )
    return _ADD, (day, day[:7], sender, agent, model, writer, *counts)


def _totals(by: Grouping) -> str:
    column = {"person": "sender", "day": "period"}.get(by, by)
    rows = (
        "'person' AND period = $1" if by == "person" else "'everyone' AND period >= $1 AND period < $1 || '.'"
    )
    return f"""SELECT {column}, {_SUMS} FROM spending WHERE tally = {rows}
    GROUP BY {column} ORDER BY sum(cost) DESC, sum(input + output) DESC, {column} LIMIT $2"""


class SpendingTable:
    """A period is a day, such as `2030-01-31`, or a month, such as `2030-01`."""

    def __init__(self, db: Database) -> None:
        self._db = db

    async def totals(self, period: str, by: Grouping, limit: int) -> list[Total]:
        """The dearest first."""
        return [Total(*row) for row in await self._db.fetch(_totals(by), period, limit)]

    async def split(self, period: str, by: Grouping, limit: int) -> tuple[Total, list[Total]]:
        """With the period's whole total, as of the same moment."""
        days, parts = await self._db.run((_totals("day"), (period, 31)), (_totals(by), (period, limit)))
        return Total.of("", [Total(*row) for row in days]), [Total(*row) for row in parts]

    async def since(self, day: date) -> list[Total]:
        """By day."""
        sql = (
            f"SELECT period, {_SUMS} FROM spending WHERE tally = 'everyone' AND period >= $1 GROUP BY period"
        )
        return [Total(*row) for row in await self._db.fetch(sql, day.isoformat())]

    async def of_senders(self, period: str, senders: Sequence[str]) -> Total:
        sql = f"""SELECT sender, {_SUMS} FROM spending WHERE tally = 'person' AND period = $1 AND sender = $2
        GROUP BY sender"""
        found = await self._db.run(*((sql, (period, sender)) for sender in senders))
        return Total.of(period, [Total(*row) for rows in found for row in rows])
