"""A real Discord adapter on a simulator, with an inbox in memory where the host would be."""

import asyncio
from contextlib import asynccontextmanager

import msgspec

from replylane.channels.discord import DiscordChannel, DiscordSettings
from replylane.host.testing.server import until


class MemoryInbox:
    def __init__(self):
        self.messages = []
        self.batches = []
        self.full = False
        self.healthy, self.detail = False, ""
        self.people = {}
        self.checkpoints = {}
        self.forgotten = set()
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
            if message.cursor and message.conversation not in self.forgotten:
                cursors[message.conversation] = max(message.cursor, cursors.get(message.conversation, 0))
        return cursors

    async def forget(self, conversation):
        self.forgotten.add(conversation)

    async def people_without_cursor(self):
        return self.people

    def admits_group(self, conversation):
        return True

    async def joined(self, group_id, name, by=None):
        pass

    async def checkpoint(self, name, type):
        return msgspec.json.decode(self.checkpoints.get(name, b"null"), type=type | None)

    async def set_checkpoint(self, name, value, seconds=None):
        self.checkpoints[name] = msgspec.json.encode(value)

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
    """Its session is over by the next time, as after a long break."""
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
    discord.disconnect(resumable=False)


@asynccontextmanager
async def running(discord, inbox, **settings):
    """One life of a host."""
    async with opened(discord, **settings) as channel, receiving(discord, channel, inbox):
        yield channel
