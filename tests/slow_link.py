"""A loopback proxy that delays what passes through it, as a distant server's link would."""

import asyncio
import contextlib


class SlowLink:
    """`async with SlowLink(server.port, 0.03) as link:` and connect to `link.port`, or to `link.url(url)`."""

    def __init__(self, target_port, round_trip):
        self.round_trip = round_trip
        """Seconds. It may be changed at any time."""
        self.round_trips = 0
        """How often a client has spoken after hearing from the server, on all connections."""
        self._target_port = target_port
        self._connections = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *error):
        self._server.close()
        self.cut()
        await asyncio.gather(*self._connections, return_exceptions=True)

    def url(self, direct_url):
        return direct_url.replace(f":{self._target_port}/", f":{self.port}/")

    def cut(self):
        """Break every open connection. What is on its way is lost."""
        for connection in self._connections:
            connection.cancel()

    def _accept(self, reader, writer):
        connection = asyncio.create_task(self._serve(reader, writer))
        self._connections.add(connection)
        connection.add_done_callback(self._connections.discard)

    async def _serve(self, from_client, to_client):
        is_clients_turn = True

        def client_spoke():
            nonlocal is_clients_turn
            self.round_trips += is_clients_turn
            is_clients_turn = False

        def server_spoke():
            nonlocal is_clients_turn
            is_clients_turn = True

        with contextlib.closing(to_client), contextlib.suppress(OSError):
            from_server, to_server = await asyncio.open_connection("127.0.0.1", self._target_port)
            with contextlib.closing(to_server):
                await asyncio.gather(
                    self._carry(from_client, to_server, client_spoke),
                    self._carry(from_server, to_client, server_spoke),
                )

    async def _carry(self, source, sink, on_arrival):
        """Each piece is late by half a round trip, however many are on their way."""
        loop = asyncio.get_running_loop()
        on_the_way = asyncio.Queue()

        async def read():
            with contextlib.suppress(OSError):
                while data := await source.read(65536):
                    on_the_way.put_nowait((loop.time() + self.round_trip / 2, data))
            on_the_way.put_nowait(None)

        async def write():
            while piece := await on_the_way.get():
                due, data = piece
                await asyncio.sleep(due - loop.time())
                on_arrival()
                sink.write(data)
            sink.close()

        await asyncio.gather(read(), write())
