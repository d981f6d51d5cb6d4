"""aiohttp's connector, with a proxy chosen for each request, redirects and WebSockets included."""

from collections.abc import Callable
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from aiohttp.tracing import Trace
from multidict import CIMultiDict
from yarl import URL


class ProxyFailed(aiohttp.ClientConnectorError):
    """Like any failure to connect, it proves that the request was not sent."""

    def __init__(self, request: aiohttp.ClientRequest, proxy: URL, reason: object) -> None:
        text = f"the proxy at {proxy.host}:{proxy.port} failed: {reason}"
        super().__init__(request.connection_key, OSError(0, text))


class ProxyConnector(aiohttp.TCPConnector):
    def __init__(
        self, choose: Callable[[URL], URL | None], *, always_tunnel: bool = False, **options: Any
    ) -> None:
        super().__init__(**options)  # pyright: ignore[reportUnknownMemberType]
        self._choose = choose
        self._tunnelled = ("socks5", "http") if always_tunnel else ("socks5",)

    async def connect(
        self, req: aiohttp.ClientRequest, traces: list[Trace], timeout: aiohttp.ClientTimeout
    ) -> Connection:
        proxy = self._choose(req.url)
        if proxy is None or proxy.scheme in self._tunnelled:
            return await super().connect(req, traces, timeout)
        headers = CIMultiDict[str]()
        if proxy.user or proxy.password:
            # Inside a tunnel, the request's own headers reach the far server.
            read_by_proxy = headers if req.is_ssl() else req.headers
            read_by_proxy["Proxy-Authorization"] = aiohttp.encode_basic_auth(
                proxy.user or "", proxy.password or ""
            )
        req.update_proxy(proxy.origin(), None, headers)
        try:
            return await super().connect(req, traces, timeout)
        except aiohttp.ClientHttpProxyError as error:
            raise ProxyFailed(req, proxy, f"{error.status} {error.message}") from None
        except aiohttp.ClientProxyConnectionError as error:
            raise ProxyFailed(req, proxy, error.strerror) from None
        except aiohttp.ClientConnectorError:
            raise
        except aiohttp.ClientError as error:  # it hung up, or speaks another protocol
            raise ProxyFailed(req, proxy, f"no HTTP answer ({type(error).__name__})") from None

    async def _create_connection(
        self, req: aiohttp.ClientRequest, traces: list[Trace], timeout: aiohttp.ClientTimeout
    ) -> ResponseHandler:
        proxy = self._choose(req.url)
        if proxy is None or req.proxy:
            return await super()._create_connection(req, traces, timeout)
        from python_socks import ProxyError, ProxyType
        from python_socks.async_.asyncio import Proxy

        kind = ProxyType.HTTP if proxy.scheme == "http" else ProxyType.SOCKS5
        tunnel = Proxy(kind, proxy.host or "", proxy.port or 0, proxy.user, proxy.password, rdns=True)
        try:
            socket = await tunnel.connect(req.host, req.port or 0)
        except (ProxyError, OSError) as error:
            raise ProxyFailed(req, proxy, error) from None
        context = self._get_ssl_context(req)
        _, protocol = await self._wrap_existing_connection(
            self._factory,
            req=req,
            timeout=timeout,
            sock=socket,
            ssl=context,
            server_hostname=(req.server_hostname or req.host).rstrip(".") if context else None,
        )
        return protocol
