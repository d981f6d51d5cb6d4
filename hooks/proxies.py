"""Which proxy, if any, an outgoing connection goes through."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from ipaddress import ip_address, ip_network
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator, PrivateAttr, SecretStr
from yarl import URL

from .settings import Settings

if TYPE_CHECKING:
    import aiohttp

# Names are always left to a SOCKS proxy: where a service is blocked, its DNS answers are often false too.
_SCHEMES = {"http": "http", "https": "https", "socks5": "socks5", "socks5h": "socks5", "socks": "socks5"}
_SOCKS_PORT = 1080


def parse_proxy(text: str) -> URL:
    """Raises a `ValueError` that does not quote the text, which may hold a password."""
    text = text.strip()
    try:
        url = URL(text if "://" in text else f"http://{text}")
    except ValueError:
        url = URL()
    if url.scheme not in _SCHEMES or not url.host or url.path_qs != "/" or url.fragment:
        raise ValueError(
            "must be an http://, https:// or socks5:// address, such as socks5://user:password@host:1080. "
            "In a password, write / as %2F, ? as %3F and # as %23"
        )
    url = url.with_scheme(_SCHEMES[url.scheme])
    if url.scheme == "socks5" and not f"{url.user}{url.password}".isascii():
        raise ValueError("must have a user name and a password in ASCII, for SOCKS")
    return url.with_port(url.port or _SOCKS_PORT)


def _check(address: SecretStr) -> SecretStr:
    if address:
        parse_proxy(address.get_secret_value())
    return address


ProxyAddress = Annotated[SecretStr, AfterValidator(_check)]


@dataclass(frozen=True, repr=False)
class Proxies:
    http: URL | None = None
    https: URL | None = None
    direct: tuple[str, ...] = ()
    """The entries of `NO_PROXY`."""

    @classmethod
    def read(cls, variables: Mapping[str, str] = os.environ, key: SecretStr | None = None) -> "Proxies":
        """From the usual variables, unless a `proxy` key is set. Raises `ValueError`."""

        def first_set(*names: str) -> str:
            spellings = (spelling for name in names for spelling in (name.lower(), name))
            return next((name for name in spellings if variables.get(name, "").strip()), "")

        def proxy_in(name: str) -> URL | None:
            try:
                return parse_proxy(variables[name]) if name else None
            except ValueError as error:
                raise ValueError(f"the variable {name} {error}") from None

        direct = tuple(variables.get(first_set("NO_PROXY"), "").lower().replace(",", " ").split())
        if key is not None:
            return cls(direct=direct).with_key(key)
        http = proxy_in(first_set("HTTP_PROXY", "ALL_PROXY"))
        return cls(http, proxy_in(first_set("HTTPS_PROXY", "ALL_PROXY")), direct)

    def with_key(self, key: SecretStr | None) -> "Proxies":
        if key is None:
            return self
        proxy = parse_proxy(key.get_secret_value()) if key else None
        return replace(self, http=proxy, https=proxy)

    def for_url(self, url: URL | str) -> URL | None:
        """The proxy's address, with its password, or `None` to connect directly."""
        url = URL(url)
        proxy = self.https if url.scheme in ("https", "wss") else self.http
        host = (url.raw_host or "").rstrip(".")
        if proxy is None or is_loopback(host) or any(_covers(entry, host, url.port) for entry in self.direct):
            return None
        return proxy

    def connector(self, *, always_tunnel: bool = False, **options: Any) -> "aiohttp.TCPConnector":
        """For an `aiohttp.ClientSession`. The options are `TCPConnector`'s.

        With `always_tunnel`, plain HTTP takes CONNECT too, so that the proxy leaves `Host` as it is.
        """
        import aiohttp

        if not (self.http or self.https):
            return aiohttp.TCPConnector(**options)
        from .proxy_connector import ProxyConnector

        return ProxyConnector(self.for_url, always_tunnel=always_tunnel, **options)

    def variables(self) -> dict[str, str]:
        """The same choices, for a child process's environment."""
        if not (self.http or self.https):
            return {}
        chosen = {
            "HTTP_PROXY": for_programs(self.http),
            "HTTPS_PROXY": for_programs(self.https),
            "NO_PROXY": "*" if "*" in self.direct else ",".join(("localhost", "127.0.0.1", *self.direct)),
        }
        return {name: value for key, value in chosen.items() if value for name in (key, key.lower())}

    def secrets(self) -> Iterator[str]:
        for proxy in (self.http, self.https):
            if proxy and proxy.password and proxy.raw_password:
                # With its surroundings, since a short password alone would be taken for a placeholder.
                yield f"{proxy.raw_user or ''}:{proxy.raw_password}@{proxy.raw_host}"
                yield from (proxy.password, proxy.raw_password)


class ProxySettings(Settings):
    """Derive a channel's settings from this, and open its connections with `settings.proxies.connector()`."""

    proxy: ProxyAddress | None = None
    """Replaces the host's proxy for this account. `""` connects directly."""
    _of_host: Proxies | None = PrivateAttr(None)

    def inherit(self, proxies: Proxies) -> None:
        self._of_host = proxies

    @property
    def proxies(self) -> Proxies:
        return self._of_host.with_key(self.proxy) if self._of_host else Proxies.read(key=self.proxy)


def is_loopback(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified


def is_local(url: str) -> bool:
    """Whether it is, by its look, on this machine or its network."""
    host = (URL(url).host or "").rstrip(".")
    try:
        return not ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith((".localhost", ".local", ".internal", ".lan"))


def _covers(entry: str, host: str, port: int | None) -> bool:
    """An entry is `*`, an address, a range, or a name with all below it. It may end in a port."""
    entry = entry.removesuffix(f":{port}") if entry.count(":") == 1 or "]:" in entry else entry
    try:
        return ip_address(host) in ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        return entry == "*" or f".{host}".endswith(f".{entry.strip('*.')}")


def for_programs(proxy: URL | None) -> str:
    """To curl and git, socks5 means that they look names up themselves."""
    return str(proxy).replace("socks5:", "socks5h:", 1) if proxy else ""
