"""Outgoing HTTP."""

import asyncio

import aiohttp

from ...hooks.proxies import Proxies


def client_session(proxies: Proxies) -> aiohttp.ClientSession:
    connector = proxies.connector(limit=0)  # `limits.turns` bounds the requests
    return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())


async def read_up_to(response: aiohttp.ClientResponse, limit: int) -> bytes:
    try:
        return await response.content.readexactly(limit)
    except asyncio.IncompleteReadError as shorter:
        return shorter.partial


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"
