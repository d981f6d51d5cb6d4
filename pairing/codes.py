"""Codes that people read and type, and the throttle on guessing them."""

import hashlib
import re
import secrets
from collections import OrderedDict

ALPHABET = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"
REQUEST_LENGTH = 8
TICKET_LENGTH = 16  # strangers can try these, and from many accounts

_TICKET = re.compile(rf"\s*(?:[^\w\s](?:start|claim)\s+)?([{ALPHABET}]{{{TICKET_LENGTH}}})\s*", re.IGNORECASE)


def new_code(length: int) -> str:
    code = "".join(ALPHABET[byte % len(ALPHABET)] for byte in secrets.token_bytes(length))
    return new_code(length) if code.isdigit() else code  # digits alone would read as a sender id


def could_be_code(text: str) -> bool:
    return len(text) == REQUEST_LENGTH and text.isalnum() and not text.isdigit()


def ticket_in(text: str) -> str | None:
    match = _TICKET.fullmatch(text)
    return match[1].upper() if match else None


def digest(code: str) -> str:
    return hashlib.sha256(code.encode()).hexdigest()


class Throttle:
    """Counts wrong codes for each guesser alone, so that nobody can lock someone else out."""

    TRIES = 5
    SECONDS = 600
    REMEMBERED = 10_000

    def __init__(self) -> None:
        self._failures: OrderedDict[str, tuple[float, int]] = OrderedDict()

    def allows(self, guesser: str, now: float) -> bool:
        since, count = self._failures.get(guesser, (now, 0))
        return count < self.TRIES or now - since > self.SECONDS

    def failed(self, guesser: str, now: float) -> None:
        since, count = self._failures.get(guesser, (now, 0))
        self._failures[guesser] = (now, 1) if now - since > self.SECONDS else (since, count + 1)
        if len(self._failures) > self.REMEMBERED:
            self._failures.popitem(last=False)

    def succeeded(self, guesser: str) -> None:
        self._failures.pop(guesser, None)
