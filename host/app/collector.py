"""Keeps Python's garbage collector from stalling every chat. For `replylane run`, which owns its process."""

import asyncio
import gc
from collections.abc import Callable

QUIET_CONVERSATIONS = 100


async def tune_collector(busy: Callable[[], int]) -> None:
    """A full collection walks each running turn, 0.2 s for 2,000 of them. So do it while few are running.

    Under a load that never lets up, Python still does one by itself for each million objects that pile up.
    """
    gc.freeze()  # what is loaded by now stays
    gc.set_threshold(25_000, 1, 14)  # turns leave no cycles, so looking sooner would only walk running ones
    while True:
        await asyncio.sleep(1)
        if gc.get_count()[2] and busy() < QUIET_CONVERSATIONS:
            gc.collect()
