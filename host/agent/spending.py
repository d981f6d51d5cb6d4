"""What model calls cost, the daily caps on that, and what the owners hear of it."""

import math
import time

from msgspec.structs import replace

from ...hooks.language import Text, _, ngettext
from ...hooks.models import Usage
from ..config.models import ModelSettings
from ..config.schema import LimitSettings
from ..models.price_list import listed_cost
from ..store import Store
from ..store.usage import EVERYONE, Spent, dollars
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

    async def check(self, identity: str | None, unsaved: Spent) -> Spent | None:
        """Raises `TurnFailed` at a cap. Gives what everyone has spent today, which is read only under a cap.

        `identity` is `None` for one who has no cap of their own.
        """
        limits, by_everyone = self._limits, None
        if limits.daily_tokens or limits.daily_cost:
            by_everyone = await self._store.usage.today(EVERYONE) + unsaved
            self._check("daily_tokens", by_everyone.tokens, limits.daily_tokens)
            self._check("daily_cost", by_everyone.cost, limits.daily_cost)
        if (limits.daily_tokens_per_sender or limits.daily_cost_per_sender) and identity is not None:
            spent = await self._store.usage.today(identity) + unsaved
            self._check(
                "daily_tokens_per_sender", spent.tokens, limits.daily_tokens_per_sender, is_senders=True
            )
            self._check("daily_cost_per_sender", spent.cost, limits.daily_cost_per_sender, is_senders=True)
        return by_everyone

    def count(self, settings: ModelSettings, usage: Usage, by_everyone: Spent | None) -> Usage:
        """Gives a call's usage with its cost. `by_everyone` is what `check` gave before the call."""
        cost = _cost_of(settings, usage)
        if cost != usage.cost:
            usage = replace(usage, cost=cost)
        if cost is None and (self._limits.daily_cost or self._limits.daily_cost_per_sender):
            text = _(
                "The price of {model} is unknown, so its calls do not count against the daily cost caps. "
                "Give it a price in the config, 0 if it is free.",
                model=settings.name,
            )
            self._alert_for_today(f"price unknown: {settings.name}", text)
        if by_everyone is not None:
            self._warn_owners(by_everyone + Spent.of(usage))
        return usage

    def _check(self, key: str, used: float, cap: float | None, *, is_senders: bool = False) -> None:
        if cap and used >= cap:
            self._store.alerts.cap_reached(key, cap, _("A sender") if is_senders else _("The bot"))
            words = SENDER_CAPPED if is_senders else BOT_CAPPED
            raise TurnFailed("capped", words, f"the daily cap is reached: limits.{key}")

    def _warn_owners(self, spent: Spent) -> None:
        limits = self._limits
        for key, used, cap, shown in (
            ("daily_tokens", spent.tokens, limits.daily_tokens, _tokens),
            ("daily_cost", spent.cost, limits.daily_cost, dollars),
        ):
            if cap and used >= cap * WARNING_SHARE:
                text = _(
                    "The bot has used {share:.0%} or more of limits.{key}: {used} of {cap}. "
                    "At the cap, it stops answering until midnight UTC.",
                    share=WARNING_SHARE,
                    key=key,
                    used=shown(used),
                    cap=shown(cap),
                )
                self._alert_for_today(f"near {key} {cap}", text)  # a raised cap is a new cause

    def _alert_for_today(self, cause: str, text: Text) -> None:
        self._store.alerts.open(cause, text, seconds=DAY_SECONDS - time.time() % DAY_SECONDS)


async def check_caps(turn: TurnState) -> None:
    identity = None if turn.request.is_owner else turn.request.identity
    allowance = Allowance(turn.store, turn.config.settings.limits)
    turn.spent_by_everyone = await allowance.check(identity, turn.unsaved)


def count_call(turn: TurnState, usage: Usage) -> Usage:
    """Adds a call of the turn's model to what the turn has spent. Gives the usage with its cost."""
    allowance = Allowance(turn.store, turn.config.settings.limits)
    priced = allowance.count(turn.model.settings, usage, turn.spent_by_everyone)
    turn.spent.append((turn.model.settings.name, priced))
    return priced


def _tokens(count: float) -> Text:
    return ngettext("{count:,} tokens", "{count:,} tokens", int(count))


def _cost_of(settings: ModelSettings, usage: Usage) -> float | None:
    if settings.price:
        return settings.price.of(usage)
    if usage.cost is not None and 0 <= usage.cost < math.inf:
        return usage.cost
    return listed_cost(settings, usage)
