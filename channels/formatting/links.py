"""Which addresses may hide behind a label. Any other is written out."""

import re

MAX_URL = 2048
_ORDINARY = re.compile(r"(?:https?://|mailto:)\S+", re.I)
_PUBLIC = re.compile(r"https?://(?:[\w-]+\.)+(?:[^\W\d_][\w-]+|\d{1,3})(?::[1-9]\d{0,3})?(?:[/?#]\S*)?", re.I)


def is_ordinary_link(url: str) -> bool:
    """Other schemes can run a script, or act inside an app."""
    return len(url) <= MAX_URL and bool(_ORDINARY.fullmatch(url))


def is_dotted_web_link(url: str) -> bool:
    """For platforms that refuse a link to a host without a dot."""
    return len(url) <= MAX_URL and bool(_PUBLIC.fullmatch(url))
