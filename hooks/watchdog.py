"""Names plugin code that holds the event loop, even if it never lets go."""

import logging
import threading
import time
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

log = logging.getLogger(__name__)
T = TypeVar("T")

BLOCKING_SECONDS = 0.25
STUCK_SECONDS = 1.0

_steps: set[tuple[str, float]] = set()


def step(label: str, function: Callable[..., T], *args: Any) -> T:
    """Run plugin code on the loop, and name it in the log if it takes long."""
    _start_watching()
    entry = (label, time.perf_counter())
    _steps.add(entry)
    try:
        return function(*args)
    finally:
        _steps.discard(entry)
        if (seconds := time.perf_counter() - entry[1]) > BLOCKING_SECONDS:
            log.warning("%s blocked the event loop, and so every chat, for %.0f ms", label, seconds * 1000)


@cache
def _start_watching() -> None:
    threading.Thread(target=_watch, name="replylane-watchdog", daemon=True).start()


def _watch() -> None:
    while True:
        running = _steps.copy()
        time.sleep(STUCK_SECONDS)
        for entry in running & _steps:
            log.error("%s is blocking the event loop: no chat is answered until it returns", entry[0])
            _steps.discard(entry)
