"""Reads times, intervals and cron expressions, and finds a job's next run. Times are Unix seconds."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import pairwise, takewhile
from zoneinfo import ZoneInfo

from ...runtime.errors import OperatorError
from .table import Job

DAY = 86400
FURTHEST_YEARS = 10

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": DAY, "w": 7 * DAY}
_PART = r"(\d+(?:\.\d+)?) ?(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:ours?)?|d(?:ays?)?|w(?:eeks?)?) ?"
_DATE_AND_TIME = r"\d{4}-\d\d-\d\dt\d\d:\S*|\d{4}-\d\d-\d\d \d\d:[\d:.]+(?:z|[+-][\d:]+)?"
_ZONE_AT_END = r" \(?((?:[A-Za-z_]+/)+[A-Za-z][\w+-]*|UTC|GMT)\)?$"
_EVERY = {"hourly": "1h", "hour": "1h", "daily": "1d", "day": "1d", "weekly": "1w", "week": "1w"}


class ScheduleError(OperatorError):
    """The message says what is wrong with a job, in words for a person or a model."""


def zone_named(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ScheduleError(
            f"there is no time zone {name[:60]!r}; use a name such as Europe/Berlin"
        ) from None


def shown(seconds: float, zone: str) -> str:
    return f"{datetime.fromtimestamp(seconds, ZoneInfo(zone)):%A %Y-%m-%d %H:%M} {zone}"


def interval_of(text: str) -> float:
    if not re.fullmatch(f"(?:{_PART})+", text.lower()):
        raise ScheduleError(f"{text!r} is no length of time; write it as 45m, 2h, 1h30m or 7d")
    seconds = sum(float(count) * _UNITS[unit[0]] for count, unit in re.findall(_PART, text.lower()))
    if not 1 <= seconds <= FURTHEST_YEARS * 366 * DAY:
        raise ScheduleError(f"{text!r} must be between 1 second and {FURTHEST_YEARS} years")
    return seconds


def moment_of(text: str, zone: ZoneInfo, now: float) -> float:
    """`in 2h` is elapsed time. The other forms are read on the zone's clock."""
    from .phrases import Ambiguous, after_delay, read_phrase

    words = text.lower()
    if named := re.search(_ZONE_AT_END, text):
        zone, words = zone_named(named[1]), text[: named.start()].lower()
    if delay := re.fullmatch(rf"(?:in |\+)?((?:{_PART})+)(?:from now)?", words):
        length = timedelta(seconds=interval_of(delay[1]))
        return after_delay(datetime.fromtimestamp(now, zone), length, delay[1]).timestamp()
    try:
        if re.fullmatch(_DATE_AND_TIME, words):
            written = datetime.fromisoformat(words.upper())
            moment = written.replace(tzinfo=written.tzinfo or zone).timestamp()
        else:
            moment = read_phrase(words, datetime.fromtimestamp(now, zone)).timestamp()
    except Ambiguous as advice:
        raise ScheduleError(f"{text!r} can be read in two ways; {advice}") from None
    except (ValueError, OverflowError):
        raise ScheduleError(
            f"{text!r} is no time; write it as 'in 2h', '9am', 'tomorrow 09:00', 'friday 17:30' "
            "or 'YYYY-MM-DD HH:MM'"
        ) from None
    if moment <= now + 0.001:  # the margin is for rounding
        raise ScheduleError(f"{text!r} is in the past; it is now {shown(now, zone.key)}")
    if moment > now + FURTHEST_YEARS * 366 * DAY:
        raise ScheduleError(f"{text!r} is more than {FURTHEST_YEARS} years away")
    return moment


def plain_interval(text: str) -> str:
    words = text.lower().removeprefix("every ")
    return _EVERY.get(words, words)


def cron_times(expression: str, zone: ZoneInfo, after: float) -> Iterator[float]:
    from cronsim import CronSim, CronSimError

    if len(expression.split()) != 5:
        raise ScheduleError(
            f"{expression!r} must have five fields (minute hour day month weekday), such as '0 9 * * 1-5'"
        )
    try:
        times = CronSim(expression, datetime.fromtimestamp(after, zone))
    except CronSimError as error:
        raise ScheduleError(f"{expression!r} is no cron expression: {str(error).lower()}") from None
    # During the second pass of a repeated hour, cronsim gives times of the first.
    return (moment.timestamp() for moment in times if moment.timestamp() > after)


def least_gap(job: Job) -> float:
    """The shortest time that there can be between two of a repeating job's runs."""
    if job.kind == "every":
        return interval_of(job.when)
    daily = " ".join([*job.when.split()[:2], "* * *"])
    two_days = takewhile(lambda moment: moment <= 2 * DAY, cron_times(daily, ZoneInfo("UTC"), 0))
    return min(later - earlier for earlier, later in pairwise(two_days))


def keeps_next_run(job: Job, other: Job) -> bool:
    """Whether `other`, however it is spelled, would run next when `job` does."""
    if job.kind != other.kind:
        return False
    if job.kind == "every":
        return interval_of(job.when) == interval_of(other.when)
    if job.kind == "at":
        return only_run(job) == only_run(other)
    return job.due is not None and next_run(other, min(job.due - 1, other.created)) == job.due


def next_run(job: Job, after: float) -> float | None:
    """Runs up to `after` are passed over, so those that were missed come to one catch-up."""
    if job.kind == "every":
        interval = interval_of(job.when)
        passed = (after - job.created + 0.001) // interval  # the margin is for rounding
        return job.created + (passed + 1) * interval
    if job.kind == "cron":
        return next(cron_times(job.when, ZoneInfo(job.timezone), after), None)
    return only_run(job) if job.is_trial else None


def only_run(job: Job) -> float:
    """The time of an `at` job."""
    return datetime.fromisoformat(job.when).timestamp()
