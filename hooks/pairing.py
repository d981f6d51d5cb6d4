"""Pairing requests and decisions, as plugins see them."""

from collections.abc import Iterable, Sequence
from typing import Literal, Protocol

from .messages import Conversation, Record

Standing = Literal["approved", "owner", "blocked"]


class PairingError(Exception):
    """A decision that cannot be made. The message is fit to show to an owner."""


class Person(Record, frozen=True):
    """A sender on one bot account. Access is granted to exactly this."""

    channel: str
    account_id: str
    sender_id: str

    @property
    def key(self) -> str:
        return f"{self.channel}:{self.account_id}:{self.sender_id}"


class PairingRequest(Record, frozen=True):
    person: Person
    code: str
    """A live credential. Pass it in `hidden` when you send it."""
    conversation: Conversation
    expires: float
    name: str | None = None
    """Chosen by the stranger: show it as plain text."""
    language: str = "en"
    """In which they are told of the decision."""


class Member(Record, frozen=True):
    person: Person
    standing: Standing
    by: str
    at: float
    name: str | None = None
    was: Standing | None = None
    """For someone blocked, the standing that `unblock` gives back."""


class Invite(Record, frozen=True):
    code: str
    expires: float


class PairingApi(Protocol):
    """`who` is a pending code, a sender id, or `channel:account:id`. `by` goes into the audit log."""

    async def pending(self) -> list[PairingRequest]: ...

    async def members(self) -> list[Member]: ...

    async def owners(self) -> list[Person]:
        """Those named in the config, and those who used a claim code."""
        ...

    async def full_accounts(self) -> list[str]:
        """Each `channel:account` with so many requests pending that new senders get no code."""
        ...

    async def approve(self, who: str, *, by: str) -> Person: ...

    async def deny(self, who: str, *, by: str) -> Person:
        """The sender can apply again once the request would have expired."""
        ...

    async def block(self, who: str, *, by: str) -> Person: ...

    async def unblock(self, who: str, *, by: str) -> Person:
        """Give back the standing that they had before the block."""
        ...

    async def revoke(self, who: str, *, by: str) -> Person:
        """Make the sender a stranger again. It never lifts a block."""
        ...

    async def invite(self, channel: str, account_id: str, *, by: str, hours: float = 24) -> Invite:
        """A code that approves the first person to send it to that account."""
        ...


def could_be_id(who: str, known_ids: Iterable[str]) -> bool:
    """Whether `who` could be the id of someone who never wrote, going by the account's other ids.

    Letters and digits alone never do, unless all digits: a dead or mistyped code must not pass for an id.
    """
    if all(id.isdigit() for id in known_ids):
        return who.isascii() and who.isdigit()
    return not who.isalnum() and len(who.split()) == 1


def deciders(subject: Person | Conversation, owners: Sequence[Person]) -> Sequence[Person]:
    """The owners of its account or, while that has none, all owners."""
    return [o for o in owners if (o.channel, o.account_id) == (subject.channel, subject.account_id)] or owners
