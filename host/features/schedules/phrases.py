"""Reads a time as people write it: "tomorrow at 9", "next monday 09:00", "morgen um 9 Uhr".

dateparser reads the day. The time of day is taken out first, because it passes over a bare hour in silence.
"""

import re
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
    r"点半": "点30",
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
    if clock is None and (moment := _time_ahead(words, now)):
        return moment
    clock = clock or _Clock((USUAL_HOUR,))
    days = _days(words, now) if words else [now.date(), now.date() + timedelta(1)]
    if len(clock.hours) > 1 and clock.hours[0] < 7 and days[0] != now.date():
        raise Ambiguous("say am or pm")
    moments = [
        datetime.combine(day, time(hour % 24, clock.minute, clock.second), now.tzinfo) + timedelta(hour // 24)
        for day in days
        for hour in clock.hours
    ]
    return next((each for each in moments if each.timestamp() > now.timestamp()), moments[-1])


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
    return datetime.fromtimestamp(now.timestamp() + (moment - _naive(now)).total_seconds(), now.tzinfo)


def _days(words: str, now: datetime) -> list[date]:
    """What the words may mean, the soonest first."""
    if moment := _relative(words, now):
        return [moment.date()]
    plain = " ".join(re.sub(f"{_NEXT}|{_THIS}", " ", words).split())
    yesterday = now - timedelta(1)  # so that today is among the days to come
    if day := _calendar_day(plain, yesterday):
        return [day.date()]
    day = None if re.search(r"\d", plain) else _parse(plain, yesterday, PARSERS=["absolute-time"])
    # Only the name of a weekday gives the same day from the eve of that day.
    if day is None or _parse(plain, day - timedelta(3), PARSERS=["absolute-time"]) != day:
        raise ValueError
    later = day.date() + timedelta(7)
    return [later] if day.date() == now.date() and re.search(_NEXT, words) else [day.date(), later]


def _relative(words: str, now: datetime) -> datetime | None:
    """dateparser would drop a number that counts nothing, and read 下周一 (next Monday) as "in a week"."""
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
