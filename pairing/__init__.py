"""Who may talk to the bot: policies, pairing codes, invites and owners."""

from .policy import UNKNOWN_GROUP, Verdict, context_size, judge, may_overhear, named_people, needs_mention
from .records import AuditEntry, PairingStore, Ticket
from .rules import GroupRules
from .service import MAX_PENDING, PairingService, full_accounts, owners_in, person_of
from .settings import AccessSettings, GroupSettings

__all__ = [
    "MAX_PENDING",
    "UNKNOWN_GROUP",
    "AccessSettings",
    "AuditEntry",
    "GroupRules",
    "GroupSettings",
    "PairingService",
    "PairingStore",
    "Ticket",
    "Verdict",
    "context_size",
    "full_accounts",
    "judge",
    "may_overhear",
    "named_people",
    "needs_mention",
    "owners_in",
    "person_of",
]
