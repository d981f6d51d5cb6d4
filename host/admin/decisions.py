"""Decisions on who may talk, each with a sentence on what it has really done."""

from ...hooks.pairing import PairingRequest
from .operator import Operator

MAX_LOOKED_AT = 1000


async def approve(operator: Operator, who: str, by: str) -> str:
    waiting = {request.person for request in await operator.pairing.pending()}
    person = await operator.pairing.approve(who, by=by)
    if person in waiting or await operator.store.pairing.direct_chat(person):
        return f"Approved {person.key}."
    return f"Approved {person.key}. They have not written to the bot yet, so it cannot tell them."


async def unblock(operator: Operator, who: str, by: str) -> str:
    person = await operator.pairing.unblock(who, by=by)
    member = await operator.store.pairing.member(person)
    return f"Unblocked {person.key}." + (f" They are {member.standing} again." if member else "")


async def undelivered_codes(operator: Operator, requests: list[PairingRequest]) -> dict[str, str]:
    """Why a request's code has not reached its sender, by the sender's key."""
    reasons = {
        row.message.to: row.progress.reason
        for state in (("held", "queued") if requests else ())
        for row in await operator.store.outbox.rows(state, MAX_LOOKED_AT)
        if row.message.hidden
    }
    return {each.person.key: why for each in requests if (why := reasons.get(each.conversation))}
