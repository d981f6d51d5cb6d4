"""Usage by period, model, person and agent."""

import csv
import time
from datetime import datetime

from replylane.hooks import Usage

FORMULA = '=HYPERLINK("x");=1+1'


async def test_periods_follow_the_zone_and_the_export_stays_text(bot, web, monkeypatch):
    def travel(moment):
        shift = datetime.fromisoformat(moment).timestamp() - now()
        monkeypatch.setattr(time, "time", lambda: now() + shift)

    now = time.time
    travel("2031-01-31T23:30+13:00")
    await bot.start(timezone="Pacific/Auckland")
    store = bot.host.store
    await store.usage.add("telegram:6", "old", Usage(1_234_567, 1, cost=2), "helper")
    travel("2031-02-01T00:30+13:00")  # still January in UTC
    await bot.ask("hello", name=FORMULA)
    await store.usage.add("telegram:5", "new", Usage(10, 5, cost=0.5, is_estimate=True), "helper")

    last = (await web.get("usage?period=last-month")).text
    assert "Last month $2.00 1,234,568 tokens" in last and "Today (estimated) $0.50 + unknown" in last
    for name in ("old", "telegram:6", "helper", "2031-01-31"):
        assert f"{name} $2.00 1,234,567 1 0 1" in last
    today = await web.get("usage?period=today")
    assert (
        f"{FORMULA} (estimated)" in today.text and "main unknown" in today.text and "old $" not in today.text
    )
    assert "today, month, last-month" in (await web.get("usage?period=year")).text

    file = await web.get("export-usage?period=today")
    assert file.headers["Content-Disposition"] == 'attachment; filename="usage-2031-02-01.csv"'
    rows = list(csv.DictReader(file.html.removeprefix("\ufeff").splitlines()))
    [person] = [row for row in rows if row["by"] == "person"]
    assert (person["name"], person["calls"], person["estimated_calls"]) == (
        "'=HYPERLINK(\"x\");'=1+1",
        "2",
        "1",
    )
    sums = {
        by: sum(int(row["input_tokens"]) for row in rows if row["by"] == by)
        for by in ("model", "agent", "day")
    }
    assert set(sums.values()) == {int(person["input_tokens"])}
