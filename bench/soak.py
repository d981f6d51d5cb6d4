"""An hour of light, mixed load on both platforms: is every message answered, and does memory stay level?

`python -m bench.soak [--minutes 60]`. Streaming, pacing and the platforms' rate limits are on.
"""

import argparse
import asyncio
import collections
import itertools
import random
import signal
import statistics
import sys
import time

import uvloop

from replylane.host.testing import Upload
from tests.sample_documents import image, pdf

from .stage import ANSWER_SECONDS, PROBE, TOOL, Stage, Use, header, row

EVENTS_A_SECOND = 4
PRESENT = 60
GROUPS = 12
FIRST_PERSON, FIRST_STRANGER = 1000, 10_000_000
LEVEL_PERCENT = 2
JUDGED_FROM_MINUTES = 15


class Soak(Stage):
    def __init__(self):
        super().__init__("telegram", "discord", reply_bytes=800, gap=0.08, delay=0.3)
        self.dice = random.Random(1)
        self.done, self.lost = collections.Counter(), collections.Counter()
        self._strangers = itertools.count(FIRST_STRANGER)
        self._mix = {
            self.direct: 40,
            self.chatter: 20,
            self.mention: 10,
            self.tool: 6,
            self.docs_search: 6,
            self.stranger: 6,
            self.note: 4,
            self.recall: 3,
            self.reminder: 3,
            self.attachment: 1.5,
            self.status: 0.5,
        }

    async def open(self, minutes):
        """A person leaves, and a new one arrives, every five seconds."""
        docs = self.folder / "docs"
        docs.mkdir()
        for page in range(100):
            (docs / f"{page}.md").write_text(f"# Error E{page}\n\nRestart the router, and wait {page} s.\n")
        people = [str(FIRST_PERSON + count) for count in range(PRESENT + 12 * minutes + 12)]
        access = {"dm_policy": "pairing", "allow_from": people, "group_policy": "open"}
        self.groups = {each: [each.group() for _ in range(GROUPS)] for each in self.kit.platforms.values()}
        await self.start(
            plugins=[PROBE, TOOL],
            channel=access | {"streaming": True, "pacing": True},
            agent={"knowledge": [str(docs)]},
            tools={"everyone": ["add"]},
        )
        for platform in self.groups:
            platform.enforce_rate_limits = True

    async def run(self, minutes):
        began = time.monotonic()
        async with asyncio.TaskGroup() as events:
            while (seconds := time.monotonic() - began) < minutes * 60:
                person = FIRST_PERSON + int(seconds / 5) + self.dice.randrange(PRESENT)
                [event] = self.dice.choices(list(self._mix), list(self._mix.values()))
                events.create_task(self._count(event, person, list(self.groups)[person % 2]))
                await asyncio.sleep(self.dice.expovariate(EVENTS_A_SECOND))

    async def _count(self, event, person, platform):
        try:
            await event(person, platform)
        except TimeoutError:
            self.lost[event.__name__] += 1
        else:
            self.done[event.__name__] += 1

    async def direct(self, person, platform):
        await self.ask(person, platform=platform)

    async def chatter(self, person, platform):
        platform.say(
            person, "Has anyone tried the new release?", chat=self.dice.choice(self.groups[platform])
        )

    async def mention(self, person, platform):
        await self.ask(person, platform=platform, chat=self.dice.choice(self.groups[platform]), mention=True)

    async def tool(self, person, platform):
        await self.ask(person, Use("add", str(person + 1), a=person, b=1), platform=platform)

    async def docs_search(self, person, platform):
        search = Use("search_docs", "router", query=f"error E{self.dice.randrange(100)}")
        await self.ask(person, search, platform=platform)

    async def stranger(self, person, platform):
        platform.say(next(self._strangers), "Let me in.")

    async def note(self, person, platform):
        text = f"Their locker is number {self.dice.randrange(10**9)}."
        await self.ask(person, Use("memory_save", "Saved", text=text), platform=platform)

    async def recall(self, person, platform):
        await self.ask(person, Use("memory_search", "notes match", query="locker"), platform=platform)

    async def reminder(self, person, platform):
        words, reminded = self.question()
        job = Use("cron", "Added", action="add", prompt=words, at="in 20 Sekunden")
        await self.ask(person, job, platform=platform)
        async with asyncio.timeout(ANSWER_SECONDS):
            await reminded

    async def attachment(self, person, platform):
        mark = self.dice.randrange(2**24)  # the host would not parse the same bytes twice
        if mark % 2:
            upload = Upload("photo.jpg", "image/jpeg", image(f"#{mark:06x}", "JPEG", (1280, 853)))
        else:
            upload = Upload("letter.pdf", "application/pdf", pdf([[f"Invoice {mark} is due."] * 40] * 3))
        await self.ask(person, platform=platform, uploads=(upload,))

    async def status(self, person, platform):
        await self.tell(person, "/status", "Model:", platform=platform)


async def watch(stage, memory):
    """Reloads the host in the middle of each minute, and reports at its end."""
    [host], [process] = stage.hosts, stage.processes()
    header("Minute", "Handled", "Lost", "MB", "Tasks", "Threads", "Open files", "CPU, % of a core")
    for minute in itertools.count(1):
        cpu = sum(process.cpu_times()[:4])
        await asyncio.sleep(30)
        host.send_signal(signal.SIGHUP)
        await asyncio.sleep(30)
        memory.append(stage.memory_mb())
        held = (f"{memory[-1]:.1f}", stage.probed()[-1]["tasks"], process.num_threads(), process.num_fds())
        share = (sum(process.cpu_times()[:4]) - cpu) / 60 * 100
        row(minute, stage.done.total(), stage.lost.total(), *held, share)


def is_level(memory):
    """The first third is left out, since caches fill and features load in it."""
    if len(memory) < JUDGED_FROM_MINUTES:
        print(f"Memory is judged only in a run of {JUDGED_FROM_MINUTES} minutes or more.")
        return True
    third = len(memory) // 3
    middle, last = statistics.median(memory[third:-third]), statistics.median(memory[-third:])
    level = last <= middle * (1 + LEVEL_PERCENT / 100)
    verdict = "is level" if level else f"grows by more than {LEVEL_PERCENT}%"
    print(f"Memory {verdict}: {middle:.1f} MB in the middle third, and {last:.1f} MB in the last.")
    return level


async def soak(minutes):
    async with Soak() as stage:
        await stage.open(minutes)
        memory = []
        watching = asyncio.create_task(watch(stage, memory))
        await stage.run(minutes)
        watching.cancel()
        header("Kind", "Handled", "Lost")
        for kind in sorted(stage.done | stage.lost):
            row(kind.replace("_", " "), stage.done[kind], stage.lost[kind])
        log = stage.hosts[0].log.splitlines()
        errors = [line for line in log if " ERROR " in line]
        limited = sum(platform.rate_limited for platform in stage.groups)
        reloads = sum("reloaded" in line for line in log)
        print(
            f"\n{reloads} reloads, {limited} 429s, and {len(errors)} errors in the log.",
            *errors[:10],
            sep="\n",
        )
        return is_level(memory) and not stage.lost and not errors


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=60)
    sys.exit(not uvloop.run(soak(parser.parse_args().minutes)))
