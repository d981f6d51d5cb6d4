"""How fast one sender may write."""

from collections import OrderedDict

REMEMBERED = 20_000


class SenderRates:
    """A bucket for each sender that refills within a minute, on the messages' own clock.

    So what was written slowly while the host was down is not refused for arriving at once.
    """

    def __init__(self) -> None:
        self._buckets: OrderedDict[str, tuple[float, float]] = OrderedDict()
        self._told: OrderedDict[str, float] = OrderedDict()

    def allows(self, sender: str, at: float, per_minute: int) -> bool:
        last, tokens = self._buckets.pop(sender, (at, per_minute))
        tokens = min(per_minute, tokens + max(0, at - last) * per_minute / 60)
        self._buckets[sender] = (max(at, last), tokens - 1 if tokens >= 1 else tokens)
        while len(self._buckets) > REMEMBERED or at - next(iter(self._buckets.values()))[0] > 60:
            self._buckets.popitem(last=False)
        return tokens >= 1

    def should_tell(self, sender: str, now: float) -> bool:
        """True for the first refusal of a flood. A flood is over after a minute with none."""
        last = self._told.pop(sender, None)
        self._told[sender] = now
        if len(self._told) > REMEMBERED:
            self._told.popitem(last=False)
        return last is None or now - last > 60
