"""Sends owners each request with its buttons, or a digest in a flood."""

import asyncio
import time
from collections import deque
from collections.abc import Iterable, Sequence

from ....hooks import (
    Conversation,
    PairingRequest,
    Person,
    PluginApi,
    Presentation,
    ReplyPayload,
    deciders,
)
from ....hooks.language import _, in_language, join, ngettext, translate
from .announcer import Announcer, Due
from .common import USAGE, full, handle_of, named, plain

SINGLE_NOTICES = 3  # in any FLOOD_SECONDS; more become a digest
FLOOD_SECONDS = 60
GATHER_SECONDS = 5
DIGEST_LINES = 20
LABELS = {"approve": _("Approve"), "deny": _("Deny"), "block": _("Block")}


class OwnerNotices(Announcer):
    def __init__(self, api: PluginApi) -> None:
        super().__init__(api)
        self._latest: deque[float] = deque(maxlen=SINGLE_NOTICES)
        self._next_digest = 0.0

    async def _recipients(self, pending: list[PairingRequest]) -> Iterable[Sequence[Person]]:
        owners = await self._api.pairing.owners()
        return [deciders(request.person, owners) for request in pending]

    async def _announce(self, due: Due) -> None:
        codes, now = {request.code for requests in due.values() for request in requests}, time.monotonic()
        is_flood = len(codes) + sum(now - at < FLOOD_SECONDS for at in self._latest) > SINGLE_NOTICES
        self._latest.extend(now for _code in codes)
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
        language = await self._api.language_of(owner)
        for batch in [requests] if is_flood else [[request] for request in requests]:
            await (
                self._send_digest(chat, batch, language)
                if batch[1:]
                else self._send_notice(chat, batch[0], language)
            )
            await self._remember(owner, batch)

    async def _send_notice(self, chat: Conversation, request: PairingRequest, language: str) -> None:
        row = tuple(
            self._api.button(translate(label, language), verb, handle_of(request))
            for verb, label in LABELS.items()
        )
        text = _(
            "Someone asks to talk to the bot:\n{person}\nCode: {code}",
            person=named(request.person, request.name),
            code=request.code,
        )
        payload = ReplyPayload(translate(text, language), presentation=Presentation((row,), plain=True))
        await self._api.send(chat, payload, hidden=[request.code])

    async def _send_digest(self, chat: Conversation, requests: list[PairingRequest], language: str) -> None:
        shown = requests[-DIGEST_LINES:]
        lines = (
            ngettext(
                "{count} person asks to talk to the bot. The latest:",
                "{count} people ask to talk to the bot. The latest:",
                len(requests),
            ),
            *(f"{each.code} {named(each.person, each.name)}" for each in shown),
            "",
            *map(full, await self._api.pairing.full_accounts()),
            USAGE,
        )
        payload = plain(in_language(join("\n", lines), language))
        await self._api.send(chat, payload, hidden=[each.code for each in shown])
