"""Who waits to be let in, and who has been."""

import asyncio

from ....hooks.pairing import Person
from ...admin import decisions
from ...agent.risks import action_of
from ...runtime.errors import OperatorError
from ..formats import span
from ..request import BY, MAX_ROWS, ROWS, Context, Flash, PageRequest


async def pairing(request: PageRequest) -> Context:
    store, access, wanted = request.host.store, request.host.config.access, request.text("find")
    pending, audit = await asyncio.gather(request.operator.pairing.pending(), store.pairing.audit_log(ROWS))
    configured = [
        (Person(*account, id), standing)
        for account, rules in access.items()
        for standing, ids in (("owner", rules.owners), ("approved", rules.allow_from))
        for id in ids
    ]
    if wanted:
        named = [each.person for each in await request.operator.people.matching(wanted, MAX_ROWS)]
        members = await store.pairing.members_among(named)
        configured = [each for each in configured if each[0] in named]
    else:
        members = await store.pairing.latest_members(ROWS + 1)
    standings = await store.pairing.standings([person for person, _ in configured])
    return {
        "pending": pending,
        "undelivered": await decisions.undelivered_codes(request.operator, pending),
        "members": members,
        "rows": ROWS,
        "configured": [
            (person.key, standing)
            for person, standing in configured
            if standing == "owner" or standings.get(person) != "blocked"
        ],
        "invitable": [":".join(account) for account, rules in access.items() if rules.dm_policy == "pairing"],
        "audit": audit,
        "groups": await request.operator.groups.groups(),
        "permissions": [(each, str(action_of(each))) for each in await request.operator.permissions()],
    }


async def approve(request: PageRequest) -> Flash:
    who, pairing = request.text("who"), request.operator.pairing
    # From a page that is out of date, it would lift a block that someone has set since.
    if request.text("as_request") and who not in {each.person.key for each in await pairing.pending()}:
        raise OperatorError(
            "that request was decided, or is over an hour old. Approving their id still works"
        )
    return Flash(await decisions.approve(request.operator, who, BY))


async def deny(request: PageRequest) -> Flash:
    return Flash(f"Denied {(await request.operator.pairing.deny(request.text('who'), by=BY)).key}.")


async def block(request: PageRequest) -> Flash:
    return Flash(f"Blocked {(await request.operator.pairing.block(request.text('who'), by=BY)).key}.")


async def unblock(request: PageRequest) -> Flash:
    return Flash(await decisions.unblock(request.operator, request.text("who"), BY))


async def revoke(request: PageRequest) -> Flash:
    person = await request.operator.pairing.revoke(request.text("who"), by=BY)
    return Flash(f"{person.key} is a stranger again.")


async def allow_group(request: PageRequest) -> Flash:
    group = await request.operator.groups.allow(request.text("group"), by=BY)
    return Flash(f"The bot now answers in {group.name or group.key}.")


async def leave_group(request: PageRequest) -> Flash:
    group = await request.operator.groups.leave(request.text("group"), by=BY)
    return Flash(f"The bot is silent in {group.name or group.key}, and is about to leave it.")


async def revoke_permission(request: PageRequest) -> Flash:
    await request.operator.revoke_permissions(request.text("permission"))
    return Flash("From now on the bot asks first.")


async def invite(request: PageRequest) -> Flash:
    channel, _, account_id = request.text("account").partition(":")
    hours = request.number("hours", 24)
    made = await request.operator.pairing.invite(channel, account_id, by=BY, hours=hours)
    route = request.host.routes.get(channel, account_id)
    link = route.channel.invite_link(made.code) if route else None
    how = "open this link" if link else "send this to the bot"
    text = f"For {span(hours * 3600)}, the first person to {how} is let in. It is shown only once."
    return Flash(text, link or made.code)


PAGES = [pairing]
ACTIONS = [approve, deny, block, unblock, revoke, allow_group, leave_group, revoke_permission, invite]
