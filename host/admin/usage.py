"""Reports of tokens and money, by the days of the config's zone."""

import csv
import io
from datetime import timedelta
from typing import NamedTuple

from ..runtime.errors import OperatorError
from ..store import Store
from ..store.spending import Grouping, Total, today_in
from ..store.usage import Spent

GROUPINGS: tuple[Grouping, ...] = ("model", "person", "agent", "day")
EVERY_ROW = 2**31
_HEADER = (
    *("period", "by", "id", "name", "calls", "input_tokens", "cached_tokens", "output_tokens"),
    *("cost_usd", "unpriced_tokens", "estimated_calls"),
)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\uff1d", "\uff0b", "\uff0d", "\uff20")


class Period(NamedTuple):
    id: str
    title: str
    name: str
    """As the store has it."""


class Row(NamedTuple):
    total: Total
    label: str
    is_person: bool = False


def periods(zone: str) -> list[Period]:
    today = today_in(zone)
    return [
        Period("today", "Today", today.isoformat()),
        Period("month", "This month", f"{today:%Y-%m}"),
        Period("last-month", "Last month", f"{today.replace(day=1) - timedelta(1):%Y-%m}"),
    ]


def period_named(id: str, zone: str) -> Period:
    known = {period.id: period for period in periods(zone)}
    if id not in known:
        raise OperatorError(f"the period is one of: {', '.join(known)}")
    return known[id]


def spent(total: Total) -> Spent:
    return Spent(total.tokens, total.priced_tokens, total.cost, total.estimates > 0)


async def total_in(store: Store, period: Period) -> Total:
    return Total.of(period.title, await store.spending.totals(period.name, "day", EVERY_ROW))


async def latest_days(store: Store, zone: str, count: int) -> list[Total]:
    """Oldest first, with those on which nothing was used."""
    days = [today_in(zone) - timedelta(back) for back in reversed(range(count))]
    used = {total.name: total for total in await store.spending.since(days[0])}
    return [used.get(str(day)) or Total(str(day)) for day in days]


async def report(store: Store, period: Period, by: Grouping, limit: int = EVERY_ROW) -> list[Row]:
    """The rows add up to the period's total: a last one stands for those past the limit, and forgotten people."""
    if by == "day":
        return [
            Row(each, each.name) for each in sorted(await store.spending.totals(period.name, by, EVERY_ROW))
        ]
    whole, totals = await store.spending.split(period.name, by, limit)
    names = await store.people.named(each.name for each in totals) if by == "person" else {}
    rows = [
        Row(
            each,
            (name.label if (name := names.get(each.name)) else "") or each.name or "(no agent)",
            bool(name),
        )
        for each in totals
    ]
    rest = whole.without(Total.of("", totals))
    return [*rows, Row(rest, "(others)")] if rest.calls > 0 else rows


async def as_csv(store: Store, period: Period, groupings: tuple[Grouping, ...]) -> str:
    """It starts with the mark by which a spreadsheet knows UTF-8."""
    file = io.StringIO("\ufeff")
    file.seek(1)
    writer = csv.writer(file)
    writer.writerow(_HEADER)
    for by in groupings:
        for total, label, _ in await report(store, period, by):
            cost = f"{total.cost:.6f}" if total.priced_tokens else ""
            counts = (total.calls, total.input, total.cache_read, total.output, cost)
            unpriced = total.tokens - total.priced_tokens
            writer.writerow(
                (period.name, by, _text(total.name), _text(label), *counts, unpriced, total.estimates)
            )
    return file.getvalue()


def _text(cell: str) -> str:
    """A spreadsheet would run a name such as `=cmd|…`, and round one that is all digits.

    Where cells are parted by semicolons, it would also run what follows one.
    """
    first, *rest = cell.split(";")
    quoted = [
        f"'{part}" if part.lstrip(' "').startswith(_FORMULA_STARTS) else part for part in (first, *rest)
    ]
    return f"'{cell}" if cell.isdigit() else ";".join(quoted)
