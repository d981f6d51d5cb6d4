"""Who may talk to the bot: policies, pairing codes, invites and owners."""

from .policy import Verdict, judge, needs_mention
from .records import AuditEntry, PairingStore, Ticket
from .service import MAX_PENDING, PairingService, full_accounts, person_of
from .settings import AccessSettings, GroupSettings

__all__ = [
    "MAX_PENDING",
    "AccessSettings",
    "AuditEntry",
    "GroupSettings",
    "PairingService",
    "PairingStore",
    "Ticket",
    "Verdict",
    "full_accounts",
    "judge",
    "needs_mention",
    "person_of",
]
