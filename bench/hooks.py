"""What a hook costs. Run `python -m bench.hooks`; it exits 1 if a target is missed on uvloop."""

import asyncio
import sys
from time import process_time

import uvloop

from replylane.hooks import catalog
from replylane.hooks.events import BeforePromptBuildEvent, MessageContext, MessageSendingEvent, TurnContext
from replylane.hooks.models import ChatMessage
from replylane.hooks.registration import build_registration
from replylane.hooks.runner import HookRunner

from .stage import header, row

TARGETS_US = {"no handler": 1, "async handler": 20}
SENDING = (catalog.MESSAGE_SENDING, MessageSendingEvent("1", "hello"), MessageContext(channel_id="telegram"))


async def passes(event, ctx):
    return None


async def rewrites(event, ctx):
    return {"content": event.content + "!"}


async def waits(event, ctx):
    await asyncio.sleep(0)


def plain(event, ctx):
    return None


def prompt(length):
    messages = tuple(ChatMessage("user", f"message {number}") for number in range(length))
    return catalog.BEFORE_PROMPT_BUILD, BeforePromptBuildEvent("hello", messages), TurnContext()


async def microseconds(handlers, hook, event, ctx, calls=500):
    """The best of many short rounds, which leaves out other processes' share of the machine."""
    runner = HookRunner(build_registration("bench", hook.name, handler, {}) for handler in handlers)
    rounds = []
    for _ in range(20):
        started = process_time()
        for _ in range(calls):
            if runner.has(hook):
                await runner.run(hook, event, ctx)
        rounds.append(process_time() - started)
    return min(rounds) / calls * 1e6


async def measure():
    return {
        "no handler": await microseconds([], *SENDING),
        "async handler": await microseconds([passes], *SENDING),
        "async handler that rewrites": await microseconds([rewrites], *SENDING),
        "async handler that waits once": await microseconds([waits], *SENDING),
        "plain def handler, on a thread": await microseconds([plain], *SENDING, calls=100),
        "ten async handlers": await microseconds([passes] * 10, *SENDING, calls=50),
        "async handler, 100 messages": await microseconds([passes], *prompt(100), calls=50),
        "async handler, 1,000 messages": await microseconds([passes], *prompt(1000), calls=10),
    }


if __name__ == "__main__":
    fast, standard = uvloop.run(measure()), asyncio.run(measure())
    header("µs of CPU a run", "uvloop", "asyncio", "Target")
    for name, cost in fast.items():
        row(name, cost, standard[name], TARGETS_US.get(name, ""))
    sys.exit(any(fast[name] >= target for name, target in TARGETS_US.items()))
