"""Outgoing HTTP."""

import asyncio

import aiohttp


def client_session() -> aiohttp.ClientSession:
    connector = aiohttp.TCPConnector(limit=0)  # `limits.turns` bounds the requests
    return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())


async def read_up_to(response: aiohttp.ClientResponse, limit: int) -> bytes:
    try:
        return await response.content.readexactly(limit)
    except asyncio.IncompleteReadError as shorter:
        return shorter.partial


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"
