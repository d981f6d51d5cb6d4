"""What a person notices on Telegram with the defaults on, and its flood control enforced.

Ten people ask six questions each. The model starts after 0.3 s, and writes 300 pieces in 3 s.
"""

import asyncio
import statistics
import time

import msgspec
import uvloop
from msgspec.structs import replace

from replylane.host.testing import HostProcess

from .stage import Baseline, Stage, header, row

PEOPLE, QUESTIONS = 10, 6
PAUSE_SECONDS = 2


class EndOfStream(asyncio.Event):
    """A hold that lets the stream pass, and notes when it did."""

    async def wait(self):
        self.at = time.perf_counter()
        return True


class Felt(Stage):
    def __init__(self):
        super().__init__(reply_bytes=1200, pieces=300, gap=0.01, delay=0.3)
        self.first_text, self.last_text, self.request_bytes = [], [], []
        self._ends, self._first_shown = {}, {}

    def answer(self, request):
        answer = super().answer(request)
        self.request_bytes.append(len(msgspec.json.encode(request.raw)))
        self._ends[request.prompt] = end = EndOfStream()
        return replace(answer, hold=end, hold_after=len(answer.deltas))

    def _saw(self, chat, text):
        self._first_shown.setdefault(chat, time.perf_counter())
        super()._saw(chat, text)

    async def talk(self, chat, after):
        await asyncio.sleep(after)
        for _ in range(QUESTIONS):
            self._first_shown.pop(chat, None)
            (words, answered), began = self.question(), time.perf_counter()
            self.kit.chat.say(chat, words)
            async with asyncio.timeout(60):
                whole = await answered
            await asyncio.sleep(PAUSE_SECONDS)
            self.first_text.append(self._first_shown[chat] - began - self.delay)
            self.last_text.append(whole - self._ends[words].at)


async def measure(kind):
    async with Felt() as stage:
        stage.kit.chat.enforce_rate_limits = True
        await stage.start(kind, channel={"streaming": True, "pacing": True})
        await asyncio.sleep(PAUSE_SECONDS)
        cpu = stage.cpu_seconds()
        await asyncio.gather(*(stage.talk(stage.new_chat(), 0.37 * place) for place in range(PEOPLE)))
        return (
            statistics.median(stage.first_text) * 1000,
            statistics.median(stage.last_text) * 1000,
            (stage.cpu_seconds() - cpu) / (PEOPLE * QUESTIONS) * 1000,
            stage.request_bytes[0] / 1000,
            stage.kit.chat.rate_limited,
        )


async def main():
    header("Host", "First text, ms", "Last text, ms", "CPU ms a turn", "First request, KB", "429s")
    row("replylane", *await measure(HostProcess))
    row("hand-written, with no previews", *await measure(Baseline))


if __name__ == "__main__":
    uvloop.run(main())
