"""The `web_search` tool. `[tools.web_search]` turns it on."""

from ....hooks import PluginApi, ToolError
from ....hooks.channel import Finding
from .providers import Result, Searcher, SearchFailed
from .settings import SearchSettings

# Brave's limits. Tavily has the first too.
MAX_QUERY_CHARACTERS = 400
MAX_QUERY_WORDS = 50
MAX_EXCERPT_CHARACTERS = 600
AT = "tools.web_search"


def register(api: PluginApi) -> None:
    settings = api.config(SearchSettings)
    searcher = Searcher(settings, api.proxies)

    @api.tool(effect="read", timeout_ms=settings.timeout_ms + 5000)
    async def web_search(query: str) -> str:
        """Search the web. Gives titles, addresses and excerpts."""
        words = query.split()
        if not 0 < len(words) <= MAX_QUERY_WORDS or len(" ".join(words)) > MAX_QUERY_CHARACTERS:
            raise ToolError(
                f"A query has 1 to {MAX_QUERY_WORDS} words, and {MAX_QUERY_CHARACTERS} characters."
            )
        try:
            found = await searcher.search(" ".join(words))
        except SearchFailed as failure:
            api.log.warning("a search with %s failed: %s", settings.provider, failure)
            raise ToolError(
                f"The search with {settings.provider} failed: {failure}. Tell the user."
            ) from None
        return "\n\n".join(map(_entry, found)) or "Nothing was found."

    @api.check
    async def try_a_search() -> Finding:
        try:
            await searcher.search("weather")
        except SearchFailed as failure:
            return Finding("error", AT, f"{settings.provider} failed: {failure}", f"Check the keys of {AT}.")
        return Finding("ok", AT, f"{settings.provider} answers")


def _entry(result: Result) -> str:
    title, excerpt = (" ".join((text or "").split()) for text in (result.title, result.content))
    return "\n".join(filter(None, (title[:200], result.url, excerpt[:MAX_EXCERPT_CHARACTERS])))
