"""The connection to the Bot API: direct calls, and python-telegram-bot's on the same aiohttp session."""

import asyncio
import importlib
import json
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast
from urllib.parse import quote

import aiohttp
import msgspec
from yarl import URL

from ...hooks.channel import NotSent, Refused
from ..fencing import fence
from .errors import from_response, from_transport
from .settings import TelegramSettings

if TYPE_CHECKING:
    from telegram import Bot

    from .library import Backend

T = TypeVar("T")

CONNECT_SECONDS = 10
CALL_TIMEOUT = aiohttp.ClientTimeout(total=30, connect=CONNECT_SECONDS)
FILE_TIMEOUT = aiohttp.ClientTimeout(total=300, connect=CONNECT_SECONDS)
KEEP_ALIVE_SECONDS = 4
"""Under the 5 s at which the briskest proxies drop an idle connection: a send racing that is uncertain."""

_JSON = {"Content-Type": "application/json"}


class _Parameters(msgspec.Struct, frozen=True):
    retry_after: float | None = None
    migrate_to_chat_id: int | None = None


class _Response(msgspec.Struct):
    ok: bool
    result: msgspec.Raw = msgspec.Raw(b"null")
    description: str = ""
    parameters: _Parameters = _Parameters()


_decode_response = msgspec.json.Decoder(_Response).decode


class Api:
    """Only this class knows the token. Every call is one POST, which is never repeated or redirected."""

    def __init__(self, settings: TelegramSettings) -> None:
        self._root = settings.api_root
        self._token = quote(settings.token.get_secret_value(), safe=":")
        self._urls: dict[str, URL] = {}
        self._session: aiohttp.ClientSession | None = None
        self._library: Backend | None = None

    async def ask(self, call: Callable[["Bot"], Awaitable[T]]) -> T:
        """Make a call through python-telegram-bot. It loads on first use, since it takes 0.15 s and 20 MB."""
        if self._library is None:
            module = await asyncio.to_thread(importlib.import_module, ".library", __package__)
            self._library = cast("Backend", module.Backend(self))
        return await self._library.ask(call)

    async def call(
        self, method: str, parameters: dict[str, Any], timeout: aiohttp.ClientTimeout = CALL_TIMEOUT
    ) -> msgspec.Raw:
        """For what every start and every turn needs. The library's objects cost more than the request does."""
        try:
            body = msgspec.json.encode(parameters)
        except UnicodeEncodeError:
            raise Refused("the text is not valid Unicode") from None
        return await self.exchange(method, body, timeout)

    async def download(self, path: str, max_bytes: int) -> bytes | None:
        """The file at a path from `getFile`, or `None` as soon as it proves larger than `max_bytes`."""
        url = f"{self._root}/file/bot{self._token}{path}"
        try:
            async with self._http().get(url, timeout=FILE_TIMEOUT, allow_redirects=False) as response:
                if response.status == 404:
                    raise Refused("the file is no longer on Telegram")
                if response.status != 200:
                    raise NotSent(f"Telegram answered {response.status} to a download")
                data = bytearray()
                async for piece in response.content.iter_any():
                    data += piece
                    if len(data) > max_bytes:
                        return None
                return bytes(data)
        except (aiohttp.ClientError, OSError) as error:
            failure = from_transport(error)
        raise failure

    async def aclose(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

    def _http(self) -> aiohttp.ClientSession:
        if self._session is None:
            connector = aiohttp.TCPConnector(limit=256, keepalive_timeout=KEEP_ALIVE_SECONDS)
            self._session = aiohttp.ClientSession(
                connector=connector, cookie_jar=aiohttp.DummyCookieJar(), trace_configs=[fence()]
            )
        return self._session

    async def exchange(
        self, method: str, body: bytes | aiohttp.FormData, timeout: aiohttp.ClientTimeout
    ) -> msgspec.Raw:
        if (url := self._urls.get(method)) is None:
            url = self._urls[method] = URL(f"{self._root}/bot{self._token}/{method}")
        headers = _JSON if isinstance(body, bytes) else None
        try:
            async with self._http().post(
                url, data=body, headers=headers, timeout=timeout, allow_redirects=False
            ) as http:
                response = _read(await http.read())
        except (aiohttp.ClientError, OSError) as error:
            failure = from_transport(error)
        else:
            if response.ok:
                return response.result
            description = response.description.replace(self._token, "<token>")
            hints = response.parameters
            failure = from_response(http.status, description, hints.retry_after, hints.migrate_to_chat_id)
        raise failure  # outside the `except`, so that aiohttp's error and its URL are not chained to it


def _read(body: bytes) -> _Response:
    try:
        return _decode_response(body)
    except ValueError:
        pass
    try:
        # msgspec refuses a whole batch over half a surrogate pair in one message; this makes that half a "?".
        return _decode_response(json.dumps(json.loads(body), ensure_ascii=False).encode(errors="replace"))
    except ValueError:
        return _Response(ok=False)
