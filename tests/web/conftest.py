import html
import re
from typing import NamedTuple

import aiohttp
import pytest

from replylane.host.console.access import load_token


class Reply(NamedTuple):
    status: int
    html: str
    headers: dict

    @property
    def text(self):
        """What a reader sees."""
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", self.html)).split())

    def link(self, label):
        return html.unescape(re.search(rf'href="([^"]*)">{label}<', self.html)[1])


class Client:
    """Sends the token unless it is given headers of its own."""

    def __init__(self, bot, http):
        self.bot, self.http = bot, http

    @property
    def token(self):
        return load_token(self.bot.host.config)

    async def send(self, method, path, headers=None, **options):
        self.bot.host.tracer.flush()
        headers = {"Authorization": f"Bearer {self.token}"} if headers is None else headers
        url = self.bot.host.server.url + path
        async with self.http.request(method, url, headers=headers, allow_redirects=False, **options) as got:
            return Reply(got.status, await got.text(), got.headers)

    async def get(self, path="", headers=None):
        return await self.send("GET", path, headers)

    async def post(self, path, headers=None, **form):
        return await self.send("POST", path, headers, data=form)

    async def sign_in(self):
        """The headers that a browser then sends from the console's own page."""
        origin = {"Origin": self.bot.host.server.url.rstrip("/")}
        reply = await self.post("sign-in", origin, token=self.token)
        return origin | {"Cookie": reply.headers["Set-Cookie"].partition(";")[0]}


@pytest.fixture
async def web(bot):
    async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as http:
        yield Client(bot, http)
