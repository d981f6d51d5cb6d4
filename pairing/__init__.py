"""Who may talk to the bot: policies, pairing codes, invites and owners."""

from .desk import MAX_PENDING, Desk, person_of
from .policy import Verdict, judge, needs_mention
from .records import AuditEntry, PairingStore, Ticket
from .settings import AccessSettings, GroupSettings

__all__ = [
    "MAX_PENDING",
    "AccessSettings",
    "AuditEntry",
    "Desk",
    "GroupSettings",
    "PairingStore",
    "Ticket",
    "Verdict",
    "judge",
    "needs_mention",
    "person_of",
]
