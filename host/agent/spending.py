"""What model calls cost, the daily caps on that, and what the owners hear of it."""

import math
import time

from msgspec.structs import replace

from ...hooks.models import Usage
from ..config.models import ModelSettings
from ..models.price_list import listed_cost
from ..store.usage import EVERYONE, Spent, dollars
from .request import TurnFailed
from .state import TurnState

CAPPED = "{whose} daily allowance is used up. It starts again at midnight UTC."
WARNING_SHARE = 0.8
DAY_SECONDS = 86400


async def check_caps(turn: TurnState) -> None:
    request, limits = turn.request, turn.config.settings.limits
    if limits.daily_tokens or limits.daily_cost:
        spent = await turn.store.usage.today(EVERYONE) + turn.unsaved
        turn.spent_by_everyone = spent
        _check(turn, "daily_tokens", spent.tokens, limits.daily_tokens)
        _check(turn, "daily_cost", spent.cost, limits.daily_cost)
    if (limits.daily_tokens_per_sender or limits.daily_cost_per_sender) and not request.is_owner:
        spent = await turn.store.usage.today(request.identity) + turn.unsaved
        _check(turn, "daily_tokens_per_sender", spent.tokens, limits.daily_tokens_per_sender, is_senders=True)
        _check(turn, "daily_cost_per_sender", spent.cost, limits.daily_cost_per_sender, is_senders=True)


def count_call(turn: TurnState, usage: Usage) -> Usage:
    """Adds a call of the turn's model to what the turn has spent. Gives the usage with its cost."""
    settings, limits = turn.model.settings, turn.config.settings.limits
    cost = _cost_of(settings, usage)
    if cost != usage.cost:
        usage = replace(usage, cost=cost)
    turn.spent.append((settings.name, usage))
    if cost is None and (limits.daily_cost or limits.daily_cost_per_sender):
        text = (
            f"The price of {settings.name} is unknown, so its calls do not count against the daily cost caps. "
            "Give it a price in the config, 0 if it is free."
        )
        _alert_for_today(turn, f"price unknown: {settings.name}", text)
    if turn.spent_by_everyone is not None:
        _warn_owners(turn, turn.spent_by_everyone + Spent.of(usage))
    return usage


def _cost_of(settings: ModelSettings, usage: Usage) -> float | None:
    if settings.price:
        return settings.price.of(usage)
    if usage.cost is not None and 0 <= usage.cost < math.inf:
        return usage.cost
    return listed_cost(settings, usage)


def _check(turn: TurnState, key: str, used: float, cap: float | None, *, is_senders: bool = False) -> None:
    if cap and used >= cap:
        turn.store.alerts.cap_reached(key, cap, "A sender" if is_senders else "The bot")
        words = CAPPED.format(whose="Your" if is_senders else "This bot's")
        raise TurnFailed("capped", words, f"the daily cap is reached: limits.{key}")


def _warn_owners(turn: TurnState, spent: Spent) -> None:
    limits = turn.config.settings.limits
    for key, used, cap, shown in (
        ("daily_tokens", spent.tokens, limits.daily_tokens, "{:,} tokens".format),
        ("daily_cost", spent.cost, limits.daily_cost, dollars),
    ):
        if cap and used >= cap * WARNING_SHARE:
            text = (
                f"The bot has used {WARNING_SHARE:.0%} or more of limits.{key}: {shown(used)} of {shown(cap)}. "
                "At the cap, it stops answering until midnight UTC."
            )
            _alert_for_today(turn, f"near {key} {cap}", text)  # a raised cap is a new cause


def _alert_for_today(turn: TurnState, cause: str, text: str) -> None:
    turn.store.alerts.open(cause, text, seconds=DAY_SECONDS - time.time() % DAY_SECONDS)
