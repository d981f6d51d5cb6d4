"""Tells each recipient of each pending request once, across crashes and hosts."""

import asyncio
import contextlib
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

from ....hooks import (
    PairingRequest,
    Person,
    PluginApi,
)
from .common import handle_of

SWEEP_SECONDS = 60
TURN_SECONDS = 0.2

Due = dict[Person | None, list[PairingRequest]]
"""The requests that each owner has yet to be told of. `None` is the webhook."""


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
                async with asyncio.timeout(max(0, sweep_at - time.monotonic())):
                    await self._woken.wait()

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
        return f"told {handle_of(request)} {recipient.key if recipient else 'webhook'}"
