"""What the notices and the command share: who decides, and how a request is named."""

import hashlib
import json

from ....hooks import (
    PairingRequest,
    Person,
    Presentation,
    ReplyPayload,
)
from ....hooks.language import Text, _, join

USAGE = _(
    "/pairing [PAGE] – list requests and people\n"
    "/pairing approve, deny, block, unblock or revoke, then a code or an id\n"
    "/pairing invite [HOURS] – let one person in"
)


def full(account: str) -> Text:
    return _(
        "{account} is full, so new senders get no code. Approve their id, or send them an invite.",
        account=account,
    )


def handle_of(request: PairingRequest) -> str:
    """Names one request in buttons and state, and gives nothing of its code away."""
    return "#" + hashlib.sha256(f"{request.person.key} {request.expires}".encode()).hexdigest()[:20]


def named(person: Person, name: str | None) -> str:
    """The name comes last and in quotes, so that it cannot pass for an id or a code."""
    return f"{person.key} {json.dumps(name, ensure_ascii=False)}" if name else person.key


def plain(*lines: str) -> ReplyPayload:
    return ReplyPayload(join("\n", lines), presentation=Presentation(plain=True))
