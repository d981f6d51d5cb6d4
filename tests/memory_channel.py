"""A channel with every ability, on a service that lives in memory and has async calls and string ids."""

import asyncio
import itertools

from replylane.channels import BaseChannel, Formatting, Refused
from replylane.hooks import Attachment, InboundMessage, Sender
from replylane.host.testing import CustomPlatform, Upload


class MemoryChannel(BaseChannel):
    name = "memory"
    formatting = Formatting(max_length=200, max_caption=200)
    command_prefix = "!"
    can_edit = can_react = can_stop_typing = True
    typing_lasts = 10
    idempotent_for = 60
    service = None

    async def open(self, inbox):
        self.inbox = inbox

    async def receive(self, inbox, shard):
        position = await self.start_from(inbox)
        inbox.report(healthy=True)
        while True:
            if fresh := self.service.log[position:]:
                position += len(fresh)
                await inbox.accept(*fresh, checkpoints={"position": position})
            await asyncio.sleep(0.005)

    async def start_from(self, inbox):
        return await inbox.checkpoint("position", int) or 0

    async def send(self, to, chunk, key):
        service = self.service
        if key not in service.keys:
            upload = None
            if chunk.media:
                file = await self.inbox.fetch(chunk.media, 1000)
                upload = Upload(file.name, file.mime_type, file.data)
            buttons = [button for row in chunk.buttons for button in row]
            service.chunks.append(chunk)
            service.keys[key] = service.posted(
                int(to.chat_id), chunk.text, service.new_id(), upload=upload, buttons=buttons
            )
        return service.keys[key]

    async def find(self, to, chunk, key, since):
        return self.service.keys.get(key)

    async def edit(self, to, message_id, chunk):
        self.service.posted(int(to.chat_id), chunk.text, message_id)

    async def delete(self, to, message_id):
        self.service.deleted(int(to.chat_id), message_id)

    async def react(self, to, message_id, emoji, *, remove=False):
        own = self.service.reactions[message_id]
        (own.discard if remove else own.add)(emoji)

    async def typing(self, to):
        self.service.typed(int(to.chat_id))

    async def stop_typing(self, to):
        self.service.typed(int(to.chat_id), is_typing=False)

    async def download(self, attachment, max_bytes):
        data = self.service.files[attachment.ref]
        if len(data) > max_bytes:
            raise Refused("the file is too large")
        return data

    async def direct_chat(self, user_id):
        return self.conversation(user_id.removeprefix("@user"))


class MemoryService(CustomPlatform):
    channel = "memory"
    settings = {}

    def __init__(self, channel_class=MemoryChannel):
        super().__init__()
        self.log, self.chunks, self.keys, self.files = [], [], {}, {}
        self._numbers = itertools.count()
        self.channel_class = type("Bound", (channel_class,), {"service": self})
        self.plugins = {"memory": lambda api: api.channel(self.channel_class)}

    def new_id(self):
        return f"${next(self._numbers)}"

    def sender_id(self, user):
        return f"@user{user}"

    async def say(self, user, text, *, uploads=(), **fields):
        await asyncio.sleep(0.001)
        id = self.new_id()
        self.files |= {upload.name: upload.data for upload in uploads}
        files = tuple(Attachment("document", each.name, each.mime_type, each.name) for each in uploads)
        here = self.channel_class("default", None).conversation(user)
        self.log.append(
            InboundMessage(here, Sender(self.sender_id(user)), id, id, text, attachments=files, **fields)
        )
        return id

    async def press(self, user, label, *, chat=None):
        [data] = [b.data for message in self.messages(user) for b in message.buttons if b.label == label]
        await MemoryService.say(self, user, "", button=data)
