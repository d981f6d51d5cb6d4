"""One host on PostgreSQL beside the hand-written bot, three hosts beside one, and the time to take over."""

import asyncio
import signal
import time

import uvloop

from replylane.host.testing import HostProcess
from tests.postgres_server import PostgresServer

from .compare import measure
from .stage import Baseline, Stage, header, row


async def slow_model(server, hosts):
    async with Stage(delay=1) as stage:
        store = {"url": server.new_store()}
        for _ in range(hosts):
            await stage.start(store=store, limits={"turns": 20})
        await asyncio.sleep(3)  # until all have joined
        return (await stage.load(people=40 * hosts, seconds=20)).turns_per_second


async def takeover(server, number):
    """The seconds until a message that is sent as the receiving host dies has its answer."""
    async with Stage() as stage:
        store = {"url": server.new_store()}
        for _ in range(2):
            await stage.start(store=store)
        await asyncio.sleep(3)
        began = time.perf_counter()
        stage.hosts[0].send_signal(number)
        await stage.ask(stage.new_chat())
        return time.perf_counter() - began


async def run(server):
    ours, theirs = await measure(HostProcess, store={"url": server.new_store()}), await measure(Baseline)
    one, three = await slow_model(server, 1), await slow_model(server, 3)
    header("Turns a second", "Measured", "Compared with", "Ratio")
    row("One host, against the hand-written bot", ours[0], theirs[0], ours[0] / theirs[0])
    row("Three hosts, against one (1 s model, 20 turns a host)", three, one, three / one)
    header("The receiving host gets", "Seconds to the next answer")
    for number in (signal.SIGTERM, signal.SIGKILL, signal.SIGSTOP):
        row(number.name, await takeover(server, number))


def main():
    with PostgresServer(durable=True) as server:
        uvloop.run(run(server))


if __name__ == "__main__":
    main()
