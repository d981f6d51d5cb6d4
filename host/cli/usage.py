"""`replylane usage`: tokens and money."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from .common import ConfigOption, JsonOption, print_json, print_table, say
from .state import look

if TYPE_CHECKING:
    from ..admin.operator import Operator
    from ..store.spending import Grouping


class By(StrEnum):
    MODEL = "model"
    PERSON = "person"
    AGENT = "agent"
    DAY = "day"


def usage(
    period: Annotated[str, typer.Argument(help="today, month or last-month.")] = "month",
    by: Annotated[By | None, typer.Option(help="By default, each of them.")] = None,
    limit: Annotated[
        int, typer.Option(ge=1, le=1_000_000, help="The most rows of a table. CSV has all.")
    ] = 20,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Show tokens and their cost, by the days of the config's zone."""
    from ..admin import usage as reports

    groupings: tuple[Grouping, ...] = (by.value,) if by else reports.GROUPINGS

    async def work(operator: "Operator") -> None:
        store, zone = operator.store, operator.config.settings.timezone
        chosen = reports.period_named(period, zone)
        if as_csv:
            return typer.echo((await reports.as_csv(store, chosen, groupings)).encode(), nl=False)
        tables = {each: await reports.report(store, chosen, each, limit) for each in groupings}
        if as_json:
            listed = {
                each: [row.total._asdict() | {"label": row.label} for row in rows]
                for each, rows in tables.items()
            }
            return print_json({"period": chosen.name, "timezone": zone, **listed})
        total = await reports.total_in(store, chosen)
        say(
            f"{chosen.title} ({chosen.name}, {zone}): {total.tokens:,} tokens, {reports.spent(total).cost_text}"
        )
        for each, rows in tables.items() if total.calls else ():
            lines = [
                (
                    f"{label}{' (estimated)' * bool(t.estimates)}",
                    *(f"{n:,}" for n in (t.calls, t.input, t.cache_read, t.output)),
                    reports.spent(t).cost_text,
                )
                for t, label, _ in rows
            ]
            say()
            print_table((each, "calls", "input", "cached", "output", "cost"), lines, "")

    look(config, work)
