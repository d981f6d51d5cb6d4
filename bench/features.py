"""What each feature costs, at its usual size and at ten times that. Name cases to run only those.

The first table is of many people who write at once, and the second of one use in a chat.
"""

import itertools
import statistics
import sys

import uvloop

from replylane.host.testing import Answer, call, free_port

from .stage import TOOL, Stage, header, row
from .uses import USES, measure_use

SECONDS = 3
PLUGIN = """
def register(api):
    async def look(event):
        return None

    async def rewrite(event):
        return {"content": event.content.replace("quick", "swift")}

    api.on("message_received", look)
    api.on("before_prompt_build", look)
    api.on("message_sending", rewrite, previews="filter")
"""


async def measure(stage, people=50, turns_a_chat=5, seconds=SECONDS, **config):
    async with stage:
        await stage.start(**config)
        wait = statistics.median(await stage.waits(5 if stage.gap else 20)) * 1000
        load = await stage.load(people, seconds, turns_a_chat)
        return load.turns_per_second, load.cpu_ms_per_turn, wait, stage.memory_mb()


def telegram(times):
    return f"{50 * times} people", measure(Stage(), 50 * times)


def discord(times):
    return f"{50 * times} people", measure(Stage("discord"), 50 * times)


def webhooks(times):
    port = free_port()
    channel = {"webhook_url": f"http://127.0.0.1:{port}"}
    return f"{50 * times} people", measure(Stage(), 50 * times, channel=channel, http={"port": port})


def streaming(times):
    stage = Stage(reply_bytes=2000 * times, pieces=40, gap=0.05)
    return f"{2 * times} KB over 2 s", measure(stage, channel={"streaming": True})


def plugins(times):
    return f"{10 * times}, of 3 hooks each", measure(Stage(), plugins=[PLUGIN] * (10 * times))


def tools(times):
    class WithTools(Stage):
        def answer(self, request):
            if request.messages[-1].role == "tool":
                return super().answer(request)
            return Answer(tool_calls=[call("add", a=1, b=number) for number in range(times)])

    return f"{times} a turn", measure(WithTools(), plugins=[TOOL])


def long_replies(times):
    stage = Stage(reply_bytes=100_000 * times, pieces=2000 * times)
    return f"{100 * times} KB", measure(stage, people=4, turns_a_chat=1, model={"context_window": 2_000_000})


def long_chats(times):
    limits = {"sender_per_minute": 100_000}
    return f"{30 * times} turns", measure(Stage(), 5, 30 * times, seconds=2 * SECONDS, limits=limits)


CASES = (telegram, discord, webhooks, streaming, plugins, tools, long_replies, long_chats)


async def run(names):
    if cases := [case for case in CASES if case.__name__ in names or not names]:
        header("Case", "Size", "Turns a second", "CPU ms a turn", "Median wait, ms", "MB")
    for case, times in itertools.product(cases, (1, 10)):
        size, measuring = case(times)
        row(case.__name__.replace("_", " "), size, *await measuring)
    if uses := [use for use in USES if use.__name__ in names or not names]:
        header("One use", "Size", "CPU ms at first", "CPU ms later", "Wait later, ms", "Longest stall, ms")
    for use, times in itertools.product(uses, (1, 10)):
        row(use.__name__.replace("_", " "), *await measure_use(use, times))


def main(names=()):
    uvloop.run(run(names))


if __name__ == "__main__":
    main(sys.argv[1:])
