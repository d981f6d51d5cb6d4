"""When an owner hears what, on a clock of the test's own."""

from msgspec.json import decode, encode

from replylane.host.admin.alerts.news import DAY, HOUR, Told, catch_up
from replylane.host.store.alerts import Alert

START = 1_000_000


def heard(seconds, alerts=lambda at: {}, held=lambda at: ()):
    """Looks every three seconds. The record goes through JSON each time, as it does through the store."""
    told, found = Told(), {}
    for at in range(0, seconds, 3):
        if news := catch_up(told, alerts(at), held(at), START + at):
            found[at] = news
        told = decode(encode(told), type=Told)
    return found, told


def alert(text, since=0, until=None):
    return {text: Alert(text, START + since, until and START + until)}


def test_a_cause_is_told_once_and_cleared_once_and_then_forgotten():
    found, told = heard(DAY + 2 * HOUR, lambda at: alert("down") if at < HOUR else {})
    assert [(at, news.opened, news.cleared) for at, news in found.items()] == [
        (3, ["down"], []),
        (HOUR + 6, [], ["down"]),
    ]
    assert told == Told()


def test_what_is_over_at_once_is_not_told():
    found, _ = heard(60, lambda at: alert("blip") if at == 0 else {}, lambda at: ["1"] if at == 30 else [])
    assert found == {}


def test_a_cause_that_comes_and_goes_all_day_is_told_three_times():
    for period in (30, 120, HOUR):

        def flapping(at, period=period):
            return alert("down", at - at % period) if at % period < 15 and at < DAY else {}

        found, _ = heard(DAY + 7 * HOUR, flapping)
        story = ["opened" if news.opened else "cleared" for news in found.values()]
        assert story == ["opened", "cleared"] * (3 if period == HOUR else 2)
        assert max(found) > DAY - period, "the last word comes after the last failure"


def test_a_lapse_gives_no_all_clear_and_a_renewal_no_second_alert():
    def lapsing(at):
        return alert("a", 0, 30) if at < 30 else alert("a", 33, 63) if 33 <= at < 63 else {}

    found, told = heard(120, lapsing)
    assert list(found) == [3] and not told.causes


def test_an_endless_flood_of_held_items_thins_out_to_a_digest_an_hour_and_loses_none():
    def held(at):
        return [str(number) for number in range(min(at, 4 * HOUR) // 30)]

    found, _ = heard(6 * HOUR, held=held)
    assert sorted(key for news in found.values() for key in news.held) == sorted(held(DAY))
    digests = [at for at, news in found.items() if news.is_digest]
    assert digests[-1] - digests[-2] >= HOUR
    for hour in range(6):
        assert sum(hour * HOUR <= at < (hour + 1) * HOUR for at in found) <= 17


def test_a_new_cause_does_not_wait_behind_such_a_flood():
    found, _ = heard(
        2 * HOUR,
        lambda at: alert("key", 5000) if at >= 5000 else {},
        lambda at: [str(number) for number in range(at // 30)],
    )
    [told_at] = [at for at, news in found.items() if news.opened]
    assert told_at <= 5000 + 63
