"""Takes requests and makes decisions. It keeps nothing itself, so every process sees a decision at once."""

import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping

from ..hooks.language import ENGLISH, _, either, translate
from ..hooks.messages import Conversation, InboundMessage
from ..hooks.pairing import Invite, Member, PairingError, PairingRequest, Person, Standing, could_be_id
from .codes import REQUEST_LENGTH, TICKET_LENGTH, Throttle, could_be_code, digest, new_code, ticket_in
from .records import Action, AuditEntry, PairingStore, Ticket
from .settings import AccessSettings

MAX_PENDING = 100
REQUEST_SECONDS = 3600
MAX_INVITE_HOURS = 24 * 30

Accounts = Mapping[tuple[str, str], AccessSettings]


def person_of(message: InboundMessage) -> Person:
    return Person(message.conversation.channel, message.conversation.account_id, message.sender.id)


def full_accounts(pending: Iterable[PairingRequest]) -> list[str]:
    counts = Counter(f"{request.person.channel}:{request.person.account_id}" for request in pending)
    return [account for account, count in counts.items() if count >= MAX_PENDING]


def owners_in(accounts: Accounts, members: Iterable[Member]) -> list[Person]:
    named = [Person(*account, id) for account, access in accounts.items() for id in access.owners]
    claimed = [member.person for member in members if member.standing == "owner"]
    return [p for p in dict.fromkeys(named + claimed) if (p.channel, p.account_id) in accounts]


def _name_of(message: InboundMessage) -> str | None:
    sender = message.sender
    name = " ".join(filter(None, [sender.name, sender.username and f"(@{sender.username})"]))
    return "".join(character for character in name if character.isprintable())[:100] or None


