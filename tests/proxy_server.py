"""An HTTP and SOCKS5 proxy on loopback. Whatever host it is asked for, it connects to that port on 127.0.0.1."""

import asyncio
import base64
import contextlib
import ipaddress
import re
from urllib.parse import quote, urlsplit


class ProxyServer:
    def __init__(self, scheme="http", password=None, port_for=None, tls=None):
        self.scheme = scheme
        self.password = password
        self.port_for = port_for or {}
        self.tls = tls
        self.hosts = []
        """Those that it let through."""
        self._tasks = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0, ssl=self.tls)
        self.port = self._server.sockets[0].getsockname()[1]
        self.url = self.url_with(self.password)
        return self

    async def __aexit__(self, *error):
        self._server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def url_with(self, password):
        credentials = f"ada:{quote(password, safe='')}@" if password else ""
        return f"{self.scheme}://{credentials}127.0.0.1:{self.port}"

    async def _serve(self, reader, writer):
        self._tasks.add(asyncio.current_task())
        greet = self._greet_socks if self.scheme == "socks5" else self._greet_http
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError, asyncio.CancelledError):
            target = await greet(reader, writer)
            if target is None:
                return
            host, port, head = target
            self.hosts.append(host)
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.port_for.get(port, port))
            far_writer.write(_as_to_a_server(head))
            await asyncio.gather(_pipe(reader, far_writer), _pipe(far_reader, writer))

    async def _greet_http(self, reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        if self.password and b"Basic " + base64.b64encode(f"ada:{self.password}".encode()) not in head:
            writer.write(
                b"HTTP/1.1 407 Proxy Authentication Required\r\nProxy-Authenticate: Basic\r\n"
                b"Connection: close\r\nContent-Length: 0\r\n\r\n"
            )
            return None
        method, target, _ = head.decode().split(" ", 2)
        if method == "CONNECT":
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            target = f"//{target}"
            head = b""
        return urlsplit(target).hostname, urlsplit(target).port or 80, head

    async def _greet_socks(self, reader, writer):
        async def counted():
            return await reader.readexactly((await reader.readexactly(1))[0])

        await reader.readexactly(1)
        await counted()
        writer.write(b"\5\2" if self.password else b"\5\0")
        if self.password:
            await reader.readexactly(1)
            is_right = (await counted(), await counted()) == (b"ada", self.password.encode())
            writer.write(b"\1\0" if is_right else b"\1\1")
            if not is_right:
                return None
        *_, kind = await reader.readexactly(4)
        if kind == 3:
            host = (await counted()).decode()
        else:
            host = str(ipaddress.ip_address(await reader.readexactly(4 if kind == 1 else 16)))
        port = int.from_bytes(await reader.readexactly(2))
        writer.write(b"\5\0\0\1" + bytes(6))
        return host, port, b""


async def _pipe(reader, writer):
    with contextlib.closing(writer):
        while data := await reader.read(65536):
            writer.write(_as_to_a_server(data))


def _as_to_a_server(data):
    return re.sub(rb"\A([A-Z]+ )(?:http|ws)://[^/]*", rb"\1", data)
