"""replylane, with its store and traces on, beside the hand-written bot."""

import asyncio
import statistics

import uvloop

from replylane.host.testing import HostProcess

from .stage import Baseline, Stage, header, row


async def measure(kind, **config):
    async with Stage() as stage:
        start = await stage.start(kind, **config)
        await asyncio.sleep(2)
        idle, wait = stage.memory_mb(), statistics.median(await stage.waits(100)) * 1000
        load = await stage.load(people=50, seconds=8)
        return load.turns_per_second, load.cpu_ms_per_turn, wait, idle, start


async def compare():
    ours, theirs = await measure(HostProcess), await measure(Baseline)
    header("Host", "Turns a second", "CPU ms a turn", "Median wait, ms", "Idle MB", "Start, s")
    row("replylane", *ours)
    row("hand-written", *theirs)
    row("ratio", *(one / other for one, other in zip(ours, theirs, strict=True)))


def main():
    uvloop.run(compare())


if __name__ == "__main__":
    main()
