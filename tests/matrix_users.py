"""People on a real Synapse, each with a real client. The bot reaches it through a proxy that acts out faults."""

import asyncio
import io
import itertools
import uuid

import aiohttp
import nio
from aiohttp import web
from nio.crypto import decrypt_attachment
from nio.store import SqliteMemoryStore
from yarl import URL

from replylane.host.testing import CustomPlatform, Upload

PASSWORD = "a password for tests"
ANSWERS = {"rate_limit": (429, "M_LIMIT_EXCEEDED"), "unavailable": (503, ""), "refused": (403, "M_FORBIDDEN")}


class MatrixUsers(CustomPlatform):
    channel = "matrix"

    def __init__(self, synapse, *, encrypted=False):
        super().__init__()
        self.synapse, self.encrypted = synapse, encrypted
        self._suffix = uuid.uuid4().hex[:8]
        self.bot_id = self.sender_id("bot")
        self.clients, self.rooms, self.readers, self.events = {}, {}, {}, {}
        self.lose = lambda path: False
        self._has_synced = False
        self._group_numbers = itertools.count(100)
        self._reactions = {}
        self._syncing = asyncio.Lock()
        self._writes = set()

    @property
    def settings(self):
        return {"homeserver": self.url, "user": self.bot_id, "password": PASSWORD}

    @property
    def connected(self):
        """Before that, the bot has no device for which a message could be encrypted."""
        return self._has_synced

    def sender_id(self, user):
        return f"@{user}.{self._suffix}:{self.synapse.name}"

    async def __aenter__(self):
        self._http = aiohttp.ClientSession(auto_decompress=False)
        await self.client("bot", has_keys=False)
        return await super().__aenter__()

    async def __aexit__(self, *error):
        await super().__aexit__(*error)
        await asyncio.gather(*self._writes, return_exceptions=True)
        for each in (self._http, *self.clients.values()):
            await each.close()

    async def client(self, user, *, has_keys=True, is_new_device=False):
        if is_new_device or user not in self.clients:
            config = nio.AsyncClientConfig(
                store=SqliteMemoryStore, encryption_enabled=self.encrypted and has_keys
            )
            client = nio.AsyncClient(self.synapse.url, self.sender_id(user), config=config)
            if is_new_device:
                await self.clients[user].close()
                await client.login(PASSWORD)
                await client.sync()
            else:
                await client.register(self.sender_id(user)[1:].partition(":")[0], PASSWORD)
            if client.olm:
                await client.keys_upload()
            self.clients[user] = client
        return self.clients[user]

    async def room(self, user, *others, name=None, is_direct=False):
        """Gives the chat's number. The bot is invited, and the others join."""
        chat = user if is_direct else next(self._group_numbers)
        guests = [await self.client(other) for other in others]
        created = await (await self.client(user)).room_create(
            name=name,
            is_direct=is_direct,
            invite=[self.bot_id, *(guest.user_id for guest in guests)],
            initial_state=[nio.EnableEncryptionBuilder().as_dict()] if self.encrypted else [],
        )
        for guest in guests:
            await guest.join(created.room_id)
        self.rooms[chat], self.readers[chat] = created.room_id, user
        return chat

    async def write(self, user, content, *, chat=None, kind="m.room.message"):
        if (chat or user) not in self.rooms:
            await self.room(user, is_direct=True)
        client = await self.client(user)
        if client.olm:
            await self._sync(user)
        sent = await client.room_send(self.rooms[chat or user], kind, content, ignore_unverified_devices=True)
        return sent.event_id

    async def say(
        self, user, text, *, chat=None, thread=None, mention=False, reply_to=None, uploads=(), fields=None
    ):
        content = {"msgtype": "m.text", "body": text, "m.mentions": {}}
        if mention:
            name = self.bot_id[1:].partition(":")[0]
            content |= {"body": f"{name}: {text}", "m.mentions": {"user_ids": [self.bot_id]}}
        if thread or reply_to:
            content["m.relates_to"] = {"m.in_reply_to": {"event_id": reply_to or thread}}
        if thread:
            content["m.relates_to"] |= {
                "rel_type": "m.thread",
                "event_id": thread,
                "is_falling_back": not reply_to,
            }
        for upload in uploads:
            stored, keys = await (await self.client(user)).upload(
                io.BytesIO(upload.data), upload.mime_type, encrypt=self.encrypted, filesize=len(upload.data)
            )
            content |= {"file": keys | {"url": stored.content_uri}} if keys else {"url": stored.content_uri}
            content |= {"msgtype": "m.file", "filename": upload.name, "info": {"mimetype": upload.mime_type}}
        content = {key: value for key, value in (content | (fields or {})).items() if value is not None}
        return await self.write(user, content, chat=chat)

    async def react(self, user, message_id, emoji, *, chat=None, remove=False):
        if remove:
            return await self.clients[user].room_redact(self.rooms[chat or user], self._own_reaction)
        relation = {"rel_type": "m.annotation", "event_id": message_id, "key": emoji}
        self._own_reaction = await self.write(user, {"m.relates_to": relation}, chat=chat, kind="m.reaction")

    async def catch_up(self):
        await asyncio.gather(*self._writes, return_exceptions=True)

    async def _sync(self, user):
        async with self._syncing:
            client = self.clients[user]
            response = await client.sync(sync_filter={"room": {"timeline": {"limit": 100}}})
            if client.should_query_keys:
                await client.keys_query()
            for chat, room_id in self.rooms.items():
                if self.readers[chat] == user and (news := response.rooms.join.get(room_id)):
                    for event in news.timeline.events:
                        if event.source["sender"] == self.bot_id:
                            await self._see(client, chat, event.source)
                    for event in news.ephemeral:
                        if isinstance(event, nio.TypingNoticeEvent):
                            self.typed(chat, is_typing=self.bot_id in event.users)

    async def _see(self, client, chat, event):
        id, content = event["event_id"], event["content"]
        relation = content.get("m.relates_to", {})
        self.events[id] = event
        if event["type"] == "m.room.redaction":
            erased = event.get("redacts") or content["redacts"]
            self.deleted(chat, erased)
            if reaction := self._reactions.get(erased):
                self.reactions[reaction["event_id"]].discard(reaction["key"])
        elif event["type"] == "m.reaction" and relation:
            self._reactions[id] = relation
            self.reactions[relation["event_id"]].add(relation["key"])
        elif event["type"] == "m.room.encrypted" and content:
            self.posted(chat, "[unreadable]", id)
        elif relation.get("rel_type") == "m.replace":
            if relation["event_id"] in self.chats[chat]:
                self.posted(chat, content["m.new_content"]["body"], relation["event_id"])
        elif "body" in content:
            self.posted(chat, content["body"], id, upload=await self._download(client, content))

    async def _download(self, client, content):
        if "filename" not in content:
            return None
        sealed = content.get("file")
        data = (await client.download((sealed or content)["url"])).body
        if sealed:
            data = decrypt_attachment(data, sealed["key"]["k"], sealed["hashes"]["sha256"], sealed["iv"])
        return Upload(content["filename"], content["info"]["mimetype"], data)

    def routes(self):
        return [web.route("*", "/{path:.*}", self._proxy)]

    async def _proxy(self, request):
        body = await request.read()
        self._has_synced |= "since" in request.query
        chat = next((chat for chat, room in self.rooms.items() if room in request.path), None)
        fault = self.next_fault(chat) if "/send/" in request.path else None
        kind = fault and fault.kind
        if kind in ANSWERS:
            status, code = ANSWERS[kind]
            return web.json_response(
                {"errcode": code, "retry_after_ms": fault.retry_after * 1000}, status=status
            )
        if kind == "hang":
            await asyncio.Event().wait()
        if self.lose(request.path):
            return web.Response(status=503)
        response = web.Response()
        if chat and request.method == "PUT" and kind != "cut_before":
            write = asyncio.create_task(self._write(request, body, chat))
            self._writes.add(write)  # it reaches the room even if the bot dies meanwhile
            response = await asyncio.shield(write)
        elif not kind:
            response = await self._forward(request, body)
        if kind:
            request.transport.abort()
        return response

    async def _write(self, request, body, chat):
        response = await self._forward(request, body)
        await self._sync(self.readers[chat])
        return response

    async def _forward(self, request, body):
        headers = {
            name: request.headers[name]
            for name in ("Authorization", "Content-Type")
            if name in request.headers
        }
        url = URL(self.synapse.url + request.raw_path, encoded=True)
        async with self._http.request(request.method, url, data=body or None, headers=headers) as answer:
            return web.Response(
                status=answer.status, body=await answer.read(), content_type=answer.content_type
            )
