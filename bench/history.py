"""What a turn costs the host as a session's stored history, and the model's window, grow."""

import asyncio
import statistics

from replylane.hooks import ChatMessage
from replylane.host.config import parse_config
from replylane.host.store import Store, database_for

from .stage import Stage, header, row

TEXT = "A message of ordinary length, with about as many words as people and models write in a chat. " * 2
ROUNDS, TURNS = 8, 10


async def planted(stage, store, stored, window):
    """A new chat whose session holds `stored` messages, of which the last `window` are not yet summarized."""
    await stage.ask(chat := stage.new_chat())
    session = await store.sessions.current(f"agent:main:telegram:default:direct:{chat}")
    session.window_start, session.summary = max(stored - window, session.message_count), "Small talk."
    count = session.window_start + window - session.message_count
    await store.sessions.save(
        session, [ChatMessage(("user", "assistant")[n % 2], TEXT) for n in range(count)]
    )
    return chat


async def costs(stage, store, cases):
    """The host's CPU milliseconds a turn. The cases alternate, so that a busy moment hits them all."""
    samples = {case: [] for case in cases}
    for _ in range(ROUNDS):
        for case in cases:
            chat = await planted(stage, store, *case)
            await stage.ask(chat)
            began = stage.exact_cpu_ms()
            for _ in range(TURNS):
                await stage.ask(chat)
            samples[case].append((stage.exact_cpu_ms() - began) / TURNS)
    return {case: statistics.median(each) for case, each in samples.items()}


async def measure():
    async with Stage(reply_bytes=len(TEXT)) as stage:
        await stage.start(model={"context_window": 1_000_000})
        async with Store(database_for(parse_config(stage.kit.tree(), stage.folder))) as store:
            older = await costs(stage, store, [(40, 40), (10_000, 40)])
            header("stored messages", "in the window", "CPU ms a turn", "ratio")
            for (stored, window), ms in older.items():
                row(f"{stored:,}", window, ms, ms / older[40, 40])

            wider = await costs(stage, store, [(size, size) for size in (0, 100, 400, 1600, 6400)])
            header("messages in the window", "CPU ms a turn", "µs for each message")
            for (_, window), ms in wider.items():
                row(f"{window:,}", ms, (ms - wider[0, 0]) / window * 1000 if window else "")


def main():
    asyncio.run(measure())


if __name__ == "__main__":
    main()
