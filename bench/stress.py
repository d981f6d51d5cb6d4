"""Loads far past the usual, on loopback, each bounded in time and memory. Name cases to run only those."""

import asyncio
import statistics
import sys

import uvloop

from .stage import PROBE, Stage, header, row

CASE_SECONDS = 900
FAULTY = {
    "hangs": "async def handler(event):\n    await asyncio.Event().wait()",
    "raises": "async def handler(event):\n    raise RuntimeError('always')",
    "blocks": "def handler(event):\n    time.sleep(3600)",
}
FAULTY_PLUGIN = """
import asyncio, time
{}

def register(api):
    for name in ("message_received", "before_dispatch", "before_prompt_build", "message_sent"):
        api.on(name, handler, timeout_ms=200)
    api.on("message_sending", handler, timeout_ms=200, fail_closed=False)  # as a guard, it would withhold all
"""


async def resources(stage):
    await asyncio.sleep(1)
    [process] = stage.processes()
    return (
        stage.memory_mb(),
        stage.probed()[-1]["tasks"],
        process.num_threads(),
        len(process.net_connections()),
    )


async def converse(stage, conversations, turns=1):
    remaining = iter(range(conversations))

    async def talk():
        for _ in remaining:
            chat = stage.new_chat()
            for _ in range(turns):
                await stage.ask(chat)

    await asyncio.gather(*(talk() for _ in range(50)))


async def streams():
    async with Stage() as stage:
        await stage.start(
            plugins=[PROBE], channel={"streaming": True, "pacing": True}, limits={"turns": 2000}
        )
        stage.reply_bytes, stage.pieces, stage.gap = 1500, 60, 0.5
        await asyncio.sleep(1)
        start, most = len(stage.probed()), 0
        answers = asyncio.gather(*(stage.ask(stage.new_chat()) for _ in range(2000)))
        sockets = 0
        while not answers.done():
            most, sockets = max(most, stage.memory_mb()), max(sockets, stage.processes()[0].num_fds())
            await asyncio.sleep(0.5)
        await answers
        header(
            "2,000 conversations streaming at once", "Most MB", "Most open files", "Loop at worst, ms late"
        )
        row("all answered", most, sockets, max(sample["late_ms"] for sample in stage.probed()[start:]))


async def conversations():
    async with Stage() as stage:
        await stage.start(plugins=[PROBE])
        header("Short conversations so far", "MB", "Tasks", "Threads", "Sockets")
        for done in range(20_000, 100_001, 20_000):
            await converse(stage, 20_000)
            row(f"{done:,}", *await resources(stage))


async def strangers():
    async with Stage() as stage:
        paired = [str(chat) for chat in range(1000, 1100)]
        await stage.start(channel={"dm_policy": "pairing", "allow_from": paired})
        calm = statistics.median(await stage.waits(100))
        for stranger in range(100_000, 110_000):
            stage.kit.chat.say(stranger, "let me in")
        waits = await stage.waits(100)
        header("Paired users' wait, ms", "Median", "Against calm", "Longest")
        row("calm", calm * 1000, 1.0, "")
        row(
            "behind 10,000 strangers",
            statistics.median(waits) * 1000,
            statistics.median(waits) / calm,
            max(waits) * 1000,
        )


async def faulty_plugins():
    header("On five hooks, a plugin that", "Messages answered", "MB", "Tasks", "Threads", "Sockets")
    for name, handler in FAULTY.items():
        async with Stage() as stage:
            await stage.start(plugins=[PROBE, FAULTY_PLUGIN.format(handler)])
            for done in (5_000, 10_000):
                await converse(stage, 1000, turns=5)
                row(name, f"{done:,}", *await resources(stage))


CASES = (streams, conversations, strangers, faulty_plugins)


async def limited(case):
    async with asyncio.timeout(CASE_SECONDS):
        await case()


def main(names=()):
    for case in (case for case in CASES if case.__name__ in names or not names):
        uvloop.run(limited(case))


if __name__ == "__main__":
    main(sys.argv[1:])
