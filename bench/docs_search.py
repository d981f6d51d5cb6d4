"""Search over 1,000 and 10,000 made-up pages: its time, and the size of the index. An endpoint's time is left out."""

import asyncio
import itertools
import random
import statistics
import tempfile
import time
from pathlib import Path

from replylane.host.config import parse_config
from replylane.host.features.knowledge.library import Library

from .stage import header, row

SECTIONS = 5
SECTION_WORDS = 120
DIMENSIONS = 384
QUERIES = 100

chance = random.Random(1)
WORDS = ["".join(chance.choices("bcdfghklmnprstaeiou", k=chance.randint(3, 9))) for _ in range(30_000)]
ZIPF = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def words(count):
    return " ".join(chance.choices(WORDS, cum_weights=ZIPF, k=count))


def vector():
    return [each - 127.5 for each in chance.randbytes(DIMENSIONS)]


def write(folder, pages):
    for page in range(pages):
        file = folder / str(page // 100) / f"{page}.md"
        file.parent.mkdir(parents=True, exist_ok=True)
        sections = (f"## {words(3)}\n\n{words(SECTION_WORDS)}" for _ in range(SECTIONS))
        file.write_text("\n\n".join([f"# {words(4)}", *sections]))


def searches(index, meaning):
    """The median and the 95th percentile of the wait, the 95th of the CPU time, and the size."""
    waits, cpu = [], []
    for _ in range(QUERIES):
        query = words(chance.randint(3, 12)), meaning()
        began, used = time.perf_counter(), time.process_time()
        assert index.search(*query)
        waits.append((time.perf_counter() - began) * 1000)
        cpu.append((time.process_time() - used) * 1000)
    tails = (statistics.quantiles(each, n=20)[-1] for each in (waits, cpu))
    return statistics.median(waits), *tails, index.file.stat().st_size / 1e6


async def cpu_seconds(work):
    began = time.process_time()
    await work
    return time.process_time() - began


async def main():
    header(
        "Pages",
        "Median, ms",
        "95%, ms",
        "95%, ms of CPU",
        "Index, MB",
        "Build, s of CPU",
        "Look for changes, s",
    )
    for pages in (1000, 10_000):
        with tempfile.TemporaryDirectory() as scratch:
            write(Path(scratch, "docs"), pages)
            library = Library(parse_config({"agent": {"knowledge": ["docs"]}}, scratch), "main", None)
            index = library.index
            build, look = [await cpu_seconds(library.refresh()) for _ in range(2)]
            row(f"{pages:,}", *searches(index, lambda: None), build, look)
            index.use_model("made up")
            while rows := index.without_vector(0, 5000):
                index.add_vectors("made up", {digest: vector() for _, digest, _ in rows})
            row(f"{pages:,}, with vectors", *searches(index, vector), "", "")


if __name__ == "__main__":
    asyncio.run(main())
