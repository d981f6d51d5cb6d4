"""What pairing keeps, and the storage that it needs."""

from typing import Literal, Protocol

from ..hooks.messages import Conversation, Record
from ..hooks.pairing import Member, PairingRequest, Person, Standing

Action = Literal[
    "approve",
    "deny",
    "block",
    "unblock",
    "revoke",
    "drop",
    "forget",
    "invite",
    "claim code",
    "allow group",
    "leave group",
    "join",
    "claim",
]


class AuditEntry(Record, frozen=True):
    at: float
    action: Action
    subject: str
    by: str
    name: str | None = None


class Ticket(Record, frozen=True):
    """An invite to one account, or an owner's claim code for any."""

    grants: Standing
    by: str
    expires: float
    account: tuple[str, str] | None = None
    is_for_first_owner: bool = False
    """Each start without an owner shows a new code. All of them end when there is one."""


class PairingStore(Protocol):
    async def member(self, person: Person) -> Member | None: ...

    async def members(self) -> list[Member]: ...

    async def identify(self, given: Person) -> list[Person]:
        """Whom an id or a `@username` means on an account. Nobody, if it is unknown and cannot be an id."""
        ...

    async def direct_chat(self, person: Person) -> tuple[Conversation, str] | None:
        """Where they have written to the bot alone, and their language."""
        ...

    async def pending(self, now: float) -> list[PairingRequest]: ...

    async def open_request(self, request: PairingRequest, limit: int, now: float) -> PairingRequest | str:
        """Store it, unless the sender has one or `limit` are pending on the account.

        Gives the stored request if its sender has yet to be told, else `"pending"`, `"denied"` or `"full"`.
        """
        ...

    async def decide(self, person: Person, member: Member | None, entry: AuditEntry) -> None:
        """In one commit: set or clear the standing, end the sender's request, and add to the audit log."""

    async def deny(self, person: Person, entry: AuditEntry) -> None: ...

    async def add_ticket(self, digest: str, ticket: Ticket, entry: AuditEntry) -> None: ...

    async def ticket(self, digest: str) -> Ticket | None: ...

    async def use_ticket(self, digest: str, by: str) -> bool:
        """True for exactly one `by`, however often it asks."""
        ...
