import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from replylane.hooks.pairing import Person
from replylane.host.config import parse_config
from replylane.host.features.schedules import timing
from replylane.host.features.schedules.manager import JobManager
from replylane.host.features.schedules.timing import ScheduleError
from replylane.host.store import Store, database_for

BERLIN = ZoneInfo("Europe/Berlin")  # in 2027, 02:00 is skipped on 28 March and repeated on 31 October


def at(text):
    return datetime.fromisoformat(text).timestamp()


def local(seconds):
    return datetime.fromtimestamp(seconds, BERLIN).isoformat(timespec="minutes")


@pytest.fixture
def draft(tmp_path):
    config = parse_config({}, tmp_path)
    timetable = JobManager(Store(database_for(config)), config)

    def make(prompt="hello", timezone="Europe/Berlin", **times):
        return timetable.draft(Person("telegram", "default", "1"), prompt, times, timezone, None, None)

    return make


def runs(job, after, count):
    moments = [at(after)]
    for _ in range(count):
        moments.append(timing.next_run(job, moments[-1]))
    return [local(moment) for moment in moments[1:]]


@pytest.mark.parametrize("host_zone", ["UTC", "America/Los_Angeles"])
def test_a_daily_job_stays_at_nine_across_a_clock_change_whatever_the_hosts_zone(draft, host_zone):
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TZ", host_zone)
            time.tzset()
            found = runs(draft(cron="0 9 * * *"), "2027-03-27T08:00+01:00", 2)
    finally:
        time.tzset()
    assert found == ["2027-03-27T09:00+01:00", "2027-03-28T09:00+02:00"]


def test_a_job_in_the_skipped_hour_runs_once(draft):
    found = runs(draft(cron="0,30 2 * * *"), "2027-03-27T12:00+01:00", 2)
    assert found == ["2027-03-28T03:00+02:00", "2027-03-29T02:00+02:00"]


def test_a_job_in_the_repeated_hour_runs_once_even_if_its_run_ends_in_the_second_pass(draft):
    job = draft(cron="30 2 * * *")
    assert runs(job, "2027-10-30T12:00+02:00", 2) == ["2027-10-31T02:30+02:00", "2027-11-01T02:30+01:00"]
    assert runs(job, "2027-10-31T02:10+01:00", 1) == ["2027-11-01T02:30+01:00"]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("in 2 hours", "2027-03-28T04:30+02:00"),
        ("in 1h30m", "2027-03-28T04:00+02:00"),
        ("9:00", "2027-03-28T09:00+02:00"),
        ("01:00", "2027-03-29T01:00+02:00"),
        ("Tomorrow at 09:00", "2027-03-29T09:00+02:00"),
        ("friday 17:30", "2027-04-02T17:30+02:00"),
        ("sunday 01:00", "2027-04-04T01:00+02:00"),
        ("in 3 seconds", "2027-03-28T01:30+01:00"),
        ("in half an hour", "2027-03-28T03:00+02:00"),
        ("20 minutes from now", "2027-03-28T01:50+01:00"),
        ("9am", "2027-03-28T09:00+02:00"),
        ("at 5", "2027-03-28T05:00+02:00"),
        ("tonight at 8", "2027-03-28T20:00+02:00"),
        ("tomorrow", "2027-03-29T09:00+02:00"),
        ("tomorrow at 9", "2027-03-29T09:00+02:00"),
        ("tomorrow at ten", "2027-03-29T10:00+02:00"),
        ("tomorrow 930am", "2027-03-29T09:30+02:00"),
        ("tomorrow 18h", "2027-03-29T18:00+02:00"),
        ("tomorrow at half past nine", "2027-03-29T09:30+02:00"),
        ("tomorrow 11", "2027-03-29T11:00+02:00"),
        ("day after tomorrow at noon", "2027-03-30T12:00+02:00"),
        ("sunday 4:30pm", "2027-03-28T16:30+02:00"),
        ("next sunday 16:30", "2027-04-04T16:30+02:00"),
        ("next monday 09:00", "2027-03-29T09:00+02:00"),
        ("in 2 days at 7 in the evening", "2027-03-30T19:00+02:00"),
        ("Monday, April 5, 2027 at 9:00 AM", "2027-04-05T09:00+02:00"),
        ("2027-04-05 9:00 America/New_York", "2027-04-05T15:00+02:00"),
        ("morgen um 10 Uhr", "2027-03-29T10:00+02:00"),
        ("in 24 Stunden", "2027-03-29T02:30+02:00"),
        ("el viernes a las 5 de la tarde", "2027-04-02T17:00+02:00"),
        ("amanhã às 14h", "2027-03-29T14:00+02:00"),
        ("через 2 часа", "2027-03-28T04:30+02:00"),
        ("明天晚上8点", "2027-03-29T20:00+02:00"),
        ("in 1d", "2027-03-29T01:30+02:00"),
        ("in 2 weeks", "2027-04-11T01:30+02:00"),
        ("in 3 months", "2027-06-28T01:30+02:00"),
        ("in 3 Tagen", "2027-03-31T01:30+02:00"),
        ("через 2 недели", "2027-04-11T01:30+02:00"),
        ("in 48h", "2027-03-30T02:30+02:00"),
        ("on the 15th", "2027-04-15T09:00+02:00"),
        ("on the 28th at 01:00", "2027-04-28T01:00+02:00"),
        ("the 30th of next month at 5pm", "2027-04-30T17:00+02:00"),
        ("thursday the 15th", "2027-04-15T09:00+02:00"),
        ("am 15. um 10 Uhr", "2027-04-15T10:00+02:00"),
        ("el 15", "2027-04-15T09:00+02:00"),
        ("15号下午3点", "2027-04-15T15:00+02:00"),
        ("5月1日上午10点", "2027-05-01T10:00+02:00"),
        ("Monday next week", "2027-03-29T09:00+02:00"),
        ("next week on sunday at 4pm", "2027-04-04T16:00+02:00"),
        ("el viernes de la próxima semana", "2027-04-02T09:00+02:00"),
        ("下周三上午10点", "2027-03-31T10:00+02:00"),
        ("2027-12-24 18:00", "2027-12-24T18:00+01:00"),
        ("2027-12-24T18:00:00Z", "2027-12-24T19:00+01:00"),
    ],
)
def test_times_are_read_on_the_zones_clock_and_hours_as_elapsed_time(words, expected):
    assert local(timing.moment_of(words, BERLIN, at("2027-03-28T01:30+01:00"))) == expected


