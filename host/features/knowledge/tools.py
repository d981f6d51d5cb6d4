"""The model's two tools: one searches the docs, and one reads on."""

import asyncio
from collections.abc import Mapping

from ....hooks.tools import ToolContext, ToolError
from ....hooks.tracing import note
from ...tools.function import FunctionTool
from .index import Hit
from .library import Library

PARTS_AT_ONCE = 6
INCOMPLETE = "[The docs are still being read, or their folder is away. Say so if the answer is missing.]"


def docs_tools(libraries: Mapping[str, Library]) -> list[FunctionTool]:
    def library_of(ctx: ToolContext) -> Library:
        if ctx.agent_id not in libraries:
            raise ToolError("There are no docs any more.")
        return libraries[ctx.agent_id]

    async def search_docs(query: str, ctx: ToolContext) -> str:
        """Search the docs. Give the terms that they would use, with synonyms and in their language, rather than
        the user's sentence. If nothing fits, try others."""
        library = library_of(ctx)
        hits = await library.search(query, ctx.identity)
        note("docs", "", f"found {', '.join(dict.fromkeys(hit.page for hit in hits)) or 'nothing'}")
        results = [f"{_source(library, hit)}\n{hit.text}" for hit in hits] or ["Nothing in the docs matches."]
        return "\n\n".join(results if library.is_built.is_set() else [*results, INCOMPLETE])

    async def read_docs(file: str, ctx: ToolContext, part: int = 1) -> str:
        """Read on in a file that search_docs named."""
        library = library_of(ctx)
        hits = await asyncio.to_thread(library.index.read, file, min(max(part, 1), 2**31), PARTS_AT_ONCE + 1)
        if not hits:
            raise ToolError("The docs have no such file or part. Find one with search_docs.")
        more = [f"[It goes on: read again with part={hit.part}.]" for hit in hits[PARTS_AT_ONCE:]]
        return "\n\n".join([_source(library, hits[0]), *(hit.text for hit in hits[:PARTS_AT_ONCE]), *more])

    return [FunctionTool(each, effect="read", trusted=True) for each in (search_docs, read_docs)]


def _source(library: Library, hit: Hit) -> str:
    fields = {"file": hit.page, "part": hit.part, "heading": hit.heading}
    fields["link"] = library.folders.link(hit.page, hit.heading) or ""
    return f"[{' | '.join(f'{name}: {value}' for name, value in fields.items() if value)}]"
