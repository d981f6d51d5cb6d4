"""What model calls cost, the daily caps on that, and what the owners hear of it."""

import math
import time
from collections.abc import Sequence

from msgspec.structs import replace

from ...hooks.language import Text, _, ngettext
from ...hooks.models import Usage
from ..config.models import ModelSettings
from ..config.schema import LimitSettings
from ..models.price_list import listed_cost
from ..store import Store
from ..store.usage import EVERYONE, Cap, Spent, dollars
from .request import TurnFailed
from .state import TurnState

SENDER_CAPPED = _("Your daily allowance is used up. It starts again at midnight UTC.")
BOT_CAPPED = _("This bot's daily allowance is used up. It starts again at midnight UTC.")
WARNING_SHARE = 0.8
DAY_SECONDS = 86400


class Allowance:
    def __init__(self, store: Store, limits: LimitSettings) -> None:
        self._store = store
        self._limits = limits

    async def check(self, identity: str | None, unsaved: Spent) -> list[Cap]:
        """Gives the caps that apply, and raises `TurnFailed` at one. `None` is one who has no cap of their own."""
        limits = self._limits
        caps = await self._caps(EVERYONE, limits.daily_tokens, limits.daily_cost, unsaved)
        if identity is not None:
            caps += await self._caps(
                identity, limits.daily_tokens_per_sender, limits.daily_cost_per_sender, unsaved
            )
        for cap in caps:
            if cap.used(Spent()) >= cap.limit:
                self._store.alerts.cap_reached(
                    cap.key, cap.limit, _("A sender") if cap.is_senders else _("The bot")
                )
                words = SENDER_CAPPED if cap.is_senders else BOT_CAPPED
                raise TurnFailed("capped", words, f"the daily cap is reached: limits.{cap.key}")
        return caps

    def count(self, settings: ModelSettings, usage: Usage, caps: Sequence[Cap]) -> Usage:
        """Gives a call's usage with its cost. `caps` is what `check` gave before the call."""
        cost = _cost_of(settings, usage)
        if cost != usage.cost:
            usage = replace(usage, cost=cost)
        self.warn(settings.name, usage, caps)
        return usage

    def warn(self, model: str, usage: Usage, caps: Sequence[Cap]) -> None:
        """Tells the owners if this usage has no price, or comes near a cap."""
        if usage.cost is None and (self._limits.daily_cost or self._limits.daily_cost_per_sender):
            text = _(
                "The price of {model} is unknown, so its calls do not count against the daily cost caps. "
                "Give it a price in the config, 0 if it is free.",
                model=model,
            )
            self._alert_for_today(f"price unknown: {model}", text)
        for cap in caps:
            used = cap.used(Spent.of(usage))
            if used >= cap.limit * WARNING_SHARE:  # a raised cap is a new cause
                self._alert_for_today(f"near {cap.key} {cap.limit}", _warning(cap, used))

    async def _caps(self, whose: str, tokens: int | None, cost: float | None, unsaved: Spent) -> list[Cap]:
        if not (tokens or cost):
            return []
        spent = await self._store.usage.today(whose) + unsaved
        is_senders = whose != EVERYONE
        suffix = "_per_sender" if is_senders else ""
        return [
            Cap(key + suffix, limit, spent, is_money, is_senders)
            for key, limit, is_money in (("daily_tokens", tokens, False), ("daily_cost", cost, True))
            if limit
        ]

    def _alert_for_today(self, cause: str, text: Text) -> None:
        self._store.alerts.open(cause, text, seconds=DAY_SECONDS - time.time() % DAY_SECONDS)


async def check_caps(turn: TurnState) -> None:
    identity = None if turn.request.is_owner else turn.request.identity
    allowance = Allowance(turn.store, turn.config.settings.limits)
    turn.caps = await allowance.check(identity, turn.unsaved)


def count_call(turn: TurnState, usage: Usage) -> Usage:
    """Adds a call of the turn's model to what the turn has spent. Gives the usage with its cost."""
    allowance = Allowance(turn.store, turn.config.settings.limits)
    priced = allowance.count(turn.model.settings, usage, turn.caps)
    turn.spent.append((turn.model.settings.name, priced))
    return priced


def _warning(cap: Cap, used: float) -> Text:
    shown = dollars if cap.is_money else _tokens
    values = {"share": WARNING_SHARE, "key": cap.key, "used": shown(used), "cap": shown(cap.limit)}
    if cap.is_senders:
        return _("A sender has used {share:.0%} or more of limits.{key}: {used} of {cap}.", **values)
    return _(
        "The bot has used {share:.0%} or more of limits.{key}: {used} of {cap}. "
        "At the cap, it stops answering until midnight UTC.",
        **values,
    )


def _tokens(count: float) -> Text:
    return ngettext("{count:,} tokens", "{count:,} tokens", int(count))


def _cost_of(settings: ModelSettings, usage: Usage) -> float | None:
    if settings.price:
        return settings.price.of(usage)
    if usage.cost is not None and 0 <= usage.cost < math.inf:
        return usage.cost
    return listed_cost(settings, usage)
