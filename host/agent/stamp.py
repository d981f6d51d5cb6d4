"""The line that tells the model when and where a message was written, and by whom.

It is stored with its message and never changes. A clock in the system prompt would spoil the cached prefix.
"""

import functools
import re
import time
from datetime import datetime
from zoneinfo import ZoneInfo

from ...hooks.language import Text, _
from ..runtime.text import one_line_name
from .request import TurnRequest

LATE_SECONDS = 120
STAMP = re.compile(r"^\[Sent \w+day \d{4}-\d\d-\d\d [^\n]*\](?:\n|\Z)", re.MULTILINE)

_WEEKDAYS = (
    _("Monday"),
    _("Tuesday"),
    _("Wednesday"),
    _("Thursday"),
    _("Friday"),
    _("Saturday"),
    _("Sunday"),
)


def moment(seconds: float, zone: str) -> str:
    return _minute(seconds // 60, zone)


@functools.lru_cache(maxsize=64)
def _minute(number: float, zone: str) -> str:
    return " ".join(weekday_and_time(number * 60, zone))


def weekday_and_time(seconds: float, zone: str) -> tuple[Text, str]:
    local = datetime.fromtimestamp(seconds, ZoneInfo(zone))
    return _WEEKDAYS[local.weekday()], f"{local.date()} {local.hour:02}:{local.minute:02} {zone}"


def stamp_of(request: TurnRequest, zone: str) -> str:
    message = request.message
    now = time.time()
    sent = max(0, min(now, message.timestamp or now))
    parts = [moment(sent, zone)]
    if now - sent > LATE_SECONDS:
        parts.append(f"it is now {moment(now, zone)}")
    place = f"{message.conversation.channel.capitalize()} {'group' if message.is_group else 'direct'} chat"
    parts.append(f'{place} "{one_line_name(message.chat_name)}"' if message.chat_name else place)
    if request.background is None:
        sender = message.sender
        handle = f" (@{one_line_name(sender.username)})" if sender.username else ""
        parts.append(f"from {one_line_name(sender.name or sender.username or sender.id)}{handle}")
    if message.bot_name:
        parts.append(f"{one_line_name(message.bot_name)} is you")
    return f"[Sent {'; '.join(parts)}]"
