"""Keeps one flooding sender from starving the rest."""

import time
from collections import OrderedDict

from ...dispatcher.payloads import Notice
from ...hooks.language import _
from ..config import ConfigSource
from ..config.resolved import TERMINAL
from .active import ActiveMessage
from .joining import stoppable
from .outages import may_pass

REMEMBERED = 20_000
SENDERS_IN_BACKLOG = 4
TOO_FAST = _("You are sending messages faster than I can take them, so I skipped some. Please wait a minute.")
TOO_MANY = _(
    "Too many messages are waiting here, so I skipped your latest. Please send it again when I have caught up."
)


class RateLimits:
    def __init__(self, config: ConfigSource) -> None:
        self._config = config
        self._buckets: OrderedDict[str, tuple[float, float]] = OrderedDict()
        self._told: OrderedDict[str, float] = OrderedDict()

    def refuses(self, active: ActiveMessage) -> bool:
        """If so, the message is finished, and its sender is told once for each flood."""
        if active.item.starts or active.person.channel == TERMINAL or _stops_something(active):
            return False
        if active.message.is_edit:
            return self._refuses_edit(active)
        limits, sender = self._config().settings.limits, active.person.key
        if not self._take_token(sender, active.message.timestamp or time.time(), limits.sender_per_minute):
            why, words = "too fast", TOO_FAST
        elif _is_backlog_full(active, limits.backlog):
            why, words = "backlog full", TOO_MANY
        else:
            return False
        active.trace.note("limits", "", f"refused: {why}")
        active.conclude(Notice(words) if self._starts_a_flood(sender) else None)
        return True

    def _refuses_edit(self, edit: ActiveMessage) -> bool:
        """Edits have an allowance of their own: a live location makes many, and they get no answer."""
        limits = self._config().settings.limits
        queue = edit.queue
        unbegun = (queue.intake.running, *queue.intake.waiting, *queue.turns.waiting)
        if not any(each and each.message.message_id == edit.message.message_id for each in unbegun):
            edit.drop("intake", "ignored: an edit of a message that is no longer waiting")
        elif not self._take_token(f"{edit.person.key} edits", time.time(), limits.sender_per_minute):
            edit.drop("limits", "refused: too many edits")
        elif _is_backlog_full(edit, limits.backlog):
            edit.drop("limits", "refused: too many edits are waiting")
        else:
            return False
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


def _stops_something(active: ActiveMessage) -> bool:
    """One `/stop` at a time gets through even at the end of a flood."""
    if active.command != "stop" or not stoppable(active):
        return False
    return all(other.person != active.person for other in active.queue.express.waiting)


def _is_backlog_full(active: ActiveMessage, each: int) -> bool:
    queue = active.queue
    passes_turns = active.is_urgent or (queue.turns.parked and may_pass(active))
    waiting = [*active.intake.waiting, *(() if passes_turns else queue.turns.waiting)]
    waiting = [other for other in waiting if other.message.is_edit == active.message.is_edit]
    own = sum(other.person == active.person for other in waiting)
    return own >= each or len(waiting) >= SENDERS_IN_BACKLOG * each
