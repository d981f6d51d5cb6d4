"""What 10,000 waiting jobs cost an idle host, and how fast jobs that fall due together are answered."""

import asyncio
import sys
import time

import uvloop

from replylane.host.features.schedules.manager import JobManager
from replylane.host.store import Store, database_for
from replylane.host.testing import until

from .stage import Stage, header, row

JOBS = 10_000
IDLE_SECONDS = 20
MOST_CORE_PERCENT = 1
MOST_MB = 10


async def add_jobs(stage, count, **times):
    config = stage.kit.config()
    async with Store(database_for(config)) as store:
        timetable = JobManager(store, config)
        prompt = "Look at the day ahead and tell me what matters. " * 5
        await asyncio.gather(*(timetable.add(prompt, creator=str(10**6 + n), **times) for n in range(count)))


async def idle(jobs):
    """Percent of a core, and MB."""
    async with Stage() as stage:
        await add_jobs(stage, jobs, cron=f"0 {(time.gmtime().tm_hour + 12) % 24} * * *")
        await stage.start()
        await asyncio.sleep(1)
        cpu, began = stage.cpu_seconds(), time.perf_counter()
        await asyncio.sleep(IDLE_SECONDS)
        return (stage.cpu_seconds() - cpu) / (time.perf_counter() - began) * 100, stage.memory_mb()


async def burst(jobs):
    """All are overdue when the host starts."""
    async with Stage() as stage:
        await add_jobs(stage, jobs, at="in 1s")
        await asyncio.sleep(1)
        chats, began = stage.kit.chat.chats, time.perf_counter()
        await stage.start()
        await until(lambda: len(chats) > jobs and all(chats.values()), 600)
        rate = jobs / (time.perf_counter() - began)
        assert sum(map(len, chats.values())) == jobs + 1
        return rate, stage.cpu_seconds() / jobs * 1000, stage.memory_mb()


async def measure():
    (bare_core, bare_mb), (core, mb) = await asyncio.gather(idle(0), idle(JOBS))
    header("waiting jobs", "% of a core", "MB")
    row(0, bare_core, bare_mb)
    row(JOBS, core, mb)
    row("difference", core - bare_core, f"{mb - bare_mb:.1f}")
    header("jobs due at once", "runs a second, start included", "CPU ms a run", "MB")
    row(JOBS, *await burst(JOBS))
    return core < MOST_CORE_PERCENT and mb - bare_mb <= MOST_MB


def main():
    if not uvloop.run(measure()):
        sys.exit(f"waiting jobs must cost under {MOST_CORE_PERCENT}% of a core and at most {MOST_MB} MB")


if __name__ == "__main__":
    main()
