"""Keeps an @name in a reply from notifying anyone."""

import re
from bisect import bisect_right

from ...hooks.channel import Span

# Telegram finds a mention by this rule, unless it lies in a URL, a link or code.
_URL_OR_MENTION = re.compile(r"\bhttps?://[\w-]+\.[a-z][\w.-]*+/[\w/@.~%?=&#+-]*+|(?<!\w)(@[A-Za-z0-9_]{2,})")


def mention_spans(text: str, spans: list[Span]) -> list[Span]:
    """Code spans over each @name that would notify someone."""
    taken = sorted((span.start, span.end) for span in spans if span.style in ("code", "pre", "link"))
    ends = [end for _, end in taken]
    mentions: list[Span] = []
    for found in _URL_OR_MENTION.finditer(text):
        index = bisect_right(ends, found.start())
        end = min(found.end(), taken[index][0]) if index < len(taken) else found.end()
        if found[1] and found.start() < end:
            mentions.append(Span("code", found.start(), end))
    return mentions
