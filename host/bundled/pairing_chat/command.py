"""`/pairing`, and the buttons under a notice."""

import asyncio
import re

from ....hooks import (
    Invocation,
    PairingError,
    Person,
    PluginApi,
    ReplyPayload,
    could_be_id,
    deciders,
)
from ....hooks.language import _, either, join, text_of_error
from .common import USAGE, full, handle_of, named, plain

PAGE_LINES = 30
DONE = {
    "approve": _("Approved"),
    "deny": _("Denied"),
    "block": _("Blocked"),
    "unblock": _("Unblocked"),
    "revoke": _("Revoked"),
}
STANDINGS = {"approved": _("approved"), "owner": _("owner"), "blocked": _("blocked")}
DMS_ONLY = _("Pairing works in a direct chat with me only.")


class OwnerCall:
    """One command or button press of an owner's."""

    def __init__(self, api: PluginApi, call: Invocation) -> None:
        self._api = api
        self._call = call
        self._me = Person(call.conversation.channel, call.conversation.account_id, call.message.sender.id)

    async def answer(self, *words: str) -> ReplyPayload | None:
        if self._call.message.is_group:
            return plain(DMS_ONLY)
        try:
            match [*map(str.lower, words[:1]), *words[1:]]:
                case [] | ["list"]:
                    return await self._list(1)
                case [page] if page.isdecimal() and len(page) < 10:
                    return await self._list(max(1, int(page)))
                case ["invite"]:
                    return await self._invite(24)
                case ["invite", hours] if hours.replace(".", "", 1).isdecimal():
                    return await self._invite(float(hours))
                case [verb, who] if verb in DONE:
                    person, name = await self._find(who)
                    await getattr(self._api.pairing, verb)(person.key, by=self._me.key)
                    return plain(join(" ", [DONE[verb], named(person, name)]))
                case _:
                    return plain(USAGE)
        except PairingError as error:
            return plain(_("Not done: {cause}.", cause=text_of_error(error)))

    async def _find(self, who: str) -> tuple[Person, str | None]:
        """The one person that `who` stands for, among those whom this owner decides on, and their name."""
        found, owners = await self._matches(who), await self._api.pairing.owners()
        if not (mine := [person for person in found if self._me in deciders(person, owners)]):
            raise PairingError(_("that account has owners of its own"))
        if len(mine) > 1:
            raise PairingError(_("say which one: {people}", people=either(person.key for person in mine)))
        return mine[0], found[mine[0]]

    async def _matches(self, who: str) -> dict[Person, str | None]:
        """`who` is a code, a button's handle, a sender id or channel:account:id."""
        pending, members = await asyncio.gather(self._api.pairing.pending(), self._api.pairing.members())
        if found := {e.person: e.name for e in pending if who.upper() == e.code or who == handle_of(e)}:
            return found
        if who.startswith("#"):
            raise PairingError(
                _(
                    "that request was decided, or is over an hour old. /pairing approve, with their id, still works"
                )
            )
        known = (*pending, *members)
        if found := {e.person: e.name for e in known if who in (e.person.sender_id, e.person.key)}:
            return found
        if re.match(r"\w[\w-]*:[^:]+:.", who):  # an id may hold colons too, but starts with a sign such as @
            return {Person(*who.split(":", 2)): None}
        if could_be_id(who, [self._me.sender_id]):
            return {Person(self._me.channel, self._me.account_id, who): None}
        raise PairingError(
            _(
                "{who} is neither an id nor a pending code: it may be mistyped, used, or over an hour old",
                who=who[:100],
            )
        )

    async def _list(self, page: int) -> None:
        desk = self._api.pairing
        owners, pending, members = await asyncio.gather(desk.owners(), desk.pending(), desk.members())
        pending = [each for each in reversed(pending) if self._me in deciders(each.person, owners)]
        members = [each for each in reversed(members) if self._me in deciders(each.person, owners)]
        start = (page - 1) * PAGE_LINES
        shown = slice(start, start + PAGE_LINES)
        lines: list[str] = [
            join(": ", [_("Waiting"), str(len(pending))]),
            *(f"{each.code} {named(each.person, each.name)}" for each in pending[shown]),
            "",
            join(": ", [_("People"), str(len(members))]),
            *(
                _(
                    "{standing}, by {by}: {person}",
                    standing=STANDINGS[each.standing],
                    by=each.by,
                    person=named(each.person, each.name),
                )
                for each in members[shown]
            ),
            "",
        ]
        if max(len(pending), len(members)) > start + PAGE_LINES:
            lines.append(_("More: /pairing {page}", page=page + 1))
        lines += map(full, await desk.full_accounts())
        hidden = [each.code for each in pending[shown]]
        await self._api.send(self._call.conversation, plain(*lines, USAGE), hidden=hidden, in_history=False)

    async def _invite(self, hours: float) -> None:
        account = self._me.channel, self._me.account_id
        invite = await self._api.pairing.invite(*account, by=self._me.key, hours=hours)
        link = self._api.invite_link(*account, invite.code)
        payload = plain(
            _(
                "For {hours:g} hours, the first person to open this link is let in:\n{link}",
                hours=hours,
                link=link,
            )
            if link
            else _(
                "For {hours:g} hours, the first person to send me this is let in:\n{code}",
                hours=hours,
                code=invite.code,
            )
        )
        await self._api.send(self._call.conversation, payload, hidden=[invite.code])
