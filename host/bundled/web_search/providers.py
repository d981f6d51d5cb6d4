"""Each search service's request, answer and errors."""

import asyncio
import html
import re
from typing import Any, TypeVar

import aiohttp
import msgspec
from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt, wait_random
from yarl import URL

from ....hooks.proxies import Proxies
from .settings import SearchSettings

T = TypeVar("T")

MAX_ANSWER_BYTES = 4 * 2**20
TRIES = 3
RETRY_SECONDS = 1.0  # Brave's smallest plan takes one request a second
_OWN_ADDRESSES = {"brave": "https://api.search.brave.com/res/v1", "tavily": "https://api.tavily.com"}


class SearchFailed(Exception):
    pass


class _Busy(SearchFailed):
    pass


class Result(msgspec.Struct):
    """As SearXNG and Tavily write one."""

    url: str | None = None
    title: str | None = None
    content: str | None = None


class _Results(msgspec.Struct):
    results: list[Result]
    unresponsive_engines: list[list[str]] = []


class _BraveResult(msgspec.Struct):
    url: str
    title: str = ""
    description: str = ""


class _BraveSection(msgspec.Struct):
    results: list[_BraveResult] = []


class _BraveAnswer(msgspec.Struct):
    type: str
    web: _BraveSection | None = None
    """Left out when nothing was found."""


class Searcher:
    def __init__(self, settings: SearchSettings, proxies: Proxies) -> None:
        self._settings = settings
        self._proxies = proxies

    async def search(self, query: str) -> list[Result]:
        """Raises `SearchFailed`."""
        settings = self._settings
        ask = {"searxng": self._searxng, "brave": self._brave, "tavily": self._tavily, "ddgs": self._ddgs}
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(_Busy),
            stop=stop_after_attempt(TRIES),
            wait=wait_random(RETRY_SECONDS, 2 * RETRY_SECONDS),
            reraise=True,
        )
        try:
            async with asyncio.timeout(settings.timeout_ms / 1000):
                found: list[Result] = await retrying(ask[settings.provider], query)
        except TimeoutError:
            raise SearchFailed(f"it did not answer within {settings.timeout_ms / 1000:g} s") from None
        except aiohttp.ClientError as error:
            raise SearchFailed(f"it cannot be reached ({type(error).__name__})") from None
        return [each for each in found if each.url][: settings.max_results]

    async def _searxng(self, query: str) -> list[Result]:
        answer = await self._request("GET", "search", _Results, params={"q": query, "format": "json"})
        if answer.unresponsive_engines and not answer.results:  # it still says 200
            raise SearchFailed(
                "its engines failed: " + ", ".join(map(": ".join, answer.unresponsive_engines))
            )
        return answer.results

    async def _brave(self, query: str) -> list[Result]:
        params = {"q": query, "count": self._settings.max_results}
        answer = await self._request("GET", "web/search", _BraveAnswer, params=params)
        found = answer.web.results if answer.web else []
        return [Result(each.url, _unmarked(each.title), _unmarked(each.description)) for each in found]

    async def _tavily(self, query: str) -> list[Result]:
        body = {"query": query, "max_results": self._settings.max_results}
        return (await self._request("POST", "search", _Results, json=body)).results

    async def _ddgs(self, query: str) -> list[Result]:
        proxy = self._proxies.variables().get("HTTPS_PROXY") or None
        return await asyncio.to_thread(_scrape, query, self._settings.max_results, proxy)

    async def _request(self, method: str, path: str, shape: type[T], **options: Any) -> T:
        settings = self._settings
        base = URL(str(settings.base_url or _OWN_ADDRESSES[settings.provider]))
        url = base.with_path(f"{base.path.rstrip('/').removesuffix('/' + path)}/{path}", keep_query=True)
        headers = {"Accept": "application/json"}
        if settings.provider == "brave":
            headers["X-Subscription-Token"] = settings.key
        elif settings.key:
            headers["Authorization"] = f"Bearer {settings.key}"
        async with (
            aiohttp.ClientSession(connector=self._proxies.connector()) as http,
            # A redirect could carry the key to another server.
            http.request(method, url, headers=headers, allow_redirects=False, **options) as response,
        ):
            try:
                body = await response.content.readexactly(MAX_ANSWER_BYTES)
            except asyncio.IncompleteReadError as shorter:
                body = shorter.partial
        if response.status != 200:
            failure = _Busy if response.status in (429, 502, 503, 504) else SearchFailed
            raise failure(f"HTTP {response.status}: {self._cause(response.status, body)}".rstrip(": "))
        try:
            return msgspec.json.decode(body, type=shape)
        except (ValueError, RecursionError):
            raise SearchFailed("its answer is no list of results: check base_url") from None

    def _cause(self, status: int, body: bytes) -> str:
        if status == 403 and self._settings.provider == "searxng":
            return "add json to search.formats in its settings.yml"
        if 300 <= status < 400:
            return "it has moved: correct base_url"
        try:
            answer = msgspec.json.decode(body)
        except (ValueError, RecursionError):
            return ""
        match answer:
            case {"error": {"detail": str(cause)} | str(cause)} | {"detail": {"error": str(cause)}}:
                return cause[:300]
            case _:
                return ""


def _unmarked(text: str) -> str:
    """Brave writes HTML, with the words that matched in bold."""
    return html.unescape(re.sub(r"</?strong>", "", text))


def _scrape(query: str, count: int, proxy: str | None) -> list[Result]:
    from ddgs.ddgs import DDGS
    from ddgs.exceptions import DDGSException

    try:
        found = DDGS(proxy=proxy).text(query, max_results=count)
    except DDGSException:  # also for no results. Its words may quote the query, which no log should hold
        raise SearchFailed(
            "the search engines gave nothing, could not be reached, or turned it away"
        ) from None
    return [Result(each.get("href"), each.get("title"), each.get("body")) for each in found]
