"""python-telegram-bot's `Bot`, on an aiohttp request backend that makes one attempt."""

import contextlib
import io
import json
import logging
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, cast
from urllib.parse import quote

import aiohttp
import msgspec
from telegram import Bot
from telegram.error import NetworkError
from telegram.request import BaseRequest, RequestData

from ...hooks.channel import NotSent, Refused
from ...hooks.language import _
from ..fencing import fence
from .errors import from_response, from_transport
from .local_files import read_local
from .settings import TelegramSettings

T = TypeVar("T")

CONNECT_SECONDS = 10
CALL_SECONDS = 30
FILE_SECONDS = 300
KEEP_ALIVE_SECONDS = 4
"""Under the 5 s at which the briskest proxies drop an idle connection: a send racing that is uncertain."""

_encode = msgspec.json.Encoder(enc_hook=lambda library_object: library_object.to_dict()).encode


class TelegramClient:
    """The way to the Bot API. A failure is `NotSent`, `Refused` or `Uncertain`, never the library's own."""

    def __init__(self, settings: TelegramSettings) -> None:
        self._settings = settings
        self._request = AiohttpRequest(settings)
        self._poll_request = AiohttpRequest(settings)  # its own connections, which hung sends cannot use up
        # The library never learns the token, so nothing that it logs or raises can hold it.
        self._bot = _QuietBot(
            token="withheld",
            base_url=lambda _: "",
            base_file_url=lambda _: "",
            request=self._request,
            get_updates_request=self._poll_request,
        )

    async def call(self, method: Callable[[Bot], Awaitable[T]]) -> T:
        try:
            return await method(self._bot)
        except NetworkError as wrapper:  # around an error that the backend has already sorted
            raise (wrapper.__cause__ or wrapper) from None

    async def call_unparsed(
        self, endpoint: str, parameters: dict[str, Any], timeout: float = CALL_SECONDS
    ) -> Any:
        """The result as plain JSON. `endpoint` is a Bot API name, such as getUpdates."""
        request = self._poll_request if endpoint == "getUpdates" else self._request
        body = _json_body({name: value for name, value in parameters.items() if value is not None})
        return _result_of(await request.send(f"/{endpoint}", body, timeout))

    async def download(self, path: str, max_bytes: int) -> bytes | None:
        """The file at a path from getFile, or `None` as soon as it proves larger than `max_bytes`."""
        if path.startswith("/"):
            return await read_local(self._settings, path, max_bytes)
        return await self._request.download(f"/{quote(path)}", max_bytes)

    async def aclose(self) -> None:
        await self._request.shutdown()
        await self._poll_request.shutdown()


class _QuietBot(Bot):
    # At debug level `Bot` logs every parameter, people's messages and the webhook's secret among them.
    _LOGGER = logging.Logger("telegram.Bot", logging.WARNING)


class AiohttpRequest(BaseRequest):
    """Only this class knows the token. Every call is one POST, which is never repeated or redirected."""

    def __init__(self, settings: TelegramSettings) -> None:
        self._root = settings.api_root
        self._token = quote(settings.token.get_secret_value(), safe=":")
        self._proxies = settings.proxies
        self._session: aiohttp.ClientSession | None = None

    @property
    def read_timeout(self) -> float:
        return CALL_SECONDS

    async def initialize(self) -> None:
        """The session opens with the first request."""

    async def shutdown(self) -> None:
        session = self._session
        self._session = None
        if session:
            await session.close()

    async def do_request(
        self,
        url: str,
        method: str,
        request_data: RequestData | None = None,
        read_timeout: object = None,
        *_: Any,
        **__: Any,
    ) -> tuple[int, bytes]:
        """`url` is only a path, such as /getMe. `read_timeout` bounds the whole request."""
        seconds = read_timeout if isinstance(read_timeout, int | float) else CALL_SECONDS
        return 200, await self.send(url, _body(request_data or RequestData()), seconds)

    async def send(self, path: str, body: aiohttp.BytesPayload | aiohttp.FormData, seconds: float) -> bytes:
        """Gives the body of a 2xx answer."""
        try:
            async with self._http().post(
                f"{self._root}/bot{self._token}{path}",
                data=body,
                timeout=aiohttp.ClientTimeout(total=seconds, connect=CONNECT_SECONDS),
                allow_redirects=False,
            ) as response:
                payload = await response.read()
        except (aiohttp.ClientError, OSError) as error:
            failure = from_transport(error)
        else:
            if 200 <= response.status < 300:
                return payload
            failure = from_response(response.status, payload.replace(self._token.encode(), b"<token>"))
        raise failure  # outside the `except`, so that aiohttp's error and its URL are not chained to it

    @staticmethod
    def parse_json_payload(payload: bytes) -> dict[str, Any]:
        """The library calls this on a 2xx answer. Its own version logs a body that it cannot read."""
        result = _result_of(payload)
        if isinstance(result, dict) and "message_id" in result:
            # Only a sent message's id is used. Failing to parse the rest would make a success look uncertain.
            return {"result": {"message_id": cast(int, result["message_id"]), "date": 0, "chat": None}}
        return {"result": result}

    async def download(self, path: str, max_bytes: int) -> bytes | None:
        """The library's `retrieve` takes no limit, and would read a file of any size into memory."""
        url = f"{self._root}/file/bot{self._token}{path}"
        timeout = aiohttp.ClientTimeout(total=FILE_SECONDS, connect=CONNECT_SECONDS)
        try:
            async with self._http().get(url, timeout=timeout, allow_redirects=False) as response:
                if response.status == 404:
                    raise Refused(_("the file is no longer on Telegram"))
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

    def _http(self) -> aiohttp.ClientSession:
        if self._session is None:
            connector = self._proxies.connector(limit=256, keepalive_timeout=KEEP_ALIVE_SECONDS)
            self._session = aiohttp.ClientSession(
                connector=connector, cookie_jar=aiohttp.DummyCookieJar(), trace_configs=[fence()]
            )
        return self._session


def decode_json(body: bytes) -> Any:
    try:
        return msgspec.json.decode(body)
    except ValueError:
        # msgspec refuses a whole batch over half a surrogate pair in one message; this makes that half a "?".
        return json.loads(json.dumps(json.loads(body), ensure_ascii=False).encode(errors="replace"))


def _result_of(payload: bytes) -> Any:
    with contextlib.suppress(ValueError, LookupError, TypeError):
        return decode_json(payload)["result"]
    raise from_response(200, b"")


def _json_body(parameters: dict[str, Any]) -> aiohttp.BytesPayload:
    try:
        return aiohttp.BytesPayload(_encode(parameters), content_type="application/json")
    except UnicodeEncodeError:
        raise Refused("the text is not valid Unicode") from None


def _body(data: RequestData) -> aiohttp.BytesPayload | aiohttp.FormData:
    if not data.contains_files:
        return _json_body(data.parameters)
    form = aiohttp.FormData(data.json_parameters, quote_fields=False)
    for field, (name, content, mime_type) in data.multipart_data.items():
        stream = io.BytesIO(content) if isinstance(content, bytes) else content  # written in pieces
        form.add_field(field, stream, filename=name, content_type=mime_type)
    return form
