"""Lets owners decide on pairing requests from their own chat."""

import asyncio
import contextlib
import hashlib
import hmac
import json
import time
import uuid
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Self
from urllib.parse import urlsplit

import aiohttp
from pydantic import SecretStr, model_validator

from ...hooks import (
    ChannelPairingRequestedEvent,
    Conversation,
    Invocation,
    PairingError,
    PairingRequest,
    Person,
    PluginApi,
    Presentation,
    ReplyPayload,
    Settings,
)

SWEEP_SECONDS = 60
TURN_SECONDS = 0.2
SINGLE_NOTICES = 3  # in any FLOOD_SECONDS; more become a digest
FLOOD_SECONDS = 60
GATHER_SECONDS = 5
DIGEST_LINES = 20
PAGE_LINES = 30
WEBHOOK_SECONDS = 10

DONE = {"approve": "Approved", "deny": "Denied", "block": "Blocked", "revoke": "Revoked"}
USAGE = (
    "/pairing [PAGE] – list requests and people\n"
    "/pairing approve, deny, block or revoke, then a code or an id\n"
    "/pairing invite [HOURS] – let one person in"
)
FULL = "{} is full, so new senders get no code. Approve their id, or send them an invite."
DMS_ONLY = "Pairing works in a direct chat with me only."

Due = dict[Person | None, list[PairingRequest]]
"""The requests that each owner has yet to be told of. `None` is the webhook."""


class PairingChatSettings(Settings):
    webhook_url: SecretStr | None = None
    """Also post each request, with its code, to this address. It must be HTTPS, except on this machine."""
    webhook_secret: SecretStr | None = None
    """Signs those posts. At least 16 characters."""

    @model_validator(mode="after")
    def _is_safe(self) -> Self:
        if self.webhook_url:
            url = urlsplit(self.webhook_url.get_secret_value())
            is_local = url.scheme == "http" and url.hostname in ("localhost", "127.0.0.1", "::1")
            if not (is_local or (url.scheme == "https" and url.hostname)):
                raise ValueError("webhook_url must start with https://, since it is sent pairing codes")
            if len(self.webhook_secret or "") < 16:
                raise ValueError("webhook_url needs a webhook_secret of at least 16 characters")
        return self


def register(api: PluginApi) -> None:
    settings = api.config(PairingChatSettings)
    announcers: list[Announcer] = [OwnerNotices(api)]
    if settings.webhook_url and settings.webhook_secret:
        announcers.append(Webhook(api, settings.webhook_url, settings.webhook_secret))
    for announcer in announcers:
        api.service(announcer.run)

    @api.on("channel_pairing_requested")
    async def requested(event: ChannelPairingRequestedEvent) -> None:
        for announcer in announcers:
            announcer.take(event.code)

    @api.command("pairing", "List, approve and invite people", owners_only=True)
    async def pairing(call: Invocation) -> ReplyPayload | None:
        return await Visit(api, call).answer(*call.args.split())

    for verb in ("approve", "deny", "block"):

        @api.on_button(verb, owners_only=True)
        async def pressed(call: Invocation, verb: str = verb) -> ReplyPayload | None:
            return await Visit(api, call).answer(verb, call.args)


def _handle(request: PairingRequest) -> str:
    """Names one request in buttons and state, and gives nothing of its code away."""
    return "#" + hashlib.sha256(f"{request.person.key} {request.expires}".encode()).hexdigest()[:20]


def _deciders(person: Person, owners: Sequence[Person]) -> Sequence[Person]:
    """The owners of the person's account or, while it has none, all owners."""
    return [o for o in owners if (o.channel, o.account_id) == (person.channel, person.account_id)] or owners


def _named(person: Person, name: str | None) -> str:
    """The name comes last and in quotes, so that it cannot pass for an id or a code."""
    return f"{person.key} {json.dumps(name, ensure_ascii=False)}" if name else person.key


def _plain(*lines: str) -> ReplyPayload:
    return ReplyPayload("\n".join(lines), presentation=Presentation(plain=True))


