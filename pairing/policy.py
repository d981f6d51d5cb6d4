"""Decides on one message. Only platform ids count, never names."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ..hooks.messages import InboundMessage
from ..hooks.pairing import Member, Standing
from .settings import EVERYONE, AccessSettings, GroupSettings

_DEFAULT_GROUP = GroupSettings()


class Verdict(NamedTuple):
    allowed: bool
    reason: str
    is_owner: bool = False
    may_pair: bool = False


def judge(
    access: AccessSettings, message: InboundMessage, standing: Standing | None, chat_ids: Sequence[str]
) -> Verdict:
    """`chat_ids` holds the chat's id and its former ones, since the config may name any of them."""
    sender = message.sender
    is_owner = standing == "owner" or sender.id in access.owners
    if sender.is_bot:
        return Verdict(False, "the sender is a bot")
    if standing == "blocked" and not is_owner:
        return Verdict(False, "the sender is blocked")
    if message.is_group:
        group = _group_rules(access, chat_ids)
        if access.group_policy == "disabled":
            return Verdict(False, "group_policy is disabled")
        if group is None:
            return Verdict(False, "this chat is not under `groups`")
        if not (is_owner or EVERYONE in group.allow_from or sender.id in group.allow_from):
            return Verdict(False, "the sender is not in this group's allow_from")
        return Verdict(True, "allowed group", is_owner)
    if access.dm_policy == "disabled":
        return Verdict(False, "dm_policy is disabled")
    if is_owner:
        return Verdict(True, "owner", is_owner)
    if access.dm_policy == "open":
        return Verdict(True, "open to everyone")
    if sender.id in access.allow_from:
        return Verdict(True, "in allow_from")
    if access.dm_policy == "allowlist":
        return Verdict(False, "the sender is not in allow_from")
    if standing == "approved":
        return Verdict(True, "paired")
    return Verdict(False, "the sender is not paired", may_pair=True)


def needs_mention(access: AccessSettings, message: InboundMessage, chat_ids: Sequence[str]) -> bool:
    """Whether this is a group message that was not meant for the bot."""
    if not message.is_group or message.was_mentioned:
        return False
    return (_group_rules(access, chat_ids) or _DEFAULT_GROUP).require_mention


def may_overhear(
    access: AccessSettings, message: InboundMessage, standing: Standing | None, chat_ids: Sequence[str]
) -> bool:
    """Whether a group message may be shown as context. A bot gets no answer, but people may ask about its words."""
    as_person = replace(message, sender=replace(message.sender, is_bot=False))
    return message.is_group and judge(access, as_person, standing, chat_ids).allowed


def context_size(access: AccessSettings, chat_ids: Sequence[str]) -> int:
    group = _group_rules(access, chat_ids) or _DEFAULT_GROUP
    return access.group_context if group.context is None else group.context


def admits_group(access: AccessSettings, chat_ids: Sequence[str]) -> bool:
    return access.group_policy != "disabled" and _group_rules(access, chat_ids) is not None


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


def _group_rules(access: AccessSettings, chat_ids: Sequence[str]) -> GroupSettings | None:
    for chat_id in chat_ids:
        if chat_id in access.groups:
            return access.groups[chat_id]
    return access.groups.get(EVERYONE, _DEFAULT_GROUP) if access.group_policy == "open" else None
