"""How the console words numbers, times and outcomes."""

import re
from collections.abc import Callable
from datetime import datetime
from itertools import groupby
from zoneinfo import ZoneInfo

from ..admin.stories import headed
from ..admin.usage import spent
from ..store.people import is_main
from ..store.spending import Total
from ..store.traces import sender_key

_TONES = {
    "good": "delivered|sent|answered|admitted|approve|approved|allowed|owner|applied|pass|ran|join|claim|used",
    "bad": "failed|error|timed|held|refused|block|blocked|withheld|quarantined|critical|unknown|"
    "cannot|down|auth|quota|rate_limit|overflow|rejected|unavailable|broken_stream",
    "warn": "trouble|not|uncertain|doubtful|ignored|cancelled|interrupted|aborted|stopped|resumed|falling|"
    "warn|disabled|queued|pending|stale|revise|revoke|deny|denied|drop|dropped|waiting|paused",
    "info": "changed|claimed|handled|standby|starting|merged|invite|running|retried|unblock",
}
_TONE_OF = {word: tone for tone, words in _TONES.items() for word in words.split("|")}


def tone(outcome: str) -> str:
    """A colour for an outcome, by its first word."""
    if outcome == "not delivered" or outcome.startswith("the model failed"):  # their first words mislead
        return "bad"
    return _TONE_OF.get(re.split(r"\W", outcome, maxsplit=1)[0], "plain")


def is_bad(outcome: str) -> bool:
    return tone(outcome) == "bad"


def code_spans(text: str) -> list[tuple[str, bool]]:
    """Its pieces, each with whether it stood between backticks."""
    return [(piece, bool(number % 2)) for number, piece in enumerate(text.split("`"))]


def span(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if abs(seconds) >= size * (1 if unit == "min" else 2):
            return f"{round(abs(seconds) / size)} {unit}"
    return f"{abs(seconds):.0f} s"


def took(ms: float | None) -> str:
    if ms is None:
        return ""
    if ms >= 120_000:
        return span(ms / 1000)
    return f"{ms / 1000:.3g} s" if ms >= 999.5 else f"{round(ms, 2):.3g} ms"


def count(number: float) -> str:
    for unit, size in (("B", 1e9), ("M", 1e6), ("k", 1e3)):
        if number >= max(size * 0.9995, 10_000):
            return f"{number / size:.3g}{unit}"
    return f"{number:,.0f}"


def clock(seconds: float, zone: str, pattern: str = "%Y-%m-%d %H:%M:%S %Z") -> str:
    return datetime.fromtimestamp(seconds, ZoneInfo(zone)).strftime(pattern)


def cost(total: Total) -> str:
    return spent(total).cost_text


def short_clock(seconds: float, now: float, zone: str) -> str:
    """As much of the date as differs from today's."""
    then, today = (datetime.fromtimestamp(each, ZoneInfo(zone)) for each in (seconds, now))
    year = f" {then.year}" if then.year != today.year else ""
    day = f"{then:%a} {then.day} {then:%b}{year} " if then.date() != today.date() else ""
    return f"{day}{then:%H:%M}"


def diff_runs(diff: str) -> list[tuple[str, str]]:
    """Runs of lines with their tone."""
    tones = {"+": "good", "-": "bad", "@": "info"}
    lines = diff.split("\n")
    return [(name, "\n".join(run)) for name, run in groupby(lines, lambda line: tones.get(line[:1], "plain"))]


FILTERS: dict[str, Callable[..., object]] = {
    "code_spans": code_spans,
    "headed": headed,
    "tone": tone,
    "span": span,
    "took": took,
    "figure": count,
    "clock": clock,
    "short_clock": short_clock,
    "cost": cost,
    "exact": "{:,}".format,
    "sender_key": sender_key,
}
TESTS: dict[str, Callable[[str], bool]] = {"bad": is_bad, "main_session": is_main}
