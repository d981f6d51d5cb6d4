"""Reads a time as people write it: "tomorrow at 9", "next monday 09:00", "morgen um 9 Uhr".

dateparser reads the day. The time of day is taken out first, because it passes over a bare hour in silence.
"""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import Any, NamedTuple

LANGUAGES = ["en", "de", "es", "pt", "ru", "zh"]
USUAL_HOUR = 9

_PARTS_OF_DAY = {
    9: r"\b(?:morning|früh|morgens|vormittags?|(?:de|por) la mañana|(?:de|da|pela) manhã|утр(?:ом|а))\b|[早上]上|上午",
    15: r"\b(?:afternoon|nachmittags?|(?:de la|por la|da|de|à) tarde|дн[её]м)\b|下午",
    19: r"\b(?:evening|night|abends?|(?:de|por) la noche|(?:da|de|à) noite|вечер(?:ом|а))\b|晚上",
}
_NUMBERS = "one two three four five six seven eight nine ten eleven twelve"
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_REWORDED = {
    r"\btonight\b": "today night",
    r"\bthis (?=morning|afternoon|evening)": "today ",
    r"\b(?:12 )?(?:noon|midday)\b": "12:00",
    r"\b(?:12 )?midnight\b": "24:00",
    r"\b(?:in the|o'?clock)\b|,": " ",
    r"\bhalf an hour\b": "30 minutes",
    r"\ban hour and a half\b": "90 minutes",
    **{rf"\b{name}\b": str(number) for number, name in enumerate(_NUMBERS.split(), 1)},
    r"\b(?:at )?half past (\d\d?)\b": r"at \1.30",
    r"\b(?:at )?(?:a )?quarter past (\d\d?)\b": r"at \1.15",
    r"\bdaqui a\b": "em",
    r"点半": "点30",
    # A day of the month, whose number would pass for an hour.
    r"(?<!\d )\b(?:on the|on|am|el(?: día)?|(?:no )?dia) (\d\d?)\.?(?= *$| +(?:at|um|a las?|às) )": r"\1th",
    r"\b(\d\d?)(?:-?го числа| числа|-го(?= *$| в ))": r"\1th",
    r"(?<=\d)-го\b": "",
    **{rf"^{number}月(\d\d?)[号日]": rf"{name} \1th " for number, name in enumerate(_MONTHS.split(), 1)},
    r"^下个?月(\d\d?)[号日]": r"next month \1th ",
    r"^(\d\d?)[号日]": r"\1th ",
    r"下个?(?:周|星期)([一二三四五六日天])": r"next week 星期\1 ",
    # dateparser would add the hours to the day.
    r"\b(today|tomorrow|heute|(?:über)?morgen|hoy|mañana|hoje|amanhã) (?=\d\d?h)": r"\1 at ",
}
_AT = r"\b(?:at|um|a las?|às|as|в) "
_CLOCKS = (
    r"(?<![\d:])(?P<hour>\d\d?)(?:[:.]?(?P<minute>\d\d)(?::00)?)? ?(?P<half>[ap])\.?m\b\.?",
    r"(?<![\d:])(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d))?(?![\d:])(?: ?(?:uhr|h)\b)?",
    r"(?<![\d.])(?P<hour>\d\d?)(?:\.(?P<minute>\d\d))? ?uhr\b",
    r"(?<!\d)(?P<hour>\d\d?)点(?:(?P<minute>\d\d?)分?|钟)?",
    rf"{_AT}(?P<hour>\d\d?)(?:[.h](?P<minute>\d\d))?(?:h| horas| час(?:а|ов)?)?(?![\w.:])",
)
_FILLER = rf"{_AT}|\b(?:on|the|am|el|na|no|во)\b"
_NEXT = r"\b(?:next|nächste[nr]?|kommende[nr]?|próxim[oa]|следующ\w+)\b"
_THIS = r"\b(?:this|coming|diese[nr]?|est[ea]|эт[оу]т?)\b"
_WEEK = (
    rf"(?:\b(?:of|de la|la|da|(?:in )?der|на) )?"
    rf"(?:(?:{_NEXT}|(?P<this>{_THIS}|этой|[dn]esta)) (?:week|woche|semana|неделе)|semana que (?:viene|vem))\b"
)
_DAY_OF_MONTH = r"(?:(?P<weekday>[a-z]+day) )?(?P<day>\d\d?)(?:st|nd|rd|th)"
_MONTH = r"(?:\bof )?\b(?:(?P<next>next)|this) month\b"
_CALENDAR_UNIT = (
    r"(?<![a-z])(?:d|days?|w|wks?|weeks?|mo|months?|y|yrs?|years?|(?:tag|woche|monat|jahr)e?n?"
    r"|d[ií]as?|semanas?|m[eê]s(?:es)?|a[ñn]os?)(?![a-z])|день|дн[яе]|сут|недел|месяц|год|лет|[天日周月年]|星期"
)


