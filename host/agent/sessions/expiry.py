"""When a session has gone stale."""

from datetime import datetime, timedelta
from typing import Literal

from ...config.schema import ResetSettings
from ...store.sessions import Session


def stale_reason(
    session: Session, rules: ResetSettings, zone: str, now: float
) -> Literal["idle", "daily"] | None:
    """If both rules have run out, the earlier one names the reason."""
    expiries: list[tuple[float, Literal["idle", "daily"]]] = []
    if rules.mode != "none" and rules.idle_minutes:
        expiries.append((session.last_input + rules.idle_minutes * 60, "idle"))
    if rules.mode == "daily":
        from zoneinfo import ZoneInfo

        started = datetime.fromtimestamp(session.started, ZoneInfo(zone))
        hour = started.replace(hour=rules.at_hour, minute=0, second=0, microsecond=0, fold=0)
        if hour.timestamp() <= session.started:
            hour += timedelta(days=1)
        expiries.append((hour.timestamp(), "daily"))
    when, reason = min(expiries, default=(now, None))
    return reason if when <= now else None
