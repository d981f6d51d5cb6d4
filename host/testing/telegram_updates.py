"""How the simulated Telegram hands out updates: by `getUpdates`, or to a webhook."""

import asyncio
import itertools
import re
import time
from collections import deque
from contextlib import suppress
from urllib.parse import urlsplit

import aiohttp

from .telegram_rules import ApiError, Json, require

_PRESS_LASTS = 150
_WEBHOOK_RETRY_SECONDS = 0.05


class UpdateQueue:
    def __init__(self) -> None:
        self.pending: deque[Json] = deque()
        """Updates that the bot has not acknowledged."""
        self.allowed: list[str] = []
        """The last `allowed_updates` given. Empty allows every kind."""
        self.ids = itertools.count(500_000)
        self.last_offset = 0
        self.hang_polls = 0
        self.webhook_url = ""
        self._secret = ""
        self._last_error: Json = {}
        self._expiry: dict[int, float] = {}
        self._waiting: asyncio.Future[None] | None = None
        self._courier: asyncio.Task[None] | None = None

    @property
    def poll_is_waiting(self) -> bool:
        return self._waiting is not None and not self._waiting.done()

    def push(self, content: Json) -> Json:
        update = {"update_id": next(self.ids)} | content
        if not self.allowed or any(kind in content for kind in self.allowed):
            self.pending.append(update)
            if "callback_query" in content:
                self._expiry[update["update_id"]] = time.monotonic() + _PRESS_LASTS
            self.wake()
        return update

    def wake(self, error: ApiError | None = None) -> None:
        """End the waiting poll, or start on the webhook's deliveries."""
        if self._waiting and not self._waiting.done():
            if error:
                self._waiting.set_exception(error)
            else:
                self._waiting.set_result(None)
        if self.webhook_url and self.pending and (self._courier is None or self._courier.done()):
            self._courier = asyncio.create_task(self._deliver())

    async def get_updates(self, request: Json) -> list[Json]:
        if self.webhook_url:
            raise ApiError(409, "Conflict: can't use getUpdates method while webhook is active")
        if self.hang_polls:
            self.hang_polls -= 1
            await asyncio.Future[None]()
        self.wake(ApiError(409, "Conflict: terminated by other getUpdates request"))
        self.allowed = request.get("allowed_updates", self.allowed)
        offset = self.last_offset = int(request.get("offset", 0))
        while self.pending and (self.pending[0]["update_id"] < offset or 0 < -offset < len(self.pending)):
            self.pending.popleft()
        if not self.pending and (seconds := min(float(request.get("timeout", 0)), 50)):
            self._waiting = asyncio.get_running_loop().create_future()
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._waiting
        now = time.monotonic()
        fresh = (update for update in self.pending if self._expiry.get(update["update_id"], now) >= now)
        return list(itertools.islice(fresh, min(int(request.get("limit", 100)), 100)))

    def set_webhook(self, request: Json) -> None:
        """Unlike Telegram, this takes plain HTTP on loopback, which is also the only place that it calls."""
        url, secret = str(request.get("url", "")), request.get("secret_token", "")
        if url and not _is_loopback(url):
            require(url.startswith("https://"), "bad webhook: An HTTPS URL must be provided for webhook")
            ports = "bad webhook: Webhook can be set up only on ports 80, 88, 443 or 8443"
            require(urlsplit(url).port in (None, 80, 88, 443, 8443), ports)
        require(re.fullmatch(r"[A-Za-z0-9_-]{0,256}", secret), "secret token contains unallowed characters")
        if request.get("drop_pending_updates"):
            self.pending.clear()
        self.allowed = request.get("allowed_updates", self.allowed)
        self.webhook_url, self._secret, self._last_error = url, secret, {}
        self.wake(ApiError(409, "Conflict: terminated by setWebhook request") if url else None)

    def webhook_info(self) -> Json:
        info = {"url": self.webhook_url, "has_custom_certificate": False}
        return info | {"pending_update_count": len(self.pending)} | self._last_error

    async def close(self) -> None:
        if self._courier:
            self._courier.cancel()
            await asyncio.wait([self._courier])

    async def _deliver(self) -> None:
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=60)) as session:
            while self.webhook_url and self.pending:
                update = self.pending[0]
                if error := await self._post(session, update):
                    self._last_error = {"last_error_date": int(time.time()), "last_error_message": error}
                    await asyncio.sleep(_WEBHOOK_RETRY_SECONDS)
                elif self.pending and self.pending[0] is update:
                    self.pending.popleft()

    async def _post(self, session: aiohttp.ClientSession, update: Json) -> str | None:
        if not _is_loopback(self.webhook_url):
            return "Connection timed out"
        headers = {"X-Telegram-Bot-Api-Secret-Token": self._secret} if self._secret else {}
        try:
            async with session.post(
                self.webhook_url, json=update, headers=headers, allow_redirects=False
            ) as response:
                if 200 <= response.status < 300:
                    return None
                return f"Wrong response from the webhook: {response.status} {response.reason}"
        except (aiohttp.ClientError, TimeoutError):
            return "Connection refused"


def _is_loopback(url: str) -> bool:
    return urlsplit(url).hostname in ("127.0.0.1", "localhost")
