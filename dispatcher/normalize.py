"""Turns what a producer hands over into a payload that is fit to show, or says why there is none."""

import re
from typing import NamedTuple

from msgspec.structs import replace

from ..hooks.messages import ReplyPayload
from .options import Options, SkipReason
from .payloads import as_payload
from .visible import visible_text

_VARIABLE = re.compile(r"\{([A-Za-z][\w.]*)\}")
_PREFIX_FIELDS = {
    "model": "model",
    "modelfull": "model_full",
    "provider": "provider",
    "thinkinglevel": "thinking_level",
    "think": "thinking_level",
    "identity.name": "identity_name",
    "identityname": "identity_name",
}


class Cleaned(NamedTuple):
    payload: ReplyPayload
    skip: SkipReason | None
    had_heartbeat: bool


def clean(payload: ReplyPayload) -> Cleaned:
    """Remove what must stay hidden. A payload with media or buttons goes on without its text."""
    if payload.presentation and payload.presentation.plain and (payload.text or "").strip():
        return Cleaned(payload, None, False)  # it may quote a stranger, who must not get to hide part of it
    visible = visible_text(payload.text or "")
    has_more = (
        payload.media or payload.channel_data or (payload.presentation and payload.presentation.buttons)
    )
    if payload.text and visible.text != payload.text:
        payload = replace(payload, text=visible.text)
    return Cleaned(payload, None if has_more else visible.skip, visible.had_heartbeat)


def decorate(payload: ReplyPayload, options: Options) -> ReplyPayload | None:
    """Apply the transform, which may drop the payload, and then the prefix."""
    if transform := options.get("transform_reply_payload"):
        if (transformed := transform(payload)) is None:
            return None
        payload = as_payload(transformed)
    if (template := options.get("response_prefix")) and payload.text:
        context = options.get("response_prefix_context") or {}
        values = context() if callable(context) else context
        prefix = _VARIABLE.sub(lambda m: values.get(_PREFIX_FIELDS.get(m[1].lower(), "")) or m[0], template)
        if not payload.text.startswith(prefix):
            # On the prefix's line, a fence or a table would no longer be read as one.
            gap = "\n" if payload.text.startswith(("```", "~~~", "|")) else " "
            payload = replace(payload, text=prefix + gap + payload.text)
    return payload
