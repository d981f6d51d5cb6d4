"""What a PDF and a workbook cost at two sizes, and how late the host's event loop is meanwhile."""

import asyncio
import statistics
import time

import uvloop

from replylane.host.testing import Upload
from tests.sample_documents import pdf, workbook

from .stage import PROBE, Stage, header, row

RUNS = 3
LINE = "The tenant pays the rent on the third of each month, and keeps the garden in good order."


def report(pages):
    return pdf([[f"{page}.{line} {LINE}" for line in range(50)] for page in range(pages)])


def orders(rows):
    return workbook(
        [n, f"Customer {n}", n * 1.5, "Leeds", "paid", n % 7, "Left at the door", n] for n in range(rows)
    )


async def send(stage, upload):
    """Gives the seconds until the answer, the parser's CPU seconds and the host's."""
    [host] = stage.processes()
    chat = stage.new_chat()
    before = host.cpu_times()
    began = time.perf_counter()
    stage.kit.chat.say(chat, "Here is question 0, please.", uploads=(upload,))
    await stage.kit.chat.wait_for(chat, "answered 0 fully")
    seconds = time.perf_counter() - began
    assert not any("could not read" in text for text in stage.kit.chat.shown(chat))
    after = host.cpu_times()
    parser = after.children_user + after.children_system - before.children_user - before.children_system
    return seconds, parser, after.user + after.system - before.user - before.system


async def main():
    files = {f"PDF, {size} pages": report(size) for size in (20, 200)}
    files |= {f"Workbook, {size:,} rows": orders(size) for size in (5000, 50_000)}
    async with Stage() as stage:
        await stage.start(plugins=[PROBE])
        header("File", "Wait, s", "Parser's CPU, s", "Host's CPU, s", "Loop at worst, ms late")
        for name, data in files.items():
            await asyncio.sleep(0.5)
            start = len(stage.probed())
            runs = [await send(stage, Upload("file", "application/octet-stream", data)) for _ in range(RUNS)]
            await asyncio.sleep(0.5)
            medians = (float(statistics.median(column)) for column in zip(*runs, strict=True))
            row(name, *medians, max(sample["late_ms"] for sample in stage.probed()[start:]))


if __name__ == "__main__":
    uvloop.run(main())
