import pytest
from agent_kit import use
from aiohttp import web

from replylane.hooks import ToolContext
from replylane.host.bundled.web_search import providers
from replylane.host.config import ConfigError
from replylane.host.testing import OWNER, SimulatedSearch
from replylane.host.testing.server import SimulatedServer

pytestmark = pytest.mark.sqlite_only


@pytest.fixture
async def search(monkeypatch):
    monkeypatch.setattr(providers, "RETRY_SECONDS", 0)
    async with SimulatedSearch() as server:
        yield server


@pytest.mark.parametrize("provider", ["searxng", "brave", "tavily"])
async def test_a_member_searches_again_and_again_and_hears_of_failures(bot, search, provider):
    search.results = [("Tom & Jerry", f"https://example.com/{n}", "1 < 2,\nit's so") for n in range(9)]
    await bot.start(tools={"web_search": search.settings(provider) | {"max_results": 2}})
    entry = "Tom & Jerry\nhttps://example.com/{}\n1 < 2, it's so"
    search.rate_limited = 2
    assert f"{entry.format(0)}\n\n{entry.format(1)}" in await use(bot, "web_search", query="C++ & 猫 #1 100%")
    assert search.queries == ["C++ & 猫 #1 100%"] and "example.com/2" not in str(bot.model.requests[-1].raw)
    assert "1 to 50 words" in await use(bot, "web_search", query="x" * 401)
    search.results = []
    assert "Nothing was found" in await use(bot, "web_search", query="nothing")
    search.rate_limited = 3
    assert "HTTP 429" in await use(bot, "web_search", query="busy")
    assert [finding.level for finding in await bot.checks()] == ["ok"]

    if provider == "searxng":
        search.failing_engines = [("google", "CAPTCHA")]
        assert "google: CAPTCHA" in await use(bot, "web_search", query="blocked")
    search.allows_json, search.api_key = False, "another"
    (finding,) = await bot.checks()
    assert (
        finding.level == "error"
        and ("search.formats" if provider == "searxng" else "invalid") in finding.detail
    )


async def test_results_are_outside_text_and_searching_on_never_asks(bot, search):
    def register(api):
        @api.tool(trusted=True)
        def is_marked(ctx: ToolContext) -> bool:
            return ctx.has_outside_text

    await bot.start(register, tools={"web_search": search.settings("tavily")})
    assert await use(bot, "is_marked", OWNER) == "false"
    for query in ("one", "two"):
        await use(bot, "web_search", OWNER, query=query)
    assert await use(bot, "is_marked", OWNER) == "true" and search.queries == ["one", "two"]


class Engine(SimulatedServer):
    status = 200

    def routes(self):
        return [web.route("*", "/", self.page)]

    async def page(self, request):
        hit = '<div class="result__body"><h2>A title</h2><a href="https://example.com/a">An excerpt</a></div>'
        return web.Response(text=f"<html>{hit}</html>", status=self.status, content_type="text/html")


async def test_the_keyless_library_reads_an_engines_page(bot, monkeypatch):
    from ddgs.ddgs import DDGS
    from ddgs.engines.duckduckgo import Duckduckgo

    async with Engine() as engine:
        monkeypatch.setattr(Duckduckgo, "search_url", engine.url)
        monkeypatch.setattr(DDGS, "_get_engines", lambda *_: [Duckduckgo()])  # no other is reached
        await bot.start(tools={"web_search": {"provider": "ddgs"}})
        assert "A title\nhttps://example.com/a\nAn excerpt" in await use(bot, "web_search", query="a")
        engine.status = 202  # how it turns a robot away
        assert "turned it away" in await use(bot, "web_search", query="b")


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({}, r"tools\.web_search\.provider"),
        ({"provider": "brave"}, r'tools\.web_search.*needs api_key.*api_key = "\${BRAVE_API_KEY}"'),
        ({"provider": "searxng", "baseUrl": "localhost"}, r"tools\.web_search\.baseUrl"),
        ({"provider": "ddgs", "count": 3}, r"tools\.web_search\.count: unknown key"),
    ],
)
async def test_a_wrong_table_is_named(bot, table, words):
    with pytest.raises(ConfigError, match=words):
        await bot.start(tools={"web_search": table})
