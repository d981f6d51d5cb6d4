"""Time zones by name."""

import logging

log = logging.getLogger("replylane.config")


def machine_zone() -> str:
    import tzlocal

    try:
        name = tzlocal.get_localzone_name()
    except (KeyError, ValueError, OSError):
        name = None
    if not name:
        log.warning("This machine's time zone has no name, so UTC is used. Set `timezone` in the config.")
    return name if name and name != "Etc/UTC" else "UTC"


def find_zone(words: str) -> str | None:
    """The zone with this name or city, in any case."""
    from zoneinfo import available_timezones

    wanted = "_".join(words.lower().split())
    by_name = {name.lower(): name for name in sorted(available_timezones())}
    # `Etc/GMT+3` is three hours behind Greenwich, which nobody who types "GMT+3" means.
    by_city = {key.rpartition("/")[2]: name for key, name in by_name.items() if not key.startswith("etc/")}
    return by_name.get(wanted) or by_city.get(wanted)