class Announcer(ABC):
    """The host that took a request announces it. A sweep finds what a crash or a failure left unannounced."""

    def __init__(self, api: PluginApi) -> None:
        self._api = api
        self._mine: set[str] = set()
        self._woken = asyncio.Event()

    @abstractmethod
    async def _recipients(self, pending: list[PairingRequest]) -> Iterable[Sequence[Person | None]]:
        """For each request, who should hear of it."""

    @abstractmethod
    async def _announce(self, due: Due) -> None: ...

    def take(self, code: str) -> None:
        self._mine.add(code)
        self._woken.set()

    async def run(self) -> None:
        sweep_at = 0.0
        while True:
            self._woken.clear()
            try:
                if time.monotonic() >= sweep_at:
                    sweep_at = time.monotonic() + SWEEP_SECONDS
                    await self._adopt_leftovers()
                if self._mine:
                    await self._announce(await self._take_due())
            except Exception:
                self._api.log.exception("pairing requests were not announced; it will be tried again")
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._woken.wait(), max(0, sweep_at - time.monotonic()))

    async def _adopt_leftovers(self) -> None:
        """Of several hosts that find the same ones, the last to write its name takes them."""
        if due := await self._due(await self._api.pairing.pending()):
            key, me = f"sweeper {type(self).__name__}", uuid.uuid4().hex
            await self._api.state.set(key, me, seconds=SWEEP_SECONDS)
            await asyncio.sleep(TURN_SECONDS)
            if await self._api.state.get(key) == me:
                self._mine |= {request.code for requests in due.values() for request in requests}

    async def _take_due(self) -> Due:
        mine, self._mine = self._mine, set()
        return await self._due([each for each in await self._api.pairing.pending() if each.code in mine])

    async def _due(self, pending: list[PairingRequest]) -> Due:
        due: Due = {}
        if pending:
            told = await self._api.state.items("told ")
            for request, recipients in zip(pending, await self._recipients(pending), strict=True):
                for recipient in recipients:
                    if self._mark(recipient, request) not in told:
                        due.setdefault(recipient, []).append(request)
        return due

    async def _remember(self, recipient: Person | None, requests: Sequence[PairingRequest]) -> None:
        state, seconds = self._api.state, max(1, max(each.expires for each in requests) - time.time())
        await asyncio.gather(*(state.set(self._mark(recipient, r), True, seconds=seconds) for r in requests))

    @staticmethod
    def _mark(recipient: Person | None, request: PairingRequest) -> str:
        return f"told {_handle(request)} {recipient.key if recipient else 'webhook'}"


class OwnerNotices(Announcer):
    def __init__(self, api: PluginApi) -> None:
        super().__init__(api)
        self._latest: deque[float] = deque(maxlen=SINGLE_NOTICES)
        self._next_digest = 0.0

    async def _recipients(self, pending: list[PairingRequest]) -> Iterable[Sequence[Person]]:
        owners = await self._api.pairing.owners()
        return [_deciders(request.person, owners) for request in pending]

    async def _announce(self, due: Due) -> None:
        codes, now = {request.code for requests in due.values() for request in requests}, time.monotonic()
        is_flood = len(codes) + sum(now - at < FLOOD_SECONDS for at in self._latest) > SINGLE_NOTICES
        self._latest.extend(now for _ in codes)
        if is_flood:
            await asyncio.sleep(max(GATHER_SECONDS, self._next_digest - now))
            self._next_digest = time.monotonic() + FLOOD_SECONDS
            self._mine |= codes
            due = await self._take_due()
        await asyncio.gather(*(self._tell(owner, due[owner], is_flood) for owner in due if owner))

    async def _tell(self, owner: Person, requests: list[PairingRequest], is_flood: bool) -> None:
        try:
            chat = await self._api.direct_chat(owner)
        except Exception as error:
            return self._api.log.warning("%s cannot be told of requests yet: %r", owner.key, error)
        for batch in [requests] if is_flood else [[request] for request in requests]:
            await (self._send_digest(chat, batch) if batch[1:] else self._send_notice(chat, batch[0]))
            await self._remember(owner, batch)

    async def _send_notice(self, chat: Conversation, request: PairingRequest) -> None:
        row = tuple(self._api.button(v.title(), v, _handle(request)) for v in ("approve", "deny", "block"))
        text = (
            f"Someone asks to talk to the bot:\n{_named(request.person, request.name)}\nCode: {request.code}"
        )
        payload = ReplyPayload(text, presentation=Presentation((row,), plain=True))
        await self._api.send(chat, payload, hidden=[request.code])

    async def _send_digest(self, chat: Conversation, requests: list[PairingRequest]) -> None:
        shown = requests[-DIGEST_LINES:]
        payload = _plain(
            f"{len(requests)} people ask to talk to the bot. The latest:",
            *(f"{each.code} {_named(each.person, each.name)}" for each in shown),
            "",
            *map(FULL.format, await self._api.pairing.full_accounts()),
            USAGE,
        )
        await self._api.send(chat, payload, hidden=[each.code for each in shown])


