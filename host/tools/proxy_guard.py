"""Keeps `web_fetch` to public addresses, whether this host or a proxy makes the connection."""

import socket
from collections.abc import Callable

import aiohttp
from aiohttp.abc import AbstractResolver

from ...hooks.proxies import Proxies, is_local
from ...hooks.tools import ToolError

NOT_PUBLIC = "not a public address"
ADVICE = "If only the proxy can look names up, the owner may set tools.web_fetch.proxy_resolves"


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
        self._is_proxied = False
        """Whether the request under way has passed here, and its connection is to the proxy."""
        self._proxies = proxies
        self._may_connect = may_connect
        self._on_contact = on_contact
        self._resolver = resolver
        self._proxy_resolves = proxy_resolves

    async def __call__(
        self, request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        host = request.host
        if self._proxy_resolves and not _is_numeric(host):
            if is_local(str(request.url)):
                raise ToolError(f"Cannot reach {host}: {NOT_PUBLIC}.")
        elif self._proxies.for_url(request.url):
            # The proxy gets the address that was checked, so no second lookup can change the answer.
            request.server_hostname = host if request.is_ssl() else None
            request.url = request.url.with_host(await self._public_address(host))
        self._is_proxied = self._proxies.for_url(request.url) is not None
        if self._is_proxied:
            self._on_contact()
        return await handler(request)

    def check_socket(self, address: str) -> None:
        """Before each connection of this host's own. Raises `PermissionError`."""
        if self._is_proxied:
            return
        if not (self._may_connect(address) or (self._proxy_resolves and _is_stand_in(address))):
            raise PermissionError(0, _refusal(address))
        self._on_contact()

    async def _public_address(self, host: str) -> str:
        addresses = [host] if _is_numeric(host) else await self._resolve(host)
        public = next(filter(self._may_connect, addresses), None)
        if public is None:
            raise ToolError(f"Cannot reach {host}: {_refusal(addresses[0])}.")
        return public

    async def _resolve(self, host: str) -> list[str]:
        """IPv4 first, which every proxy can reach."""
        try:
            found = await (self._resolver or aiohttp.ThreadedResolver()).resolve(host, 0, socket.AF_UNSPEC)
        except OSError:
            raise ToolError(f"Cannot reach {host}: this machine cannot look the name up. {ADVICE}.") from None
        return sorted((each["host"] for each in found), key=lambda address: ":" in address)


def _is_numeric(host: str) -> bool:
    """In any spelling that a proxy might take for an address, such as 0x7f.1."""
    try:
        socket.inet_aton(host.rstrip("."))
    except OSError:
        return ":" in host
    return True


def _is_stand_in(address: str) -> bool:
    """Clash, Surge and the like answer each lookup from 198.18.0.0/15, and look the name up later."""
    return address.startswith(("198.18.", "198.19."))


def _refusal(address: str) -> str:
    return f"{NOT_PUBLIC}, but a proxy's stand-in. {ADVICE}" if _is_stand_in(address) else NOT_PUBLIC
