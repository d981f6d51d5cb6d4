"""SearXNG, Brave and Tavily for tests, each with its own request, answer and errors."""

import html
from collections.abc import Iterable
from typing import Any

from aiohttp import web

from .server import SimulatedServer


class SimulatedSearch(SimulatedServer):
    def __init__(self) -> None:
        self.api_key = "simulated-search-key-0123456789"
        self.results = [("A simulated page", "https://example.com/page", "Words from the page.")]
        """Each is a title, an address and an excerpt."""
        self.queries: list[str] = []
        self.rate_limited = 0
        """How many of the next searches get a 429."""
        self.allows_json = True
        """False is a SearXNG as it is installed."""
        self.failing_engines: list[tuple[str, str]] = []
        """SearXNG's, each with its cause."""

    def settings(self, provider: str) -> dict[str, Any]:
        """The `[tools.web_search]` table that reaches this server."""
        table = {"provider": provider, "base_url": f"{self.url}/{provider}"}
        return table if provider == "searxng" else table | {"api_key": self.api_key}

    def routes(self) -> Iterable[web.RouteDef]:
        return [
            web.get("/searxng/search", self._searxng),
            web.get("/brave/web/search", self._brave),
            web.post("/tavily/search", self._tavily),
        ]

    async def _searxng(self, request: web.Request) -> web.Response:
        if request.query.get("format") != "json":
            return web.Response(text="<!DOCTYPE html>", content_type="text/html")
        if not self.allows_json:
            return web.Response(status=403, text="<title>403 Forbidden</title>", content_type="text/html")
        if not self._takes(request.query["q"]):
            return web.Response(status=429, text="Too Many Requests")
        return web.json_response({"results": self._plain(), "unresponsive_engines": self.failing_engines})

    async def _brave(self, request: web.Request) -> web.Response:
        def error(status: int, code: str, detail: str) -> web.Response:
            body = {"type": "ErrorResponse", "error": {"status": status, "code": code, "detail": detail}}
            return web.json_response(body, status=status)

        query, count = request.query["q"], int(request.query.get("count", 20))
        if request.headers.get("X-Subscription-Token") != self.api_key:
            return error(422, "SUBSCRIPTION_TOKEN_INVALID", "The provided subscription token is invalid.")
        if len(query) > 400 or len(query.split()) > 50 or count > 20:
            return error(422, "VALIDATION", "Unable to validate request parameter(s)")
        if not self._takes(query):
            return error(429, "RATE_LIMITED", "Request rate limit exceeded for plan.")
        found = [
            {"title": title, "url": url, "description": f"<strong>{html.escape(excerpt)}</strong>"}
            for title, url, excerpt in self.results[:count]
        ]
        return web.json_response({"type": "search"} | ({"web": {"results": found}} if found else {}))

    async def _tavily(self, request: web.Request) -> web.Response:
        def error(status: int, detail: str) -> web.Response:
            return web.json_response({"detail": {"error": detail}}, status=status)

        body = await request.json()
        if request.headers.get("Authorization") != f"Bearer {self.api_key}":
            return error(401, "Unauthorized: missing or invalid API key.")
        if len(body["query"]) > 400:
            return error(400, "Query is too long. Max query length is 400 characters.")
        if not self._takes(body["query"]):
            return error(429, "Your request has been blocked due to excessive requests.")
        return web.json_response({"answer": None, "results": self._plain()[: body.get("max_results", 5)]})

    def _takes(self, query: str) -> bool:
        if self.rate_limited:
            self.rate_limited -= 1
            return False
        self.queries.append(query)
        return True

    def _plain(self) -> list[dict[str, str]]:
        return [{"title": title, "url": url, "content": excerpt} for title, url, excerpt in self.results]
