"""The real Telegram adapter, joined to the simulator and to an inbox in memory."""

import asyncio
from contextlib import asynccontextmanager

from aiohttp import web

from replylane.channels.telegram import TelegramChannel
from replylane.channels.telegram.settings import TelegramSettings
from replylane.host.testing.server import SimulatedServer, until


class MemoryInbox(SimulatedServer):
    """Keeps repeats, so that tests see them. Inside `async with`, it serves the webhook."""

    def __init__(self):
        self.events = []
        self.reports = []
        self.full = False

    @property
    def messages(self):
        return [event for event in self.events if not isinstance(event, tuple)]

    async def accept(self, *messages):
        await asyncio.sleep(0)
        if self.full:
            raise OSError("the disk is full")
        self.events.extend(messages)

    async def chat_moved(self, old, new):
        self.events.append((old, new))

    def report(self, *, healthy, detail=""):
        self.reports.append((healthy, detail))

    def webhook(self, handler):
        self.handler = handler
        return "/telegram"

    def routes(self):
        async def serve(request):
            return web.Response(status=await self.handler(request.headers, await request.read()))

        return [web.post("/prefix/telegram", serve)]

    async def got(self, count):
        await until(lambda: len(self.messages) >= count)
        return self.messages


def channel_for(telegram, **settings):
    return TelegramChannel("default", TelegramSettings(**telegram.settings | settings))


@asynccontextmanager
async def opened(telegram, inbox=None, **settings):
    channel = channel_for(telegram, **settings)
    try:
        await channel.open(inbox or MemoryInbox())
        yield channel
    finally:
        await channel.close()


@asynccontextmanager
async def receiving(channel, inbox):
    task = asyncio.create_task(channel.receive(inbox, 0))
    try:
        yield task
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