class PairingService:
    def __init__(
        self,
        store: PairingStore,
        accounts: Callable[[], Accounts],
        tell: Callable[[Conversation, str], Awaitable[object]],
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._store = store
        self._accounts = accounts
        self._tell = tell
        self._clock = clock
        self._throttle = Throttle()

    async def request(self, message: InboundMessage, language: str = ENGLISH) -> PairingRequest | str:
        """A stranger's request if they have yet to be told its code, else why there is nothing to tell."""
        now = self._clock()
        request = PairingRequest(
            person_of(message),
            new_code(REQUEST_LENGTH),
            message.conversation,
            now + REQUEST_SECONDS,
            _name_of(message),
            language,
        )
        return await self._store.open_request(request, MAX_PENDING, now)

    async def redeem(self, message: InboundMessage, standing: Standing | None) -> Standing | None:
        """The sender's new standing, if the message is a live invite or claim code."""
        person, now = person_of(message), self._clock()
        if (code := ticket_in(message.text)) is None or not self._throttle.allows(person.key, now):
            return None
        ticket = await self._store.ticket(digest(code))
        account = person.channel, person.account_id
        if ticket is None or ticket.expires < now or ticket.account not in (None, account):
            self._throttle.failed(person.key, now)
            return None
        access = self._accounts().get(account) or AccessSettings()
        if standing == "owner" or person.sender_id in access.owners:
            return "owner"  # an owner who tries their own invite does not use it up
        if standing == ticket.grants:
            return standing
        if ticket.grants == "approved" and access.dm_policy != "pairing":
            return None
        if ticket.is_for_first_owner and await self.has_owner():
            return None
        # After a crash just here the platform offers the message again, and it must still work.
        if not await self._store.use_ticket(digest(code), f"{person.key} {message.event_id}"):
            return None
        self._throttle.succeeded(person.key)
        action = "claim" if ticket.grants == "owner" else "join"
        await self._decide(action, person, ticket.grants, ticket.by, _name_of(message))
        return ticket.grants

    async def pending(self) -> list[PairingRequest]:
        return await self._store.pending(self._clock())

    async def full_accounts(self) -> list[str]:
        return full_accounts(await self.pending())

    async def members(self) -> list[Member]:
        return await self._store.members()

    async def owners(self) -> list[Person]:
        return owners_in(self._accounts(), await self.members())

    async def has_owner(self) -> bool:
        """Whoever sits at the terminal chat does not count: nothing reaches their phone."""
        return any(owner.channel != "terminal" for owner in await self.owners())

    async def approve(self, who: str, *, by: str) -> Person:
        person, request = await self._find(who, by)
        access = self._accounts().get((person.channel, person.account_id))
        if access and access.dm_policy in ("allowlist", "disabled"):
            raise PairingError(
                _('approval has no effect while dm_policy is "{policy}"', policy=access.dm_policy)
            )
        member = await self._store.member(person)
        if member and member.standing != "blocked":
            raise PairingError(_("{person} already has access", person=person.key))
        await self._decide("approve", person, "approved", by, request.name if request else None)
        where = (request.conversation, request.language) if request else await self._store.direct_chat(person)
        if where:
            chat, language = where
            await self._tell(
                chat, translate(_("You are approved. Send your message again to begin."), language)
            )
        return person

    async def deny(self, who: str, *, by: str) -> Person:
        person, request = await self._find(who, by)
        if request is None:
            raise PairingError(_("{person} has no pending request", person=person.key))
        await self._store.deny(person, AuditEntry(self._clock(), "deny", person.key, by, request.name))
        return person

    async def block(self, who: str, *, by: str) -> Person:
        person, request = await self._find(who, by)
        if person in await self.owners():
            raise PairingError(_("{person} is an owner: revoke that first", person=person.key))
        member = await self._store.member(person)
        was = member and (member.was if member.standing == "blocked" else member.standing)
        known = request or member
        await self._decide("block", person, "blocked", by, known.name if known else None, was)
        return person

    async def unblock(self, who: str, *, by: str) -> Person:
        person, _request = await self._find(who, by)
        member = await self._store.member(person)
        if member is None or member.standing != "blocked":
            raise PairingError(_("{person} is not blocked", person=person.key))
        await self._decide("unblock", person, member.was, by, member.name)
        return person

    async def revoke(self, who: str, *, by: str) -> Person:
        person, _request = await self._find(who, by)
        access = self._accounts().get((person.channel, person.account_id))
        member = await self._store.member(person)
        if member and member.standing == "blocked":
            raise PairingError(_("{person} is blocked: unblock lifts that", person=person.key))
        if member:
            await self._decide("revoke", person, None, by, member.name)
        if access and person.sender_id in (*access.owners, *access.allow_from):
            raise PairingError(
                _(
                    "{person} is named in the config: remove the id there to end their access",
                    person=person.key,
                )
            )
        if member is None:
            raise PairingError(_("{person} is neither approved nor blocked", person=person.key))
        return person

    async def invite(self, channel: str, account_id: str, *, by: str, hours: float = 24) -> Invite:
        access = self._accounts().get((channel, account_id))
        if access is None or access.dm_policy != "pairing":
            raise PairingError(
                _('{account} is not an account with dm_policy = "pairing"', account=f"{channel}:{account_id}")
            )
        if not 0 < hours <= MAX_INVITE_HOURS:
            raise PairingError(
                _("an invite lasts more than 0 and at most {hours} hours", hours=MAX_INVITE_HOURS)
            )
        ticket = Ticket("approved", by, self._clock() + hours * 3600, (channel, account_id))
        return await self._issue("invite", f"{channel}:{account_id}", ticket)

    async def claim_code(self, *, by: str, is_for_first_owner: bool = False) -> Invite:
        """A code that makes the first person to send it an owner. Show it on a terminal only."""
        ticket = Ticket("owner", by, self._clock() + REQUEST_SECONDS, None, is_for_first_owner)
        return await self._issue("claim code", "owner", ticket)

    async def _issue(self, action: Action, subject: str, ticket: Ticket) -> Invite:
        code = new_code(TICKET_LENGTH)
        await self._store.add_ticket(
            digest(code), ticket, AuditEntry(self._clock(), action, subject, ticket.by)
        )
        return Invite(code, ticket.expires)

    async def _decide(
        self,
        action: Action,
        person: Person,
        standing: Standing | None,
        by: str,
        name: str | None,
        was: Standing | None = None,
    ) -> None:
        now = self._clock()
        member = Member(person, standing, by, now, name, was) if standing else None
        await self._store.decide(person, member, AuditEntry(now, action, person.key, by, name))

    async def _find(self, who: str, by: str) -> tuple[Person, PairingRequest | None]:
        who, now = who.strip(), self._clock()
        requests = {request.person: request for request in await self.pending()}
        may_guess = self._throttle.allows(by, now)
        people = [person for person, request in requests.items() if may_guess and request.code == who.upper()]
        if people:
            self._throttle.succeeded(by)
        else:
            known = dict.fromkeys([*requests, *(member.person for member in await self.members())])
            named = [person for person in known if who in (person.sender_id, person.key)]
            people = named or await self._identify(who, list(known))
        if not people:
            if could_be_code(who):
                if not may_guess:
                    raise PairingError(_("too many wrong codes: wait ten minutes, or use the sender's id"))
                self._throttle.failed(by, now)
            raise PairingError(
                _(
                    "{who} is neither an id nor a pending code: it may be mistyped, used, or over an hour old",
                    who=who[:100],
                )
            )
        if len(people) > 1:
            raise PairingError(_("say which one: {people}", people=either(person.key for person in people)))
        return people[0], requests.get(people[0])

    async def _identify(self, who: str, known: list[Person]) -> list[Person]:
        """A username is turned into an id now, since only ids count."""
        given = self._unknown(who, known)
        if exact := [each for each in given if self._is_id_despite_its_sign(each, known)]:
            return exact
        if _reads_as_username(who):
            given = [Person(*account, who) for account in self._accounts()]
        people = [person for each in given for person in await self._store.identify(each)]
        if given and not people:
            raise PairingError(_("nobody who has written is known as {who}: use their id", who=who[:100]))
        return people

    def _unknown(self, who: str, known: list[Person]) -> list[Person]:
        """Whom `who` could name among those who never wrote. A dead code must not pass for an id."""
        people: list[Person] = []
        for channel, account_id in self._accounts():
            prefix = f"{channel}:{account_id}:"
            if who.startswith(prefix) and who != prefix:
                return [Person(channel, account_id, who.removeprefix(prefix))]
            person = Person(channel, account_id, who)
            if could_be_id(who, self._ids_beside(person, known)):
                people.append(person)
        return people

    def _is_id_despite_its_sign(self, person: Person, known: list[Person]) -> bool:
        return all(map(_reads_as_username, [person.sender_id, *(self._ids_beside(person, known) or [""])]))

    def _ids_beside(self, person: Person, known: list[Person]) -> list[str]:
        """The ids that its account is known to have."""
        account = person.channel, person.account_id
        ids = [each.sender_id for each in known if (each.channel, each.account_id) == account]
        return [*ids, *self._accounts()[account].owners]


def _reads_as_username(who: str) -> bool:
    return who.startswith("@") and ":" not in who
