"""Decides on one message. Only platform ids count, never names."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ..hooks.messages import InboundMessage, Sender
from ..hooks.pairing import Member, Standing
from .settings import EVERYONE, AccessSettings, GroupSettings

UNKNOWN_GROUP = "no owner has allowed this group, and it is not under `groups`"


class Verdict(NamedTuple):
    allowed: bool
    reason: str
    is_owner: bool = False
    may_pair: bool = False
    is_staff: bool = False
    """True for owners too."""


def judge(
    access: AccessSettings, message: InboundMessage, standing: Standing | None, group: GroupSettings | None
) -> Verdict:
    """`group` is the rule for a group message's place, if that is admitted."""
    sender = message.sender
    is_owner = standing == "owner" or sender.id in access.owners
    if sender.is_bot:
        return Verdict(False, "the sender is a bot")
    if standing == "blocked" and not is_owner:
        return Verdict(False, "the sender is blocked")
    if message.is_group:
        if access.group_policy == "disabled":
            return Verdict(False, "group_policy is disabled")
        if group is None:
            return Verdict(False, UNKNOWN_GROUP)
        if not group.enabled:
            return Verdict(False, "this place's rule says enabled = false")
        if (
            (is_owner and group.admits_owners)
            or sender.id in group.staff
            or _has_any(sender, group.staff_roles)
        ):
            return Verdict(True, "allowed group", is_owner, is_staff=True)
        if not (EVERYONE in group.allow_from or _is_among(sender, group.allow_from)):
            return Verdict(False, "the sender is not in this group's allow_from")
        if group.roles and not _has_any(sender, group.roles):
            return Verdict(False, "the sender has none of this group's roles")
        return Verdict(True, "allowed group", is_owner, is_staff=is_owner)
    if access.dm_policy == "disabled":
        return Verdict(False, "dm_policy is disabled")
    if is_owner:
        return Verdict(True, "owner", is_owner, is_staff=True)
    if access.dm_policy == "open":
        return Verdict(True, "open to everyone")
    if _is_among(sender, access.allow_from):
        return Verdict(True, "in allow_from")
    if access.dm_policy == "allowlist":
        return Verdict(False, "the sender is not in allow_from")
    if standing == "approved":
        return Verdict(True, "paired")
    return Verdict(False, "the sender is not paired", may_pair=True)


def needs_mention(message: InboundMessage, group: GroupSettings | None) -> bool:
    """Whether this is a group message that was not meant for the bot.

    With `threads`, that also depends on who began the thread, so admission has settled `was_mentioned`.
    """
    if not message.is_group or message.was_mentioned:
        return False
    return group is None or group.require_mention or group.threads


def may_overhear(
    access: AccessSettings, message: InboundMessage, standing: Standing | None, group: GroupSettings | None
) -> bool:
    """Whether a group message may be shown as context. A bot gets no answer, but people may ask about its words."""
    as_person = replace(message, sender=replace(message.sender, is_bot=False))
    return message.is_group and judge(access, as_person, standing, group).allowed


def context_size(access: AccessSettings, group: GroupSettings | None) -> int:
    return access.group_context if group is None or group.context is None else group.context


def named_people(access: AccessSettings, members: Iterable[Member]) -> dict[str, float]:
    """Those who are let into direct chats by id, and since when: the config's from 0, then the latest first."""
    if access.dm_policy == "disabled":
        return {}
    people = {id: 0.0 for id in (*access.owners, *access.allow_from) if id != EVERYONE}
    for member in sorted(members, key=lambda member: -member.at):
        id = member.person.sender_id
        if member.standing == "blocked":
            if id not in access.owners:
                people.pop(id, None)
        elif member.standing == "owner" or access.dm_policy != "allowlist":
            people.setdefault(id, member.at)
    return people


def _is_among(sender: Sender, ids: Sequence[str]) -> bool:
    return sender.id in ids or _has_any(sender, ids)


def _has_any(sender: Sender, roles: Sequence[str]) -> bool:
    return any(role in roles for role in sender.role_ids)
