"""Listens for HTTP: webhooks and health checks for anyone, metrics and the console behind the token."""

import asyncio
import contextlib
import errno
import importlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from aiohttp import web
from yarl import URL

from ...dispatcher.secrets import Secrets
from ...hooks.channel import WebhookRequest
from ..admin.monitor import Monitor
from ..admin.view import HostView
from ..config import ConfigError, ConfigSource
from ..config.schema import HttpSettings
from ..inbound.accounts.registry import Accounts
from ..plugins.registry import Registry
from .access import Access, load_token
from .plugin_routes import NEEDS_TOKEN, SANDBOX, serve

if TYPE_CHECKING:
    from .frontend import Console

log = logging.getLogger("replylane.web")

MAX_BODY_BYTES = 2**20
LOOPBACK = ("localhost", "127.0.0.1", "::1")
EVERY_ADDRESS = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}
FOREIGN_HOST = "The console is not served under this host name. Add the name to http.allowed_hosts.\n"


def _host_name(authority: str) -> str | None:
    """`Bot.example:8790` and `https://bot.example/` both give `bot.example`."""
    try:
        return URL(authority if "://" in authority else f"//{authority}").raw_host
    except ValueError:
        return None


async def _listen(runner: web.AppRunner, settings: HttpSettings, record: Path) -> None:
    """The default port gives way to any free one, which `record` keeps for bookmarks. A chosen port does not."""
    ports = [settings.port]
    if "port" not in settings.model_fields_set:
        ports.append(0)
        with contextlib.suppress(OSError, ValueError):
            if 1024 <= (kept := int(record.read_text("utf-8-sig"))) < 2**16:
                ports.insert(0, kept)
    for port in ports:
        try:
            await web.TCPSite(runner, settings.host, port).start()
        except OSError as error:
            if error.errno != errno.EADDRINUSE or port == ports[-1]:
                raise
        else:
            if port == 0 and len(ports) > 1:
                with contextlib.suppress(OSError):  # a read-only folder costs only the bookmark
                    record.write_text(f"{runner.addresses[0][1]}\n")
            return


class Server:
    access: Access

    def __init__(
        self,
        config: ConfigSource,
        secrets: Secrets,
        accounts: Accounts,
        monitor: Monitor,
        view: Callable[[], HostView],
        plugins: Callable[[], Registry | None],
    ) -> None:
        """`plugins` gives `None` while the host starts or stops."""
        self._plugins = plugins
        self.port: int | None = None
        self._config = config
        self._secrets = secrets
        self._accounts = accounts
        self._monitor = monitor
        self._view = view
        self._runner: web.AppRunner | None = None
        self._console: Console | None = None

    @property
    def url(self) -> str:
        """Where the console is, from this machine."""
        address = self._config().settings.http.host
        return str(
            URL.build(scheme="http", host=EVERY_ADDRESS.get(address, address), port=self.port, path="/")
        )

    async def start(self) -> None:
        config, settings = self._config(), self._config().settings.http
        token = load_token(config)
        self._secrets.add([token])
        self.access = Access(token)
        named = (_host_name(self.url), *map(_host_name, settings.allowed_hosts))
        self._names = {*LOOPBACK, *filter(None, named)}
        app = web.Application(client_max_size=MAX_BODY_BYTES)
        app.router.add_post("/webhooks/{channel}/{account}", self._webhook)
        app.router.add_get("/webhooks/{channel}/{account}", self._webhook, allow_head=False)
        app.router.add_route("*", "/plugins/{id}{path:.*}", self._plugin_route)
        app.router.add_get("/healthz", self._health)
        app.router.add_get("/readyz", self._readiness)
        app.router.add_get("/metrics", self._metrics)
        app.router.add_route("*", "/{page:[^/]*}", self._page)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await self._runner.setup()
        try:
            await _listen(self._runner, settings, config.state_dir / "console.port")
        except OSError as error:
            problem = f"cannot listen on {settings.host} port {settings.port}: {error.strerror}"
            raise ConfigError(f"{config.source}: http: {problem}") from None
        self.port = self._runner.addresses[0][1]
        self._monitor.console_url = self.url
        log.info("the console is at %s; `replylane status` says how to sign in", self.url)

    async def close(self) -> None:
        if self._runner:
            await self._runner.cleanup()

    async def _webhook(self, request: web.Request) -> web.Response:
        account = self._accounts.get(request.match_info["channel"], request.match_info["account"])
        if account is None or account.inbox.webhook_handler is None:
            return web.Response(status=404 if account is None else 503)
        handler = account.inbox.webhook_handler
        answer = await handler(
            WebhookRequest(request.method, request.headers, request.query, await request.read())
        )
        return web.Response(
            status=answer.status,
            body=answer.body.encode(),
            headers=SANDBOX | {"Content-Type": answer.content_type},
        )

    async def _plugin_route(self, request: web.Request) -> web.Response:
        if (plugins := self._plugins()) is None:
            return web.Response(status=503, text="The host is not ready.\n", headers={"Retry-After": "5"})
        return await serve(request, plugins, self.access, self._secrets)

    async def _health(self, request: web.Request) -> web.Response:
        """A restart would cure neither a store nor a platform that is away, so they do not count here."""
        return web.Response(text="ok\n")

    async def _readiness(self, request: web.Request) -> web.Response:
        obstacles = self._monitor.obstacles()
        return web.Response(status=503 if obstacles else 200, text="\n".join(obstacles or ["ready"]) + "\n")

    async def _metrics(self, request: web.Request) -> web.Response:
        """A browser never adds this header by itself, so a scraper may use any host name."""
        if not self.access.is_bearer(request.headers.get("Authorization", "")):
            return web.Response(status=401, text=NEEDS_TOKEN, headers={"WWW-Authenticate": "Bearer"})
        metrics = await asyncio.to_thread(importlib.import_module, ".metrics", __package__)
        headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        return web.Response(body=await metrics.scrape(self._view()), headers=headers)

    async def _page(self, request: web.Request) -> web.Response:
        if _host_name(request.headers.get("Host", "")) not in self._names:
            return web.Response(status=421, text=FOREIGN_HOST)
        if self._console is None:  # imported late to keep an unwatched host small, and off the loop
            module = await asyncio.to_thread(importlib.import_module, ".frontend", __package__)
            self._console = self._console or module.Console(self._view, self.access)
        assert self._console
        return await self._console.handle(request)
