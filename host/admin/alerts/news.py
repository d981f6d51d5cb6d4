"""Decides what an owner hears, and when: once for each cause, with an all-clear, and as a digest in a flood."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ....hooks.language import _
from ...store.alerts import Alert

SETTLE_SECONDS = 2.5
"""What is over sooner is not told, and what comes together is told together."""
QUIET_SECONDS = (5, 600, 6 * 3600)
"""How long a cause must stay away for its first, second and any later all-clear of a day."""
DAY = 86400
HOUR = 3600
SINGLES_AT_ONCE = 3
SINGLES_AN_HOUR = 10
DIGEST_SECONDS = 60
HELD = "held"
"""The cause that stands while anything is held. The items are told, and it gives their all-clear."""
UNTOLD = 0
"""The batch of a held item that is itself an alert. To tell of it could go on for ever."""

_HELD_TEXT = _("Replies or messages were held.")
_HELD_ALERT = Alert(str(_HELD_TEXT), 0, phrase=_HELD_TEXT.phrase)


class Known(Struct, omit_defaults=True):
    """A cause that the owner has been told of."""

    alert: Alert
    gone: float | None = None
    is_cleared: bool = False
    clears: int = 0
    """How many all-clears it has had, each within a day of the last."""


class Told(Struct, omit_defaults=True):
    """What one owner knows. It is saved in one commit with the messages that it records."""

    causes: dict[str, Known] = {}
    held: dict[str, int] = {}
    """For each held item, the batch that it was told in."""
    held_since: float | None = None
    """When the items that are not told yet were first seen."""
    singles: list[float] = []
    digests: list[float] = []


class News(NamedTuple):
    opened: list[str]
    """The texts of new alerts."""
    cleared: list[str]
    """The texts of those that are over."""
    held: list[str]
    """The keys of newly held items."""
    batch: int = 0
    is_digest: bool = False


def catch_up(told: Told, alerts: Mapping[str, Alert], held: Collection[str], now: float) -> News | None:
    """Bring `told` up to date, as if the news that this gives had been sent."""
    new_held = _follow_held(told, held, now)
    is_any_held = any(told.held.get(key) != UNTOLD for key in held)
    _follow_causes(told, {**alerts, HELD: _HELD_ALERT} if is_any_held else alerts, now)
    told.singles = [at for at in told.singles if now - at < HOUR]
    told.digests = [at for at in told.digests if now - at < 6 * HOUR]

    opened = {
        cause: alert
        for cause, alert in alerts.items()
        if now - alert.since >= SETTLE_SECONDS and (cause not in told.causes or told.causes[cause].is_cleared)
    }
    cleared = [known for known in told.causes.values() if _is_over(known, now)]
    count = len(opened) + len(cleared) + len(new_held)
    if not count:
        return None
    is_digest = count > min(SINGLES_AT_ONCE, SINGLES_AN_HOUR - len(told.singles))
    if is_digest and now < _next_digest(told, is_urgent=bool(opened or cleared)):
        return None

    for cause, alert in opened.items():
        _open(told, cause, alert)
    for known in cleared:
        known.is_cleared = True
        known.clears += 1
    batch = int(now * 1000)
    if new_held:
        told.held |= dict.fromkeys(new_held, batch)
        told.held_since = None
        _open(told, HELD, _HELD_ALERT)
    if is_digest:
        told.digests.append(now)
    else:
        told.singles += [now] * count
    texts = [alert.words for alert in opened.values()]
    return News(texts, [known.alert.words for known in cleared], new_held, batch, is_digest)


def _follow_held(told: Told, held: Collection[str], now: float) -> list[str]:
    """Gives the items that are due to be told."""
    told.held = {key: batch for key, batch in told.held.items() if key in held}
    untold = [key for key in held if key not in told.held]
    told.held_since = (told.held_since or now) if untold else None
    return untold if told.held_since and now - told.held_since >= SETTLE_SECONDS else []


def _follow_causes(told: Told, alerts: Mapping[str, Alert], now: float) -> None:
    for cause, known in list(told.causes.items()):
        if cause in alerts and not known.is_cleared:
            known.alert = replace(known.alert, until=alerts[cause].until)
            known.gone = None
            continue
        known.gone = known.gone or now
        has_lapsed = known.alert.until is not None and known.gone >= known.alert.until
        if (has_lapsed and _is_over(known, now)) or (known.is_cleared and now - known.gone > DAY):
            del told.causes[cause]


def _open(told: Told, cause: str, alert: Alert) -> None:
    earlier = told.causes.get(cause)
    told.causes[cause] = Known(alert, clears=earlier.clears if earlier else 0)


def _is_over(known: Known, now: float) -> bool:
    """Each all-clear waits longer than the last, so a cause that comes and goes is told a few times only."""
    quiet = QUIET_SECONDS[min(known.clears, len(QUIET_SECONDS) - 1)]
    return not known.is_cleared and known.gone is not None and now - known.gone >= quiet


def _next_digest(told: Told, *, is_urgent: bool) -> float:
    """A flood of held items is told ever more rarely, and does not delay word of another cause."""
    if not told.digests:
        return 0
    doublings = 0 if is_urgent else len(told.digests) - 1
    return told.digests[-1] + min(HOUR, DIGEST_SECONDS * 2**doublings)
