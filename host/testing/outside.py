"""The ways in that are not a chat: HTTP, the command line, `doctor` and the alerts."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import aiohttp

from ...hooks.channel import Finding
from ..admin.plugin_checks import run_plugin_checks
from ..app.host import Host
from ..console.access import load_token
from ..plugins.subcommands import run_subcommand
from .process import Finished


class HttpReply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode()

    def json(self) -> Any:
        return json.loads(self.body)


class OutsideCalls:
    """The part of `Bot` that reaches its running host from outside."""

    host: Host

    async def request(self, method: str, path: str, *, token: bool = True, **options: Any) -> HttpReply:
        """Call the host's HTTP server. `options` are aiohttp's, such as `json=`, `data=` and `headers=`."""
        headers = {"Authorization": f"Bearer {load_token(self.host.config)}"} if token else {}
        url = self.host.server.url + path.removeprefix("/")
        async with (
            aiohttp.ClientSession(headers=headers) as http,
            http.request(method, url, **options) as reply,
        ):
            return HttpReply(reply.status, reply.headers, await reply.read())

    async def subcommand(self, plugin_id: str, *words: str) -> Finished:
        """Run `replylane PLUGIN WORDS` as that does, beside the host. `out` is what the function returned."""
        beside = Host(self.host.config, plugins=self.host.inline_plugins)
        async with beside.detached():
            return Finished(
                *await run_subcommand(plugin_id, beside.plugins.plugins[plugin_id].subcommands, words)
            )

    async def checks(self) -> list[Finding]:
        """What the plugins add to `replylane doctor`."""
        return await run_plugin_checks(self.host.plugins)

    async def alerts(self) -> list[str]:
        """The texts of the open alerts."""
        return [alert.text for alert in (await self.host.store.alerts.current()).values()]