def test_an_interval_neither_drifts_nor_repeats_a_run(draft):
    job = draft(every="1.1s")
    due = job.due
    for _ in range(1000):
        due = timing.next_run(job, due)
    assert due == pytest.approx(job.created + 1001 * 1.1, abs=0.001)


@pytest.mark.parametrize(("cron", "gap"), [("0,1 9 1 1 *", 60), ("0 0,23 * * *", 3600), ("0 0 * * 1", 86400)])
def test_the_least_gap_of_an_expression_is_found(draft, cron, gap):
    assert timing.least_gap(draft(cron=cron)) == gap


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({}, "exactly one of"),
        ({"at": "in 1h", "every": "1h"}, "exactly one of"),
        ({"cron": "61 * * * *"}, "bad minute"),
        ({"cron": "* * * * * *"}, "five fields"),
        ({"cron": "0 0 30 2 *"}, "bad day-of-month"),
        ({"cron": "0 0 * * ²L"}, "bad day-of-week"),
        ({"cron": "0 0 */31 2 MON#5"}, "no day that will ever come"),
        ({"cron": "1," * 5000 + "1 * * * *"}, "1 to 200 characters"),
        ({"cron": "0 9 * * *", "timezone": "Mars/Olympus"}, "no time zone"),
        ({"cron": "0 9 * * *", "timezone": "../UTC"}, "no time zone"),
        ({"cron": "0 9 * * *", "timezone": "Europe"}, "no time zone"),
        ({"every": "0s"}, "between 1 second"),
        ({"every": "1 month"}, "no length of time"),
        ({"every": "-5m"}, "no length of time"),
        ({"at": "in 99999999w"}, "between 1 second"),
        ({"at": "2020-01-01 09:00"}, "in the past; it is now"),
        ({"at": "9999-12-31 23:59"}, "years away"),
        ({"at": "2030-02-30 09:00"}, "no time"),
        ({"at": "soon"}, "no time"),
        ({"at": "on the 32nd"}, "no time"),
        ({"at": "march next week"}, "no time"),
        ({"at": "march"}, "no time"),
        ({"at": "tomorrow 25:00"}, "no time"),
        ({"at": "tomorrow at 9 and 10"}, "no time"),
        ({"at": "in " + "9" * 150 + " years"}, "no time"),
        ({"at": "now"}, "in the past"),
        ({"at": "tomorrow at 5"}, "am or pm"),
        ({"at": "tomorrow at 3:30"}, "am or pm"),
        ({"at": "3/4 10:00"}, "YYYY-MM-DD"),
        ({"at": "morgen um zehn"}, "in digits"),
        ({"at": "tomorrow 9am EST"}, "zone by name"),
        ({"at": "in 1h", "prompt": " "}, "the prompt must have"),
        ({"at": "in 1h", "prompt": "x" * 4001}, "the prompt must have"),
        ({"at": "in 1h", "prompt": "caf\udce9"}, "not valid text"),
    ],
)
def test_a_wrong_job_is_refused_with_its_cause(draft, given, cause):
    with pytest.raises(ScheduleError, match=cause):
        draft(**given)
