"""Tells the model what it cannot do for this sender. Without a tool, it would gladly say that a thing is done."""

import functools
from collections.abc import Container

RULE = (
    "You can do only what your tools do. If asked for more, say that you cannot, and never that it is done."
)

_NEEDS = {
    "cron": "set reminders",
    "memory_save": "keep notes for later",
    "read": "read workspace files",
    "apply_patch": "change files",
    "exec": "run commands",
}


def limits_of(offered: Container[str], of_host: Container[str], may_message_others: bool) -> str:
    """It names only what the host has and withholds, since a plugin's tool may do what the host cannot."""
    withheld = tuple(name for name in _NEEDS if name not in offered and name in of_host)
    return _worded(withheld, may_message_others and "message" in offered)


@functools.cache
def _worded(withheld: tuple[str, ...], may_message_others: bool) -> str:
    lacking = [_NEEDS[name] for name in withheld] + ([] if may_message_others else ["message other people"])
    return f"{RULE} For this sender, in this chat, you cannot: {', '.join(lacking)}." if lacking else RULE
