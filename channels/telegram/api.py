"""The connection to the Bot API: python-telegram-bot's `Bot` on aiohttp, and a direct path beside it."""

import io
import json
import logging
from collections.abc import Awaitable
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import quote

import aiohttp
import msgspec
from telegram import Bot
from telegram.error import NetworkError
from telegram.request import BaseRequest, RequestData
from yarl import URL

from ...hooks.channel import NotSent, Refused
from .errors import from_response, from_transport
from .settings import TelegramSettings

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


class _QuietBot(Bot):
    # At debug level `Bot` logs every parameter, captions and the webhook's secret among them.
    _LOGGER = logging.Logger("telegram.Bot", logging.WARNING)


class Api(BaseRequest):
    """Only this class knows the token, so nothing that the library logs or raises can hold it.

    Every call is one POST, which aiohttp never repeats by itself, and redirects are not followed.
    """

    def __init__(self, settings: TelegramSettings) -> None:
        self._root = settings.api_root
        self._token = quote(settings.token.get_secret_value(), safe=":")
        self._urls: dict[str, URL] = {}
        self._session: aiohttp.ClientSession | None = None

    @cached_property
    def bot(self) -> Bot:
        """Pass its calls through `ask`."""
        return _QuietBot("withheld", lambda _: "", lambda _: "", request=self, get_updates_request=self)

    async def ask(self, call: Awaitable[T]) -> T:
        """Await a call of `bot`, undoing its wrapping of the errors that were sorted here."""
        try:
            return await call
        except NetworkError as wrapper:
            raise (wrapper.__cause__ or wrapper) from None

    async def call(
        self, method: str, parameters: dict[str, Any], timeout: aiohttp.ClientTimeout = CALL_TIMEOUT
    ) -> msgspec.Raw:
        """For the calls that every turn makes, where `bot`'s objects cost more than the request does."""
        try:
            body = msgspec.json.encode(parameters)
        except UnicodeEncodeError:
            raise Refused("the text is not valid Unicode") from None
        return await self._exchange(method, body, timeout)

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

    async def do_request(
        self, url: str, method: str, request_data: RequestData | None = None, *_: Any, **__: Any
    ) -> tuple[int, bytes]:
        data = request_data or RequestData()
        body: bytes | aiohttp.FormData
        if data.contains_files:
            body = aiohttp.FormData(data.json_parameters, quote_fields=False)
            for field, (name, content, mime_type) in data.multipart_data.items():
                stream = io.BytesIO(content) if isinstance(content, bytes) else content  # written in pieces
                body.add_field(field, stream, filename=name, content_type=mime_type)
        else:
            body = json.dumps(data.parameters).encode()
        timeout = FILE_TIMEOUT if url in ("/sendPhoto", "/sendDocument") else CALL_TIMEOUT
        return 200, b'{"result":%b}' % await self._exchange(url.removeprefix("/"), body, timeout)

    @property
    def read_timeout(self) -> float | None:
        return CALL_TIMEOUT.total

    async def initialize(self) -> None:
        """The session opens at its first use."""

    async def shutdown(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

    def _http(self) -> aiohttp.ClientSession:
        if self._session is None:
            connector = aiohttp.TCPConnector(limit=256, keepalive_timeout=KEEP_ALIVE_SECONDS)
            self._session = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())
        return self._session

    async def _exchange(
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
