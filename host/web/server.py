"""Listens for HTTP, and hands webhooks to their accounts."""

import errno
import logging
from typing import TYPE_CHECKING

from aiohttp import web

from ..config import ConfigError

if TYPE_CHECKING:
    from ..host import Host

log = logging.getLogger("replylane.web")

MAX_BODY_BYTES = 2**20


class Server:
    def __init__(self, host: "Host") -> None:
        self.port: int | None = None
        self._host = host
        self._runner: web.AppRunner | None = None

    async def start(self) -> None:
        app = web.Application(client_max_size=MAX_BODY_BYTES)
        app.router.add_post("/webhooks/{channel}/{account}", self._webhook)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await self._runner.setup()
        config, settings = self._host.config, self._host.config.settings.http
        for port in (settings.port,) if "port" in settings.model_fields_set else (settings.port, 0):
            try:
                await web.TCPSite(self._runner, settings.host, port).start()
                break
            except OSError as error:
                if error.errno != errno.EADDRINUSE or "port" in settings.model_fields_set:
                    problem = f"cannot listen on {settings.host} port {port}: {error.strerror}"
                    raise ConfigError(f"{config.source}: http: {problem}") from None
        self.port = self._runner.addresses[0][1]

    async def close(self) -> None:
        if self._runner:
            await self._runner.cleanup()

    async def _webhook(self, request: web.Request) -> web.Response:
        account = self._host.accounts.get(request.match_info["channel"], request.match_info["account"])
        if account is None or account.webhook_handler is None:
            return web.Response(status=404 if account is None else 503)
        return web.Response(status=await account.webhook_handler(request.headers, await request.read()))
