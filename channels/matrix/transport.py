# pyright: basic
"""matrix-nio's client, on a transport that makes one attempt and raises what the host understands."""

import logging
from pathlib import Path
from typing import Any

import aiohttp
import msgspec
import nio
from nio.store import SqliteStore

from .. import ChannelFailed, Refused, fence
from . import errors
from .settings import MatrixSettings

_TIMEOUT = aiohttp.ClientTimeout(total=None, connect=10, sock_read=50)
NEW_LOGIN_FIX = (
    "Use `password` in place of `token`, or get a token from a fresh login that nothing else uses."
)


class _Login(msgspec.Struct):
    user: str
    homeserver: str
    device: str
    token: str


class Transport(nio.AsyncClient):
    """With no `folder`, it keeps nothing and has no keys."""

    def __init__(self, settings: MatrixSettings, folder: Path | None) -> None:
        logging.getLogger("nio").setLevel(logging.CRITICAL)  # its warnings quote decrypted messages
        config = nio.AsyncClientConfig(
            store=SqliteStore,
            encryption_enabled=bool(folder and settings.encryption),
            max_limit_exceeded=0,
            max_timeouts=0,
        )
        super().__init__(settings.homeserver.rstrip("/"), settings.user, "", str(folder or ""), config)
        self._settings = settings
        self._login_file = folder and folder / "login.json"
        self._http = aiohttp.ClientSession(
            connector=settings.proxies.connector(),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=_TIMEOUT,
            trace_configs=[fence()],
        )

    async def close(self) -> None:
        await self._http.close()
        if self.store:
            self.store.database.close()

    async def send(self, method, path, data=None, headers=None, trace_context=None, timeout=None):
        headers = headers or {"Authorization": f"Bearer {self.access_token}"}
        try:
            response = await self._http.request(method, self.homeserver + path, data=data, headers=headers)
            if response.status >= 300:
                raise errors.from_response(response.status, response.headers, await response.read())
        except (aiohttp.ClientError, TimeoutError) as error:
            raise errors.from_transport(error) from None
        return response

    async def _send(self, *args: Any, **options: Any) -> Any:
        try:
            response = await super()._send(*args, **options)
        except aiohttp.ClientError as error:
            raise errors.from_transport(error) from None
        if isinstance(response, nio.ErrorResponse):
            raise ConnectionError("the answer is not that of a Matrix homeserver")
        return response

    async def call(self, method: str, path: str, data: bytes | str | None, mime_type: str) -> Any:
        """For the few requests that the library cannot make as they are needed."""
        headers = {"Authorization": f"Bearer {self.access_token}", "Content-Type": mime_type}
        async with await self.send(method, path, data, headers) as response:
            return msgspec.json.decode(await response.read())

    async def log_in(self) -> None:
        settings = self._settings
        try:
            if settings.token:
                await self._resume(settings.token.get_secret_value())
            elif settings.password and not await self._resume_saved():
                await self._log_in_anew(settings.password.get_secret_value())
        except (errors.BadToken, Refused) as error:
            raise ChannelFailed(f"{error}. Check homeserver, user, and password or token.") from None
        if self.olm:
            await self._check_keys()
            await self.upload_keys()

    async def upload_keys(self) -> None:
        """They are saved first. The library saves them afterwards, so a crash would leave keys that nobody holds."""
        if self.olm and self.should_upload_keys:
            keys = self.olm.share_keys()
            self.olm.save_account()
            await self._send(nio.KeysUploadResponse, *nio.Api.keys_upload(self.access_token, keys))

    async def _resume(self, token: str) -> None:
        self.access_token = token
        me = await self.call("GET", "/_matrix/client/v3/account/whoami", None, "application/json")
        if me["user_id"] != self.user:
            raise ChannelFailed(
                f"the token is that of {me['user_id']}, and not of {self.user}. Correct `user`."
            )
        if self.config.encryption_enabled and not me.get("device_id"):
            raise ChannelFailed(f"the token has no device, which encryption needs. {NEW_LOGIN_FIX}")
        self.restore_login(self.user, me.get("device_id") or "none", token)

    async def _resume_saved(self) -> bool:
        if not (self._login_file and self._login_file.exists()):
            return False
        saved = msgspec.json.decode(self._login_file.read_bytes(), type=_Login)
        if (saved.user, saved.homeserver) != (self.user, self.homeserver):
            return False
        try:
            await self._resume(saved.token)
        except errors.BadToken:
            self.access_token = ""
            return False
        return True

    async def _log_in_anew(self, password: str) -> None:
        await self.login(password, device_name="replylane")
        if self._login_file:
            login = _Login(self.user, self.homeserver, self.device_id or "", self.access_token)
            unfinished = self._login_file.with_suffix(".new")
            unfinished.touch(0o600)
            unfinished.write_bytes(msgspec.json.encode(login))
            unfinished.replace(self._login_file)

    async def _check_keys(self) -> None:
        """Other clients never accept a second key for a device, so nothing could be read either way."""
        assert self.olm
        query = msgspec.json.encode({"device_keys": {self.user_id: [self.device_id]}})
        answer = await self.call("POST", "/_matrix/client/v3/keys/query", query, "application/json")
        device = answer.get("device_keys", {}).get(self.user_id, {}).get(self.device_id)
        if device and self.olm.account.identity_keys["ed25519"] not in device["keys"].values():
            if self._login_file:
                self._login_file.unlink(missing_ok=True)  # with a password, the next start gets a new device
            raise ChannelFailed(
                f"the keys of the device {self.device_id} are not in {self.store_path}: another program or host "
                f"has them, or they were lost. {NEW_LOGIN_FIX} Then restart."
            )
