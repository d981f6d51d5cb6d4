"""Keeps one flooding sender from starving the rest."""

import time
from collections import OrderedDict
from typing import TYPE_CHECKING

from ..config.resolved import TERMINAL

if TYPE_CHECKING:
    from .exchange import Exchange

REMEMBERED = 20_000
SENDERS_IN_BACKLOG = 4
TOO_FAST = "You are sending messages faster than I can take them, so I skipped some. Please wait a minute."
TOO_MANY = "Too many messages are waiting here, so I skipped your latest. Please send it again when I have caught up."


class Limits:
    def __init__(self) -> None:
        self._buckets: OrderedDict[str, tuple[float, float]] = OrderedDict()
        self._told: OrderedDict[str, float] = OrderedDict()

    def refuses(self, exchange: "Exchange") -> bool:
        """If so, the message is finished, and its sender is told once for each flood."""
        if exchange.job.starts or exchange.person.channel == TERMINAL or _stops_something(exchange):
            return False
        limits, sender = exchange.host.config.settings.limits, exchange.person.key
        if not self._take_token(sender, exchange.message.timestamp or time.time(), limits.sender_per_minute):
            why, words = "too fast", TOO_FAST
        elif _is_backlog_full(exchange, limits.backlog):
            why, words = "backlog full", TOO_MANY
        else:
            return False
        exchange.trace.note("limits", "", f"refused: {why}")
        exchange.conclude(words if self._starts_a_flood(sender) else None)
        return True

    def _take_token(self, sender: str, at: float, per_minute: int) -> bool:
        """The bucket refills on the messages' own clock, so what piled up while the host was down passes."""
        last, tokens = self._buckets.pop(sender, (at, per_minute))
        tokens = min(per_minute, tokens + max(0, at - last) * per_minute / 60)
        self._buckets[sender] = (max(at, last), tokens - 1 if tokens >= 1 else tokens)
        while len(self._buckets) > REMEMBERED or at - next(iter(self._buckets.values()))[0] > 60:
            self._buckets.popitem(last=False)
        return tokens >= 1

    def _starts_a_flood(self, sender: str) -> bool:
        """A flood is over after a minute with no refusal."""
        last, now = self._told.pop(sender, None), time.monotonic()
        self._told[sender] = now
        if len(self._told) > REMEMBERED:
            self._told.popitem(last=False)
        return last is None or now - last > 60


def _stops_something(exchange: "Exchange") -> bool:
    """One `/stop` at a time gets through even at the end of a flood."""
    if exchange.command != "stop" or not exchange.stoppable():
        return False
    return all(other.person != exchange.person for other in exchange.queue.express.waiting)


def _is_backlog_full(exchange: "Exchange", each: int) -> bool:
    queue = exchange.queue
    waiting = [*queue.intake_for(exchange).waiting, *(() if exchange.is_urgent else queue.turns.waiting)]
    own = sum(other.person == exchange.person for other in waiting)
    return own >= each or len(waiting) >= SENDERS_IN_BACKLOG * each