class Webhook(Announcer):
    def __init__(self, api: PluginApi, url: SecretStr, secret: SecretStr) -> None:
        super().__init__(api)
        self._url = url.get_secret_value()
        self._secret = secret.get_secret_value().encode()

    async def _recipients(self, pending: list[PairingRequest]) -> Iterable[Sequence[None]]:
        return [[None] for _ in pending]

    async def _announce(self, due: Due) -> None:
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(WEBHOOK_SECONDS)) as http:
            for request in due.get(None, ()):
                if problem := await self._post(http, request):
                    return self._api.log.warning("the webhook failed (%s); it will be tried again", problem)
                await self._remember(None, [request])

    async def _post(self, http: aiohttp.ClientSession, request: PairingRequest) -> str | None:
        person = request.person
        body = json.dumps(
            {"id": _handle(request), "sent_at": time.time(), "expires": request.expires, "code": request.code}
            | {"channel": person.channel, "account_id": person.account_id, "sender_id": person.sender_id}
            | {"name": request.name}
        ).encode()
        signature = hmac.digest(self._secret, body, "sha256").hex()
        headers = {"Content-Type": "application/json", "Replylane-Signature": f"sha256={signature}"}
        try:
            async with http.post(self._url, data=body, headers=headers, allow_redirects=False) as response:
                return None if 200 <= response.status < 300 else f"HTTP {response.status}"
        except (aiohttp.ClientError, TimeoutError) as error:
            return type(error).__name__  # its text may hold the address


class Visit:
    """One command or button press of an owner's."""

    def __init__(self, api: PluginApi, call: Invocation) -> None:
        self._api = api
        self._call = call
        self._me = Person(call.conversation.channel, call.conversation.account_id, call.message.sender.id)

    async def answer(self, *words: str) -> ReplyPayload | None:
        if self._call.message.is_group:
            return _plain(DMS_ONLY)
        try:
            match [*map(str.lower, words[:1]), *words[1:]]:
                case [] | ["list"]:
                    return await self._list(1)
                case [page] if page.isdecimal() and len(page) < 10:
                    return await self._list(max(1, int(page)))
                case ["invite"]:
                    return await self._invite(24)
                case ["invite", hours] if hours.replace(".", "", 1).isdecimal():
                    return await self._invite(float(hours))
                case [verb, who] if verb in DONE:
                    person, name = await self._find(who)
                    await getattr(self._api.pairing, verb)(person.key, by=self._me.key)
                    return _plain(f"{DONE[verb]} {_named(person, name)}")
                case _:
                    return _plain(USAGE)
        except PairingError as error:
            return _plain(f"Not done: {error}.")

    async def _find(self, who: str) -> tuple[Person, str | None]:
        desk = self._api.pairing
        owners, pending, members = await asyncio.gather(desk.owners(), desk.pending(), desk.members())
        found = {
            each.person: each.name for each in pending if who.upper() == each.code or who == _handle(each)
        }
        if not found and who.startswith("#"):
            raise PairingError(
                "that request was decided, or is over an hour old. /pairing approve, with their id, still works"
            )
        found = found or {
            e.person: e.name for e in (*pending, *members) if who in (e.person.sender_id, e.person.key)
        }
        if not found and who.isascii() and who.isdigit():
            found = {Person(self._me.channel, self._me.account_id, who): None}
        elif not found and len(parts := who.split(":", 2)) == 3:
            found = {Person(*parts): None}
        if not found:
            raise PairingError("no pending request has that code: it may be used, or over an hour old")
        if not (mine := [person for person in found if self._me in _deciders(person, owners)]):
            raise PairingError("that account has owners of its own")
        if mine[1:]:
            raise PairingError(f"say which one: {' or '.join(person.key for person in mine)}")
        return mine[0], found[mine[0]]

    async def _list(self, page: int) -> None:
        desk = self._api.pairing
        owners, pending, members = await asyncio.gather(desk.owners(), desk.pending(), desk.members())
        pending = [each for each in reversed(pending) if self._me in _deciders(each.person, owners)]
        members = [each for each in reversed(members) if self._me in _deciders(each.person, owners)]
        sections = {
            "Waiting": [f"{each.code} {_named(each.person, each.name)}" for each in pending],
            "People": [
                f"{each.standing}, by {each.by}: {_named(each.person, each.name)}" for each in members
            ],
        }
        start, lines = (page - 1) * PAGE_LINES, list[str]()
        for title, entries in sections.items():
            lines += [f"{title}: {len(entries)}", *entries[start : start + PAGE_LINES], ""]
        if max(len(pending), len(members)) > start + PAGE_LINES:
            lines.append(f"More: /pairing {page + 1}")
        lines += map(FULL.format, await desk.full_accounts())
        hidden = [each.code for each in pending[start : start + PAGE_LINES]]
        await self._api.send(self._call.conversation, _plain(*lines, USAGE), hidden=hidden)

    async def _invite(self, hours: float) -> None:
        account = self._me.channel, self._me.account_id
        invite = await self._api.pairing.invite(*account, by=self._me.key, hours=hours)
        link = self._api.invite_link(*account, invite.code)
        way = f"open this link is let in:\n{link}" if link else f"send me this is let in:\n{invite.code}"
        payload = _plain(f"For {hours:g} hours, the first person to {way}")
        await self._api.send(self._call.conversation, payload, hidden=[invite.code])
