"""Knows each group's administrators, which are all that Telegram has in place of roles."""

import time
from collections.abc import Set

from ...hooks.channel import NotSent, Refused
from .api import TelegramClient
from .errors import Uncertain

ADMIN = "admin"
FRESH_SECONDS = 60
MAX_GROUPS = 1000
DEADLINE = 5.0


class Administrators:
    """One request a minute for each group, however much is said there."""

    def __init__(self, client: TelegramClient) -> None:
        self._client = client
        self._known: dict[str, tuple[float, Set[str]]] = {}

    async def include(self, chat_id: str, sender_id: str) -> bool:
        if sender_id == chat_id:  # an anonymous administrator writes in the group's own name
            return True
        until, ids = self._known.get(chat_id, (0, frozenset[str]()))
        if time.monotonic() < until:
            return sender_id in ids
        if len(self._known) >= MAX_GROUPS:
            self._known.clear()
        try:
            admins = await self._client.call_unparsed("getChatAdministrators", {"chat_id": chat_id}, DEADLINE)
        except (NotSent, Refused, Uncertain):
            self._known[chat_id] = time.monotonic() + FRESH_SECONDS, ids  # or each message would wait for it
            if not until:
                raise
        else:
            ids = {str(each["user"]["id"]) for each in admins}
            self._known[chat_id] = time.monotonic() + FRESH_SECONDS, ids
        return sender_id in ids
