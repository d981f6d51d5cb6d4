"""Telegram's own rules for a message's styles, links and @names."""

from ...hooks.channel import Span
from ..formatting import Formatting
from ..formatting.links import is_dotted_web_link
from ..formatting.styled import emphasis_around
from . import sending
from .mentions import mention_spans


def _restyle(text: str, spans: list[Span]) -> list[Span]:
    """No @name notifies anyone, and code has no other style over it, which Telegram would not allow."""
    if "@" in text:
        spans = spans + mention_spans(text, spans)
    code = sorted((span.start, span.end) for span in spans if span.style == "code")
    return emphasis_around(code, spans) if code else spans


FORMATTING = Formatting(
    markup="spans",
    max_length=sending.MAX_TEXT,
    unit="utf16",
    max_spans=sending.MAX_ENTITIES,
    max_caption=sending.MAX_CAPTION,
    buttons_per_row=8,
    max_button_rows=12,  # 96 buttons, of the 100 that a message may have
    max_span_bytes=32_000,
    can_link=is_dotted_web_link,  # one link to a host without a dot fails the message, and a tg:// link can ping
    restyle=_restyle,
)
