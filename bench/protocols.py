"""What the same answer costs the host over each model protocol."""

import asyncio
import contextlib
import statistics

from .stage import Stage, header, row

PROTOCOLS = ("openai", "openai-responses", "anthropic")
ROUNDS, TURNS = 8, 8
ANSWERS = {  # bytes, deltas, and seconds between deltas
    "one delta": (320, 1, 0),
    "300 deltas at once": (1500, 300, 0),
    "100 deltas, a read each": (500, 100, 0.001),
}


async def costs(stages, answer):
    """The host's CPU milliseconds a turn. The protocols alternate, so that a busy moment hits them all."""
    samples = {protocol: [] for protocol in stages}
    for _ in range(ROUNDS):
        for protocol, stage in stages.items():
            stage.reply_bytes, stage.pieces, stage.gap = answer
            await stage.ask(chat := stage.new_chat())
            began = stage.exact_cpu_ms()
            for _ in range(TURNS):
                await stage.ask(chat)
            samples[protocol].append((stage.exact_cpu_ms() - began) / TURNS)
    return [statistics.median(each) for each in samples.values()]


async def measure():
    async with contextlib.AsyncExitStack() as running:
        stages = {protocol: await running.enter_async_context(Stage()) for protocol in PROTOCOLS}
        for protocol, stage in stages.items():
            await stage.start(model={"provider": protocol})
        header("CPU ms a turn", *PROTOCOLS, "dearest to cheapest")
        for name, answer in ANSWERS.items():
            found = await costs(stages, answer)
            row(name, *found, max(found) / min(found))


if __name__ == "__main__":
    asyncio.run(measure())
