"""How values are written into the store: ids that grow with time, and JSON."""

import random
import time
from typing import TypeVar

import msgspec

T = TypeVar("T")

_EPOCH_US = 1_735_689_600_000_000  # 2025, which keeps ids short
_SALTS = 1000

_encode = msgspec.json.Encoder().encode


def to_json(value: object) -> str:
    return _encode(value).decode()


def checked(value: object, type: type[T]) -> T:
    """Building a record checks nothing, and one that cannot be read back must not be stored. Raises `TypeError`."""
    try:
        return msgspec.json.decode(_encode(value), type=type)
    except (ValueError, TypeError) as error:
        raise TypeError(f"not a valid {type.__name__}: {error}") from None


def id_at(seconds: float) -> int:
    """The lowest id that could be made at this time."""
    return (int(seconds * 1e6) - _EPOCH_US) * _SALTS


def time_of(id: int) -> float:
    return (id // _SALTS + _EPOCH_US) / 1e6


class Ids:
    """Microseconds, then a salt that keeps processes apart."""

    def __init__(self) -> None:
        self.salt = random.randrange(_SALTS)
        self._last = 0
        self._ahead = 0.0

    def next(self) -> int:
        self._last = max(id_at(time.time() + self._ahead), self._last + _SALTS)
        return self._last + self.salt

    def saw(self, id: int) -> None:
        """Stay above a stored id, so that order holds when a clock is set back."""
        self._last = max(self._last, id - id % _SALTS)

    def follow_clock(self, now: float) -> None:
        """Count by the database's clock, so that the ids of hosts whose own clocks differ are still in order."""
        if abs(now - time.time() - self._ahead) > 0.5:  # less than that is only the time that the answer took
            self._ahead = now - time.time()
