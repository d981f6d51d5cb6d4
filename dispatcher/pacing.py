"""Keeps one bot account within its platform's send limits."""

import asyncio
import time
from collections import OrderedDict, deque
from collections.abc import Callable

from ..hooks.channel import Pacing, Rate
from ..hooks.messages import Conversation


class _Window:
    """The times of the latest sends, oldest first."""

    def __init__(self, rate: Rate) -> None:
        self.seconds = rate.seconds
        self._times: deque[float] = deque([float("-inf")] * rate.count, maxlen=rate.count)

    def opens_at(self, share: float = 1) -> float:
        """When one more send would still leave the window at most `share` full."""
        return self._times[-max(1, int(len(self._times) * share))] + self.seconds

    def take(self, at: float) -> None:
        self._times.append(at)

    def postpone(self, taken_at: float, to: float) -> None:
        if taken_at in self._times:
            self._times.remove(taken_at)
            self._times.append(to)


class _Bucket:
    """As `_Window`, for a limit that gives its room back one send at a time."""

    def __init__(self, rate: Rate, hosts: Callable[[], int]) -> None:
        self._rate = rate
        self._hosts = hosts
        self._rested_at = float("-inf")
        """When a whole burst is allowed again."""

    @property
    def _interval(self) -> float:
        return self._rate.seconds / self._rate.count * self._hosts()

    def opens_at(self, share: float = 1) -> float:
        return self._rested_at - (max(1, int(self._rate.count * share)) - 1) * self._interval

    def take(self, at: float) -> None:
        self._rested_at = max(self._rested_at, at) + self._interval

    def postpone(self, taken_at: float, to: float) -> None:
        self._rested_at = max(self._rested_at, to + self._interval)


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

    def postpone(self, taken_at: float, to: float) -> None:
        for window in self.windows:
            window.postpone(taken_at, to)
            self.forget_at = max(self.forget_at, to + window.seconds)


class Pacer:
    """Replies wait for their turn. Previews never wait, and get only room that replies do not need."""

    PREVIEW_SHARE = 0.6
    """Of the bot's limit."""
    CHAT_PREVIEW_SHARE = 2 / 3
    """Of a chat's limits. The rest is kept for the final text, which then never waits behind its previews."""

    def __init__(self, pacing: Pacing) -> None:
        self.hosts = 1
        """How many hosts send for this bot. Each takes an equal part of its limit."""
        self._pacing = pacing
        self._bot: _Window | _Bucket | None = None
        if rate := pacing.bot:
            self._bot = _Bucket(rate, lambda: self.hosts) if rate.refills else _Window(rate)
        self._line = asyncio.Lock()
        """Replies that wait for the bot's limit, first come first served."""
        self._typing = _Window(Rate(max(1, rate.count // 5), min(rate.seconds, 1))) if rate else None
        self._chats: OrderedDict[str, _Chat] = OrderedDict()

    def chat_of(self, to: Conversation) -> str:
        """The id under which the platform counts a conversation's sends."""
        return to.thread_id if to.thread_id and self._pacing.counts_threads_apart else to.chat_id

    async def wait_turn(self, chat_id: str, is_group: bool) -> float:
        """Pass the result to `landed` once the request has ended."""
        if self._bot is None and chat_id not in self._chats and not self._rates(is_group):
            return 0
        while True:
            while (seconds := self._chat(chat_id, is_group).opens_at() - time.monotonic()) > 0:
                await asyncio.sleep(seconds)
            if self._bot:
                async with self._line:
                    while (seconds := self._bot.opens_at(1 / self.hosts) - time.monotonic()) > 0:
                        await asyncio.sleep(seconds)
            chat, now = self._chat(chat_id, is_group), time.monotonic()
            if chat.opens_at() <= now:  # else another of its threads came first, or a 429
                return self._take(chat, now)

    def is_crowded(self) -> bool:
        """Whether the bot as a whole has no room to spare for previews."""
        share = self.PREVIEW_SHARE / self.hosts
        return self._line.locked() or bool(self._bot and self._bot.opens_at(share) > time.monotonic())

    def try_preview(self, chat_id: str, is_group: bool) -> float | None:
        """As `wait_turn`, but `None` if there is no room to spare."""
        if self.seconds_to_preview(chat_id, is_group) or self.is_crowded():
            return None
        return self._take(self._chat(chat_id, is_group), time.monotonic())

    def seconds_to_preview(self, chat_id: str, is_group: bool) -> float:
        """The seconds until the chat has room for a preview."""
        return max(0, self._chat(chat_id, is_group).opens_at(self.CHAT_PREVIEW_SHARE) - time.monotonic())

    @property
    def preview_seconds(self) -> float:
        """The gap at which previews spread evenly over their share of a chat's limit."""
        rate = self._pacing.chat
        return rate.seconds / max(1, int(rate.count * self.CHAT_PREVIEW_SHARE)) if rate else 0

    def landed(self, chat_id: str, turn: float) -> None:
        """The platform counts a request when it arrives. Counted from its start, a slow burst would meet the next."""
        now = time.monotonic()
        if self._bot:
            self._bot.postpone(turn, now)
        if chat := self._chats.get(chat_id):
            chat.postpone(turn, now)

    def try_typing(self, chat_id: str) -> bool:
        """Typing signs get what the bot's send limit leaves of the platform's limit on all requests."""
        now = time.monotonic()
        if self.is_paused(chat_id) or (self._typing and self._typing.opens_at(1 / self.hosts) > now):
            return False
        if self._typing:
            self._typing.take(now)
        return True

    def pause(self, chat_id: str, is_group: bool, seconds: float) -> None:
        """Obey a 429: nothing at all goes to the chat for this long."""
        chat = self._chat(chat_id, is_group)
        chat.paused_until = max(chat.paused_until, time.monotonic() + seconds)
        chat.forget_at = max(chat.forget_at, chat.paused_until)

    def is_paused(self, chat_id: str) -> bool:
        chat = self._chats.get(chat_id)
        return chat is not None and chat.paused_until > time.monotonic()

    def _take(self, chat: _Chat, now: float) -> float:
        chat.take(now)
        if self._bot:
            self._bot.take(now)
        return now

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
