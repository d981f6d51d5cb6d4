"""Simulated services in this process, hosts in processes of their own, and people who wait for each answer."""

import asyncio
import contextlib
import itertools
import json
import re
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from replylane.host.testing import Answer, Bot, HostProcess, SimulatedModel, call, until

PARAGRAPH = "The **quick** answer names `a_function`, links [a page](https://example.org) and goes on in plain words. "
MEMORY_CAP_MB = 2000
ANSWER_SECONDS = 120
TOOL = """
def register(api):
    @api.tool
    async def add(a: int, b: int) -> int:
        "Add two numbers."
        return a + b
"""
PROBE = """
import asyncio, json, pathlib, time

def register(api):
    @api.service
    async def probe():
        file = pathlib.Path(__file__).with_name("probe.jsonl")
        while True:
            late = busy = 0
            for _ in range(25):
                began, cpu = time.perf_counter(), time.thread_time()
                await asyncio.sleep(0.01)
                late = max(late, time.perf_counter() - began - 0.01)
                busy = max(busy, time.thread_time() - cpu)
            sample = {"late_ms": late * 1000, "busy_ms": busy * 1000, "tasks": len(asyncio.all_tasks())}
            with file.open("a") as lines:
                print(json.dumps(sample), file=lines)
"""
"""A plugin that watches the event loop. `busy_ms` is the loop's own CPU time, which other processes do not lengthen."""

_QUESTION = re.compile(r"question (\d+)")
_ANSWER = re.compile(r"answered (\d+) fully")


class Baseline(HostProcess):
    async def start(self):
        script = Path(__file__).with_name("baseline.py")
        with self.log_file.open("ab") as log:
            self.process = await asyncio.create_subprocess_exec(
                sys.executable, script, self.config_file, stdout=log, stderr=log
            )


class Load(NamedTuple):
    turns_per_second: float
    cpu_ms_per_turn: float


class Use:
    """A tool call for the model to make, and words that show in its result if it worked."""

    def __init__(self, name, expects, /, **arguments):
        self.call, self.expects = call(name, **arguments), expects


