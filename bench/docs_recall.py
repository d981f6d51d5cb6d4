"""How often the right page is among the first five, for the questions in docs_questions.toml.

pip download --no-deps --no-binary flask flask==3.1.3 && tar xf flask-3.1.3.tar.gz
python -m bench.docs_recall flask-3.1.3/docs [EMBEDDINGS_URL MODEL]
"""

import asyncio
import sys
import tempfile
import tomllib
from pathlib import Path

import aiohttp

from replylane.host.config import parse_config
from replylane.host.features.knowledge.library import Library

from .stage import header, row


async def main(folder, url=None, model=None):
    questions = tomllib.loads(Path(__file__).with_name("docs_questions.toml").read_text("utf-8"))
    searches = {"Words": {}} | (
        {f"Words and {model}": {"embeddings": {"name": model, "base_url": url}}} if url else {}
    )
    header("Search", "Questions", "Right page first", "Among the first five")
    for name, keys in searches.items():
        with tempfile.TemporaryDirectory() as scratch:
            async with aiohttp.ClientSession() as http:
                config = parse_config({"agent": {"knowledge": [Path(folder).absolute()]}} | keys, scratch)
                library = Library(config, "main", http)
                await library.refresh()
                await library.add_vectors()
                found = {each: [hit.page for hit in await library.search(each)] for each in questions}
        right = [sum(bool({*found[each][:top]} & {*questions[each]}) for each in questions) for top in (1, 5)]
        row(name, len(questions), *right)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
