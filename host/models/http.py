"""What the providers that speak HTTP share: the call, and a history that any server accepts."""

import asyncio
import base64
import re
import time
import zlib
from collections.abc import Callable, Generator, Iterable
from contextlib import contextmanager, suppress
from typing import Any

import aiohttp
import msgspec
from msgspec.structs import replace
from yarl import URL

from ...hooks.models import ChatMessage, Image, ModelError, ModelReply, ModelRequest
from ..config.models import ModelSettings
from ..runtime.http import describe, read_up_to
from .failures import MALFORMED, for_the_log, response_error
from .forms import Form
from .stream import ReplyReader

EMPTY = "(empty)"
_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")


class HttpProvider:
    def __init__(self, settings: ModelSettings, http: aiohttp.ClientSession, url: URL) -> None:
        self.settings = settings
        self.url = url
        self.key = settings.api_key.get_secret_value() if settings.api_key else ""
        self.headers = {"Content-Type": "application/json"}
        self.extra_body = dict(settings.extra_body)
        self._http = http
        self._timeout = aiohttp.ClientTimeout(connect=30, sock_read=settings.idle_seconds)
        self._server = zlib.crc32(str(url).encode())

    async def complete(
        self, request: ModelRequest, on_text: Callable[[str], object], form: Form
    ) -> ModelReply:
        """One exchange. `request` is already `in_form`."""
        raise NotImplementedError

    def origin(self, request: ModelRequest) -> str:
        """The key in `provider_state`, so that only the server and model that made a state get it back."""
        return f"{self._server:08x}:{request.model}"

    async def post(self, body: dict[str, Any], reader: ReplyReader) -> ModelReply:
        if self.settings.temperature is not None:
            body["temperature"] = self.settings.temperature
        data = msgspec.json.encode(body | self.extra_body)
        try:
            return await self._exchange(data, reader)
        except ModelError as error:
            raise for_the_log(error, self.key) from None

    async def _exchange(self, data: bytes, reader: ReplyReader) -> ModelReply:
        started = time.perf_counter()
        waited = request_id = None
        try:
            # A redirect could carry the key to another server.
            async with self._http.post(
                self.url, data=data, headers=self.headers, timeout=self._timeout, allow_redirects=False
            ) as response:
                await check_status(response)
                request_id = response.headers.get("x-request-id") or response.headers.get("request-id")
                async for chunk in response.content.iter_any():
                    waited = waited or (time.perf_counter() - started) * 1000
                    reader.feed(chunk)
                    if reader.ended:
                        break
                if not response.content.is_eof():
                    async with asyncio.timeout(0.25):  # a connection is reused only if its response ended
                        await response.content.wait_eof()
        except (aiohttp.ClientError, TimeoutError) as error:
            if not reader.stop_reason:
                raise ModelError("broken_stream" if waited else "unavailable", describe(error)) from None
        return replace(reader.finish(), request_id=request_id, time_to_first_byte_ms=waited)


@contextmanager
def sorting_failures(key: str, answer: str) -> Generator[None]:
    """Around a call that is not streamed: whatever goes wrong leaves as a `ModelError` that is fit for the log."""
    try:
        yield
    except ModelError as error:
        raise for_the_log(error, key) from None
    except (aiohttp.ClientError, TimeoutError) as error:
        raise for_the_log(ModelError("unavailable", describe(error)), key) from None
    except MALFORMED as error:
        raise for_the_log(ModelError("broken_stream", f"unreadable {answer}: {error}"), key) from None


async def check_status(response: aiohttp.ClientResponse) -> None:
    if response.status != 200:
        body = b""
        with suppress(aiohttp.ClientError, TimeoutError):
            body = await read_up_to(response, 2**16)
        raise response_error(response.status, response.headers, body)


def endpoint(base_url: str, path: str) -> URL:
    return URL(base_url).with_path(f"{URL(base_url).path.rstrip('/')}/{path}", keep_query=True)


def alternating(messages: Iterable[ChatMessage]) -> list[ChatMessage]:
    """Start and end on the user's side, join neighbours of one role, and leave nothing empty."""
    result: list[ChatMessage] = []
    for message in messages:
        if message.stamp:
            message = replace(message, content=f"{message.stamp}\n{message.content}", stamp=None)
        if not (message.content.strip() or message.images or message.tool_calls):
            if message.role == "assistant":
                continue
            message = replace(message, content=EMPTY)
        if result and (last := result[-1]).role == message.role != "tool" and not last.tool_calls:
            content = "\n\n".join(filter(None, (last.content, message.content)))
            result[-1] = replace(message, content=content, images=last.images + message.images)
        else:
            result.append(message)
    if not result or result[0].role != "user":
        result.insert(0, ChatMessage("user", EMPTY))
    if result[-1].role == "assistant":
        result.append(ChatMessage("user", "(continue)"))
    return result


def data_url(image: Image) -> str:
    return f"data:{image.mime_type};base64,{base64.b64encode(image.data).decode()}"


def safe_name(name: str) -> str:
    """A model may invent a tool name or id that servers then refuse in the history."""
    return _UNSAFE.sub("_", name[:64]) or "_"


def safe_arguments(arguments: str) -> str:
    """Servers refuse a history whose arguments are no JSON object. The call's result says what was wrong."""
    try:
        msgspec.json.decode(arguments, type=dict[str, Any])
    except MALFORMED:
        return "{}"
    return arguments
