"""Tokens and money."""

from ...admin import usage as reports
from ...store.usage import dollars
from ..request import MAX_ROWS, Context, Download, PageRequest

CHART_DAYS = 62
TOP_ROWS = 20


def _period(request: PageRequest) -> reports.Period:
    return reports.period_named(request.text("period") or "month", request.host.config.settings.timezone)


async def usage(request: PageRequest) -> Context:
    store, settings, chosen = request.host.store, request.host.config.settings, _period(request)
    shown = min(request.number("show", TOP_ROWS), MAX_ROWS)
    return {
        "chosen": chosen,
        "totals": {each: await reports.total_in(store, each) for each in reports.periods(settings.timezone)},
        "tables": {by: await reports.report(store, chosen, by, shown) for by in reports.GROUPINGS},
        "days": await reports.latest_days(store, settings.timezone, CHART_DAYS),
        "shown": shown,
        "most": MAX_ROWS,
        "limits": settings.limits,
        "capped": await store.usage.today(),
        "dollars": dollars,
    }


async def export_usage(request: PageRequest) -> Download:
    period = _period(request)
    text = await reports.as_csv(request.host.store, period, reports.GROUPINGS)
    return Download(f"usage-{period.name}.csv", "text/csv", text.encode())


PAGES = [usage]
DOWNLOADS = [export_usage]
