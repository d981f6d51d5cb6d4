"""Gathers the ids that an account's settings name, for `doctor` to check against the platform."""

from ....hooks.channel import NamedIds
from ...config import Config
from ...config.resolved import AccountConfig
from ...config.schema import MAIN
from ...inbound.accounts.groups import Groups


def named_ids(config: Config, account: AccountConfig, groups: Groups) -> NamedIds:
    access, at, prefix = account.settings, account.at, f"{account.key}:"
    rules = {f"{at}.groups.{place}": rule for place, rule in access.groups.items()}
    rules[f"{at}.group_defaults"] = access.group_defaults
    people = {f"{at}.owners": access.owners}
    people |= {f"{key}.staff": rule.staff for key, rule in rules.items()}
    roles = {f"{key}.roles": rule.roles for key, rule in rules.items()}
    roles |= {f"{key}.staff_roles": rule.staff_roles for key, rule in rules.items()}
    served = {
        route.removeprefix(prefix).partition(":thread:")[0]: "agent" if name == MAIN else f"agents.{name}"
        for name, agent in config.agents.items()
        for route in agent.serves
        if route.startswith(prefix)
    }
    return NamedIds(
        groups=dict.fromkeys(groups.admitted_ids(), f"{at}.groups"),
        chats={id: f"{key}.serves" for id, key in served.items()},
        roles={id: key for key, ids in roles.items() for id in ids},
        people={id: key for key, ids in people.items() for id in ids},
    )
