"""Finds the rule for one place in a group."""

from collections.abc import Sequence

from .settings import EVERYONE, AccessSettings, GroupSettings


class GroupRules:
    """One account's. Each key takes its value from the narrowest rule that sets it."""

    def __init__(self, access: AccessSettings) -> None:
        self.access = access
        self._merged: dict[tuple[str, ...], GroupSettings] = {}

    def find(self, places: Sequence[str], *, is_allowed: bool = False) -> GroupSettings | None:
        """`places` run from the narrowest to the widest. `is_allowed`: an owner has let the bot into one of them."""
        access = self.access
        named = tuple(place for place in places if place in access.groups)
        if access.group_policy == "disabled" or not (named or is_allowed or access.group_policy == "open"):
            return None
        if named not in self._merged:
            rules = [access.groups[key] for key in reversed(named or (EVERYONE,)) if key in access.groups]
            keys = {key: getattr(rule, key) for rule in rules for key in rule.model_fields_set}
            self._merged[named] = access.group_defaults.model_copy(update=keys)
        return self._merged[named]
