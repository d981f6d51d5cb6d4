"""Refuses settings that no message could ever match, since nothing else would say so."""

import re
from collections.abc import Iterator, Mapping

from ...pairing.settings import EVERYONE, GroupSettings
from .errors import did_you_mean
from .schema import MAIN, AccountSettings, FileSettings

Problem = tuple[str, str]
"""The key, and what is wrong with it."""

_NUMBER = "[1-9][0-9]*"
_NUMBERED = ("telegram", "discord")
_WITHOUT_ROLES = ("matrix", "terminal")
_ONE_ID = "must be one id, in digits. `replylane trace` shows a message's sender and chat."
_PLACES = {
    "telegram": re.compile(rf"-?{_NUMBER}(:thread:{_NUMBER})?"),
    "discord": re.compile(rf"{_NUMBER}(:thread:{_NUMBER})?"),
}


def group_problem(channel: str, place: str) -> str | None:
    """Why this cannot be a key of `groups`."""
    problem = _place_problem(channel, place)
    if channel == "telegram" and not problem and not place.startswith("-"):
        return "a Telegram group's id begins with a minus. For a topic, write GROUP_ID:thread:TOPIC_ID."
    return problem


def problems_in_account(channel: str, access: AccountSettings, settings: FileSettings) -> Iterator[Problem]:
    rules = {"group_defaults": access.group_defaults}
    for place, rule in access.groups.items():
        rules[f"groups.{place}"] = rule
        if place != EVERYONE and (problem := group_problem(channel, place)):
            yield f"groups.{place}", problem
    yield from _sender_problems(channel, "owners", access.owners)
    yield from _sender_problems(channel, "allow_from", access.allow_from)
    for at, rule in rules.items():
        yield from ((f"{at}.{key}", problem) for key, problem in _rule_problems(channel, rule, settings))


def problems_in_routes(
    settings: FileSettings, accounts: Mapping[tuple[str, str], object]
) -> Iterator[Problem]:
    known = {"terminal", *settings.channels, *map(":".join, accounts)}
    served: dict[str, str] = {}
    for name, agent in ({MAIN: settings.agent} | settings.agents).items():
        at = "agent.serves" if name == MAIN else f"agents.{name}.serves"
        for route in agent.serves:
            parts = route.split(":", 2)
            if (account := ":".join(parts[:2])) not in known:
                yield at, f'there is no "{account}". {did_you_mean(account, known)}'
            if parts[2:] and (problem := _place_problem(parts[0], parts[2])):
                yield at, f'the last part of "{route}" {problem}'
            if served.setdefault(route, name) != name:
                yield at, f'the agent {served[route]} serves "{route}" too, and only one can'
    for name, peers in settings.session.identity_links.items():
        for peer in peers:
            channel, _, id = peer.partition(":")
            if channel.lower() in _NUMBERED and not (channel.islower() and re.fullmatch(f"-?{_NUMBER}", id)):
                yield f"session.identity_links.{name}", f'write "{peer}" as {channel.lower()}:ID, in digits'


def _place_problem(channel: str, place: str) -> str | None:
    if channel == "telegram" and place.endswith(":thread:1"):
        return "names the General topic, which has no id. The group's own rule covers it."
    if channel not in _PLACES or _PLACES[channel].fullmatch(place):
        return None
    if found := re.fullmatch(rf"(-?{_NUMBER})\D+({_NUMBER})", place):
        return f"names a topic or thread, which is written {found[1]}:thread:{found[2]}"
    return _ONE_ID


def _sender_problems(channel: str, key: str, ids: tuple[str, ...]) -> Iterator[Problem]:
    for index, id in enumerate(ids if channel in _NUMBERED else ()):
        if not re.fullmatch(rf"\*|-?{_NUMBER}", id):
            yield f"{key}.{index}", _ONE_ID


def _rule_problems(channel: str, rule: GroupSettings, settings: FileSettings) -> Iterator[Problem]:
    yield from _sender_problems(channel, "allow_from", rule.allow_from)
    yield from _sender_problems(channel, "staff", rule.staff)
    if EVERYONE in rule.staff:
        yield "staff", 'cannot hold "*": list sender ids'
    for key, roles in (("roles", rule.roles), ("staff_roles", rule.staff_roles)):
        if roles and channel in _WITHOUT_ROLES:
            yield key, "this channel has no roles. List sender ids under allow_from or staff."
        if channel == "telegram" and set(roles) - {"admin"}:
            yield key, 'Telegram has only the role "admin". List sender ids under allow_from or staff.'
        if channel == "discord" and not all(re.fullmatch(_NUMBER, role) for role in roles):
            yield key, "must be role ids, in digits. `replylane doctor` lists each server's roles."
    if rule.agent is not None and rule.agent not in (agents := [MAIN, *settings.agents]):
        yield "agent", f'there is no agent "{rule.agent}". {did_you_mean(rule.agent, agents)}'
