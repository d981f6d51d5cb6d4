"""What every simulated service shares: a loopback server, and waiting for something to happen."""

import asyncio
import socket
from collections.abc import Callable, Iterable
from typing import Self, TypeVar

from aiohttp import web

T = TypeVar("T")

PATIENCE = 20.0
"""Seconds that a test waits before it fails: long, so that a busy machine passes."""


async def until(condition: Callable[[], T | None], timeout: float = PATIENCE) -> T:
    """Wait until `condition()` gives something true, and return that."""
    loop = asyncio.get_running_loop()
    deadline = loop.time() + timeout
    while not (value := condition()):
        if loop.time() > deadline:
            raise AssertionError(f"the condition did not hold within {timeout:g} s")
        await asyncio.sleep(0.005)
    return value


def free_port() -> int:
    """A loopback port for a server that must be told its port, and that sets `SO_REUSEADDR`, as most do.

    It is left in TIME_WAIT, so that for a minute the system gives it to no test that runs beside this one.
    """
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()):
        listener.accept()[0].close()  # the side that closes first is the one that waits
        return listener.getsockname()[1]


class SimulatedServer:
    """Serves `routes()` on a free loopback port inside `async with`."""

    url: str

    def routes(self) -> Iterable[web.RouteDef]:
        raise NotImplementedError

    async def __aenter__(self) -> Self:
        app = web.Application(client_max_size=64 * 2**20)
        app.add_routes(self.routes())
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.05, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=4096).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._runner.cleanup()
