"""Who may talk to the bot: policies, pairing codes, invites and owners."""

from .desk import MAX_PENDING, Desk, full_accounts, person_of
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
    "full_accounts",
    "judge",
    "needs_mention",
    "person_of",
]
