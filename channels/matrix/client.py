# pyright: basic
"""Rooms, history and files, in the adapter's own types. Encryption ends here."""

import asyncio
import logging
import re
import uuid
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
import nio
from msgspec.structs import replace
from nio.api import RelationshipType
from nio.crypto import decrypt_attachment, encrypt_attachment

from ...hooks.language import _
from .. import MediaFile, NotSent, Refused
from . import wire
from .settings import MatrixSettings
from .transport import Transport
from .wire import Batch, Event, Json, Page, Room, Timeline

log = logging.getLogger(__name__)

PAGE = 100
_NOTHING = {"not_types": ["*"]}
_MEDIA_ADDRESS = re.compile(r"mxc://([\w\[][\w.:\[\]-]*/[\w-]+)", re.ASCII)


def _filter(**room: object) -> Json:
    quiet = {"ephemeral": _NOTHING, "account_data": _NOTHING}
    return {"presence": _NOTHING, "account_data": _NOTHING, "room": quiet | room}


def _events(parsed: Iterable[Any]) -> list[Event]:
    events = []
    for each in parsed:
        try:
            events.append(msgspec.convert(each.source, Event))
        except msgspec.ValidationError as error:
            log.warning("Skipped a malformed Matrix event: %s", error)
    return events


class Client:
    def __init__(self, settings: MatrixSettings, folder: Path | None) -> None:
        self.user = settings.user
        self._nio: Any = Transport(settings, folder)
        self._rooms: dict[str, asyncio.Task[Room]] | None = None
        """Kept only while syncing says what changes. Another host may be the one that syncs."""
        self._readers: dict[str, set[str]] = {}
        """By room: the devices for which its present key was made."""
        self._sharing = defaultdict[str, asyncio.Lock](asyncio.Lock)

    @property
    def device(self) -> str:
        return self._nio.device_id

    @property
    def has_keys(self) -> bool:
        return self._nio.olm is not None

    async def log_in(self) -> None:
        await self._nio.log_in()

    async def log_out(self) -> None:
        await self._nio.logout()

    async def close(self) -> None:
        await self._nio.close()

    async def sync(self, since: str | None, seconds: float) -> Batch:
        response = await self._sync(since, seconds, _filter(timeline={"limit": 10 if since else 1}))
        self._rooms = self._rooms or {}
        timelines = {}
        for room_id, news in response.rooms.join.items():
            events = _events(news.timeline.events)
            changes = [each for each in (*_events(news.state), *events) if each.state_key is not None]
            if changes:
                self._rooms.pop(room_id, None)
            has_joined = any(each.membership_of(self.user) == "join" for each in changes)
            gap_end = news.timeline.prev_batch if news.timeline.limited else None
            timelines[room_id] = Timeline(events, gap_end, has_joined)
        for room_id in response.rooms.leave:
            self._rooms.pop(room_id, None)
        invites = {
            room_id: any(
                isinstance(each, nio.InviteMemberEvent)
                and each.state_key == self.user
                and each.content.get("is_direct") is True
                for each in invite.invite_state
            )
            for room_id, invite in response.rooms.invite.items()
        }
        return Batch(response.next_batch, timelines, invites, list(response.rooms.leave))

    def stop_syncing(self) -> None:
        self._rooms = None

    async def collect_keys(self) -> None:
        """Take those that wait for this device. A sync from another device's token would discard them."""
        only_keys = _filter(rooms=[], not_rooms=[f"!{uuid.uuid4().hex}:invalid"])  # no cached answer fits it
        response = await self._sync(None, 0, only_keys)
        while response.to_device_events:
            response = await self._sync(response.next_batch, 0, only_keys)

    async def _sync(self, since: str | None, seconds: float, filter: Json) -> Any:
        self._nio.next_batch = ""  # the host's checkpoint says where to go on from
        response = await self._nio.sync(int(seconds * 1000), filter, since)
        if olm := self._nio.olm:
            # The library misses a count of zero, and changes in rooms whose members it has not seen.
            if response.device_key_count.signed_curve25519 == 0:
                olm.uploaded_key_count = 0
            olm.add_changed_users(olm.tracked_users & set(response.device_list.changed))
        return response

    async def tend_keys(self) -> None:
        """Replace used one-time keys, and ask for room keys that are missing."""
        if self.has_keys:
            await self._nio.upload_keys()
            if self._nio.should_query_keys:
                await self._nio.keys_query()
            if self._nio.should_claim_keys:
                await self._nio.keys_claim(self._nio.get_users_for_key_claiming())
            await self._nio.send_to_device_messages()

    def decrypted(self, room_id: str, event: Event) -> Event:
        """The event as it is, if its key has not come."""
        if not (event.is_unreadable and self.has_keys):
            return event
        sealed = nio.Event.parse_event(msgspec.to_builtins(event) | {"room_id": room_id})
        try:
            opened = _events([self._nio.decrypt_event(sealed)])
        except (nio.EncryptionError, ValueError):
            return event
        return replace(opened[0], unsigned=event.unsigned) if opened else event

    async def room(self, room_id: str) -> Room:
        rooms = {} if self._rooms is None else self._rooms
        loading = rooms.get(room_id)
        if loading is None or (loading.done() and (loading.cancelled() or loading.exception())):
            loading = rooms[room_id] = asyncio.create_task(self._load_room(room_id))
        return await asyncio.shield(loading)

    async def _load_room(self, room_id: str) -> Room:
        state = (await self._nio.room_get_state(room_id)).events
        members = {
            each["state_key"]: str(each["content"].get("displayname") or "") or None
            for each in state
            if each["type"] == "m.room.member" and each["content"].get("membership") in ("join", "invite")
        }
        own = {each["type"]: each["content"] for each in state if each["state_key"] == ""}
        name = own.get("m.room.name", {}).get("name")
        is_encrypted = "m.room.encryption" in own
        if is_encrypted and self.has_keys:
            self._nio.olm.add_changed_users(set(members))
        return Room(str(name) if name else None, members, is_encrypted)

    async def join(self, room_id: str) -> None:
        await self._nio.join(room_id)

    async def create_direct_room(self, user: str) -> str:
        encryption = [nio.EnableEncryptionBuilder().as_dict()] if self.has_keys else []
        created = await self._nio.room_create(
            is_direct=True,
            invite=[user],
            preset=nio.RoomPreset.trusted_private_chat,
            initial_state=encryption,
        )
        return created.room_id

    async def history(
        self,
        room_id: str,
        start: str | None,
        end: str | None = None,
        *,
        backwards: bool,
        only: Json | None = None,
    ) -> Page:
        direction = nio.MessageDirection.back if backwards else nio.MessageDirection.front
        page = await self._nio.room_messages(room_id, start, end, direction, PAGE, only)
        return Page(_events(page.chunk), page.end if page.end != start else None)

    async def event(self, room_id: str, event_id: str) -> Event:
        found = _events([(await self._nio.room_get_event(room_id, event_id)).event])
        if not found:
            raise Refused("the message is malformed")
        return self.decrypted(room_id, found[0])

    async def own_relations(self, room_id: str, event_id: str, kind: str) -> list[Event]:
        related = self._nio.room_get_event_relations(room_id, event_id, RelationshipType(kind), limit=PAGE)
        return [each for each in _events([each async for each in related]) if each.sender == self.user]

    async def post(
        self, room_id: str, content: Json, key: str | None = None, kind: str = wire.MESSAGE
    ) -> str:
        """Under one `key`, this device posts once."""
        mark = {wire.SEND_KEY: key} if key else {}
        content = content | mark
        if kind == wire.MESSAGE:
            try:
                kind, content = await self._sealed(room_id, content)
            except (ConnectionError, TimeoutError) as error:
                raise NotSent(str(error) or "the homeserver is slow") from None
        request = nio.Api.room_send(
            self._nio.access_token, room_id, kind, content | mark, key or uuid.uuid4()
        )
        return (await self._nio._send(nio.RoomSendResponse, *request, (room_id,))).event_id

    async def _sealed(self, room_id: str, content: Json) -> tuple[str, Json]:
        room = await self.room(room_id)
        if not room.is_encrypted:
            return wire.MESSAGE, content
        if not self.has_keys:
            raise Refused("the room is encrypted, and `encryption` is off")
        async with self._sharing[room_id]:
            await self._share_key(room_id, set(room.members))
            sealed = self._nio.olm.group_encrypt(room_id, {"type": wire.MESSAGE, "content": content})
        return wire.ENCRYPTED, sealed | {key: content[key] for key in content.keys() & {"m.relates_to"}}

    async def _share_key(self, room_id: str, members: set[str]) -> None:
        """The library's own way counts a key as shared even if its requests failed, and nobody could read on."""
        client, olm = self._nio, self._nio.olm
        if client.should_query_keys:
            await client.keys_query()
        devices = {
            f"{user} {each.id}" for user in members for each in olm.device_store.active_user_devices(user)
        }
        if self._readers.get(room_id) == devices and not olm.should_share_group_session(room_id):
            return
        self._readers.pop(room_id, None)
        if missing := olm.get_missing_sessions(list(members)):
            await client.keys_claim(missing)
        olm.create_outbound_group_session(room_id)
        session = olm.outbound_group_sessions[room_id]
        for _devices, keys in list(olm.share_group_session_parallel(room_id, list(members), True)):
            method, path, data = nio.Api.to_device(client.access_token, wire.ENCRYPTED, keys, uuid.uuid4())
            await client.call(method, path.partition("?")[0], data, "application/json")
        session.shared = True
        olm.outbound_group_sessions[room_id] = session
        self._readers[room_id] = devices

    async def redact(self, room_id: str, event_id: str) -> None:
        await self._nio.room_redact(room_id, event_id)

    async def typing(self, room_id: str, seconds: float) -> None:
        await self._nio.room_typing(room_id, seconds > 0, int(seconds * 1000))

    async def upload(self, room_id: str, file: MediaFile) -> Json:
        """Gives the fields by which a message names the file."""
        try:
            data, keys = file.data, None
            if (await self.room(room_id)).is_encrypted:
                data, keys = await asyncio.to_thread(encrypt_attachment, data)
            mime_type = "application/octet-stream" if keys else file.mime_type
            url = (await self._nio.call("POST", "/_matrix/media/v3/upload", data, mime_type))["content_uri"]
        except ConnectionError as error:
            raise NotSent(str(error)) from None
        return {"file": keys | {"url": url}} if keys else {"url": url}

    async def download(self, content: wire.Content, max_bytes: int) -> bytes:
        """From the bot's own homeserver alone, whatever the message says."""
        sealed = content.file
        address = _MEDIA_ADDRESS.fullmatch((sealed.url if sealed else content.url) or "")
        if address is None:
            raise Refused(_("the file is no longer there"))
        data = bytearray()
        async with await self._nio.send("GET", f"/_matrix/client/v1/media/download/{address[1]}") as response:
            async for piece in response.content.iter_any():
                data += piece
                if len(data) > max_bytes:
                    raise Refused(_("the file is larger than {size:.3g} MB", size=max_bytes / 2**20))
        if sealed is None:
            return bytes(data)
        try:
            digest = sealed.hashes["sha256"]
            return await asyncio.to_thread(decrypt_attachment, bytes(data), sealed.key.k, digest, sealed.iv)
        except (nio.EncryptionError, KeyError, ValueError):
            raise Refused(_("the file cannot be decrypted")) from None
