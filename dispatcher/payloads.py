"""Accepts a payload in any of the forms that plugins may give."""

from collections.abc import Callable

import msgspec

from ..hooks.dispatch import PayloadLike, payload_fields
from ..hooks.language import ENGLISH, Text, translate
from ..hooks.messages import ReplyPayload


class Notice(ReplyPayload, frozen=True):
    """The host's own fixed words. They hold nobody's text, so they still go out when a guard fails on them."""


def as_payload(
    value: PayloadLike, language: str = ENGLISH, spell: Callable[[str], str] = str
) -> ReplyPayload:
    """The host's own words in it are put into `language`, and their commands through `spell`.

    Raises `TypeError` here, in the caller, for what would otherwise fail later in the lane.
    """

    def translated(part: object) -> str:
        if not isinstance(part, Text):
            raise TypeError(f"Encoding objects of type {type(part).__name__} is unsupported")
        return translate(part, language, spell)

    try:
        if isinstance(value, str):
            value.encode()
            return ReplyPayload(translate(value, language, spell))
        encoded = msgspec.json.encode(payload_fields(value), enc_hook=translated)
        return msgspec.json.decode(encoded, type=ReplyPayload)
    except (msgspec.ValidationError, TypeError, UnicodeError) as error:
        raise TypeError(f"not a reply payload: {error}") from None
