"""How often the right page is among the first five, for a file of questions in docs_questions/.

pip download --no-deps --no-binary flask flask==3.1.3 && tar xf flask-3.1.3.tar.gz
python -m bench.docs_recall flask flask-3.1.3/docs [EMBEDDINGS_URL MODEL]
"""

import asyncio
import sys
import tempfile
import tomllib
from pathlib import Path

import aiohttp

from replylane.host.config import parse_config
from replylane.host.features.knowledge.library import Library
from replylane.host.models.embeddings import embed

from .stage import header, row


async def main(questions, folder, url=None, model=None):
    questions = tomllib.loads((Path(__file__).parent / f"docs_questions/{questions}.toml").read_text("utf-8"))
    searches = {"Words": {}} | (
        {f"Words and {model}": {"embeddings": {"name": model, "base_url": url}}} if url else {}
    )
    header("Search", "Questions", "Right page first", "Among the first five")
    for name, keys in searches.items():
        with tempfile.TemporaryDirectory() as scratch:
            async with aiohttp.ClientSession() as http:
                config = parse_config({"agent": {"knowledge": [Path(folder).absolute()]}} | keys, scratch)

                async def unbooked(texts, seconds, payer, settings=config.settings.embeddings, http=http):
                    return (await embed(settings, http, texts, seconds))[0]

                library = Library(config, "main", unbooked)
                await library.refresh()
                await library.add_vectors()
                found = {each: [hit.page for hit in await library.search(each, "")] for each in questions}
        right = [sum(bool({*found[each][:top]} & {*questions[each]}) for each in questions) for top in (1, 5)]
        row(name, len(questions), *right)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
