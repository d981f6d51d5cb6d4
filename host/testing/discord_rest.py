"""The simulated Discord's REST API and file server."""

import asyncio
import bisect
import itertools
import mimetypes
import re
import time
from abc import ABC
from collections.abc import Iterable
from typing import Any

import msgspec
from aiohttp import web

from .discord_gateway import APPLICATION, BOT, Json, without_content
from .discord_markdown import visible
from .discord_rules import (
    MAX_UPLOAD,
    ApiError,
    TooManyRequests,
    answer,
    buttons_of,
    check_commands,
    check_message,
    menus_by_locale,
    pings,
    require,
    without_localizations,
)
from .discord_world import Channel, DiscordWorld, bits
from .platform import BotMessage, Upload


class DiscordRest(DiscordWorld, ABC):
    def __init__(self) -> None:
        super().__init__()
        self.menus: dict[str, dict[str, str]] = {}
        """The translations of `commands`, by locale."""
        self._registered: list[Json] = []
        self._nonces: dict[str, tuple[float, Json]] = {}
        self._windows: dict[int | None, tuple[float, int]] = {}

    def routes(self) -> Iterable[web.RouteDef]:
        return [
            web.get("/gateway", self.gateway.serve),
            web.get("/attachments/{id}", self._serve_file),
            web.route("*", "/api/v10/{path:.*}", self._serve),
        ]

    async def _serve_file(self, request: web.Request) -> web.StreamResponse:
        if "Authorization" in request.headers:
            raise web.HTTPBadRequest(text="the token must not go to the file server")
        upload = self._files.get(int(request.match_info["id"]))
        if upload is None or request.query.get("ex") != str(self._link_generation):
            raise web.HTTPNotFound(text="This content is no longer available.")
        self.downloads += 1
        return web.Response(body=upload.data)

    async def _serve(self, request: web.Request) -> web.Response:
        path = request.match_info["path"]
        self.requests[f"{request.method} /{re.sub(r'[0-9]+', '#', path)}"] += 1
        try:
            if not path.startswith("interactions/"):  # they have tokens and limits of their own
                if request.headers.get("Authorization") != f"Bot {self.gateway.token}":
                    raise ApiError(401, 0, "401: Unauthorized")
                self._spend(None, 50, 1)
            return await self._route(request, path.split("/"))
        except ApiError as error:
            self.rate_limited += isinstance(error, TooManyRequests)
            return error.response

    async def _route(self, request: web.Request, path: list[str]) -> web.Response:
        gateway = self.gateway
        match request.method, *path:
            case "GET", "channels", number if number.isdecimal() and int(number) not in self._channels:
                guild = next(
                    (c.guild for c in self._channels.values() if self.category(c.id) == int(number)), None
                )
                if guild is None:
                    raise ApiError(404, 10003, "Unknown Channel")
                return answer({"id": number, "type": 4, "guild_id": str(guild)})
            case _, "channels", number, *rest:
                require(number.isdecimal(), "channel_id")
                return await self._in_channel(request, self.channel_state(int(number)), rest)
            case "GET", "users", "@me":
                return answer(BOT)
            case "GET", "oauth2", "applications", "@me":
                return answer(APPLICATION | {"flags": gateway.message_content_enabled << 19})
            case "GET", "gateway", "bot":
                limit = {"total": 1000, "remaining": gateway.sessions_left, "max_concurrency": 16}
                limit["reset_after"] = int(gateway.sessions_reset_after * 1000)
                return answer(
                    {"url": f"ws://{request.host}/gateway", "shards": 1, "session_start_limit": limit}
                )
            case "POST", "users", "@me", "channels":
                return answer(self.channel_state(int((await request.json())["recipient_id"])).describe())
            case "GET", "users", "@me", "guilds":
                granted = {"permissions": bits(self.permissions)}
                return answer([{"id": str(id), "name": "Simulated server"} | granted for id in self._guilds])
            case _, *_, "guilds", guild if not guild.isdecimal() or int(guild) not in self._guilds:
                raise ApiError(404, 10004, "Unknown Guild")
            case "DELETE", "users", "@me", "guilds", guild:
                self.left.append(int(guild))
                self.remove_bot(int(guild))
                return web.Response(status=204)
            case "GET", "guilds", guild, "members", user:
                if int(guild) not in self._guilds:
                    raise ApiError(404, 10004, "Unknown Guild")
                return answer(self._member(int(user)))
            case "GET", "guilds", guild, ("roles" | "channels") as part:
                return answer(self._describe_guild(int(guild))[part])
            case "GET", "applications", _, "commands":
                is_whole = request.query.get("with_localizations") == "true"
                return answer(self._registered if is_whole else without_localizations(self._registered))
            case "PUT", "applications", _, "commands":
                check_commands(commands := await request.json())
                self._registered = [command | {"id": str(self._new_id()), "type": 1} for command in commands]
                self.commands = {command["name"]: command["description"] for command in commands}
                self.menus = menus_by_locale(commands)
                return answer(self._registered)
            case "POST", "interactions", number, token, "callback":
                if int(number) in self.acknowledged:
                    raise ApiError(400, 40060, "Interaction has already been acknowledged.")
                if token != f"secret-{number}" or time.monotonic() > self._interactions.get(int(number), 0):
                    raise ApiError(404, 10062, "Unknown interaction")
                self.acknowledged[int(number)] = await request.json()
                return web.Response(status=204)
            case _:
                raise ApiError(404, 0, "404: Not Found")

    async def _in_channel(self, request: web.Request, channel: Channel, path: list[str]) -> web.Response:
        if channel.forbidden:
            raise ApiError(403, 50001, "Missing Access")
        match request.method, *path:
            case "POST", "messages":
                return await self._write(request, channel, None)
            case "POST", "messages", number, "threads":
                return await self._open_thread(request, channel, number)
            case "PATCH", "messages", number:
                return await self._write(request, channel, number)
            case "POST", "typing":
                self.typing[channel.chat] += 1
                return web.Response(status=204)
            case ("GET",):
                return answer(channel.describe())
            case "GET", "messages":
                while channel.stalled:
                    await asyncio.sleep(0.01)
                return answer(self._history(request, channel) if channel.readable_history else [])
            case "GET", "messages", number:
                return answer(self._as_history(channel, self._message(channel, number)))
            case "PUT" | "DELETE", "messages", number, "reactions", emoji, "@me":
                self._message(channel, number)
                if request.method == "PUT":
                    self._need(channel, "add_reactions", "read_message_history")
                if emoji.isascii() and not re.fullmatch(r"\w+:\d+", emoji):
                    raise ApiError(400, 10014, "Unknown Emoji")
                own = self.reactions[int(number)]
                (own.add if request.method == "PUT" else own.discard)(emoji)
                return web.Response(status=204)
            case "DELETE", "messages", number:
                self._message(channel, number)
                del channel.messages[int(number)]
                self.chats[channel.chat].pop(int(number), None)
                return web.Response(status=204)
            case _:
                raise ApiError(404, 0, "404: Not Found")

    def _need(self, channel: Channel, *permissions: str) -> None:
        chat = self._channels[channel.chat]
        if channel.guild and not (self.permissions - chat.denied) | chat.allowed >= set(permissions):
            raise ApiError(403, 50013, "Missing Permissions")

    async def _open_thread(self, request: web.Request, channel: Channel, number: str) -> web.Response:
        name = (await request.json()).get("name", "")
        require(1 <= len(name.strip()) <= 100, "name")
        if channel.parent or not channel.guild:
            raise ApiError(400, 50024, "Cannot execute action on this channel type")
        self._need(channel, "create_public_threads", "read_message_history")
        self._message(channel, number)
        headers = self._spend(-channel.id, *self.thread_limit)
        if int(number) in self._channels:
            raise ApiError(400, 160004, "A thread has already been created for this message")
        thread = self._add(Channel(int(number), channel.guild, channel.id, name=name), channel.guild)
        self.threads_opened[thread.id] = name
        self.gateway.dispatch("THREAD_CREATE", thread.describe(), channel.guild)
        while channel.stalled:
            await asyncio.sleep(0.01)
        return answer(thread.describe(), headers=headers)

    def _message(self, channel: Channel, number: str) -> Json:
        require(number.isdecimal(), "message_id")
        if int(number) not in channel.messages:
            raise ApiError(404, 10008, "Unknown Message")
        return channel.messages[int(number)]

    def _history(self, request: web.Request, channel: Channel) -> list[Json]:
        """Newest first, whichever way it pages."""
        query, order = request.query, channel.order
        limit = int(query.get("limit", 50))
        require(1 <= limit <= 100, "limit")
        if "after" in query:
            places = range(bisect.bisect_right(order, int(query["after"])), len(order))
        else:
            places = range(bisect.bisect_left(order, int(query.get("before", 2**64))))[::-1]
        standing = (order[place] for place in places if order[place] in channel.messages)
        page = sorted(itertools.islice(standing, limit), reverse=True)
        return [self._as_history(channel, channel.messages[number]) for number in page]

    def _as_history(self, channel: Channel, message: Json) -> Json:
        shown = {k: v for k, v in self._view(message).items() if k != "nonce" or self.history_shows_nonces}
        return without_content(shown) if channel.guild and not self.gateway.message_content_enabled else shown

    def _spend(self, bucket: int | None, limit: int, seconds: float) -> dict[str, str]:
        """Count a request against a channel's limit, or the global one, and return its headers."""
        if not self.enforce_rate_limits:
            return {}
        now = time.monotonic()
        ends, used = self._windows.get(bucket, (0, 0))
        if now >= ends:
            ends, used = now + seconds, 0
        left = round(ends - now + 0.002, 3)
        if used >= limit:
            raise TooManyRequests(left, is_global=bucket is None)
        self._windows[bucket] = ends, used + 1
        values = {"Limit": limit, "Remaining": limit - used - 1, "Reset-After": left}
        values |= {"Reset": time.time() + left, "Bucket": "messages"}
        return {f"X-RateLimit-{name}": str(value) for name, value in values.items()}

    async def _write(self, request: web.Request, channel: Channel, edited: str | None) -> web.Response:
        body, upload = await _read_message(request)
        fault = self._next_fault(channel.chat)
        kind = fault and fault.kind
        if fault and kind == "rate_limit":
            raise TooManyRequests(fault.retry_after)
        if kind == "unavailable":
            return web.Response(status=502, text="upstream connect error")
        if kind == "refused" and channel.guild:
            raise ApiError(403, 50013, "Missing Permissions")
        if kind == "refused":
            raise ApiError(403, 50007, "Cannot send messages to this user")
        if kind == "hang":
            await asyncio.Event().wait()
        response = web.Response()
        if kind != "cut_before":
            headers = self._spend(channel.id, 5, 5)
            message = self._edit(channel, edited, body) if edited else self._create(channel, body, upload)
            response = answer(self._view(message), headers=headers)
        if kind and request.transport:
            request.transport.abort()
        return response

    def _create(self, channel: Channel, body: Json, upload: Upload | None) -> Json:
        self._need(channel, "send_messages_in_threads" if channel.parent else "send_messages")
        self._need(channel, *["attach_files"] * bool(upload), *["embed_links"] * bool(body.get("embeds")))
        check_message(body, has_file=upload is not None)
        buttons = buttons_of(body)
        nonce = body.get("nonce")
        earlier = self._nonces.get(str(nonce)) if body.get("enforce_nonce") else None
        if earlier and time.monotonic() - earlier[0] < self.nonce_lifetime:
            return earlier[1]
        quoted = None
        if reference := body.get("message_reference"):
            if not channel.readable_history:
                raise ApiError(403, 160002, "Cannot reply without permission to read message history")
            require(str(reference["message_id"]).isdecimal(), "message_reference")
            quoted = channel.messages.get(int(reference["message_id"]))
            require(quoted or reference.get("fail_if_not_exists") is False, "message_reference")
        reply_to = int(quoted["id"]) if quoted else None
        embeds: list[Json] = body.get("embeds", [])
        more = {"nonce": nonce, "embeds": embeds, "attachments": [self._attach(upload)] if upload else []}
        message = self._post(channel, BOT, (body.get("content") or "").strip(), reply_to, more)
        if nonce is not None:
            self._nonces[str(nonce)] = time.monotonic(), message
        if embeds and (url := embeds[0].get("image", embeds[0]).get("url")):
            upload = _upload(url.rpartition("/")[2], url=url)
        number, text = int(message["id"]), visible(message["content"])
        thread = channel.id if channel.parent else None
        self.chats[channel.chat][number] = BotMessage(number, text, thread, reply_to, buttons, upload, body)
        self.pinged += pings(body, quoted)
        self._show(channel.chat, text)
        return message

    def _edit(self, channel: Channel, number: str, body: Json) -> Json:
        message = self._message(channel, number)
        if message["author"] != BOT:
            raise ApiError(403, 50005, "Cannot edit a message authored by another user")
        if channel.archived:
            raise ApiError(400, 50083, "Thread is archived")
        shown = self.chats[channel.chat][int(number)]
        check_message({"content": message["content"]} | body, has_file=shown.upload is not None)
        if "components" in body:
            shown.buttons = buttons_of(body)
        self._change(channel, message, {"content": (body.get("content", message["content"]) or "").strip()})
        shown.text, shown.raw = visible(message["content"]), body
        self.pinged += pings(body, None)
        self._show(channel.chat, shown.text)
        return message


def _upload(name: str, data: bytes = b"", url: str | None = None) -> Upload:
    return Upload(name, mimetypes.guess_type(name)[0] or "application/octet-stream", data, url)


async def _read_message(request: web.Request) -> tuple[Json, Upload | None]:
    if request.content_type == "application/json":
        return msgspec.json.decode(await request.read()), None
    form: Any = await request.post()
    require("payload_json" in form and "files[0]" in form, "files")
    with form["files[0]"].file as file:
        data = file.read()
    if len(data) > MAX_UPLOAD:
        raise ApiError(413, 40005, "Request entity too large")
    return msgspec.json.decode(form["payload_json"]), _upload(form["files[0]"].filename, data)
