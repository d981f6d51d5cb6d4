"""Accepts a payload in any of the forms that plugins may give."""

import msgspec

from ..hooks.dispatch import PayloadLike, payload_fields
from ..hooks.messages import ReplyPayload


class Notice(ReplyPayload, frozen=True):
    """The host's own fixed words. They hold nobody's text, so they still go out when a guard fails on them."""


def as_payload(value: PayloadLike) -> ReplyPayload:
    """Raises `TypeError` here, in the caller, for what would otherwise fail later in the lane."""
    try:
        if isinstance(value, str):
            value.encode()
            return ReplyPayload(value)
        return msgspec.json.decode(msgspec.json.encode(payload_fields(value)), type=ReplyPayload)
    except (msgspec.ValidationError, TypeError, UnicodeError) as error:
        raise TypeError(f"not a reply payload: {error}") from None
