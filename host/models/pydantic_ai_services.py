"""pydantic-ai's provider objects, with a model's key and address and the host's proxy."""

import importlib
import inspect
import logging
from typing import Any

import httpx2
from pydantic_ai.providers import Provider, infer_provider_class

from ...hooks.proxies import Proxies
from ..config.models import ModelSettings

# Below this level, these log keys and the content of requests.
for _library in ("httpx2", "httpcore2", "botocore"):
    logging.getLogger(_library).setLevel(logging.WARNING)


class _ProxyTransport(httpx2.AsyncBaseTransport):
    def __init__(self, proxies: Proxies) -> None:
        self._proxies = proxies
        self._by_proxy: dict[str, httpx2.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        proxy = str(self._proxies.for_url(str(request.url)) or "")
        if proxy not in self._by_proxy:
            self._by_proxy[proxy] = httpx2.AsyncHTTPTransport(proxy=proxy or None)
        return await self._by_proxy[proxy].handle_async_request(request)


def service_for(id: str, settings: ModelSettings, proxies: Proxies) -> Provider[Any]:
    build: Any = infer_provider_class(id)
    if id == "bedrock":
        return build(bedrock_client=_bedrock_client(settings, proxies))
    given = {
        "api_key": settings.api_key and settings.api_key.get_secret_value(),
        "base_url": settings.base_url,
    }
    options: dict[str, Any] = {
        key: value for key, value in given.items() if value
    } | settings.provider_options
    if "http_client" in inspect.signature(build).parameters:
        timeout = httpx2.Timeout(settings.idle_seconds, connect=30)
        options["http_client"] = httpx2.AsyncClient(transport=_ProxyTransport(proxies), timeout=timeout)
    elif proxies.http or proxies.https:
        raise ValueError(f"{id} cannot be reached through a proxy")
    return build(**options)


def _bedrock_client(settings: ModelSettings, proxies: Proxies) -> object:
    """pydantic-ai's own takes no proxy, and retries by itself."""
    boto3, botocore = importlib.import_module("boto3"), importlib.import_module("botocore")
    session = boto3.Session(**settings.provider_options)
    url = settings.base_url or f"https://bedrock-runtime.{session.region_name}.amazonaws.com"
    proxy = proxies.for_url(url)
    if proxy and proxy.scheme == "socks5":
        raise ValueError("Bedrock's SDK needs an HTTP proxy, not SOCKS")
    config = botocore.client.Config(
        proxies={"http": str(proxy), "https": str(proxy)} if proxy else {},
        retries={"total_max_attempts": 1},
        read_timeout=settings.idle_seconds,
        signature_version=botocore.UNSIGNED if settings.api_key else None,
    )
    client = session.client("bedrock-runtime", endpoint_url=settings.base_url, config=config)
    if key := settings.api_key:

        def authorize(request: Any, **_: object) -> None:
            request.headers["Authorization"] = f"Bearer {key.get_secret_value()}"

        client.meta.events.register("before-send", authorize)
    return client
