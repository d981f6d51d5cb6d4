"""Keeps one bot account within its platform's send limits."""

import asyncio
import time
from collections import OrderedDict, deque

from ..hooks.channel import Pacing, Rate


class _Window:
    """The times of the latest sends. Times in the future are reservations."""

    def __init__(self, rate: Rate) -> None:
        self.seconds = rate.seconds
        self._times: deque[float] = deque([float("-inf")] * rate.count, maxlen=rate.count)

    def opens_at(self, share: float = 1) -> float:
        """When one more send would still leave the window at most `share` full."""
        return self._times[-max(1, int(len(self._times) * share))] + self.seconds

    def take(self, at: float) -> None:
        self._times.append(at)


class _Chat:
    def __init__(self, rates: list[Rate]) -> None:
        self.windows = [_Window(rate) for rate in rates]
        self.paused_until = 0.0
        self.forget_at = 0.0

    def opens_at(self, share: float = 1) -> float:
        return max(self.paused_until, *(window.opens_at(share) for window in self.windows), 0)

    def take(self, now: float) -> None:
        for window in self.windows:
            window.take(now)
            self.forget_at = max(self.forget_at, now + window.seconds)


class Pacer:
    """Replies wait for their turn. Previews never wait, and get only room that replies do not need."""

    PREVIEW_SHARE = 0.6

    def __init__(self, pacing: Pacing) -> None:
        self.hosts = 1
        """How many hosts send for this bot. Each takes an equal part of its limit."""
        self._pacing = pacing
        self._bot = _Window(pacing.bot) if pacing.bot else None
        self._chats: OrderedDict[str, _Chat] = OrderedDict()

    async def wait_turn(self, chat_id: str, is_group: bool) -> None:
        if self._bot is None and chat_id not in self._chats and not self._rates(is_group):
            return
        reserved = False
        while True:
            chat, now = self._chat(chat_id, is_group), time.monotonic()
            opens_at = chat.opens_at()
            if opens_at <= now and not reserved:
                opens_at, reserved = self._reserve_bot(now), True
            if opens_at <= now:
                return chat.take(now)
            await asyncio.sleep(opens_at - now)

    def try_preview(self, chat_id: str, is_group: bool) -> bool:
        chat, now = self._chat(chat_id, is_group), time.monotonic()
        if chat.opens_at(self.PREVIEW_SHARE) > now:
            return False
        if self._bot and self._bot.opens_at(self.PREVIEW_SHARE / self.hosts) > now:
            return False
        self._reserve_bot(now)
        chat.take(now)
        return True

    def pause(self, chat_id: str, is_group: bool, seconds: float) -> None:
        """Obey a 429: nothing at all goes to the chat for this long."""
        chat = self._chat(chat_id, is_group)
        chat.paused_until = max(chat.paused_until, time.monotonic() + seconds)
        chat.forget_at = max(chat.forget_at, chat.paused_until)

    def is_paused(self, chat_id: str) -> bool:
        chat = self._chats.get(chat_id)
        return chat is not None and chat.paused_until > time.monotonic()

    def _reserve_bot(self, now: float) -> float:
        if self._bot is None:
            return now
        at = max(now, self._bot.opens_at(1 / self.hosts))
        self._bot.take(at)
        return at

    def _rates(self, is_group: bool) -> list[Rate]:
        return [rate for rate in (self._pacing.chat, self._pacing.group if is_group else None) if rate]

    def _chat(self, chat_id: str, is_group: bool) -> _Chat:
        if (chat := self._chats.get(chat_id)) is None:
            self._forget_idle()
            chat = self._chats[chat_id] = _Chat(self._rates(is_group))
        return chat

    def _forget_idle(self) -> None:
        """Look at two chats for each new one, so that the table follows the number of active chats."""
        now = time.monotonic()
        for _ in range(min(2, len(self._chats))):
            chat_id, chat = self._chats.popitem(last=False)
            if chat.forget_at > now:
                self._chats[chat_id] = chat