class Ambiguous(ValueError):
    """The message says what to add."""


class _Clock(NamedTuple):
    hours: tuple[int, ...]
    """Two where it says neither am nor pm."""
    minute: int = 0
    second: int = 0


def read_phrase(text: str, now: datetime) -> datetime:
    """On the clock of `now`. It may lie in the past. Raises `ValueError`."""
    words = text.lower()
    for pattern, plain in _REWORDED.items():
        words = re.sub(pattern, plain, words)
    clock, words = _take_clock(words, now)
    if clock is None and re.search(r"\b(?:at|um|a las?|às) ", words):
        raise Ambiguous("write its hour in digits")
    words = " ".join(re.sub(_FILLER, " ", f"{words} ").split())
    if re.search(r"\d[./]\d", words):
        raise Ambiguous("write its date as YYYY-MM-DD")
    days = _days_of_month(words, now) or _day_of_week(words, now)
    if not days and clock is None and (moment := _time_ahead(words, now)):
        return moment
    clock = clock or _Clock((USUAL_HOUR,))
    days = days or (_days(words, now) if words else [now.date(), now.date() + timedelta(1)])
    if len(clock.hours) > 1 and clock.hours[0] < 7 and days[0] != now.date():
        raise Ambiguous("say am or pm")
    moments = [
        datetime.combine(day, time(hour % 24, clock.minute, clock.second), now.tzinfo) + timedelta(hour // 24)
        for day in days
        for hour in clock.hours
    ]
    return next((each for each in moments if each.timestamp() > now.timestamp()), moments[-1])


def after_delay(now: datetime, delay: timedelta, words: str) -> datetime:
    """Days and longer keep the time of day across a clock change, while hours are elapsed time."""
    if delay.days > 0 and re.search(_CALENDAR_UNIT, words):
        return now + delay
    return datetime.fromtimestamp(now.timestamp() + delay.total_seconds(), now.tzinfo)


def _take_clock(words: str, now: datetime) -> tuple[_Clock | None, str]:
    """Also gives the words that are left."""
    part = next((hour for hour, pattern in _PARTS_OF_DAY.items() if re.search(pattern, words)), None)
    if part:
        words = re.sub(_PARTS_OF_DAY[part], " ", words).strip()
    found = next(filter(None, (re.search(pattern, words) for pattern in _CLOCKS)), None)
    if not found and re.fullmatch(r"(?:\D+ )?\d\d?", words) and not _calendar_day(words, now):
        found = re.search(r"(?P<hour>\d+)", words)
    if not found:
        return (_Clock((part,)) if part else None), words
    fields = found.groupdict()
    hour, minute, second = (int(fields.get(name) or 0) for name in ("hour", "minute", "second"))
    if hour > (12 if fields.get("half") else 23 if minute else 24):
        raise ValueError
    if half := fields.get("half"):
        hours = (hour % 12 + 12 * (half == "p"),)
    elif part and part > 12 and hour <= 12:
        is_after_midnight = part > 18 and hour % 12 < 4
        hours = (hour % 12 + (24 if is_after_midnight else 12),)
    elif (
        part
        or hour > 11
        or fields["hour"].startswith("0")
        or "uhr" in found[0]
        or (":" in found[0] and hour > 5)
    ):
        hours = (hour,)
    else:
        hours = (hour, hour + 12)
    return _Clock(hours, minute, second), f"{words[: found.start()]} {words[found.end() :]}"


def _time_ahead(words: str, now: datetime) -> datetime | None:
    """For "in 20 Minuten" and the like. A day by name, such as "tomorrow", is left to `_days`."""
    moment = _relative(words, now)
    if moment is None or (
        moment > _naive(now) and moment.time() == now.time() and not re.search(r"\d", words)
    ):
        return None
    return after_delay(now, moment - _naive(now), words)


def _days(words: str, now: datetime) -> list[date]:
    """What the words may mean, the soonest first."""
    if moment := _relative(words, now):
        return [moment.date()]
    plain = " ".join(re.sub(f"{_NEXT}|{_THIS}", " ", words).split())
    yesterday = now - timedelta(1)  # so that today is among the days to come
    if day := _calendar_day(plain, yesterday):
        return [day.date()]
    weekday = _weekday(plain, now)
    later = weekday + timedelta(7)
    return [later] if weekday == now.date() and re.search(_NEXT, words) else [weekday, later]


def _weekday(name: str, now: datetime) -> date:
    """The first day of that name, from today on."""
    day = None if re.search(r"\d", name) else _parse(name, now - timedelta(1), PARSERS=["absolute-time"])
    # Only the name of a weekday gives the same day from the eve of that day.
    if day is None or _parse(name, day - timedelta(3), PARSERS=["absolute-time"]) != day:
        raise ValueError
    return day.date()


def _day_of_week(words: str, now: datetime) -> list[date]:
    """For "monday next week" and the like. A week begins on Monday."""
    week, name = re.search(_WEEK, words), re.sub(_WEEK, " ", words).strip()
    if not (week and name):
        return []
    ahead = _weekday(name, now).weekday() - now.weekday()
    return [now.date() + timedelta(ahead if week["this"] else ahead + 7)]


def _days_of_month(words: str, now: datetime) -> list[date]:
    """For "the 15th" and the like, the soonest first. Months that lack the day are passed over."""
    found = re.fullmatch(_DAY_OF_MONTH, re.sub(_MONTH, " ", words).strip())
    if not found:
        return []
    named = re.search(_MONTH, words)
    days: list[date] = []
    for ahead in [1 if named["next"] else 0] if named else range(3):
        years, month = divmod(now.month - 1 + ahead, 12)
        with suppress(ValueError):
            days.append(date(now.year + years, month + 1, int(found["day"])))
    if not days:
        raise ValueError
    days = [day for day in days if day >= now.date()] or days
    if found["weekday"] and _weekday(found["weekday"], now).weekday() != days[0].weekday():
        raise Ambiguous(f"{days[0]} is a {days[0]:%A}, so name the month")
    return days[:1] if found["weekday"] else days


def _relative(words: str, now: datetime) -> datetime | None:
    """dateparser would drop a number that counts nothing, and read 周一 (Monday) as a week."""
    is_sound = not re.search(r"\d$|周[一二三四五六日天]", words)
    return _parse(words, now, PARSERS=["relative-time"]) if is_sound else None


def _calendar_day(words: str, now: datetime) -> datetime | None:
    return _parse(words, now, PARSERS=["absolute-time"], REQUIRE_PARTS=["day", "month"])


def _parse(words: str, now: datetime, **settings: Any) -> datetime | None:
    import dateparser

    usual: Any = {"RELATIVE_BASE": _naive(now), "PREFER_DATES_FROM": "future", "TIMEZONE": "UTC"}
    moment = dateparser.parse(words, languages=LANGUAGES, settings=usual | settings)
    if moment and moment.tzinfo:
        raise Ambiguous("give its zone by name, such as America/New_York")
    return moment


def _naive(moment: datetime) -> datetime:
    return moment.replace(tzinfo=None)
