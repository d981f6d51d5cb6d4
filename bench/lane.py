"""Payloads a second through the lane alone. Run `python -m bench.lane`; it exits 1 if the target is missed."""

import asyncio
import sys
from time import process_time

import uvloop

from replylane.dispatcher import ReplyPayload, create_reply_dispatcher

from .stage import header, row

TARGET = 50_000
SHORT = "It is 5, since 2 and 3 make 5."
LONG = "A sentence about `snake_case` and <tags>, with **bold** words. " * 60


async def passes(payload, info):
    return payload


async def rate(payload, *, each=2000, **options):
    """The best of several rounds, in this process's own CPU time."""
    rounds, delivered = [], []

    async def deliver(payload, info):
        delivered.append(payload)

    for _ in range(10):
        began = process_time()
        for _ in range(2000 // each):
            dispatcher = create_reply_dispatcher(deliver, **options)
            for _ in range(each):
                dispatcher.send_block_reply(payload)
            await dispatcher.wait_for_idle()
        rounds.append(process_time() - began)
    assert len(delivered) == 20_000
    return 2000 / min(rounds)


async def measure():
    return {
        "short text": await rate(SHORT),
        "a ReplyPayload": await rate(ReplyPayload(SHORT)),
        "a dict": await rate({"text": SHORT}),
        "with a stage and a prefix": await rate(SHORT, before_deliver=passes, response_prefix="[{model}]"),
        "a new dispatcher for each": await rate(SHORT, each=1),
        f"{len(LONG):,} characters": await rate(LONG),
    }


def main():
    fast, standard = uvloop.run(measure()), asyncio.run(measure())
    header("Payloads a second", "uvloop", "asyncio")
    for name in fast:
        row(name, fast[name], standard[name])
    slowest = min(fast["short text"], standard["short text"])
    print(f"\nshort text: {slowest / TARGET:.2f} times the target of {TARGET:,}")
    sys.exit(slowest < TARGET)


if __name__ == "__main__":
    main()
