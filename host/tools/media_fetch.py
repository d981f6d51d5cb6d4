"""Reads a reply's media for a platform that takes only uploads. A model may have chosen the address."""

import asyncio
import mimetypes
from collections.abc import Callable
from pathlib import Path

import aiohttp

from ...hooks.channel import MediaFile, Refused
from ...hooks.messages import is_url
from ...hooks.proxies import Proxies
from ...hooks.tools import ToolError
from ..config.tools import WebFetchSettings
from ..runtime.http import describe, read_up_to
from .web_fetch import MAX_REDIRECTS, guarded_session, is_public

FETCH_SECONDS = 30
UNKNOWN_TYPE = "application/octet-stream"


async def fetch_media(
    media: str,
    max_bytes: int,
    settings: WebFetchSettings,
    proxies: Proxies,
    may_connect: Callable[[str], bool] = is_public,
) -> MediaFile:
    """Each failure is a refusal, or a stranger's server could hold up the chat's later replies for a day."""
    try:
        if is_url(media):
            async with (
                asyncio.timeout(FETCH_SECONDS),
                guarded_session(settings, proxies, may_connect) as http,
            ):
                file = await _get(http, media, max_bytes)
        else:
            file = await asyncio.to_thread(_read, Path(media), max_bytes)
    except TimeoutError:
        raise Refused(f"the file took longer than {FETCH_SECONDS} s") from None
    except aiohttp.ClientConnectorError as error:
        raise Refused(f"cannot reach {error.host}: {error.os_error.strerror or error}") from None
    except aiohttp.ClientError as error:
        raise Refused(f"the file cannot be fetched: {describe(error)}") from None
    except (ToolError, OSError, ValueError) as error:
        raise Refused(f"the file cannot be read: {error}") from None
    if len(file.data) > max_bytes:
        raise Refused(f"the file is larger than {max_bytes / 2**20:.3g} MB")
    return file


async def _get(http: aiohttp.ClientSession, url: str, max_bytes: int) -> MediaFile:
    async with http.get(
        url, headers={"User-Agent": "replylane"}, max_redirects=MAX_REDIRECTS + 1
    ) as response:
        if response.status >= 300:
            raise Refused(f"the file's server answered {response.status}")
        data = await read_up_to(response, max_bytes + 1)
        return MediaFile(data, response.url.name or "file", response.content_type)


def _read(path: Path, max_bytes: int) -> MediaFile:
    with path.open("rb") as file:
        return MediaFile(file.read(max_bytes + 1), path.name, mimetypes.guess_type(path)[0] or UNKNOWN_TYPE)
