"""A real Discord adapter on a simulator, with an inbox in memory where the host would be."""

import asyncio
from contextlib import asynccontextmanager

from replylane.channels.discord import DiscordChannel, DiscordSettings
from replylane.host.testing.server import until


class MemoryInbox:
    def __init__(self):
        self.messages = []
        self.batches = []
        self.full = False
        self.healthy, self.detail = False, ""
        self._seen = set()

    @property
    def texts(self):
        return [message.text for message in self.messages]

    async def accept(self, *messages):
        await asyncio.sleep(0)
        if self.full:
            raise OSError("no space left on device")
        self.batches.append(len(messages))
        for message in messages:
            if message.event_id not in self._seen:
                self._seen.add(message.event_id)
                self.messages.append(message)

    async def cursors(self):
        cursors = {}
        for message in reversed(self.messages):
            if message.cursor:
                cursors[message.conversation] = max(message.cursor, cursors.get(message.conversation, 0))
        return cursors

    def report(self, *, healthy, detail=""):
        self.healthy, self.detail = healthy, detail

    async def got(self, text):
        return await until(lambda: next((m for m in self.messages if m.text == text), None))


def adapter(discord, **settings):
    return DiscordChannel("main", DiscordSettings(**discord.settings | settings))


@asynccontextmanager
async def opened(discord, **settings):
    channel = adapter(discord, **settings)
    await channel.open(MemoryInbox())
    try:
        yield channel
    finally:
        await channel.close()


@asynccontextmanager
async def receiving(discord, channel, inbox):
    inbox.healthy = False
    tasks = [asyncio.create_task(channel.receive(inbox, shard)) for shard in range(channel.shards)]
    try:
        await until(lambda: discord.connected and inbox.healthy)
        yield
    finally:
        for task in tasks:
            task.cancel()
        for outcome in await asyncio.gather(*tasks, return_exceptions=True):
            if isinstance(outcome, Exception):
                raise outcome
    await until(lambda: not discord.gateway.shards_connected)


@asynccontextmanager
async def running(discord, inbox, **settings):
    """One life of a host."""
    async with opened(discord, **settings) as channel, receiving(discord, channel, inbox):
        yield channel
