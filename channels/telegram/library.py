"""python-telegram-bot's `Bot` on our aiohttp connection, for uploads, files, buttons, webhooks and checks."""

import io
import json
import logging
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar

import aiohttp
from telegram import Bot
from telegram.error import NetworkError
from telegram.request import BaseRequest, RequestData

from .api import CALL_TIMEOUT, FILE_TIMEOUT

if TYPE_CHECKING:
    from .api import Api

T = TypeVar("T")


class _QuietBot(Bot):
    # At debug level `Bot` logs every parameter, captions and the webhook's secret among them.
    _LOGGER = logging.Logger("telegram.Bot", logging.WARNING)


class Backend(BaseRequest):
    """The library never learns the token, so nothing that it logs or raises can hold it."""

    def __init__(self, api: "Api") -> None:
        self._api = api
        self._bot = _QuietBot("withheld", lambda _: "", lambda _: "", request=self, get_updates_request=self)

    async def ask(self, call: Callable[[Bot], Awaitable[T]]) -> T:
        try:
            return await call(self._bot)
        except NetworkError as wrapper:  # around an error that `Api` has already sorted
            raise (wrapper.__cause__ or wrapper) from None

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
        return 200, b'{"result":%b}' % await self._api.exchange(url.removeprefix("/"), body, timeout)

    @property
    def read_timeout(self) -> float | None:
        return CALL_TIMEOUT.total

    async def initialize(self) -> None:
        """`Api` owns the connection."""

    async def shutdown(self) -> None:
        pass
