"""Keeps `web_fetch` to public addresses where a proxy, and not this host, makes the connection."""

import socket
from collections.abc import Callable

import aiohttp
from aiohttp.abc import AbstractResolver

from ...hooks.proxies import Proxies, is_local
from ...hooks.tools import ToolError


class ProxyGuard:
    """A client middleware for one fetch. It sees each redirect too."""

    def __init__(
        self,
        proxies: Proxies,
        may_connect: Callable[[str], bool],
        on_contact: Callable[[], object],
        resolver: AbstractResolver | None,
        *,
        proxy_resolves: bool,
    ) -> None:
        self.is_proxied = False
        """Whether the request under way has passed here, and its connection is to the proxy."""
        self._proxies = proxies
        self._may_connect = may_connect
        self._on_contact = on_contact
        self._resolver = resolver
        self._proxy_resolves = proxy_resolves

    async def __call__(
        self, request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        if self._proxies.for_url(request.url):
            await self._check(request)
        self.is_proxied = self._proxies.for_url(request.url) is not None
        if self.is_proxied:
            self._on_contact()
        return await handler(request)

    async def _check(self, request: aiohttp.ClientRequest) -> None:
        host = request.host
        if _is_numeric(host):
            addresses = [host] if self._may_connect(host) else []
        elif self._proxy_resolves:
            addresses = [] if is_local(str(request.url)) else [host]
        else:
            addresses = list(filter(self._may_connect, await self._resolve(host)))
        if not addresses:
            raise ToolError(f"Cannot reach {host}: not a public address.")
        # The proxy gets the address that was checked, so no second lookup can change the answer.
        request.server_hostname = host if request.is_ssl() else None
        request.url = request.url.with_host(addresses[0])

    async def _resolve(self, host: str) -> list[str]:
        """IPv4 first, which every proxy can reach."""
        try:
            found = await (self._resolver or aiohttp.ThreadedResolver()).resolve(host, 0, socket.AF_UNSPEC)
        except OSError:
            raise ToolError(
                f"Cannot reach {host}: this machine cannot look the name up. If only the proxy can, "
                "the owner may set tools.web_fetch.proxy_resolves."
            ) from None
        return sorted((each["host"] for each in found), key=lambda address: ":" in address)


def _is_numeric(host: str) -> bool:
    """In any spelling that a proxy might take for an address, such as 0x7f.1."""
    try:
        socket.inet_aton(host.rstrip("."))
    except OSError:
        return ":" in host
    return True
