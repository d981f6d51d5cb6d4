"""A plugin's handle on a message that it sent."""

from collections.abc import Sequence
from typing import Literal, Protocol

from .dispatch import PayloadLike
from .messages import Record


class SendOutcome(Record, frozen=True):
    status: Literal["delivered", "cancelled", "replaced", "held", "failed", "pending"]
    """`cancelled`: a stage, a hook or the operator dropped it, or it was empty.
    `replaced`: a later edit or deletion made it needless. `held`: it is in `replylane outbox list`.
    `failed`: the platform refused the change, or the channel cannot make it."""
    message_ids: tuple[str, ...] = ()
    """The platform's, one for each chunk."""
    reason: str | None = None


class Sending(Protocol):
    """A message, an edit, a deletion or a reaction that is stored in its conversation's lane."""

    async def outcome(self, seconds: float = 60) -> SendOutcome:
        """Wait until it has left the lane, on whichever host. `pending` if that takes longer."""
        ...


class SentMessage(Sending, Protocol):
    """Its changes are stored, and follow it in the lane, so there is no need to wait for it first."""

    @property
    def id(self) -> str:
        """For `api.message(id)`, until 30 days after the last edit."""
        ...

    async def edit(self, payload: PayloadLike, *, hidden: Sequence[str] = ()) -> Sending:
        """Replace its text and buttons. The payload passes the stages and send hooks.

        Files cannot be edited. If the message never went out, the edit is sent in its place.
        """
        ...

    async def delete(self) -> Sending: ...

    async def react(self, emoji: str, *, remove: bool = False) -> Sending: ...
