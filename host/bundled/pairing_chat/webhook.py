"""Posts each request, signed, to an address of the operator's."""

import hmac
import json
import time
from collections.abc import Iterable, Sequence

import aiohttp
from pydantic import SecretStr

from ....hooks import (
    PairingRequest,
    PluginApi,
)
from .announcer import Announcer, Due
from .common import handle_of

WEBHOOK_SECONDS = 10


class Webhook(Announcer):
    def __init__(self, api: PluginApi, url: SecretStr, secret: SecretStr) -> None:
        super().__init__(api)
        self._url = url.get_secret_value()
        self._secret = secret.get_secret_value().encode()

    async def _recipients(self, pending: list[PairingRequest]) -> Iterable[Sequence[None]]:
        return [[None] for _ in pending]

    async def _announce(self, due: Due) -> None:
        timeout = aiohttp.ClientTimeout(WEBHOOK_SECONDS)
        async with aiohttp.ClientSession(connector=self._api.proxies.connector(), timeout=timeout) as http:
            for request in due.get(None, ()):
                if problem := await self._post(http, request):
                    return self._api.log.warning("the webhook failed (%s); it will be tried again", problem)
                await self._remember(None, [request])

    async def _post(self, http: aiohttp.ClientSession, request: PairingRequest) -> str | None:
        person = request.person
        fields = {
            "id": handle_of(request),
            "sent_at": time.time(),
            "expires": request.expires,
            "code": request.code,
            "channel": person.channel,
            "account_id": person.account_id,
            "sender_id": person.sender_id,
            "name": request.name,
        }
        body = json.dumps(fields).encode()
        signature = hmac.digest(self._secret, body, "sha256").hex()
        headers = {"Content-Type": "application/json", "Replylane-Signature": f"sha256={signature}"}
        try:
            async with http.post(self._url, data=body, headers=headers, allow_redirects=False) as response:
                return None if 200 <= response.status < 300 else f"HTTP {response.status}"
        except (aiohttp.ClientError, TimeoutError) as error:
            return type(error).__name__  # its text may hold the address