class Stage:
    """The model streams `reply_bytes` of Markdown in `pieces`, and ends by naming the question."""

    def __init__(self, *platforms, reply_bytes=320, pieces=20, gap=0.0, delay=0.0):
        self.reply_bytes, self.pieces, self.gap, self.delay = reply_bytes, pieces, gap, delay
        self.hosts = []
        self._platforms = platforms
        self._calls = {}
        self._numbers, self._chats = itertools.count(1), itertools.count(1000)
        self._waiting = {}
        self._exits = contextlib.AsyncExitStack()

    async def __aenter__(self):
        self.folder = Path(self._exits.enter_context(tempfile.TemporaryDirectory(prefix="replylane-bench-")))
        kit = Bot(self.folder, *self._platforms)
        kit.model = SimulatedModel(record=False, context_window=10**9)
        self.kit = await self._exits.enter_async_context(kit)
        kit.model.respond = self._respond
        for platform in kit.platforms.values():
            platform.on_text = self._saw
        self._exits.callback(asyncio.create_task(self._cap_memory()).cancel)
        return self

    async def __aexit__(self, *error):
        await self._exits.aclose()

    async def enter(self, service):
        """Keep another simulated service, or a store, open for as long as the stage."""
        return await self._exits.enter_async_context(service)

    async def start(self, kind=HostProcess, plugins=(), **config):
        """Start a host, and give the seconds until it has answered a first message."""
        paths = [self.folder / f"plugin{number}.py" for number in range(len(plugins))]
        for path, source in zip(paths, plugins, strict=True):
            path.write_text(source)
        self.kit.tree(channel={"streaming": False}, plugins={"paths": [str(path) for path in paths]})
        host = kind(self.folder, self.kit.tree(**config), f"host{len(self.hosts)}")
        began = time.perf_counter()
        self.hosts.append(await self._exits.enter_async_context(host))
        platforms = self.kit.platforms.values()
        await until(lambda: all(each.connected for each in platforms) or not host.is_running, ANSWER_SECONDS)
        assert host.is_running, host.log
        await self.ask(self.new_chat())
        return time.perf_counter() - began

    def answer(self, request):
        words = (PARAGRAPH + "\n\n") * (self.reply_bytes // (len(PARAGRAPH) + 2) + 1)
        text = words[: self.reply_bytes].rpartition(" ")[0]
        size = len(text) // self.pieces + 1
        ending = "".join(f" answered {number} fully" for number in _QUESTION.findall(request.prompt))
        deltas = [text[at : at + size] for at in range(0, len(text), size)]
        return Answer(deltas=[*deltas, ending], gap=self.gap, delay=self.delay)

    def new_chat(self):
        return next(self._chats)

    def question(self):
        """Words to put to the model, and a future that gets the time at which their answer shows."""
        number = next(self._numbers)
        self._waiting[number] = answered = asyncio.get_running_loop().create_future()
        return f"Here is question {number}, please.", answered

    async def ask(self, user, *calls, platform=None, **details):
        """The seconds until the answer shows. A lost answer ends the benchmark.

        The model first makes `calls`, and the answer is lost too if one's result lacks the words that it expects.
        """
        (words, answered), began = self.question(), time.perf_counter()
        if calls:
            self._calls[words] = calls
        (platform or self.kit.chat).say(user, words, **details)
        async with asyncio.timeout(ANSWER_SECONDS):
            return await answered - began

    async def tell(self, user, text, expects, platform=None, **details):
        """For what the host answers by itself, such as a command."""
        platform = platform or self.kit.chat
        shown = platform.history[user]
        before = len(shown)
        platform.say(user, text, **details)
        async with asyncio.timeout(ANSWER_SECONDS):
            while not any(expects in each for each in shown[before:]):
                await asyncio.sleep(0.005)

    async def waits(self, count):
        """One message at a time, to an otherwise idle bot."""
        seconds = []
        for chat in [self.new_chat() for _ in range(count // 5)]:
            for _ in range(5):
                seconds.append(await self.ask(chat))
                await asyncio.sleep(0.02)
        return seconds

    async def load(self, people, seconds, turns_a_chat=5):
        """Each person writes again as soon as they are answered."""
        cpu, began, turns = self.cpu_seconds(), time.perf_counter(), 0

        async def talk():
            nonlocal turns
            while True:
                chat = self.new_chat()
                for _ in range(turns_a_chat):
                    if time.perf_counter() - began > seconds:
                        return
                    await self.ask(chat)
                    turns += 1

        await asyncio.gather(*(talk() for _ in range(people)))
        return Load(turns / (time.perf_counter() - began), (self.cpu_seconds() - cpu) / turns * 1000)

    def processes(self):
        return [psutil.Process(host.process.pid) for host in self.hosts if host.is_running]

    def cpu_seconds(self):
        return sum(sum(process.cpu_times()[:2]) for process in self.processes())

    def exact_cpu_ms(self):
        """Of the one host. Linux counts each living thread's time in nanoseconds; elsewhere, clock ticks must do."""
        [process] = self.processes()
        try:
            tasks = Path(f"/proc/{process.pid}/task").iterdir()
            return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e6
        except OSError:
            return self.cpu_seconds() * 1000

    def probed(self):
        """What `PROBE` has noted, four times a second."""
        file = self.folder / "probe.jsonl"
        return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []

    def memory_mb(self):
        return sum(process.memory_info().rss for process in self.processes()) / 2**20

    def _respond(self, request):
        asked = [words for words in self._calls if words in request.prompt]  # waiting messages share a turn
        calls = [each for words in asked for each in self._calls[words]]
        if not calls:
            return self.answer(request)
        if request.messages[-1].role != "tool":
            return Answer(tool_calls=[each.call for each in calls])
        for words in asked:
            del self._calls[words]
        for each, result in zip(calls, request.tool_results[-len(calls) :], strict=True):
            if each.expects not in result:
                print(f"{each.call.name} gave {result[:300]!r}, without {each.expects!r}")
                return "The tool failed."
        return self.answer(request)

    def _saw(self, chat, text):
        for number in _ANSWER.findall(text):
            if (answered := self._waiting.pop(int(number), None)) and not answered.done():
                answered.set_result(time.perf_counter())

    async def _cap_memory(self):
        while True:
            await asyncio.sleep(0.5)
            with contextlib.suppress(psutil.Error):
                if self.memory_mb() > MEMORY_CAP_MB:
                    print(f"the hosts passed {MEMORY_CAP_MB} MB, and are killed")
                    await asyncio.gather(*(host.kill() for host in self.hosts))


def header(*names):
    print("\n| " + " | ".join(names) + " |\n" + "|---" * len(names) + "|", flush=True)


def row(*cells):
    shown = (
        f"{cell:,.{0 if cell >= 100 else 2}f}" if isinstance(cell, float) else str(cell) for cell in cells
    )
    print("| " + " | ".join(shown) + " |", flush=True)
