"""Looks up a sender's roles where their message does not carry them."""

import asyncio
import logging
from collections.abc import Sequence

import tenacity
from msgspec.structs import replace

from ...hooks.channel import NotSent
from ...hooks.messages import InboundMessage
from ...pairing import GroupSettings
from .accounts.routes import AccountRoute

log = logging.getLogger("replylane.pairing")

LOOKUP_SECONDS = 10


async def with_roles(
    route: AccountRoute, message: InboundMessage, rule: GroupSettings | None, patience: float = 0
) -> InboundMessage:
    """Only where access depends on them. If the platform does not say within `patience` seconds, there are none."""
    sender, chat = message.sender, route.address(message.conversation)
    if not message.is_group:
        servers = set(route.groups.listed_roles().values())
    else:
        servers = {route.groups.outermost(chat.chat_id)} if rule and rule.may_name_roles else set[str]()
    if not servers:
        return message

    async def ask() -> Sequence[str]:
        async with asyncio.timeout(LOOKUP_SECONDS):
            return [role for each in servers for role in await route.channel.roles_of(each, sender.id)]

    try:
        roles: Sequence[str] = await tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type((NotSent, ConnectionError, TimeoutError)),
            stop=tenacity.stop_after_delay(patience),
            wait=tenacity.wait_exponential(0.25, max=30),
            reraise=True,
        )(ask)
    except Exception as error:
        log.warning("the roles of %s in %s cannot be read: %r", sender.id, chat.key, error)
        return message
    return replace(message, sender=replace(sender, role_ids=tuple(roles))) if roles else message
