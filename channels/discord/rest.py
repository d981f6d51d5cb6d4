"""discord.py's REST endpoints, on a transport that makes one attempt."""

import asyncio
import logging
import time
from collections.abc import Iterable, Sequence
from typing import Any

import aiohttp
import msgspec

from ...hooks.channel import NotSent, Refused
from ...hooks.language import _
from ..fencing import fence
from . import errors, wire
from .internals import DiscordClientWebSocketResponse, HTTPClient, Route
from .settings import DiscordSettings

log = logging.getLogger(__name__)

PAGE = 100
LONGEST_WAIT = 6.0
"""Seconds that a request waits for a rate limit to reset. With the timeout, well within a send's 60 s."""
_TIMEOUT = aiohttp.ClientTimeout(total=40, connect=10)
_GLOBAL = "global"


class RestClient(HTTPClient):
    """Raises `NotSent`, `Refused`, or `ConnectionError` where a request may have taken effect.

    discord.py's own `request` cannot tell the host that much in time: it retries a 429 or 5xx five times,
    sleeping up to 30 s each, and sleeps after a success too. It also logs bodies, and has one address
    for the whole process.
    """

    def __init__(self, settings: DiscordSettings) -> None:
        super().__init__(asyncio.get_running_loop())
        self._root = settings.api_root.rstrip("/")
        self._authorization = f"Bot {settings.token.get_secret_value()}"
        self._limited_until: dict[str, float] = {}
        self.session = aiohttp.ClientSession(
            connector=settings.proxies.connector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": self.user_agent},
            timeout=_TIMEOUT,
            trace_configs=[fence()],
            ws_response_class=DiscordClientWebSocketResponse,
        )

    async def localized_commands(self, application_id: str) -> list[Any]:
        """discord.py's own call leaves the translations out."""
        route = Route("GET", "/applications/{application_id}/commands", application_id=application_id)
        return await self.request(route, params={"with_localizations": "true"})

    async def close(self) -> None:
        await self.session.close()

    async def request(
        self,
        route: Route,
        *,
        files: Sequence[object] | None = None,
        form: Iterable[dict[str, Any]] | None = None,
        **kwargs: Any,
    ) -> Any:
        bucket = f"{route.key}:{route.major_parameters}"
        # An interaction must be answered within 3 s, and Discord's global limit does not cover it.
        if self._limited_until and not route.path.startswith("/interactions/"):
            await self._wait_for_reset(bucket)
        headers = {"Authorization": self._authorization}
        data: aiohttp.FormData | bytes | None = None
        if form:
            data = aiohttp.FormData(quote_fields=False)  # Discord wants `files[0]` as it is
            for field in form:
                data.add_field(**field)
        elif kwargs.get("json") is not None:
            data = msgspec.json.encode(kwargs["json"])
            headers["Content-Type"] = "application/json"
        url = self._root + route.url.removeprefix(Route.BASE)
        try:
            async with self.session.request(
                route.method, url, params=kwargs.get("params"), data=data, headers=headers
            ) as response:
                body = await response.read()
            if response.headers.get("X-RateLimit-Remaining") == "0":
                self._limit(bucket, float(response.headers.get("X-RateLimit-Reset-After", 0)))
            if response.status < 300:
                return msgspec.json.decode(body) if body else None
        except (aiohttp.ClientError, OSError, msgspec.DecodeError) as error:
            raise errors.from_transport(error, route.method) from None
        error = errors.from_response(response.status, response.headers, body)
        if isinstance(error, NotSent) and error.retry_after and "X-RateLimit-Global" in response.headers:
            self._limit(_GLOBAL, error.retry_after)
        elif isinstance(error, NotSent) and error.retry_after and route.path.endswith("/threads"):
            self._limit(
                bucket, error.retry_after
            )  # no lane waits this out, and the next question would ask again
        raise error

    def _limit(self, bucket: str, seconds: float) -> None:
        now = time.monotonic()
        if len(self._limited_until) % 256 == 255:
            self._limited_until = {key: until for key, until in self._limited_until.items() if until > now}
        self._limited_until[bucket] = now + seconds

    async def _wait_for_reset(self, bucket: str) -> None:
        wait = max(self._limited_until.get(key, 0) for key in (bucket, _GLOBAL)) - time.monotonic()
        if wait > LONGEST_WAIT:
            raise NotSent("Discord's rate limit is used up", retry_after=wait)
        if wait > 0:
            await asyncio.sleep(wait)

    async def identity(self) -> tuple[wire.User, wire.Application]:
        user = await self.request(Route("GET", "/users/@me"))
        application = await self.application_info()
        return msgspec.convert(user, wire.User), msgspec.convert(application, wire.Application)

    async def history(self, channel_id: str, after: int) -> tuple[list[wire.Message], int | None]:
        """The next page of messages, oldest first, and the id to go on from if there may be more."""
        page = await self.logs_from(channel_id, PAGE, after=after)
        messages: list[wire.Message] = []
        for entry in page:
            try:
                messages.append(msgspec.convert(entry, wire.Message))
            except msgspec.ValidationError as error:
                log.warning("Skipped a malformed message in Discord channel %s: %s", channel_id, error)
        messages.sort(key=lambda message: int(message.id))
        return messages, int(messages[-1].id) if messages and len(page) == PAGE else None

    async def read_file(self, url: str, max_bytes: int) -> bytes | None:
        """`None` if the link has expired or the file is gone. The file server never sees the token."""
        data = bytearray()
        try:
            async with self.session.get(url) as response:
                if response.status in (403, 404):
                    return None
                if response.status != 200:
                    raise NotSent(f"Discord's file server answered {response.status}")
                async for piece in response.content.iter_any():
                    data += piece
                    check_size(len(data), max_bytes)
        except (aiohttp.ClientError, OSError) as error:
            raise errors.from_transport(error, "GET") from None
        return bytes(data)


def check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise Refused(_("the file is larger than the limit of {size:.3g} MiB", size=max_bytes / 2**20))
